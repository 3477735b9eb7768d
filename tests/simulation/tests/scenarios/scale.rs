//! Large clusters.

use super::*;

/// The median of five failovers, each of another shard or after the last has healed.
fn failover_time(shards: u16) -> Duration {
    let mut cluster = Cluster::formed(0, Shape { tick: ms(4), ..Shape::new(shards, 1) });
    let mut times = [0, 1, 2, 3, 4].map(|round: u32| {
        // Each strikes at another point between two probes.
        cluster.run_for(T / 2 + T / 50 * round);
        let shard = round as u16 % shards;
        let (old, began) = (cluster.primary(shard), cluster.now());
        cluster.kill(old);
        await_successor(&mut cluster, shard, old);
        let took = cluster.now() - began;
        cluster.start(old);
        cluster.await_health();
        took
    });
    assert_eq!(cluster.tally().get("promotions"), 5);
    times.sort();
    println!("{} nodes: {times:?}", 2 * shards);
    assert_within(times[4], FAILOVER);
    times[2]
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_nodes_fail_over_as_fast_as_six() {
    let (small, large) = (failover_time(3), failover_time(100));
    assert_within(large, small + T / 10);
}
