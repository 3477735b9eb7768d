//! Fill leases, locks and `seawall rules` on real processes.

#[path = "../../examples/caching.rs"]
mod example;

use std::fs;

use tempfile::NamedTempFile;

use crate::standalone::Server;
use crate::support::{Client, Cluster, Process, address, wait_for};

const RULES: &str = "[[rule]]\npattern = \"item:*\"\nttl-jitter = \"50%\"\ncompress = 1024\n";

fn file(text: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

/// Whether a long value gets the treatment that `RULES` asks for.
fn obeys(client: &mut Client, key: &str) -> bool {
    let value = "v".repeat(2000);
    client.transcript(&format!("SET {key} {value} EX 1000 => +OK\nGET {key} => {value}"));
    client.call(&format!("OBJECT ENCODING {key}")) == "compressed"
}

#[test]
fn the_example_runs() {
    let server = Server::start("");
    drop(server.client());
    example::demonstrate(&format!("redis://{}", address(server.port()))).unwrap();
}

#[test]
fn of_many_misses_at_once_one_fills() {
    let server = Server::start("");
    let mut clients: Vec<_> = (0..200).map(|_| server.client()).collect();
    let mut filler = server.client();
    let token = filler.call("CACHE.GET k LEASE 60000").replace("[fill $-1 :", "").replace(']', "");
    clients.iter_mut().for_each(|client| client.send("CACHE.GET k WAIT 60000"));
    wait_for(|| filler.info("blocked_clients"), "200");
    assert_ne!(filler.info("fill_lease_bytes"), "0");
    assert_eq!(filler.call(&format!("CACHE.SET k {token} v EX 60")), ":1");
    assert!(clients.iter_mut().all(|client| client.receive().unwrap() == "[hit v $-1]"));
}

#[test]
fn a_standalone_nodes_tokens_rise_across_a_restart() {
    let token =
        || Server::start("").client().call("LOCK.ACQUIRE job me PX 1000")[1..].parse::<i64>().unwrap();
    assert!(token() < token());
}

#[test]
fn a_standalone_node_takes_its_rules_from_a_file_and_a_bad_one_stops_the_start() {
    let ((_good, good), (_bad, bad)) = (file(RULES), file(&RULES.replace("50%", "half")));
    let server = Server::start(&format!("--rules {good}"));
    assert!(obeys(&mut server.client(), "item:1") && !obeys(&mut server.client(), "other"));
    assert!(Process::start(&format!("node --port 1 --rules {bad}")).fails().contains("rule 1: `ttl-jitter`"));
    let joined = Process::start(&format!("node --port 1 --join 127.0.0.1:1 --rules {good}"));
    assert!(joined.fails().contains("seawall rules apply"));
}

#[test]
fn a_cluster_keeps_the_last_good_rules_and_shows_them() {
    let ((_good, good), (_bad, bad)) = (file(RULES), file(&RULES.replace("1024", "1")));
    let cluster = Cluster::start(1, 1);
    let rules = |request: &str| Process::start(&format!("rules {request} --join {}", cluster.join()));
    assert!(!obeys(&mut cluster.client("router"), "item:1"));
    assert_eq!(rules(&format!("apply {good}")).succeeds(), "rules in force: 1, on 2 nodes\n");
    assert!(rules(&format!("apply {bad}")).fails().contains("compress is at least 512 bytes"));
    assert_eq!(rules("show").succeeds(), RULES);
    cluster.admin("failover 0").succeeds();
    assert!(obeys(&mut cluster.client("router"), "item:1"));
}
