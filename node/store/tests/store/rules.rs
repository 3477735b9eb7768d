//! What rules do to plain commands.

use std::collections::BTreeMap;

use seawall_store::{Authority, Room};
use seawall_wire::topology::rules::{Rule, Terms};

use crate::Bench;
use crate::blocking::block;
use crate::fills::{lease, resume};
use crate::replication::Replica;

/// For the keys that start with `r`.
fn obey(bench: &Bench, terms: Terms) {
    bench.store.rules.set(&[Rule::new("r*", terms)]);
}

fn ruled(terms: Terms) -> Bench {
    let bench = Bench::primary();
    obey(&bench, terms);
    bench
}

#[test]
fn jitter_spreads_ttls_evenly_only_downwards_and_spares_locks() {
    let (bench, mut seconds) = (ruled(Terms { jitter_permille: 100, ..Terms::default() }), BTreeMap::new());
    for number in 0..10_000 {
        let commands =
            ["SET # v EX 3600", "SETEX # 3600 v", "SET # v|EXPIRE # 3600", "SET # v|GETEX # EX 3600"];
        let commands = commands[number % 4].replace('#', &format!("r{number}"));
        commands.split('|').for_each(|command| drop(bench.run(command)));
        let millis: u32 = bench.run(&format!("PTTL r{number}")).parse().unwrap();
        assert!((3_240_000..=3_600_000).contains(&millis));
        *seconds.entry(millis / 1000).or_insert(0) += 1;
    }
    assert!(seconds.values().all(|&count| count <= 35), "{seconds:?}");
    for command in
        ["SET other v EX 100", "SET r-nx v NX EX 100", "EXPIRE r-nx 100", "LOCK.ACQUIRE r-lock me EX 100"]
    {
        bench.run(command);
        assert_eq!(bench.run(&format!("PTTL {}", command.split(' ').nth(1).unwrap())), "100000");
    }
}

#[test]
fn in_single_flight_the_first_miss_gets_nil_and_the_others_its_set() {
    let bench = ruled(Terms { single_flight_ms: Some(200), ..Terms::default() });
    assert_eq!(["GET r", "GET other", "GET other", "MGET r"].map(|line| bench.run(line)), ["nil"; 4]);
    let waiters = [(); 2].map(|()| block(&bench, "GET r"));
    bench.run("SET r v");
    assert_eq!(waiters.map(|waiter| resume(&bench, &waiter).unwrap()), ["v"; 2]);
}

#[test]
fn a_second_delete_removes_a_late_refill_even_on_a_successor() {
    let primary = ruled(Terms { redelete_ms: Some(500), ..Terms::default() });
    let lines = ["DEL r1", "SET r1 old", "SET r2 v", "GETDEL r3", "UNLINK r4", "LOCK.ACQUIRE r4 me EX 9"];
    lines.into_iter().for_each(|line| drop(primary.run(line)));
    let mut replica = Replica::new(7);
    replica.apply(&[primary.store.lanes().cut().concat().concat()]);
    replica.bench.authority = Authority::Primary(2);
    for mut bench in [primary, replica.bench] {
        let token = lease(&bench, "r3");
        for (passed, expected) in [(500, "old v"), (1, "nil v")] {
            bench.now_ms += passed;
            bench.expire();
            assert_eq!([bench.run("GET r1"), bench.run("GET r2")].join(" "), expected);
        }
        assert_eq!([bench.run(&format!("CACHE.RELEASE r3 {token}")), bench.run("EXISTS r4")], ["0", "1"]);
    }
}

#[test]
fn a_compressed_string_takes_less_room_and_behaves_like_any_other_on_a_replica_too() {
    let (primary, mut replica) =
        (ruled(Terms { compress_from: Some(1024), ..Terms::default() }), Replica::new(7));
    let value: String = (0..30_000).map(|number| format!("{},", number % 1000)).collect();
    let changes = ["STRLEN #", "APPEND # tail", "SETRANGE # 65530 across-two-chunks", "SETBIT # 9 1"];
    let reads =
        ["GET #", "GETRANGE # 65000 66000", "BITCOUNT # 3 -9", "BITPOS # 1 70000", "DIGEST #", "TYPE #"];
    for change in changes {
        for key in ["r", "plain"] {
            primary.run(&format!("SET {key} {value}"));
            primary.run(&change.replace('#', key));
        }
        replica.apply(&[primary.store.lanes().cut().concat().concat()]);
        for bench in [&primary, &replica.bench] {
            let run = |line: &str| ["r", "plain"].map(|key| bench.run(&line.replace('#', key)));
            assert!(reads.map(run).iter().all(|[compressed, plain]| compressed == plain), "{change}");
            let [compressed, plain] = run("MEMORY USAGE #").map(|bytes| bytes.parse::<u32>().unwrap());
            assert_eq!(compressed < plain / 4, change == changes[0]);
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..5000).map(|_| random.alphanumeric()).collect();
    primary.run(&format!("SET r {noise}"));
    assert_eq!(primary.run("OBJECT ENCODING r"), "raw");
}

#[test]
fn locks_and_pinned_keys_outlast_every_policy_until_their_rule_goes() {
    for policy in ["volatile-adaptive", "allkeys-lru", "allkeys-random", "volatile-ttl"] {
        let bench = Bench::primary();
        bench.store.set_policy(policy.parse().unwrap());
        for number in 0..50 {
            let lines =
                ["SET r# v EX 60", "SET plain# v EX 60", "SET nx# v NX EX 60", "LOCK.ACQUIRE lock# me EX 60"];
            lines.into_iter().for_each(|line| drop(bench.run(&line.replace('#', &number.to_string()))));
        }
        bench.store.set_memory_limit(4);
        for (is_pinned, left) in [(true, "100"), (false, "50")] {
            obey(&bench, Terms { is_pinned, ..Terms::default() });
            let steps = (0..10_000).position(|_| bench.open(0).make_room() == Room::Exhausted);
            assert_eq!((steps.is_some(), &*bench.run("DBSIZE")), (true, left), "{policy}");
        }
        assert_eq!(bench.run("LOCK.RELEASE lock7 me"), "1");
    }
}
