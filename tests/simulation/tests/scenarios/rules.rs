//! The rules of failover, in the order of `docs/guarantees.md`.

use std::cell::Cell;

use seawall_simulation::{Cut, FOREVER, LinkKind, PausePoint};
use seawall_wire::topology::Succession;

use super::*;

/// The sentinel's thread that writes its file. While it is wedged, nothing commits.
const DISK_THREAD: usize = 1;

#[test]
fn lease_needs_no_sentinel_and_lapses_without_a_replicas_promise() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.start_clients();
        cluster.sentinels().into_iter().for_each(|sentinel| cluster.kill(sentinel));
        cluster.run_for(6 * T);
        assert_no_client_saw_an_error(cluster, 0);

        cluster.cut(&[primary], &[replica], Cut::Held, 2 * T);
        assert_within(cluster.run_until("the lease lapses", |it| it.lease_holder(0).is_none()), T);
        assert_eq!(cluster.send(primary, "SET cart held"), "OK");
    });
}

#[test]
fn lease_is_checked_again_after_a_pause_anywhere_in_a_command() {
    let withheld = Cell::new(0);
    for skips in 0..12 {
        story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
            let old = cluster.primary(0);
            cluster.isolate(old, Cut::Held, 3 * T);
            cluster.pause_at(old, PausePoint::AfterClockRead, skips, 2 * T);
            let write = cluster.begin(old, &["SET cart stale"]);
            let reply = cluster.wait_for(&write)[0].to_string();
            withheld.update(|count| count + usize::from(reply.contains("no reply")));
        });
    }
    assert!(withheld.get() > 0, "a write that ran after its lease had ended was answered");
}

#[test]
fn proposal_of_a_hand_over_that_times_out_is_held_to_until_it_commits_late() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (old, replica) = pair(cluster);
        cluster.start_clients();
        cluster.wedge(cluster.sentinels()[0], DISK_THREAD, 5 * T);
        cluster.hand_over(0);
        cluster.run_until("it has proposed", |it| it.lease_holder(0).is_none());
        let timed_out = cluster.now() + 3 * T;
        cluster.run_until("it has given up waiting", |it| {
            assert_eq!((it.lease_holder(0), it.primary(0)), (None, old));
            it.now() >= timed_out
        });
        // It never learns that the proposal then commits.
        cluster.isolate(old, Cut::Dropped, FOREVER);
        assert_eq!(await_successor(cluster, 0, old), replica);
        assert_eq!(cluster.shard(0).succession, Succession::HandOver);
    });
}

#[test]
fn proposal_of_an_addition_that_commits_late_is_relied_on_meanwhile() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.stall(replica, LinkKind::Log, FOREVER);
        cluster.run_until("the replica is removed", |it| it.eligible(0).is_empty());
        cluster.run_for(T / 5);
        cluster.wedge(cluster.sentinels()[0], DISK_THREAD, 7 * T);
        cluster.heal();
        cluster.run_for(3 * T);

        cluster.isolate(primary, Cut::Dropped, FOREVER);
        let delete = cluster.begin(primary, &["DEL cart"]);
        cluster.run_for(2 * T);
        assert!(cluster.eligible(0).is_empty() && !delete.is_done() && cluster.lease_holder(0).is_none());
        assert_eq!(await_successor(cluster, 0, primary), replica);
    });
}

#[test]
fn removal_of_a_silent_replica_commits_before_the_lease_ends() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.cut_power(replica);
        let delete = cluster.begin(primary, &["DEL cart"]);
        cluster.run_until("the replica is removed", |it| {
            assert!(it.lease_holder(0) == Some(primary) && !delete.is_done());
            it.eligible(0).is_empty()
        });
        assert_eq!(cluster.wait_for(&delete)[0].to_string(), "0");
    });
}

#[test]
fn removal_that_cannot_commit_stops_writes_and_not_reads() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.sentinels().into_iter().for_each(|sentinel| cluster.kill(sentinel));
        cluster.stall(replica, LinkKind::Log, FOREVER);
        assert_eq!(cluster.send(primary, "SET cart first"), "OK");
        cluster.run_for(T);
        let write = cluster.begin(primary, &["SET cart second"]);
        cluster.run_for(T);
        assert_eq!(cluster.send(primary, "GET cart"), "first");
        assert!(!write.is_done());
    });
}

