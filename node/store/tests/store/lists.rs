//! Commands that search a long list in steps.

use crate::replication::Replica;
use crate::{Bench, numbered};

fn with_long_list() -> Bench {
    let bench = Bench::primary();
    assert_eq!(bench.run(&format!("RPUSH list {} last", numbered("m", 0..150_000))), "150001");
    bench
}

#[test]
fn a_search_of_a_long_list_takes_effect_at_its_last_step_and_reaches_replicas() {
    let (bench, mut replica) = (with_long_list(), Replica::new(7));
    let push = |_| _ = bench.run("LPUSH list m149999");
    let (rank, steps) = bench.in_steps("LPOS list last", push);
    assert!(steps > 4 && rank == (150_000 + steps).to_string(), "{rank} after {steps}");
    let (len, more) = bench.in_steps("LINSERT list AFTER last new", push);
    assert!(more > 4 && len == (150_002 + steps + more).to_string(), "{len} after {more}");
    let (removed, yet_more) = bench.in_steps("LREM list 0 m149999", push);
    assert!(yet_more > 4 && removed == (1 + steps + more + yet_more).to_string(), "{removed}");
    assert_eq!(bench.in_steps("LREM list -1 m149998", push), ("1".into(), 0));

    replica.apply(&[bench.store.lanes().cut().concat().concat()]);
    let expected = format!("{} last new", numbered("m", 0..149_998));
    assert!([&bench, &replica.bench].iter().all(|it| it.run("LRANGE list 0 -1") == expected));
}

#[test]
fn a_search_follows_its_key_when_that_is_replaced() {
    for (change, expected) in [("DEL list", "0"), ("LTRIM list -1 -1", "1"), ("SET list 1", "-WRONGTYPE")] {
        let bench = with_long_list();
        let (reply, _) =
            bench.in_steps("LREM list 0 last", |step| _ = (step == 3).then(|| bench.run(change)));
        assert!(reply.starts_with(expected), "{change}: {reply}");
    }
}

#[test]
fn a_client_cannot_give_ranks() {
    let bench = Bench::primary();
    bench.run("RPUSH list a");
    assert_eq!(bench.run("LINSERT list AT 0 b"), "-ERR syntax error");
    assert_eq!(bench.run("LREM list AT \0\x01"), "-ERR value is not an integer or out of range");
}
