//! The router's ports under what applications do to them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::{Client, Cluster, Process, Writer, address, key_in, wait_for, wait_until};

fn gets(client: &mut Client) -> usize {
    let info = client.call("INFO commandstats");
    let calls = info.split_once("cmdstat_get:calls=").and_then(|(_, rest)| rest.split_once(','));
    calls.map_or(0, |(calls, _)| calls.parse().unwrap())
}

#[test]
fn a_key_with_most_of_the_reads_is_split_and_listed_and_shows_each_acknowledged_write() {
    let mut cluster = Cluster::start(1, 1);
    let port = cluster.add_router("eager", "--hot-key-reads 100");
    let (mut reader, mut primary) = (Client::connect(port), cluster.client(cluster.whole().primary(0)));
    let mut round = |expected: String| {
        let reads = (0..100).map(|at| if at % 10 < 7 { "GET hot".into() } else { format!("STRLEN {at}") });
        assert_eq!(reader.pipeline(reads).iter().filter(|reply| **reply == expected).count(), 70);
    };
    for version in 0..3 {
        primary.transcript(&format!("SET hot v{version} => +OK"));
        let left_to_the_primary = || {
            let before = gets(&mut primary);
            (0..5).for_each(|_| round(format!("v{version}")));
            gets(&mut primary) - before
        };
        wait_until(left_to_the_primary, |count| *count < 35);
    }
    let listing = || {
        let mut command = Process::start(&format!("keys --hot --join {}", cluster.join()));
        while !command.has_ended() {
            round("v2".into());
        }
        command.stdout()
    };
    wait_until(listing, |table| {
        let row = Vec::from_iter(table.lines().nth(1).unwrap_or_default().split_whitespace());
        matches!(row[..], [reads, "0", _, "eager", "0", _, "\"hot\""] if reads != "0")
    });
}

#[test]
fn a_client_that_reaches_only_the_routers_announced_address_uses_every_shard() {
    let mut cluster = Cluster::start(3, 0);
    let mut client = Client::connect(cluster.add_router("outside", "--announce gateway.example:7000"));
    assert!(client.call("CLUSTER SLOTS").starts_with("[[:0 :16383 [gateway.example :7000 "));
    client.transcript(
        "MSET a 1 b 2 c 3 => +OK
         MGET c absent a b a => [3 $-1 1 2 1]",
    );
}

#[test]
fn a_flood_of_messages_drops_the_slow_subscriber_and_nothing_else() {
    let cluster = Cluster::start(1, 1);
    let before = cluster.whole();
    let [mut publisher, mut slow, mut quick] = [(); 3].map(|()| cluster.client("router"));
    for subscriber in [&mut slow, &mut quick] {
        subscriber.transcript("SUBSCRIBE news => [subscribe news :1]");
    }
    let padding = "x".repeat(64 << 10);
    for _ in 0..8 {
        publisher.pipeline((0..100).map(|_| format!("PUBLISH news {padding}")));
        assert!((0..100).all(|_| quick.receive().unwrap().len() > padding.len()));
    }
    wait_for(|| publisher.call("PUBSUB NUMSUB news"), "[news :1]");
    assert!(std::iter::from_fn(|| slow.receive()).count() < 400);
    assert_eq!(cluster.whole().cell(0, "EPOCH"), before.cell(0, "EPOCH"));
}

#[test]
fn five_thousand_clients_ask_for_the_map_at_once_and_cause_no_failover() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let mut cluster = Cluster::start(1, 1);
    let (before, redirect) = (cluster.whole(), cluster.take_port());
    cluster.add_router("seed", &format!("--redirect-port {redirect}"));
    let mut primary = cluster.client(before.primary(0));
    let map = wait_until(|| primary.call("CLUSTER SLOTS"), |map| map.matches("127.0.0.1").count() == 2);
    wait_for(|| Client::connect(redirect).call("CLUSTER SLOTS"), map.clone());
    for port in [redirect, cluster.port(before.primary(0))] {
        let mut clients = Vec::from_iter((0..5000).map(|_| Client::connect(port)));
        clients.iter_mut().for_each(|client| client.send("CLUSTER SLOTS"));
        assert!(
            clients.iter_mut().all(|client| client.receive().as_ref() == Some(&map)),
            "{}",
            address(port)
        );
    }
    assert_eq!(cluster.whole().cell(0, "EPOCH"), before.cell(0, "EPOCH"));
}

#[test]
fn when_a_primary_is_killed_readers_see_no_error_and_only_a_write_in_flight_is_in_doubt() {
    let mut cluster = Cluster::start(1, 1);
    let (before, port, key) = (cluster.whole(), cluster.port("router"), key_in(0, "kept"));
    let mut readers = ["0", "1"].map(|database| {
        let mut reader = Client::connect(port);
        reader.transcript(&format!("SELECT {database} => +OK\nSET {key} value NX => +OK"));
        reader
    });
    let (writer, is_over) = (Writer::confirmed(port), AtomicBool::new(false));
    thread::scope(|scope| {
        for reader in &mut readers {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    assert_eq!(reader.pipeline(vec![format!("GET {key}"); 3]), ["value"; 3]);
                    thread::sleep(std::time::Duration::from_millis(2));
                }
            });
        }
        cluster.process(before.primary(0)).kill();
        let failures = scope.spawn(|| writer.assert_nothing_lost()).join();
        is_over.store(true, Relaxed);
        match &failures.unwrap()[..] {
            [] => {}
            [Some(error)] if error.starts_with("-ERR outcome unknown") => {}
            others => panic!("{others:?}"),
        }
    });
}

#[test]
fn clients_on_other_threads_are_unblocked_paused_and_killed() {
    let mut cluster = Cluster::start(1, 0);
    let port = cluster.add_router("threaded", "--threads 2");
    let [mut operator, mut other] = [(); 2].map(|()| Client::connect(port));
    let id = other.call("CLIENT ID")[1..].to_owned();
    for (reason, reply) in [("TIMEOUT", "*-1"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")] {
        other.send("BLPOP jobs 0");
        wait_for(|| operator.call(&format!("CLIENT UNBLOCK {id} {reason}")), ":1");
        assert_eq!(other.receive().unwrap(), reply);
    }
    operator.transcript("RPUSH jobs one => :1\nCLIENT PAUSE 60000 WRITE => +OK");
    other.send("LPOP jobs");
    operator.transcript("LLEN jobs => :1\nLLEN jobs => :1\nCLIENT UNPAUSE => +OK");
    assert_eq!(other.receive().unwrap(), "one");
    operator.transcript(&format!("CLIENT KILL ID {id} => :1\nCLIENT KILL ID {id} => :0"));
    assert_eq!(other.receive(), None);
}
