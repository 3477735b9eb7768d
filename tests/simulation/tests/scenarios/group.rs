//! Changing the sentinel group, and rebuilding it from the nodes.

use seawall_simulation::{Cut, FOREVER, LinkKind};

use super::*;

fn shape() -> Shape {
    Shape { router: true, tick: ms(5), ..Shape::new(1, 1) }
}

fn start_newcomer(cluster: &mut Cluster) -> Machine {
    let new = cluster.start_new_sentinel();
    cluster.run_for(T / 5);
    new
}

/// Also requires that the router follows.
#[track_caller]
fn assert_fails_over(cluster: &mut Cluster) {
    cluster.run_until("a replica is eligible and a sentinel leads", |it| {
        !it.eligible(0).is_empty() && it.leader().is_some()
    });
    cluster.run_for(T);
    let old = cluster.primary(0);
    cluster.kill(old);
    assert_within(time_failover(cluster, old), FAILOVER);
    assert_eq!(cluster.send(cluster.router(), "SET routed 1"), "OK");
}

#[test]
fn the_whole_group_is_replaced_and_the_new_one_fails_over_nodes_that_were_never_told_of_it() {
    story(shape(), |cluster| {
        cluster.start_clients();
        for old in cluster.sentinels() {
            let new = start_newcomer(cluster);
            assert_eq!(cluster.regroup(Some(new), Some(old)), Ok(()));
            cluster.run_until("the old one has left", |it| !it.is_in_group(old) && it.is_ready(new));
            cluster.retire(old);
        }
        assert_no_client_saw_an_error(cluster, 0);
        let digest = ask(cluster, "SCRIPT LOAD return\t7");
        assert_fails_over(cluster);
        assert_eq!(ask(cluster, &format!("EVALSHA {digest} 0")), "7");
    });
}

#[test]
fn a_replacement_ends_unaided_whenever_the_leader_or_the_newcomer_crashes() {
    for (seed, delay) in (0..10).map(|step| (step, ms(step / 2 * 30))) {
        let mut cluster = Cluster::formed(seed, shape());
        cluster.start_clients();
        let (new, old) = (start_newcomer(&mut cluster), cluster.sentinels()[seed as usize % 3]);
        let victim = if seed % 2 == 0 { cluster.leader().unwrap() } else { new };
        assert_eq!(cluster.regroup(Some(new), Some(old)), Ok(()));
        cluster.run_for(delay);
        cluster.cut_power(victim);
        cluster.run_for(2 * T);
        cluster.start(victim);
        cluster.run_until("the old one has left", |it| !it.is_in_group(old) && it.is_ready(new));
        cluster.retire(old);
        assert_fails_over(&mut cluster);
        cluster.finish();
    }
}

#[test]
fn a_lone_sentinel_gains_others_and_then_leaves_for_good_though_it_runs_on() {
    story(with_one_sentinel(shape()), |cluster| {
        let first = cluster.sentinels()[0];
        assert!(cluster.regroup(None, Some(first)).unwrap_err().contains("is the only sentinel"));
        let added = [(); 2].map(|()| {
            let new = start_newcomer(cluster);
            assert_eq!(cluster.regroup(Some(new), None), Ok(()));
            cluster.await_health();
            new
        });
        cluster.kill(added[0]);
        cluster.run_for(T / 5);
        assert!(cluster.regroup(None, Some(first)).unwrap_err().contains("no majority"));
        cluster.start(added[0]);
        cluster.run_for(2 * T);
        assert_eq!(cluster.regroup(None, Some(first)), Ok(()));
        cluster.run_until("it has left", |it| !it.is_in_group(first));
        cluster.run_for(6 * T);
        assert!(!cluster.is_in_group(first) && cluster.logged(first, "has been removed from the group") == 1);
        assert!(cluster.regroup(Some(first), None).unwrap_err().contains("was removed from this one"));
        cluster.retire(first);
        assert_fails_over(cluster);
    });
}