#[test]
fn removal_does_not_follow_from_the_primarys_own_pause() {
    story(Shape::new(1, 1), |cluster| {
        cluster.start_clients();
        cluster.pause(cluster.primary(0), T * 7 / 10);
        cluster.run_for(3 * T);
        assert_eq!(cluster.shard(0).version, 1);
    });
}

#[test]
fn removal_is_not_needed_for_a_replica_that_resigns() {
    story(Shape::new(1, 1), |cluster| {
        let (_, replica) = pair(cluster);
        cluster.sentinels().into_iter().for_each(|sentinel| cluster.kill(sentinel));
        cluster.start_clients();
        cluster.terminate(replica);
        assert_within(cluster.run_until("it has exited", |it| !it.is_running(replica)), T);
        cluster.run_for(4 * T);
        assert_no_client_saw_an_error(cluster, 0);
    });
}

#[test]
fn addition_waits_until_the_replica_keeps_up() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.start_clients();
        cluster.kill(replica);
        cluster.cut(&[primary], &[replica], Cut::Slow(T / 5), FOREVER);
        cluster.start(replica);
        cluster.run_until("it has a copy", |it| it.logged(replica, "the copy is complete") > 0);
        cluster.run_for(3 * T);
        assert!(cluster.eligible(0).is_empty());

        cluster.heal();
        assert_eq!(ask(cluster, "SET lock mine NX"), "OK");
        cluster.run_until("it is added", |it| it.eligible(0) == [replica]);
        cluster.kill(primary);
        await_successor(cluster, 0, primary);
        assert_eq!(ask(cluster, "GET lock"), "mine");
    });
}

#[test]
fn promotion_picks_the_most_advanced_replica() {
    for behind in [0, 1] {
        story(Shape::new(1, 2), |cluster| {
            let (old, replicas) = (cluster.primary(0), cluster.eligible(0));
            cluster.stall(replicas[behind], LinkKind::Log, T / 2);
            assert_eq!(ask(cluster, "SET cart full"), "OK");
            cluster.run_for(ms(60));
            cluster.cut(&[old], &replicas, Cut::Dropped, T);
            cluster.reset(replicas[behind], LinkKind::Log);
            cluster.cut_power(old);
            assert_eq!(await_successor(cluster, 0, old), replicas[1 - behind]);
            assert_eq!(ask(cluster, "GET cart"), "full");
            assert_eq!(cluster.tally().get("full syncs"), 0);
        });
    }
}

#[test]
fn promotion_needs_the_replicas_to_agree_that_the_primary_is_gone() {
    story(Shape::new(1, 1), |cluster| {
        cluster.start_clients();
        cluster.cut(&[cluster.primary(0)], &cluster.sentinels(), Cut::Dropped, FOREVER);
        cluster.run_for(6 * T);
        assert_eq!(cluster.shard(0).version, 1);
        assert_no_client_saw_an_error(cluster, 0);
    });
}

#[test]
fn promotion_waits_out_a_promise_given_while_it_was_committing() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let ((old, replica), sentinel) = (pair(cluster), cluster.sentinels()[0]);
        cluster.cut(&[old], &[sentinel], Cut::Dropped, FOREVER);
        cluster.cut(&[old], &[replica], Cut::Held, T * 3 / 2);
        cluster.wedge(sentinel, DISK_THREAD, 4 * T);
        cluster.run_until("the promotion commits", |it| it.primary(0) == replica);
        assert_eq!(cluster.lease_holder(0), Some(old));
        assert!(time_failover(cluster, old) > T * 4 / 5);
    });
}

#[test]
fn hand_over_is_quick_and_keeps_the_old_primary_eligible() {
    story(Shape::new(1, 1), |cluster| {
        let (old, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET cart full"), "OK");
        cluster.hand_over(0);
        assert_within(time_failover(cluster, old), T / 2);
        assert_eq!(pair(cluster), (replica, old));
        assert_eq!(ask(cluster, "GET cart"), "full");
        assert_eq!(cluster.tally().get("full syncs"), 0);
    });
}

#[test]
fn hand_over_waits_for_a_successor_that_is_behind() {
    story(Shape::new(1, 1), |cluster| {
        let (old, replica) = pair(cluster);
        cluster.stall(replica, LinkKind::Log, T * 2 / 5);
        assert_eq!(ask(cluster, "SET cart full"), "OK");
        cluster.hand_over(0);
        await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, "GET cart"), "full");
    });
}

