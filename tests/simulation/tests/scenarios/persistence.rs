//! Nodes that keep their data on disk.

use seawall_node::{Fsync, Keeping};
use seawall_simulation::{Cluster, Cut, Machine, Shape, ms};

use crate::{T, ask, await_successor, pair, read_replica, story, with_one_sentinel};

fn keeping(replicas: u16, keeping: Keeping) -> Shape {
    with_one_sentinel(Shape { keeping, tick: ms(5), ..Shape::new(1, replicas) })
}

fn logging(replicas: u16, fsync: Fsync) -> Shape {
    keeping(replicas, Keeping::Log(fsync))
}

fn restart_all(cluster: &mut Cluster, stop: fn(&mut Cluster, Machine)) {
    let servers = cluster.servers();
    servers.iter().for_each(|server| stop(cluster, *server));
    cluster.run_until("all have exited", |it| servers.iter().all(|server| !it.is_running(*server)));
    servers.iter().for_each(|server| cluster.start(*server));
    cluster.await_health();
}

#[test]
fn power_cuts_lose_no_acknowledged_write_under_always_and_some_under_everysec() {
    for (replicas, fsync) in [(0, Fsync::Always), (1, Fsync::Always), (1, Fsync::EverySecond)] {
        let mut cluster = Cluster::formed(0, logging(replicas, fsync));
        cluster.start_clients();
        for round in 0..3 {
            cluster.run_for(T);
            cluster.nodes().into_iter().for_each(|node| cluster.ask_to_save(node));
            cluster.run_for(T * round / 2);
            restart_all(&mut cluster, Cluster::cut_power);
        }
        let lost = cluster.finish().tally.get("acknowledged writes lost, within the promises");
        assert_eq!(lost > 0, fsync != Fsync::Always, "{lost} were lost");
    }
}

#[test]
fn a_cluster_that_is_stopped_comes_back_with_every_key_and_its_time_to_live() {
    for kept in [Keeping::Log(Fsync::No), Keeping::Snapshots(ms(3_600_000))] {
        story(keeping(1, kept), |cluster| {
            cluster.pipeline(
                cluster.primary(0),
                &["SET cached 1 EX 100", "SET brief 1 PX 100", "SELECT 3", "SET other 3"],
            );
            restart_all(cluster, Cluster::terminate);
            let replies =
                cluster.pipeline(cluster.primary(0), &["TTL cached", "GET brief", "SELECT 3", "GET other"]);
            assert!((90..100).contains(&replies[0].parse().unwrap()), "{replies:?}");
            assert_eq!(replies[1..], ["(nil)", "OK", "3"]);
        });
    }
}

#[test]
fn a_restarted_replica_resumes_from_its_disk() {
    for stop in [Cluster::kill, Cluster::cut_power] {
        story(logging(1, Fsync::EverySecond), |cluster| {
            let (_, replica) = pair(cluster);
            cluster.start_clients();
            cluster.run_for(3 * T);
            stop(cluster, replica);
            cluster.run_for(2 * T);
            cluster.start(replica);
            cluster.await_health();
            assert_eq!(cluster.tally().get("full syncs"), 0);
        });
    }
}

#[test]
fn a_removed_replicas_disk_drops_its_cached_keys_if_it_is_all_that_is_left() {
    story(logging(1, Fsync::EverySecond), |cluster| {
        let (primary, replica) = pair(cluster);
        assert_eq!(
            cluster.pipeline(primary, &["SET cached 1 EX 100", "SET kept 1", "WAITAOF 1 1 0"])[2],
            "[1, 1]"
        );
        cluster.kill(replica);
        assert_eq!(ask(cluster, "DEL cached"), "1");
        cluster.lose_disk(primary);
        cluster.start(replica);
        cluster.run_for(2 * T);
        let abandoning = cluster.abandon(0);
        assert_eq!(cluster.wait_for(&abandoning), Ok(()));
        await_successor(cluster, 0, primary);
        assert_eq!(cluster.pipeline(replica, &["GET cached", "GET kept"]), ["(nil)", "1"]);
    });
}

#[test]
fn a_restart_waits_for_the_last_primarys_disk_though_it_falls_silent_again() {
    story(logging(1, Fsync::Always), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.kill(replica);
        assert_eq!(ask(cluster, "SET alone 1"), "OK");
        cluster.cut_power(primary);
        [primary, replica].into_iter().for_each(|node| cluster.start(node));
        cluster.run_until("the primary has registered", |it| {
            it.topology().current(&it.shard(0).primary).is_none()
        });
        cluster.pause(primary, 4 * T);
        cluster.await_health();
        assert_eq!(ask(cluster, "GET alone"), "1");
    });
}

#[test]
fn a_full_disk_refuses_writes_and_not_deletes_until_a_snapshot_has_caught_up() {
    story(logging(0, Fsync::EverySecond), |cluster| {
        let node = cluster.primary(0);
        assert_eq!(ask(cluster, "SET deleted 1"), "OK");
        cluster.fill_disk(node, 2 * T);
        assert_eq!(ask(cluster, &format!("SET unlucky {}", "1".repeat(200))), "OK");
        cluster.run_for(T);
        assert!(ask(cluster, "SET refused 1").starts_with("(error) MISCONF"));
        assert_eq!(ask(cluster, "DEL deleted"), "1");
        cluster.run_until("writes are taken again", |it| ask(it, "SET late 1") == "OK");
        assert_eq!(ask(cluster, "WAITAOF 1 0 0"), "[1, 0]");
        restart_all(cluster, Cluster::cut_power);
        let reads = ["GET deleted", "STRLEN unlucky", "GET refused", "GET late"];
        assert_eq!(cluster.pipeline(node, &reads), ["(nil)", "200", "(nil)", "1"]);
    });
}

#[test]
fn a_node_whose_place_was_taken_forgets_its_disk() {
    story(Shape { spares: 1, ..logging(1, Fsync::Always) }, |cluster| {
        let (_, lost) = pair(cluster);
        assert_eq!(ask(cluster, "SET key 1"), "OK");
        cluster.isolate(lost, Cut::Dropped, T);
        cluster.kill(lost);
        cluster.run_until("the spare is eligible", |it| it.eligible(0).iter().any(|new| *new != lost));
        cluster.start(lost);
        cluster.run_for(2 * T);
        assert_eq!(cluster.send(lost, "DBSIZE"), "0");
        restart_all(cluster, Cluster::cut_power);
        let (_, replica) = pair(cluster);
        assert_eq!(read_replica(cluster, replica, "key"), "1");
    });
}
