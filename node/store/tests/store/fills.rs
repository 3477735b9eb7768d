//! Fill leases, absent markers and stale values.

use std::sync::Arc;

use seawall_store::log::Copier;
use seawall_store::{Authority, Waiter, Wake};

use crate::Bench;
use crate::blocking::{block, served};
use crate::replication::Replica;
use crate::transcripts::transcript;

/// Misses the key, and returns the token.
#[track_caller]
pub fn lease(bench: &Bench, key: &str) -> String {
    let reply = bench.run(&format!("CACHE.GET {key} WAIT 0"));
    reply.strip_prefix("fill nil ").unwrap_or_else(|| panic!("{key} got {reply}")).into()
}

#[track_caller]
fn fill(bench: &Bench, key: &str, rest: &str) {
    assert_eq!(bench.run(&format!("CACHE.SET {key} {} {rest}", lease(bench, key))), "1");
}

#[track_caller]
fn mark_absent(bench: &Bench, key: &str) {
    assert_eq!(bench.run(&format!("CACHE.ABSENT {key} {} EX 60", lease(bench, key))), "1");
}

/// What a waiter's worker does when it is woken.
pub fn resume(bench: &Bench, waiter: &Arc<Waiter>) -> Option<String> {
    matches!(waiter.take_wake()?, Wake::Retry).then(|| bench.open(1).retry(waiter))?;
    served(waiter)
}

#[test]
fn one_caller_fills_and_the_others_get_its_value() {
    let bench = Bench::primary();
    let token = lease(&bench, "k");
    let waiters = [(); 3].map(|()| block(&bench, "CACHE.GET k"));
    assert_eq!(bench.run("CACHE.GET k WAIT 0"), "busy nil nil");
    assert_eq!(bench.run(&format!("CACHE.SET k 1{token} wrong EX 60")), "0");
    assert_eq!([(); 2].map(|()| bench.run(&format!("CACHE.SET k {token} v EX 60"))), ["1", "0"]);
    assert_eq!(waiters.map(|waiter| resume(&bench, &waiter).unwrap()), ["hit v nil"; 3]);
    assert_eq!([bench.run("GET k"), bench.run("TTL k")], ["v", "60"]);
}

#[test]
fn a_lease_that_is_released_or_ends_goes_to_one_waiter() {
    let mut bench = Bench::primary();
    let first = lease(&bench, "k");
    let waiters = [(); 2].map(|()| block(&bench, "CACHE.GET k LEASE 100"));
    assert_eq!(bench.run(&format!("CACHE.RELEASE k {first}")), "1");
    let second = resume(&bench, &waiters[0]).unwrap().replace("fill nil ", "");
    assert_eq!(resume(&bench, &waiters[1]), None);
    let pause = bench.open(1).retry(&waiters[1]).unwrap();
    assert_eq!(pause.as_millis(), 101);
    bench.now_ms += 101;
    assert_eq!(bench.run(&format!("CACHE.SET k {second} late EX 60")), "0");
    bench.open(1).retry(&waiters[1]);
    assert!(served(&waiters[1]).unwrap().starts_with("fill nil "));
}

#[test]
fn any_write_voids_a_token_a_marker_and_a_stale_value_and_no_read_does() {
    let writes = [
        "DEL k",
        "GETDEL k",
        "SET k 1 XX",
        "EXPIRE k 1",
        "HDEL k f",
        "SET k 1 PXAT 1",
        "FLUSHDB",
        "FLUSHALL",
    ];
    let reads = ["GET k", "EXISTS k", "OBJECT FREQ k", "DEL other", "SCAN 0", "PFCOUNT k"];
    let mut bench = Bench::primary();
    for command in writes.into_iter().chain(reads) {
        let (stays, get) = (reads.contains(&command), "CACHE.GET k WAIT 0");
        bench.run("DEL k");
        let token = lease(&bench, "k");
        bench.run(command);
        assert_eq!(bench.run(&format!("CACHE.RELEASE k {token}")) == "1", stays, "{command}");
        mark_absent(&bench, "k");
        bench.run(command);
        assert_eq!(bench.run(get) == "absent nil nil", stays, "{command}");
        bench.run("DEL k");
        fill(&bench, "k", "old PX 10 STALE 60");
        bench.now_ms += 11;
        bench.run(command);
        assert_eq!(bench.run(get).starts_with("stale old "), stays, "{command}");
    }
}

