//! What clients see of primaries and replicas, and how a replica gets its copy.

use crate::support::{Client, Cluster, Relay, Writer, address, key_in, wait_for, wait_until};

#[test]
fn nodes_redirect_and_replicas_serve_only_the_reads_asked_for() {
    let cluster = Cluster::start(3, 1);
    let status = cluster.whole();
    let [primary, replica, other] = [status.primary(0), status.replica(0), status.primary(2)];
    let [primary_port, replica_port, other_port] = [primary, replica, other].map(|name| cluster.port(name));
    cluster.client(primary).transcript(&format!(
        "SET b 1       => +OK
         WAIT 1 0      => :1
         WAIT 2 10     => :1
         GET a         => -MOVED 15495 127.0.0.1:{other_port}
         MGET b {{b}}x => [1 $-1]
         MGET b a      => -CROSSSLOT Keys in request don't hash to the same slot"
    ));
    let mut reader = cluster.client(replica);
    reader.transcript(&format!(
        "GET b     => -MOVED 3300 127.0.0.1:{primary_port}
         READONLY  => +OK"
    ));
    wait_for(|| reader.call("GET b"), "1");
    reader.transcript(&format!(
        "SET b 2   => -MOVED 3300 127.0.0.1:{primary_port}
         GET a     => -MOVED 15495 127.0.0.1:{other_port}
         FLUSHALL  => -READONLY You can't write against a read only replica.
         READWRITE => +OK
         GET b     => -MOVED 3300 127.0.0.1:{primary_port}"
    ));

    let follows = format!("[slave 127.0.0.1 :{primary_port} connected :");
    wait_until(|| reader.call("ROLE"), |role| role.starts_with(&follows));
    let role = cluster.client(primary).call("ROLE");
    assert!(
        role.starts_with("[master :") && role.contains(&format!("[[127.0.0.1 {replica_port} ")),
        "{role}"
    );
}

#[test]
fn a_restarted_replica_copies_the_whole_shard_while_it_is_written() {
    let mut cluster = Cluster::start(1, 1);
    let before = cluster.whole();
    let (primary, replica) = (before.primary(0), before.replica(0));
    // The largest are sent in pieces.
    let value = |key: usize| key.to_string().repeat(if key.is_multiple_of(1000) { 200_000 } else { 20 });
    let replies =
        cluster.client(primary).pipeline((0..20_000).map(|key| format!("SET {key} {} EX 999", value(key))));
    assert!(replies.iter().all(|reply| reply == "+OK"));
    cluster.client(primary).transcript("WAIT 1 0 => :1");

    let writer = Writer::plain(cluster.port("router"));
    cluster.restart(replica);
    wait_until(|| cluster.client(primary).info("sync_full"), |count| count != "0");
    cluster.whole();
    cluster.admin("failover 0").succeeds();
    writer.assert_nothing_lost();

    let mut copy = cluster.client(replica);
    let values = copy.pipeline((0..20_000).map(|key| format!("GET {key}")));
    assert_eq!((0..20_000).find(|key| values[*key] != value(*key)), None);
    assert!((1..=999).contains(&copy.call("TTL 7")[1..].parse::<i64>().unwrap()));
}

#[test]
fn a_replica_resumes_after_a_broken_link() {
    let mut cluster = Cluster::without_nodes(1, 1);
    let (port, relayed) = (cluster.take_port(), cluster.take_port());
    let relay = Relay::start(relayed, port);
    cluster.add_node_with("first", port, &format!("--announce {}", address(relayed)));
    cluster.add_node("second");
    assert_eq!(cluster.whole().primary(0), "first");
    let (mut primary, writer) = (Client::connect(port), Writer::plain(port));
    primary.transcript("WAIT 1 0 => :1");

    for _ in 0..3 {
        let resumed = primary.info("sync_partial_ok");
        relay.cut();
        wait_until(|| primary.info("sync_partial_ok"), |count| *count != resumed);
        writer.wait_for_writes();
    }
    assert_eq!(writer.assert_nothing_lost(), []);
    assert_eq!(primary.info("sync_full"), "0");
    let mut replica = cluster.client("second");
    wait_for(|| replica.call("DBSIZE"), primary.call("DBSIZE"));
    replica.transcript(&format!("READONLY => +OK\nGET {0} => {0}", key_in(0, 0)));
}
