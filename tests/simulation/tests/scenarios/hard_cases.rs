//! Faults that combine badly, and the bugs that random schedules have found.

use seawall_simulation::{Cut, FOREVER};

use super::*;

/// The primary dies while the sentinels cannot reach the one replica that has its last write.
fn strand_a_write(cluster: &mut Cluster) -> [Machine; 3] {
    let (old, [behind, ahead]) = (cluster.primary(0), cluster.eligible(0)[..].try_into().unwrap());
    cluster.cut(&[old], &[behind], Cut::Dropped, T);
    cluster.cut(&[ahead], &cluster.sentinels(), Cut::Held, T * 6 / 5);
    assert_eq!(ask(cluster, "SET cart unconfirmed"), "OK");
    cluster.run_for(ms(20));
    assert_eq!(read_replica(cluster, ahead, "cart"), "unconfirmed");
    cluster.cut_power(old);
    [old, behind, ahead]
}

#[test]
fn a_surviving_replica_that_is_ahead_of_the_new_primary_is_removed_before_it_starts_over() {
    story(Shape::new(1, 2), |cluster| {
        let [old, behind, ahead] = strand_a_write(cluster);
        cluster.run_until("it is removed", |it| {
            assert_eq!(it.tally().get("full syncs"), 0);
            it.shard(0).epoch == 2 && it.eligible(0).is_empty()
        });
        assert_eq!(await_successor(cluster, 0, old), behind);
        cluster.run_until("it is back", |it| it.eligible(0) == [ahead] && it.is_ready(ahead));
        assert_eq!(read_replica(cluster, ahead, "cart"), "(nil)");
    });
}

#[test]
fn a_replica_that_starts_over_and_never_hears_of_its_removal_is_ready_once_it_is_added_again() {
    story(Shape::new(1, 2), |cluster| {
        let [.., ahead] = strand_a_write(cluster);
        cluster.run_until("it follows the successor", |it| it.logged(ahead, "epoch=2") > 0);
        assert_eq!(cluster.eligible(0), [ahead]);
        cluster.cut(&[ahead], &cluster.sentinels(), Cut::Dropped, FOREVER);
        cluster.run_until("it is removed", |it| it.eligible(0).is_empty());
        cluster.run_until("it is added", |it| it.eligible(0) == [ahead]);
        cluster.heal();
        cluster.run_until("it is ready", |it| it.is_ready(ahead));
    });
}

#[test]
fn a_primary_that_can_send_but_not_receive_is_replaced_and_removes_nobody() {
    story(Shape::new(1, 1), |cluster| {
        let (old, replica) = pair(cluster);
        cluster.start_clients();
        cluster.cut_one_way(&cluster.servers(), &[old], Cut::Held, FOREVER);
        // Its requests still draw promises, and the successor has to wait out the last.
        assert_within(time_failover(cluster, old), FAILOVER + T);
        assert_eq!((cluster.primary(0), cluster.tally().get("removals")), (replica, 0));
    });
}

#[test]
fn a_primary_lost_together_with_the_raft_leader_is_replaced_within_three_timeouts() {
    story(Shape::new(1, 1), |cluster| {
        cluster.start_clients();
        let (old, leader) = (cluster.primary(0), cluster.leader().unwrap());
        cluster.cut_power(old);
        cluster.cut_power(leader);
        assert_within(time_failover(cluster, old), 3 * T);
    });
}

#[test]
fn a_primary_with_a_wedged_worker_is_replaced() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let old = cluster.primary(0);
        cluster.wedge(old, 1, 14 * T);
        assert_within(time_failover(cluster, old), 12 * T);
    });
}

#[test]
fn a_successor_whose_wall_clock_is_a_day_ahead_frees_no_lock_early() {
    story(Shape::new(1, 1), |cluster| {
        let (old, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET lock mine NX PX 2000"), "OK");
        cluster.jump_wall_clock(replica, 86_400_000);
        cluster.kill(old);
        await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, "SET lock yours NX"), "(nil)");
        cluster.run_for(ms(1600));
        assert_eq!(ask(cluster, "SET lock yours NX"), "OK");
    });
}

#[test]
fn a_new_node_does_not_join_the_stranger_at_a_sentinels_last_known_address() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let [stranger, _] = cluster.start_strangers();
        let (sentinel, (_, replica)) = (cluster.sentinels()[0], pair(cluster));
        cluster.kill(sentinel);
        cluster.kill(replica);
        cluster.start(replica);
        cluster.run_for(T);
        cluster.readdress(sentinel, Some(stranger));
        cluster.run_for(T);
        assert_eq!(cluster.logged(stranger, "has joined"), 1);
    });
}

#[test]
fn an_emptied_sentinel_that_stale_dns_led_to_a_stranger_still_finds_its_group() {
    story(Shape::new(1, 1), |cluster| {
        let [stranger, _] = cluster.start_strangers();
        let (leader, sentinels) = (cluster.leader().unwrap(), cluster.sentinels());
        let emptied = sentinels.into_iter().find(|sentinel| *sentinel != leader).unwrap();
        cluster.lose_disk(emptied);
        cluster.point_dns(leader, stranger);
        cluster.start(emptied);
        cluster.run_for(2 * T);
        assert!(!cluster.is_ready(emptied));
        cluster.point_dns(leader, leader);
        cluster.await_health();
    });
}
