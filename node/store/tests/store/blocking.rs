use std::sync::Arc;

use seawall_store::{Suspension, Waiter, Wake};

use crate::{Bench, readable};

pub fn block(bench: &Bench, line: &str) -> Arc<Waiter> {
    let (_, Some(Suspension::Blocked(waiter, _))) = bench.start(1, line) else {
        panic!("{line} should block")
    };
    waiter
}

pub fn served(waiter: &Waiter) -> Option<String> {
    let Wake::Served(mut reply, _) = waiter.take_wake()? else { return None };
    Some(readable(&reply.take_pieces().concat()))
}

#[test]
fn waiters_are_served_in_order_of_arrival_before_the_push_returns() {
    let bench = Bench::primary();
    let waiters = ["BLPOP other jobs 0", "BLPOP jobs 0", "BRPOP jobs 0", "BLPOP jobs 0"]
        .map(|line| block(&bench, line));
    bench.open(1).unblock(&waiters[1]);
    assert_eq!(bench.run("RPUSH jobs a b"), "2");
    assert_eq!(
        waiters.each_ref().map(|waiter| served(waiter)),
        [Some("jobs a".into()), None, Some("jobs b".into()), None]
    );
    assert_eq!(
        [bench.run("RPUSH other x"), bench.run("LLEN other"), bench.run("EXISTS jobs")],
        ["1", "1", "0"]
    );
}

#[test]
fn a_served_move_serves_the_next_waiter_and_another_type_serves_none() {
    let bench = Bench::primary();
    let waiters = ["BLMOVE first second LEFT LEFT 0", "BLPOP second 0"].map(|line| block(&bench, line));
    assert_eq!([bench.run("SET first text"), bench.run("RPUSH spare job")], ["OK", "1"]);
    assert_eq!(served(&waiters[0]), None);
    assert_eq!(bench.run("RENAME spare first"), "OK");
    assert_eq!(waiters.map(|waiter| served(&waiter).unwrap()), ["job", "second job"]);
    assert_eq!(bench.run("DBSIZE"), "0");
}
