//! What about streams depends on time or size.

use seawall_store::Suspension;
use seawall_store::log::Copier;

use crate::blocking::{block, served};
use crate::replication::Replica;
use crate::transcripts::transcript;
use crate::{Bench, readable};

/// A stream whose entries are all pending in a group.
fn with_pending(count: usize) -> Bench {
    let bench = Bench::primary();
    (1..=count).for_each(|number| _ = bench.run(&format!("XADD log {number} f{} {number}", number % 20)));
    bench.run("XGROUP CREATE log g 0");
    bench.run("XREADGROUP GROUP g ann STREAMS log >");
    bench
}

#[test]
fn ids_and_idle_times_follow_the_clock() {
    transcript(
        "XADD jobs * f a                           => 1000000-0
         XADD jobs * f b                           => 1000000-1
         XGROUP CREATE jobs g 0                    => OK
         XREADGROUP GROUP g ann COUNT 1 STREAMS jobs > => jobs 1000000-0 f a
         @advance 499
         XAUTOCLAIM jobs g bob 500 -               => 0-0
         @advance 1
         XAUTOCLAIM jobs g bob 500 -               => 0-0 1000000-0 f a
         @advance 20
         XPENDING jobs g - + 9                     => 1000000-0 bob 20 2
         XADD jobs * f c                           => 1000520-0",
    );
}

#[test]
fn a_rough_trim_leaves_few_extra_entries_and_fewer_if_they_are_large() {
    for (value, most) in [("v".into(), 109), ("v".repeat(5000), 10)] {
        let bench = Bench::primary();
        let lens = (0..400).map(|_| {
            bench.run(&format!("XADD log MAXLEN ~ 10 * f {value}"));
            bench.run("XLEN log").parse::<usize>().unwrap()
        });
        let lens: Vec<_> = lens.skip(10).collect();
        assert_eq!((lens.iter().min(), lens.iter().max()), (Some(&10), Some(&most)));
    }
}

#[test]
fn each_entry_serves_one_consumer_and_a_deletion_ends_the_rest() {
    let mut bench = Bench::primary();
    bench.run("XGROUP CREATE jobs g $ MKSTREAM");
    let reader = block(&bench, "XREAD BLOCK 0 STREAMS jobs 9");
    let [ann, bob] = ["ann", "bob"]
        .map(|name| block(&bench, &format!("XREADGROUP GROUP g {name} BLOCK 0 STREAMS jobs >")));
    bench.now_ms += 1000;
    bench.run("XADD jobs 1 f a");
    assert_eq!([&ann, &bob, &reader].map(|waiter| served(waiter)), [Some("jobs 1-0 f a".into()), None, None]);
    bench.run("DEL jobs");
    assert!(served(&bob).unwrap().starts_with("-NOGROUP"));
}

#[test]
fn long_lists_come_whole_and_as_they_were_when_the_command_ran() {
    let bench = with_pending(3000);
    let all = (1..=3000)
        .map(|number| format!("{number}-0 f{} {number}", number % 20))
        .collect::<Vec<_>>()
        .join(" ");
    let waiter = block(&bench, "XREADGROUP GROUP g bob BLOCK 0 STREAMS log >");
    assert_eq!(bench.start(0, "XGROUP SETID log g 0").1.map(drop), None);
    assert!(served(&waiter).unwrap() == format!("log {all}"));
    let (mut reply, Some(Suspension::Steps(mut steps))) = bench.start(0, "XREAD STREAMS log log 0 0") else {
        panic!("it should take steps")
    };
    assert_eq!(bench.run("XTRIM log MAXLEN 0"), "3000");
    while steps(&mut bench.open(0), &mut reply) {}
    assert!(readable(&reply.out.take_pieces().concat()) == format!("log {all} log {all}"));
}

#[test]
fn a_large_stream_is_copied_in_pieces_and_freed_in_steps() {
    let (bench, mut replica) = (with_pending(40_000), Replica::new(2));
    let (mut copier, mut steps) = (Copier::new(&bench.store), 0);
    while !copier.is_done() {
        replica.apply(&[copier.step(&bench.store).concat()]);
        steps += 1;
    }
    let whole = "XINFO STREAM log FULL COUNT 0";
    assert!(steps > 10 && replica.bench.run(whole) == bench.run(whole));
    while bench.store.tidy_step() {}
    for (line, reply) in [("XGROUP DESTROY log g", "1"), ("XTRIM log MAXLEN 0", "40000")] {
        assert_eq!((bench.run(line), bench.store.has_litter()), (reply.into(), true));
        while bench.store.tidy_step() {}
    }
    assert_eq!((bench.run("DEL log"), bench.store.totals().bytes), ("1".into(), 0));
}
