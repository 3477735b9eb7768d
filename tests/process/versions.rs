//! Processes that speak another peer protocol, played by sockets of the test.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use seawall_wire::peer::{MAGIC, PROTOCOL_VERSION};

use crate::support::{Cluster, Ports, Process, address, wait_until};

const LATER: u8 = PROTOCOL_VERSION as u8 + 1;

/// How every version of the protocol says which one it speaks.
fn speaks(version: u8) -> [u8; 6] {
    [2, 0, 0, 0, 2, version]
}

#[test]
fn a_later_protocol_is_refused_in_the_log_and_in_the_status_which_shows_each_release() {
    let mut cluster = Cluster::start(1, 0);
    let status = cluster.whole();
    let leader = status.leader();
    assert_eq!([leader, "node-0"].map(|name| status.cell(name, "VERSION")), [env!("CARGO_PKG_VERSION"); 2]);
    for _ in 0..3 {
        let (mut peer, mut answer) = (TcpStream::connect(address(cluster.port(leader))).unwrap(), Vec::new());
        peer.write_all(&[&MAGIC[..], &[LATER, 0]].concat()).unwrap();
        peer.read_to_end(&mut answer).unwrap();
        assert_eq!(answer, speaks(PROTOCOL_VERSION as u8));
    }
    let warning = format!("a process at 127.0.0.1 is refused: it speaks peer protocol {LATER}");
    assert!(format!("{:?}", cluster.whole()).contains(&warning));
    assert_eq!(cluster.process(leader).stderr().matches(&format!("peer protocol {LATER}")).count(), 1);
}

#[test]
fn every_role_and_the_command_line_name_the_protocol_of_a_sentinel_that_refuses_them() {
    let (ports, dir) = (Ports::claim(), tempfile::tempdir().unwrap());
    let later = address(ports.at(0));
    let listener = TcpListener::bind(&later).unwrap();
    thread::spawn(move || {
        for mut peer in listener.incoming().flatten() {
            let _ = peer.read(&mut [0; 256]).and_then(|_| peer.write_all(&speaks(LATER)));
        }
    });
    let cause = format!("it speaks peer protocol {LATER}, and this Seawall");
    let message = Process::start(&format!("cluster status --join {later}")).fails();
    assert!(message.contains(&cause) && !message.contains("--join"), "{message}");
    for (index, role) in (1..).zip([
        format!("node --threads 1 --join {later}"),
        format!("router --threads 1 --join {later}"),
        format!("sentinel --dir {} --peers {later},{}", dir.path().display(), address(ports.at(3))),
    ]) {
        let process = Process::start(&format!("{role} --port {}", ports.at(index)));
        wait_until(|| process.stderr(), |log| log.contains(&cause));
    }
}
