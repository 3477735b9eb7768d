//! Changing the sentinel group, and rebuilding it.

use crate::support::{Cluster, Process, SENTINELS, Status, Writer, address, wait_until};

#[test]
fn every_sentinel_is_replaced_and_the_new_ones_fail_a_shard_over() {
    let mut cluster = Cluster::start(1, 1);
    let writer = Writer::confirmed(cluster.port("router"));
    let absent = address(cluster.take_port());
    assert!(cluster.admin(&format!("add-sentinel {absent}")).fails().contains("start it first"));
    assert!(cluster.admin("remove-sentinel nobody").fails().contains("there is no sentinel nobody"));
    let port = cluster.take_port();
    cluster.add_sentinel_with("loner", port, "");
    wait_until(|| Status::of(&address(port)), |it| it.leader() == "loner");
    assert!(cluster.admin(&format!("add-sentinel {}", address(port))).fails().contains("in another group"));

    let first = cluster.add_sentinel("new-0");
    assert!(
        cluster.admin(&format!("add-sentinel {first} --dry-run")).succeeds().starts_with("would add new-0")
    );
    assert_eq!(cluster.whole().cell("new-0", "ROLE"), "");
    assert!(cluster.admin(&format!("add-sentinel {first}")).succeeds().starts_with("added new-0\n"));
    let leader = cluster.whole().leader().to_owned();
    assert!(cluster.admin(&format!("remove-sentinel {leader}")).succeeds().starts_with("removed sentinel-"));

    let mut printed = String::new();
    for (old, new) in SENTINELS.into_iter().filter(|name| *name != leader).zip(["new-1", "new-2"]) {
        cluster.process(old).kill();
        let new = cluster.add_sentinel(new);
        cluster.whole();
        printed = cluster.admin(&format!("replace-sentinel {old} {new} --json")).succeeds();
    }
    let printed: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let addresses = ["new-0", "new-1", "new-2"].map(|name| address(cluster.port(name)));
    assert_eq!((&printed["added"], &printed["sentinels"]), (&"new-2".into(), &addresses.to_vec().into()));

    cluster.process(&leader).kill();
    let before = cluster.whole();
    cluster.process(before.primary(0)).kill();
    writer.assert_nothing_lost();
}

#[test]
fn sentinels_that_lost_every_disk_take_their_cluster_back_from_the_nodes() {
    let mut cluster = Cluster::start(1, 2);
    let writer = Writer::confirmed(cluster.port("router"));
    let digest = cluster.client("router").call("SCRIPT LOAD return(7)");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[[rule]]\npattern = \"item:*\"\nttl-jitter = \"10%\"\n").unwrap();
    let join = cluster.join();
    let rules = |request: &str| Process::start(&format!("rules {request} --join {join}")).succeeds();
    rules(&format!("apply {}", file.path().display()));
    // A node has the rules once it answers a later probe, which a hand-over takes.
    cluster.admin("failover 0").succeeds();
    let before = cluster.whole();
    let (survivor, stopped) = before.replica(0).split_once(',').unwrap();
    let rebuild = format!("rebuild {}", address(cluster.port(survivor)));
    assert!(cluster.admin(&rebuild).fails().contains("already hold cluster"));

    SENTINELS.iter().for_each(|name| cluster.lose_disk(name));
    SENTINELS.iter().for_each(|name| cluster.restart(name));
    cluster.wait_until(|status| !status.leader().is_empty());
    writer.wait_for_writes();
    cluster.process(stopped).kill();
    assert!(cluster.admin(&rebuild).fails().contains(&format!("add --without {stopped}")));
    let printed = cluster.admin(&format!("{rebuild} --without {stopped}")).succeeds();
    assert!(printed.ends_with("shards 1, nodes 2, scripts 1\n"), "{printed}");

    assert!(rules("show").contains("item:*"));

    cluster.restart(stopped);
    cluster.whole();
    [before.primary(0), survivor].into_iter().for_each(|name| cluster.process(name).kill());
    writer.assert_nothing_lost();
    cluster.client("router").transcript(&format!("EVALSHA {digest} 0 => :7"));
}