#[test]
fn incarnation_that_is_new_is_neither_primary_nor_eligible() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET cart full NX"), "OK");
        cluster.isolate(primary, Cut::Held, 6 * T);
        cluster.kill(replica);
        cluster.start(replica);
        cluster.run_for(5 * T);
        assert_eq!((cluster.shard(0).epoch, cluster.lease_holder(0)), (1, None));
        cluster.await_health();
        assert_eq!(read_replica(cluster, replica, "cart"), "full");
    });
}

#[test]
fn incarnation_that_the_cluster_has_given_up_exits() {
    story(with_one_sentinel(Shape { spares: 2, ..Shape::new(1, 1) }), |cluster| {
        let (old, replica) = pair(cluster);
        cluster.kill(replica);
        cluster.pause(old, 4 * T);
        cluster.run_for(T);
        cluster.expect_superseded(old);
        let abandoned = cluster.abandon(0);
        assert_eq!(cluster.wait_for(&abandoned), Ok(()));
        cluster.run_until("it has exited", |it| !it.is_running(old));
    });
}

#[test]
fn restart_takes_the_surviving_copy_and_drops_its_keys_with_a_ttl() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET queue jobs NX"), "OK");
        assert_eq!(ask(cluster, "SET cached stale NX EX 600"), "OK");
        cluster.cut(&[primary], &[replica], Cut::Dropped, FOREVER);
        assert_eq!(ask(cluster, "DEL cached"), "1");
        cluster.kill(primary);
        cluster.run_for(4 * T);
        assert_eq!((cluster.shard(0).epoch, cluster.lease_holder(0)), (1, None));

        cluster.start(primary);
        assert!(time_failover(cluster, primary) >= T);
        assert_eq!((cluster.primary(0), cluster.shard(0).restarts), (replica, 1));
        assert_eq!([ask(cluster, "GET queue"), ask(cluster, "GET cached")], ["jobs", "(nil)"]);
    });
}

#[test]
fn restart_by_abandon_is_refused_while_a_copy_lives() {
    story(Shape { spares: 2, ..Shape::new(1, 1) }, |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.run_for(T);
        let abandoned = cluster.abandon(0);
        assert!(cluster.wait_for(&abandoned).unwrap_err().contains("still has a live copy"));

        cluster.cut_power(primary);
        cluster.cut_power(replica);
        cluster.run_for(2 * T);
        let abandoned = cluster.abandon(0);
        assert_eq!(cluster.wait_for(&abandoned), Ok(()));
        await_successor(cluster, 0, primary);
        assert_eq!(cluster.shard(0).succession, Succession::Restart);
    });
}

#[test]
fn lost_disk_makes_a_sentinel_a_newcomer_that_gets_its_vote_back() {
    story(Shape::new(1, 1), |cluster| {
        let emptied = cluster.leader().unwrap();
        cluster.lose_disk(emptied);
        cluster.start(emptied);
        cluster.await_health();
        cluster.run_for(T);

        // From here on nothing commits without it.
        let other = cluster.sentinels().into_iter().find(|sentinel| *sentinel != emptied).unwrap();
        let old = cluster.primary(0);
        cluster.kill(other);
        cluster.kill(old);
        await_successor(cluster, 0, old);
    });
}

#[test]
fn lost_disks_of_all_sentinels_make_a_new_cluster_that_the_nodes_refuse() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET cart full NX"), "OK");
        cluster.lose_every_sentinel_disk();
        cluster.run_until("the nodes have met the new cluster", |it| {
            [primary, replica].iter().all(|node| it.logged(*node, "belongs to cluster") > 0)
        });
        cluster.run_for(4 * T);
        assert_eq!(cluster.send(primary, "GETDEL cart"), "full");
    });
}
