//! Many connections that are idle, slow or deaf.

use std::io::Write;
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::standalone::Server;
use crate::support::{Cluster, connect, memory_of, wait_for, wait_until};

fn crowd(port: u16, count: usize, request: &[u8]) -> Vec<TcpStream> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum.or(Some(65_536)), ..limit }).unwrap();
    let join = |_| {
        let mut stream = connect(port);
        stream.write_all(request).map(|()| stream).unwrap()
    };
    (0..count).map(join).collect()
}

#[test]
fn ten_thousand_idle_connections_cost_under_10_kb_each() {
    let server = Server::start("--maxmemory 256mb");
    let mut client = server.client();
    client.transcript("SET a 1 => +OK");
    let before = memory_of(server.process.pid()).0;
    let _idle = crowd(server.port(), 10_000, b"GET a\r\n");
    wait_for(|| client.info("keyspace_hits"), "10000");
    let each = (memory_of(server.process.pid()).0 - before) / 10_000;
    assert!(each < 10_000, "{each} bytes");
}

#[test]
fn clients_that_never_read_or_that_trickle_neither_exhaust_memory_nor_cause_a_failover() {
    const LIMIT: u64 = 256 << 20;
    let mut cluster = Cluster::without_nodes(1, 1);
    for name in ["node-0", "node-1"] {
        let port = cluster.take_port();
        cluster.add_node_with(name, port, &format!("--maxmemory {LIMIT}"));
    }
    let primary = cluster.whole().primary(0).to_owned();
    let (port, pid, mut client) =
        (cluster.port(&primary), cluster.process(&primary).pid(), cluster.client(&primary));
    assert_eq!(client.call(&format!("SET a {}", "v".repeat(1000))), "+OK");

    let mut slow = crowd(port, 1000, b"*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$500000000\r\n");
    // Each asks for 2 MB, which is more than a socket holds.
    let _deaf = crowd(port, 1000, "GET a\r\n".repeat(2000).as_bytes());
    let mut peak = 0;
    let observe = || {
        slow.iter_mut().for_each(|stream| stream.write_all(b"v").unwrap());
        std::thread::sleep(std::time::Duration::from_millis(200));
        peak = peak.max(memory_of(pid).0);
        client.info("connected_clients").parse::<usize>().unwrap()
    };
    wait_until(observe, |connected| (1001..1900).contains(connected));
    assert!(peak < LIMIT, "{peak} bytes");
    client.transcript("SET c 1 => +OK");
    assert_eq!(cluster.whole().primary(0), primary);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_file_descriptors_only_pauses_accepting() {
    let server = Server::start("");
    let mut client = server.client();
    client.transcript("SET a 1 => +OK");
    let (pid, few) = (rustix::process::Pid::from_raw(server.process.pid() as i32), Some(64));
    rustix::process::prlimit(pid, Resource::Nofile, Rlimit { current: few, maximum: few }).unwrap();
    let surplus = crowd(server.port(), 100, b"PING\r\n");
    wait_until(|| server.process.stderr(), |log| log.contains("cannot accept connections for now"));
    client.transcript("INCR a => :2");
    drop(surplus);
    server.client().transcript("GET a => 2");
}