#[test]
fn a_rebuilt_group_keeps_the_data_and_the_scripts_and_fails_over_again() {
    story(shape(), |cluster| {
        cluster.start_clients();
        assert_eq!(ask(cluster, "SET lock mine NX"), "OK");
        let call = format!("EVALSHA {} 0", ask(cluster, "SCRIPT LOAD return\t7"));
        let (primary, replica) = pair(cluster);
        assert!(cluster.rebuild(replica, &[]).unwrap_err().contains("still holds cluster"));
        for _ in 0..2 {
            cluster.lose_the_group();
            assert_eq!(cluster.rebuild(replica, &[]), Ok(()));
            cluster.run_for(T);
        }
        assert_no_client_saw_an_error(cluster, 0);

        // A node that starts empty can have the script only from the sentinels.
        assert_fails_over(cluster);
        cluster.start(primary);
        cluster.await_health();
        assert_fails_over(cluster);
        assert_eq!(cluster.pipeline(primary, &["GET lock", &call]), ["mine", "7"]);
    });
}

#[test]
fn a_rebuild_waits_for_the_only_node_that_knows_of_its_promotion() {
    story(shape(), |cluster| {
        let (old, new) = pair(cluster);
        cluster.start_clients();
        cluster.isolate(old, Cut::Dropped, FOREVER);
        await_successor(cluster, 0, old);
        assert_eq!(cluster.send(new, "SET lock mine NX"), "OK");
        cluster.lose_the_group();
        cluster.heal();
        cluster.cut(&[new], &[cluster.clients()], Cut::Held, FOREVER);
        assert!(cluster.rebuild(old, &[]).unwrap_err().starts_with("no answer from"));
        cluster.heal();
        assert_eq!(cluster.rebuild(old, &[]), Ok(()));
        cluster.await_health();
        assert_eq!((cluster.primary(0), &*ask(cluster, "GET lock")), (new, "mine"));
    });
}

#[test]
fn a_rebuild_takes_in_a_node_that_restarted_meanwhile_and_goes_on_without_one_that_stopped() {
    story(Shape { replicas: 2, ..shape() }, |cluster| {
        cluster.start_clients();
        assert_eq!(ask(cluster, "SET lock mine NX"), "OK");
        let (primary, replicas) = (cluster.primary(0), cluster.eligible(0));
        cluster.lose_the_group();
        [primary, replicas[0]].into_iter().for_each(|node| cluster.kill(node));
        cluster.start(primary);
        cluster.run_until("it has joined the new group's cluster", |it| it.is_ready(primary));
        assert!(cluster.rebuild(primary, &[]).unwrap_err().contains("knows no cluster"));
        assert_eq!(cluster.rebuild(replicas[1], &[replicas[0]]), Ok(()));
        assert_eq!(await_successor(cluster, 0, primary), replicas[1]);
        cluster.run_until("it has copied the shard", |it| it.eligible(0) == [primary]);
        assert_eq!(read_replica(cluster, primary, "lock"), "mine");
    });
}

#[test]
fn a_resize_goes_on_after_a_rebuild_at_any_step() {
    for (seed, delay) in (0..6).map(|step| (step, ms(step * 35))) {
        let mut cluster = Cluster::formed(seed, Shape { spares: 2, ..shape() });
        cluster.start_clients();
        cluster.run_for(T / 2);
        assert_eq!(cluster.resize(2, 1), Ok(()));
        cluster.run_until("a migration begins", |it| it.topology().migration.is_some());
        let replica = cluster.eligible(0)[0];
        cluster.stall(replica, LinkKind::ToSentinel, T);
        cluster.run_for(delay);
        cluster.lose_the_group();
        assert_eq!(cluster.rebuild(replica, &[]), Ok(()));
        cluster.await_health();
        assert_eq!(cluster.shard(1).slot_count(), 8192);
        cluster.finish();
    }
}
