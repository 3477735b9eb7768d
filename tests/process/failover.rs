//! Processes die, freeze and stop while a client writes through the router.

use crate::support::{Cluster, Process, Signal, Status, Writer, key_in, wait_until};

fn under_confirmed_writes(shards: usize, replicas: usize) -> (Cluster, Status, Writer) {
    let cluster = Cluster::start(shards, replicas);
    let (writer, status) = (Writer::confirmed(cluster.port("router")), cluster.whole());
    (cluster, status, writer)
}

#[test]
fn confirmed_writes_survive_a_killed_primary_and_then_its_successor() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 2);
    let mut client = cluster.client("router");
    client.transcript("SET stale 1 => +OK\nDEL stale => :1");
    cluster.process(before.primary(0)).kill();
    writer.wait_for_writes();

    let next = cluster.wait_until(|status| status.is_whole(1));
    cluster.process(next.primary(0)).kill();
    writer.assert_nothing_lost();
    client.transcript("GET stale => $-1");
}

#[test]
fn a_frozen_primary_is_replaced_and_serves_nothing_stale_when_it_thaws() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 1);
    let (old, new) = (before.primary(0), before.replica(0));
    let mut stranded = cluster.client(old);
    stranded.transcript("SET b old NX => +OK");
    cluster.process(old).signal(Signal::STOP);
    cluster.wait_until(|status| status.primary(0) == new);
    cluster.client(new).transcript("SET b new => +OK");

    stranded.send("GET b");
    cluster.process(old).signal(Signal::CONT);
    assert_eq!(stranded.receive().unwrap(), format!("-MOVED 3300 127.0.0.1:{}", cluster.port(new)));
    assert_eq!(cluster.whole().replica(0), old);
    writer.assert_nothing_lost();
}

#[test]
fn a_frozen_replica_is_dropped_and_taken_back_without_a_failover() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 1);
    cluster.process(before.replica(0)).signal(Signal::STOP);
    cluster.wait_until(|status| status.replica(0) == "-");
    writer.wait_for_writes();
    cluster.process(before.replica(0)).signal(Signal::CONT);
    assert_eq!(cluster.whole().cell(0, "EPOCH"), before.cell(0, "EPOCH"));
    writer.assert_nothing_lost();
}

#[test]
fn a_primary_that_comes_back_empty_at_once_overwrites_nothing() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 1);
    cluster.restart(before.primary(0));
    let after = cluster.wait_until(|status| status.is_whole(1) && status.replica(0) == before.primary(0));
    assert_eq!(after.cell(0, "RESTARTS"), "0");
    cluster.process(after.primary(0)).kill();
    writer.assert_nothing_lost();
}

#[test]
fn two_of_three_primaries_die_together() {
    let (mut cluster, before, writer) = under_confirmed_writes(3, 1);
    [0, 2].into_iter().for_each(|shard| cluster.process(before.primary(shard)).kill());
    writer.assert_nothing_lost();
    let after = cluster.wait_until(|status| !status.leader().is_empty());
    assert_eq!([after.primary(0), after.primary(2)], [before.replica(0), before.replica(2)]);
}

#[test]
fn a_primary_dies_together_with_the_raft_leader() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 1);
    [before.leader(), before.primary(0)].into_iter().for_each(|name| cluster.process(name).kill());
    writer.assert_nothing_lost();
    cluster.wait_until(|status| !["", before.leader()].contains(&status.leader()));
}

#[test]
fn shards_serve_without_any_sentinel_and_the_sentinels_come_back_from_disk() {
    let (mut cluster, before, writer) = under_confirmed_writes(1, 1);
    let sentinels = ["sentinel-a", "sentinel-b", "sentinel-c"];
    sentinels.iter().for_each(|name| cluster.process(name).kill());
    // Longer than a lease, so that one which depended on the sentinels would run out.
    let mut client = cluster.client("router");
    client.transcript("SET timer 1 PX 1500 => +OK");
    wait_until(|| client.call("EXISTS timer"), |reply| reply == ":0");
    writer.wait_for_writes();

    sentinels.iter().for_each(|name| cluster.restart(name));
    cluster.whole();
    cluster.process(before.primary(0)).kill();
    writer.assert_nothing_lost();
}

#[test]
fn a_rolling_restart_with_sigterm_loses_and_fails_no_write() {
    let mut cluster = Cluster::start(1, 1);
    let writer = Writer::plain(cluster.port("router"));
    for role in [Status::primary, Status::primary, Status::replica] {
        let before = cluster.whole();
        let name = role(&before, 0);
        cluster.process(name).signal(Signal::TERM);
        assert!(cluster.process(name).ended().success());
        cluster.wait_until(|status| status.replica(0) == "-");
        cluster.restart(name);
        writer.wait_for_writes();
    }
    assert_eq!(writer.assert_nothing_lost(), []);
}

#[test]
fn a_node_exits_when_a_later_start_takes_its_name() {
    let mut cluster = Cluster::start(1, 1);
    cluster.client("router").transcript(&format!("SET {} 1 NX => +OK", key_in(0, "lock")));
    let (before, port) = (cluster.whole(), cluster.take_port());
    let name = before.primary(0);
    let _later = Process::start(&format!("node --port {port} --name {name} --join {}", cluster.join()));
    assert_eq!(cluster.process(name).ended().code(), Some(1));
    assert!(cluster.process(name).stderr().contains("a later start took the name"));
    cluster.client("router").transcript(&format!("GET {} => 1", key_in(0, "lock")));
}
