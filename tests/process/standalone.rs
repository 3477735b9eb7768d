//! A node without `--join`.

use crate::support::{Client, Ports, Process, Signal, memory_of, seawall, wait_for};

pub struct Server {
    pub process: Process,
    ports: Ports,
}

impl Server {
    pub fn start(flags: &str) -> Self {
        let ports = Ports::claim();
        Self { process: Process::start(&format!("node --port {} --threads 2 {flags}", ports.at(0))), ports }
    }

    pub fn port(&self) -> u16 {
        self.ports.at(0)
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port())
    }
}

#[test]
fn speaks_resp2_resp3_and_inline_commands() {
    let server = Server::start("");
    let mut client = server.client();
    client.transcript(
        "MSET a 1 b 2           => +OK
         MGET a missing b       => [1 $-1 2]
         INCRBY a 41            => :42
         CONFIG GET maxclients  => [maxclients 20000]
         CLUSTER SLOTS          => -ERR This instance has cluster support disabled",
    );
    assert!(client.call("HELLO 3").contains(" proto :3 "));
    client.transcript(
        "MGET a missing         => [42 _]
         CONFIG GET maxclients  => {maxclients 20000}",
    );
    client.send_bytes("SET greeting \"hello there\"\r\nGET greeting\n");
    assert_eq!([client.receive().unwrap(), client.receive().unwrap()], ["+OK", "hello there"]);
}

#[test]
fn a_malformed_request_closes_only_its_own_connection() {
    let server = Server::start("");
    let mut bystander = server.client();
    bystander.transcript("SET a 1 => +OK");
    for (request, cause) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\n$-5\r\n", "invalid bulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("GET \"a\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client.send_bytes(format!("PING\r\n{request}"));
        assert_eq!(client.receive().unwrap(), "+PONG");
        assert_eq!(client.receive().unwrap(), format!("-ERR Protocol error: {cause}"));
        assert_eq!(client.receive(), None);
        bystander.transcript("GET a => 1");
    }
}

#[test]
fn a_declared_length_reserves_no_memory() {
    let server = Server::start("");
    let declare = |header: &str| {
        let mut client = server.client();
        client.send_bytes(format!("PING\r\n{header}"));
        assert_eq!(client.receive().unwrap(), "+PONG");
        client
    };
    let _one_on_each_worker = [declare(""), declare("")];
    let before = memory_of(server.process.pid());
    let headers = ["*3\r\n$3\r\nSET\r\n$1\r\na\r\n$500000000\r\nonly this", "*1000000\r\n$4\r\nMSET\r\n"];
    let _waiting: Vec<_> = (0..64).map(|index| declare(headers[index % 2])).collect();
    let _after_those_were_read = [declare(""), declare("")];

    // They declared 16 GB. The allocator itself reserves address space a gigabyte at a time.
    let after = memory_of(server.process.pid());
    assert!(after.0 < before.0 + (64 << 20) && after.1 < before.1 + (3 << 30), "{before:?} to {after:?}");
}

#[test]
fn a_full_node_refuses_writes_until_keys_are_deleted() {
    let server = Server::start("--maxmemory 8mb");
    let (mut client, value) = (server.client(), "v".repeat(1000));
    let replies = client.pipeline((0..16_000).map(|key| format!("SET {key} {value}")));
    assert!(replies.last().unwrap().starts_with("-OOM command not allowed when used memory > 'maxmemory'."));
    assert_eq!(client.call("GET 0"), value);
    client.transcript("FLUSHALL => +OK");
    wait_for(|| client.call("SET a 1"), "+OK");
}

#[test]
fn a_full_node_evicts_and_stays_near_its_limit_as_sizes_shift() {
    let server = Server::start("--maxmemory 64mb");
    let mut client = server.client();
    client.transcript("PING => +PONG");
    // A debug build's code takes about half of the limit.
    let room = (64 << 20) - memory_of(server.process.pid()).0;
    for (bytes, batches) in [(500, 200), (5_000, 25), (20_000, 8), (500, 200)] {
        let value = "v".repeat(bytes);
        for batch in 0..batches {
            let replies =
                client.pipeline((0..1_000).map(|key| format!("SET {bytes}:{batch}:{key} {value} EX 600")));
            assert!(replies.iter().all(|reply| reply == "+OK"));
            let (resident, _) = memory_of(server.process.pid());
            assert!(resident < (64 << 20) * 11 / 10, "{resident} bytes with values of {bytes}");
        }
    }
    assert!(client.info("used_memory_dataset").parse::<u64>().unwrap() > room * 3 / 5);
}

#[test]
fn stops_cleanly_on_either_signal_and_leaves_no_file() {
    let (ports, dir) = (Ports::claim(), tempfile::tempdir().unwrap());
    for signal in [Signal::TERM, Signal::INT] {
        let mut node = Process::spawn(seawall(&format!("node --port {}", ports.at(0))).current_dir(&dir));
        Client::connect(ports.at(0)).transcript("SET a 1 NX => +OK");
        node.signal(signal);
        assert!(node.ended().success());
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_value_that_keeps_its_requests_memory_is_changed_and_copied_like_any() {
    let server = Server::start("");
    let value: String = ('a'..='z').cycle().take(300_000).collect();
    let changed = format!("{}!!{}?", &value[..65_535], &value[65_537..]);
    server.client().transcript(&format!(
        "SET a {value} EX 100 => +OK
         COPY a b             => :1
         SETRANGE a 65535 !!  => :300000
         APPEND a ?           => :300001
         GET a                => {changed}
         GET b                => {value}"
    ));
}

#[test]
#[cfg(target_os = "linux")]
fn the_allocator_leaves_huge_pages_allowed_for_items() {
    let server = Server::start("");
    server.client().transcript("PING => +PONG");
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.pid())).unwrap();
    assert!(status.contains("THP_enabled:\t1"), "{status}");
}