#[test]
fn a_new_epoch_or_a_slot_that_has_left_voids_a_token() {
    let mut bench = Bench::primary();
    let (before, moved) = (lease(&bench, "k"), lease(&bench, "{a}"));
    bench.open(0).disown(15495);
    assert_eq!(bench.run(&format!("CACHE.SET {{a}} {moved} v EX 60")), "0");
    bench.authority = Authority::Primary(3);
    assert_eq!(bench.run(&format!("CACHE.SET k {before} v EX 60")), "0");
    lease(&bench, "k");
}

#[test]
fn a_stale_value_is_hidden_from_plain_commands_and_refreshed_by_one_caller() {
    let mut bench = Bench::primary();
    fill(&bench, "k", "old EX 1 STALE 5");
    mark_absent(&bench, "none");
    bench.now_ms += 1001;
    bench.expire();
    assert_eq!(
        ["GET k", "GET none", "DBSIZE", "KEYS *"].map(|line| bench.run(line)),
        ["nil", "nil", "0", ""]
    );
    let token = bench.run("CACHE.GET k").replace("stale old ", "");
    assert_eq!(bench.run("CACHE.GET k"), "stale old nil");
    assert_eq!(bench.run(&format!("CACHE.SET k {token} new EX 1 STALE 1")), "1");
    assert_eq!(bench.run("CACHE.GET k"), "hit new nil");
    bench.now_ms += 2001;
    lease(&bench, "k");
    bench.now_ms += 60_000;
    bench.expire();
    assert_eq!(bench.store.totals().bytes, 0);
}

#[test]
fn markers_and_stale_values_reach_a_follower_and_a_copy_and_so_does_their_end() {
    let (mut primary, mut follower, mut joiner) = (Bench::primary(), Replica::new(7), Replica::new(8));
    for suffix in ["", "-gone"] {
        mark_absent(&primary, &format!("absent{suffix}"));
        fill(&primary, &format!("stale{suffix}"), "old PX 10 STALE 60");
        fill(&primary, &format!("later{suffix}"), "old EX 1 STALE 60");
    }
    primary.now_ms += 11;
    primary.expire();
    let cut = |primary: &Bench| primary.store.lanes().cut().concat().concat();
    follower.apply(&[cut(&primary)]);
    joiner.apply(&[Copier::new(&primary.store).step(&primary.store).concat()]);
    for key in ["absent", "stale", "later"] {
        primary.run(&format!("DEL {key}-gone"));
    }
    let deletes = [cut(&primary)];
    for mut replica in [follower, joiner] {
        replica.apply(&deletes);
        (replica.bench.authority, replica.bench.now_ms) = (Authority::Primary(2), primary.now_ms + 1000);
        for (key, status) in [("absent", "absent nil"), ("stale", "stale old"), ("later", "stale old")] {
            assert!(replica.bench.run(&format!("CACHE.GET {key}")).starts_with(status), "{key}");
            lease(&replica.bench, &format!("{key}-gone"));
        }
    }
}

#[test]
fn a_flood_of_markers_or_leases_keeps_to_its_share_and_evicts_nothing() {
    const LIMIT: i64 = 32 << 20;
    let bench = Bench::started_with(LIMIT as u64);
    let (key, value) = (|number| format!("{number:0200}"), "v".repeat(4000));
    (0..10_000).for_each(|number| mark_absent(&bench, &key(number)));
    assert!((LIMIT / 25..=LIMIT / 20).contains(&bench.store.totals().bytes));
    let mut count = 0;
    while count < 7600 {
        bench.run(&format!("SET {count} {value} EX 600"));
        while !bench.open(0).has_room() {
            bench.open(0).make_room();
        }
        count += 1;
        assert_eq!(bench.store.totals().evicted, 0, "after {count} keys");
    }
    (10_000..20_000).for_each(|number| mark_absent(&bench, &key(number)));
    assert!(bench.open(0).has_room());
    assert_eq!(bench.run(&format!("CACHE.GET {}", key(19_999))), "absent nil nil");

    let bench = Bench::started_with(LIMIT as u64);
    (0..3_000).for_each(|number| drop(lease(&bench, &key(number))));
    assert!(bench.store.totals().bytes <= LIMIT / 100);
}

#[test]
fn bad_requests_are_refused() {
    transcript(
        "CACHE.GET k LEASE 0              => -ERR LEASE must be from 1 to 3600000 milliseconds
         CACHE.GET k WAIT -1              => -ERR WAIT must be from 0 to 86400000 milliseconds
         CACHE.GET k WAIT                 => -ERR syntax error
         CACHE.SET k 1 v EX 0             => -ERR invalid expire time in 'cache.set' command
         CACHE.SET k 1 v EX 1 STALE       => -ERR syntax error
         CACHE.ABSENT k None EX 1         => -ERR the token is not an integer
         RPUSH list a                     => 1
         CACHE.GET list                   => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}
