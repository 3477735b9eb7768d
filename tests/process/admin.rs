//! `seawall cluster`.

use seawall_wire::slot::key_slot;

use crate::support::{Cluster, Ports, Process, Writer, address, wait_until};

#[test]
fn status_follows_a_cluster_from_its_first_node_to_the_loss_of_its_majority() {
    let mut cluster = Cluster::without_nodes(1, 1);
    cluster.add_node("first");
    let early = cluster.wait_until(|status| status.cell("first", "ROLE") == "spare");
    assert!(format!("{early:?}").contains("they form once 2 nodes are up"));

    cluster.add_node("second");
    cluster.whole();
    let port = cluster.take_port();
    cluster.add_node_with("third", port, "--zone east");
    let status = cluster.wait_until(|status| status.cell("third", "STATE") == "up");
    let third = ["ADDRESS", "ROLE", "ZONE"].map(|column| status.cell("third", column));
    assert_eq!(third, [&address(port), "spare", "east"]);
    assert_eq!(status.cell(0, "SLOTS"), "0-16383");

    ["sentinel-a", "sentinel-b"].into_iter().for_each(|name| cluster.process(name).kill());
    let mut command = cluster.admin("status");
    assert_eq!(command.ended().code(), Some(1));
    assert!(command.stdout().contains("unknown") && command.stderr().contains("have no leader"));
}

#[test]
fn failover_swaps_the_roles_and_no_write_notices() {
    let cluster = Cluster::start(1, 1);
    let writer = Writer::plain(cluster.port("router"));
    for _ in 0..3 {
        let before = cluster.whole();
        let printed = cluster.admin("failover 0").succeeds();
        assert!(printed.starts_with(&format!("shard 0 is now served by {}", before.replica(0))), "{printed}");
        assert_eq!(cluster.whole().replica(0), before.primary(0));
    }
    assert_eq!(writer.assert_nothing_lost(), []);
    assert!(cluster.admin("failover 1").fails().contains("there is no shard 1"));
}

#[test]
fn abandon_restarts_a_shard_only_once_its_copies_are_gone() {
    let mut cluster = Cluster::start(1, 0);
    cluster.client("router").transcript("SET a 1 => +OK");
    assert!(cluster.admin("failover 0").fails().contains("no eligible replica"));
    assert!(cluster.admin("abandon 0").fails().contains("still has a live copy on node-0"));

    cluster.add_node("spare");
    cluster.process("node-0").kill();
    cluster.wait_until(|status| [status.cell(0, "STATE"), status.cell("spare", "STATE")] == ["down", "up"]);
    let abandon = || {
        let mut command = cluster.admin("abandon 0");
        command.ended();
        command.stdout() + &command.stderr()
    };
    let printed = wait_until(abandon, |printed| !printed.contains("try again"));
    assert_eq!(printed, "shard 0 is now served by spare, in epoch 2\n");
    cluster.client("router").transcript("SET a 2 NX => +OK");
    assert_eq!(cluster.whole().cell(0, "RESTARTS"), "1");
}

#[test]
fn a_wrong_join_is_named() {
    let ports = Ports::claim();
    let message = Process::start(&format!("cluster status --join {}", address(ports.at(0)))).fails();
    assert!(message.contains("cannot reach a sentinel") && message.contains("check --join"), "{message}");
}

#[test]
fn the_biggest_keys_of_all_shards_are_listed_in_order_as_text() {
    let cluster = Cluster::start(2, 0);
    let list = || {
        Process::start(&format!("keys --big --count 2 --join {}", address(cluster.port("sentinel-a"))))
            .succeeds()
    };
    assert!(list().contains("no key takes"));
    let writes = ["SETRANGE a 20000 x", "SETRANGE b 90000 x", "SETRANGE {a}\x1b 50000 x"];
    cluster.client("router").pipeline(writes.map(String::from));
    let listed = list();
    let keys: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(keys, ["KEY", "\"b\"", "\"{a}\\x1b\""], "{listed}");
}

#[test]
fn a_rebalance_by_memory_evens_out_the_data_and_one_by_slots_undoes_that() {
    let cluster = Cluster::start(2, 0);
    let writer = Writer::plain(cluster.port("router"));
    let low = (0..).map(|number| format!("key{number}")).filter(|key| key_slot(key.as_bytes()) < 1000);
    let keys: Vec<_> = low.take(400).collect();
    cluster.client("router").pipeline(keys.iter().map(|key| format!("SETRANGE {key} 5000 x")));
    let held = |shard: usize| {
        let status = cluster.status();
        let listed =
            cluster.client(status.primary(shard)).pipeline(keys.iter().map(|key| format!("STRLEN {key}")));
        listed.iter().filter(|reply| reply.ends_with("5001")).count()
    };
    let plan = cluster.admin("rebalance --by memory --dry-run --json").succeeds();
    assert!(plan.contains(r#""from":0,"#) && held(0) == 400, "{plan}");
    cluster.admin("rebalance --by memory").succeeds();
    assert!((180..=220).contains(&held(0)) && held(0) + held(1) == 400);
    assert!(cluster.admin("rebalance --by memory").succeeds().starts_with("moved 0 slots"));
    cluster.admin("rebalance").succeeds();
    assert!(cluster.admin("rebalance --dry-run").succeeds().starts_with("would move 0 slots"));
    assert_eq!(writer.assert_nothing_lost(), []);
}

#[test]
fn three_shards_become_five_and_then_two_and_no_write_notices() {
    let mut cluster = Cluster::start(3, 0);
    let writer = Writer::plain(cluster.port("router"));
    cluster.client("router").pipeline((0..5000).map(|number| format!("SET key{number} {number}")));
    assert!(cluster.admin("resize --shards 5").fails().contains("start 2 more"));
    ["fourth", "fifth"].into_iter().for_each(|name| cluster.add_node(name));
    cluster.wait_until(|status| [status.cell("fourth", "STATE"), status.cell("fifth", "STATE")] == ["up"; 2]);
    let plan = cluster.admin("resize --shards 5 --dry-run --json").succeeds();
    assert!(plan.contains(r#""dry_run":true"#) && plan.contains(r#""slots":6554"#), "{plan}");
    assert_eq!(cluster.status().cell("fifth", "ROLE"), "spare");

    assert!(
        cluster.admin("resize --shards 5").succeeds().ends_with("moved 6554 slots: shards 5, replicas 0\n")
    );
    writer.wait_for_writes();
    cluster.admin("resize --shards 2").succeeds();
    let status = cluster.wait_until(|status| status.cell("fifth", "OFFSET") == "0");
    assert_eq!([status.cell(2, "STATE"), status.cell("fifth", "ROLE")], ["", "spare"]);
    cluster.admin(&format!("drain {}", status.primary(0))).succeeds();
    assert_eq!(cluster.status().cell(status.primary(0), "ROLE"), "drained");

    assert_eq!(writer.assert_nothing_lost(), []);
    let values = cluster.client("router").pipeline((0..5000).map(|number| format!("GET key{number}")));
    assert_eq!(values, (0..5000).map(|number| number.to_string()).collect::<Vec<_>>());
}
