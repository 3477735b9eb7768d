//! Writes that compute a large value go in steps, and take effect at the last.

use std::collections::BTreeSet;

use seawall_store::{Progress, Suspension};

use crate::replication::{Replica, contents};
use crate::steps::filled;
use crate::{Bench, numbered};

const UNION: &str = "SUNIONSTORE {t}out {t}a {t}b";

pub fn assert_replicated(primary: &Bench) {
    let mut replica = Replica::new(7);
    replica.apply(&Vec::from_iter(primary.store.lanes().cut().iter().map(|run| run.concat())));
    replica.bench.now_ms = primary.now_ms;
    assert!(contents(&replica.bench) == contents(primary));
}

fn step(bench: &Bench, line: &str, progress: Option<Progress>) -> Option<Progress> {
    bench.go_on(line, progress).1.map(|suspension| match suspension {
        Suspension::Again(progress) => progress,
        _ => panic!("{line} is not to be run again"),
    })
}

fn is_held(bench: &Bench, line: &str, own: Option<&Progress>) -> bool {
    bench.open(0).is_held_back(&bench.locate(&line.split(' ').collect()).1, own)
}

#[test]
fn a_write_in_steps_equals_an_atomic_one_at_its_end_and_reaches_replicas() {
    let (stepped, atomic) = (filled(), filled());
    for bench in [&stepped, &atomic] {
        bench.run(&format!("RPUSH {{t}}dense{}", " odd even".repeat(6000)));
        // With the long element, so few of its bytes are removed that replicas are sent the ranks.
        bench.run(&format!("RPUSH {{t}}sparse {}{}", "long".repeat(3 << 20), " odd even".repeat(2500)));
        ["dense", "sparse", "z", "x"].iter().for_each(|key| _ = bench.run(&format!("EXPIRE {{t}}{key} 100")));
    }
    for (line, change) in [
        ("SUNIONSTORE {t}1 {t}a {t}none {t}b", "SADD {t}none new"),
        ("SINTERSTORE {t}2 {t}a {t}b", "SREM {t}b m9000"),
        ("SDIFFSTORE {t}2 {t}a {t}a", "SADD {t}a new"),
        ("ZUNIONSTORE {t}3 3 {t}z {t}few {t}a WEIGHTS 2 3 4", "ZINCRBY {t}few 1 m3"),
        ("ZINTERSTORE {t}4 2 {t}z {t}b AGGREGATE MAX", "ZREM {t}z m9001"),
        ("ZRANGESTORE {t}5 {t}z 60 (3 BYSCORE REV", "ZADD {t}z 7 new"),
        ("ZDIFFSTORE {t}z 2 {t}z {t}few", "ZADD {t}few 1 m5000"),
        (
            "GEOSEARCHSTORE {t}6 {t}geo FROMLONLAT 1 1 BYRADIUS 110 km COUNT 9000 STOREDIST",
            "GEOADD {t}geo 1 1 new",
        ),
        ("GEORADIUS {t}geo 1 1 200 km STORE {t}7", "ZREM {t}geo p1"),
        ("SORT {t}list DESC STORE {t}8", "LPUSH {t}list 0.5"),
        ("SORT {t}list LIMIT 7 3 STORE {t}9", "LPUSH {t}list -5000"),
        ("BITOP XOR {t}10 {t}bits {t}other", "SETBIT {t}bits 1 1"),
        ("LREM {t}dense -5000 odd", "RPUSH {t}dense odd"),
        ("LREM {t}sparse 0 odd", "LPUSH {t}sparse odd"),
        ("XGROUP DELCONSUMER {t}x g hoarder", "XACK {t}x g 3999"),
    ] {
        let (got, steps) = stepped.in_steps(line, |step| _ = (step == 1).then(|| stepped.run(change)));
        atomic.run(change);
        assert_eq!(got, atomic.atomically(line), "{line}");
        assert!(steps > 3 && !got.starts_with('-'), "{line} took {steps}");
    }
    assert!(contents(&stepped) == contents(&atomic));
    assert_replicated(&stepped);
}

