//! Which replies wait for the replicas, and what that saves in a failover.

use seawall_simulation::{Cut, FOREVER, LinkKind};

use super::*;

const CONFIRMED: [&str; 16] = [
    "DEL key",
    "UNLINK key",
    "GETDEL key",
    "FLUSHDB",
    "FLUSHALL",
    "SET key 1 NX",
    "SETNX key 1",
    "MSETNX key 1",
    "EXPIRE key 60",
    "PEXPIRE key 60000",
    "EXPIREAT key 1",
    "PEXPIREAT key 1",
    "PERSIST key",
    "GETEX key EX 60",
    "GETEX key PERSIST",
    "SET key 1 PXAT 1",
];
const UNCONFIRMED: [&str; 6] =
    ["SET key 1", "SET key 1 EX 60", "SET key 1 XX", "INCR key", "APPEND key 1", "GETEX key"];

#[test]
fn deletes_flushes_nx_forms_and_changes_of_ttl_wait_for_the_slowest_replica_and_other_writes_do_not() {
    story(with_one_sentinel(Shape::new(1, 2)), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.stall(replica, LinkKind::Log, FOREVER);
        let waiting = CONFIRMED.map(|command| (command, cluster.begin(primary, &[command])));
        let prompt = UNCONFIRMED.map(|command| (command, cluster.begin(primary, &[command])));
        cluster.run_for(T / 4);
        prompt.iter().for_each(|(command, reply)| assert!(reply.is_done(), "{command} waits"));
        waiting.iter().for_each(|(command, reply)| assert!(!reply.is_done(), "{command} does not wait"));

        cluster.heal();
        for (command, reply) in waiting {
            assert!(!cluster.wait_for(&reply)[0].to_string().starts_with("(error)"), "{command} failed");
        }
    });
}

#[test]
fn a_failover_keeps_a_flush_and_a_write_that_was_waited_for_and_may_lose_a_plain_one() {
    story(Shape::new(1, 1), |cluster| {
        let old = cluster.primary(0);
        let replies = cluster.pipeline(old, &["SET flushed 1", "FLUSHALL", "SET waited 1", "WAIT 1 0"]);
        assert_eq!(replies, ["OK", "OK", "OK", "1"]);
        cluster.isolate(old, Cut::Dropped, FOREVER);
        assert_eq!(cluster.pipeline(old, &["SET plain 1", "WAIT 1 100"]), ["OK", "0"]);

        await_successor(cluster, 0, old);
        let values = ["flushed", "waited", "plain"].map(|key| ask(cluster, &format!("GET {key}")));
        assert_eq!(values, ["(nil)", "1", "(nil)"]);
    });
}
