//! Collections, transactions, blocked clients and eviction through failovers.

use seawall_simulation::{FOREVER, LinkKind};

use super::*;

#[test]
fn a_transaction_reaches_the_successor_whole_or_not_at_all() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (old, replica) = pair(cluster);
        let transfer = ["MULTI", "HINCRBY {t}sums a -1", "RPUSH {t}moves a", "ZINCRBY {t}totals 1 a", "EXEC"];
        for round in 0..6 {
            if round == 3 {
                cluster.run_for(T / 10);
                cluster.stall(replica, LinkKind::Log, FOREVER);
            }
            cluster.pipeline(old, &transfer);
        }
        cluster.kill(old);
        cluster.heal();
        let successor = await_successor(cluster, 0, old);
        let found = cluster.pipeline(successor, &["HGET {t}sums a", "LLEN {t}moves", "ZSCORE {t}totals a"]);
        let moves: u8 = found[1].parse().unwrap();
        assert!(
            moves >= 3 && found == [format!("-{moves}"), moves.to_string(), moves.to_string()],
            "{found:?}"
        );
        ask(cluster, "DEL {t}sums {t}moves {t}totals");
    });
}

#[test]
fn a_hand_over_redirects_a_blocked_client_and_a_push_to_the_successor_serves_it_there() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let old = cluster.primary(0);
        let blocked = cluster.begin(old, &["BLPOP jobs 0"]);
        cluster.run_for(T / 10);
        let handing_over = cluster.hand_over(0);
        cluster.wait_for(&handing_over).unwrap();
        let successor = await_successor(cluster, 0, old);
        assert!(cluster.wait_for(&blocked)[0].to_string().contains("MOVED"));

        let blocked = cluster.begin(successor, &["BLPOP jobs 0"]);
        cluster.run_for(T / 10);
        assert_eq!(ask(cluster, "RPUSH jobs first"), "1");
        assert!(cluster.wait_for(&blocked)[0].to_string().contains("first"));
    });
}

#[test]
fn a_replica_loses_the_keys_that_its_primary_evicts_and_a_lock_outlasts_them_and_a_failover() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let old = cluster.primary(0);
        assert_eq!(
            cluster.pipeline(old, &["CONFIG SET maxmemory 20kb", "SET lock mine NX EX 600"]),
            ["OK"; 2]
        );
        let writes: Vec<_> = (0..300).map(|key| format!("SET {key} {key:0200} EX 600")).collect();
        let writing = cluster.begin(old, &writes);
        cluster.wait_for(&writing);
        let kept = cluster.pipeline(old, &["WAIT 1 0", "DBSIZE"]).remove(1);
        assert!((50..100).contains(&kept.parse::<u32>().unwrap()), "{kept}");
        cluster.kill(old);
        cluster.run_until("a successor serves", |it| it.lease_holder(0).is_some_and(|holder| holder != old));
        assert_eq!([ask(cluster, "GET lock"), ask(cluster, "DBSIZE")], ["mine", &kept]);
    });
}

#[test]
fn a_write_in_steps_reaches_the_successor_whole_or_not_at_all() {
    let members =
        |numbers: std::ops::Range<u32>| String::from_iter(numbers.map(|number| format!(" {number}")));
    let fills = [format!("SADD {{t}}a{}", members(0..4000)), format!("SADD {{t}}b{}", members(2000..6000))];
    let outcomes = std::cell::RefCell::new(std::collections::BTreeSet::new());
    for kill_after in [0, 2, 4, 50] {
        story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
            let old = cluster.primary(0);
            assert_eq!(cluster.pipeline(old, &[&fills[0], &fills[1], "WAIT 1 0"]), ["4000", "4000", "1"]);
            cluster.begin(old, &["SUNIONSTORE {t}all {t}a {t}b"]);
            cluster.run_for(ms(kill_after));
            cluster.kill(old);
            let successor = await_successor(cluster, 0, old);
            let again = ["SCARD {t}all", "SUNIONSTORE {t}all {t}a {t}b", "DEL {t}all {t}a {t}b"];
            let replies = cluster.pipeline(successor, &again);
            assert_eq!(replies[1..], ["6000", "3"]);
            outcomes.borrow_mut().insert(replies[0].clone());
        });
    }
    assert_eq!(Vec::from_iter(outcomes.into_inner()), ["0", "6000"]);
}