#[test]
fn nothing_is_seen_or_logged_before_the_last_step() {
    let bench = filled();
    bench.store.lanes().cut();
    let (len, _) = bench.in_steps(UNION, |step| {
        // Only the first reads of the sources are news to replicas.
        assert!(bench.store.lanes().cut().is_empty() || step == 0);
        assert_eq!(bench.run("EXISTS {t}out"), "0");
    });
    assert_eq!([len, bench.run("SCARD {t}out")], ["22000"; 2]);
}

#[test]
fn a_source_that_goes_meanwhile_is_not_used() {
    let mut bench = filled();
    bench.run("PEXPIRE {t}a 10");
    let mut progress = step(&bench, UNION, None);
    bench.now_ms += 11;
    while progress.is_some() {
        progress = step(&bench, UNION, progress);
    }
    assert_eq!(bench.run("SCARD {t}out"), "14000");
    let after = |change| bench.in_steps(UNION, |step| _ = (step == 2).then(|| bench.run(change))).0;
    assert!(after("SET {t}a 1").starts_with("-WRONGTYPE"));
    bench.run("DEL {t}a");
    assert_eq!(after("FLUSHALL"), "0");
}

#[test]
fn after_a_change_the_writers_of_its_sources_wait_while_it_goes_on() {
    let mut bench = filled();
    let [first, second] = [(); 2].map(|()| step(&bench, UNION, None));
    assert!(!is_held(&bench, "SADD {t}a new", None));
    bench.run("SADD {t}a new");
    let [first, second] = [first, second].map(|progress| step(&bench, UNION, progress).unwrap());
    assert!(is_held(&bench, "SREM {t}b m1", None) && !is_held(&bench, "SADD {t}out new", None));
    assert!(!is_held(&bench, UNION, Some(&first)) && is_held(&bench, UNION, Some(&second)));

    // The bench's monotonic clock counts a millisecond as a nanosecond.
    bench.now_ms += 1_000_000_000;
    assert!(!is_held(&bench, "SREM {t}b m1", None) && !is_held(&bench, UNION, Some(&second)));
    assert!(is_held(&bench, "SREM {t}b m1", None));
    bench.open(0).abandon(second);
    let mut progress = Some(first);
    while progress.is_some() {
        assert!(!is_held(&bench, UNION, progress.as_ref()) && is_held(&bench, "SREM {t}b m1", None));
        progress = step(&bench, UNION, progress);
    }
    assert!(!is_held(&bench, "SREM {t}b m1", None));
    assert_eq!(bench.run("SCARD {t}out"), "22001");
}

#[test]
fn it_ends_though_its_sources_change_at_every_step() {
    let bench = filled();
    let (len, steps) = bench.in_steps(UNION, |step| _ = bench.run(&format!("SADD {{t}}a new{step}")));
    assert_eq!((&len[..], steps), ("22008", 8));
}

#[test]
fn many_members_are_popped_in_steps() {
    let bench = Bench::primary();
    bench.run(&format!("SADD set {}", numbered("m", 0..12_000)));
    bench.run("EXPIRE set 100");
    // With its long members, so little of this one is popped that replicas are sent the members.
    bench.run(&format!("SADD heavy {}", numbered(&"m".repeat(2000), 0..5000)));
    bench.run(&format!("SADD all {}", numbered("m", 0..9000)));
    for (key, count, expected) in [("set", 5000, 5000), ("heavy", 2100, 2100), ("all", 10_000, 9001)] {
        let before = bench.run(&format!("SMEMBERS {key}")) + " new";
        let add = |step| _ = (step == 0).then(|| bench.run(&format!("SADD {key} new")));
        let (popped, steps) = bench.in_steps(&format!("SPOP {key} {count}"), add);
        let rest = bench.run(&format!("SMEMBERS {key}"));
        let [before, popped, rest] =
            [&before, &popped, &rest].map(|it| BTreeSet::from_iter(it.split_terminator(' ')));
        assert!(steps > 5 && popped.len() == expected && popped.is_disjoint(&rest), "{key}");
        assert!(&popped | &rest == before, "{key}");
    }
    assert_eq!(["TTL set", "EXISTS all"].map(|line| bench.run(line)), ["100", "0"]);
    assert_replicated(&bench);
}
