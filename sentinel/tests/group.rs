//! Sentinels on loopback sockets and real files, with stand-ins for nodes.

use std::cell::RefCell;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use seawall_sentinel::admin::{self, Request, Response, Status};
use seawall_sentinel::{Config, Observer, Sentinel, TokioRuntime};
use seawall_wire::address::Address;
use seawall_wire::io::{Dialer, Os, Platform};
use seawall_wire::peer::{Probe, Purpose, Registration, Subscriber, ToSentinel, subscribe};
use seawall_wire::topology::{Settings, Topology};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

const SETTINGS: Settings = Settings::new(1, 1, Duration::from_millis(100));

/// Below the range that the system picks from, so that a port stays free while its sentinel is down.
fn free_addresses(count: usize) -> Vec<SocketAddr> {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let base = 5000 + (std::process::id() % 50) as u16 * 100;
    std::iter::repeat_with(|| {
        SocketAddr::from(([127, 0, 0, 1], base + TAKEN.fetch_add(1, Ordering::Relaxed)))
    })
    .filter(|address| TcpListener::bind(address).is_ok())
    .take(count)
    .collect()
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            Os.sleep(Duration::from_millis(10)).await;
        }
    };
    Os.timeout(Duration::from_secs(30), waiting).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

struct Running {
    observer: Observer,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

struct Group {
    addresses: Vec<SocketAddr>,
    dirs: Vec<TempDir>,
    running: Vec<Option<Running>>,
    named: bool,
}

impl Group {
    fn new(size: usize, named: bool) -> Self {
        let dirs = (0..size).map(|_| tempfile::tempdir().unwrap()).collect();
        Self { addresses: free_addresses(size), dirs, running: (0..size).map(|_| None).collect(), named }
    }

    async fn formed(size: usize, named: bool) -> Self {
        let mut group = Self::new(size, named);
        for index in 0..size {
            group.start(index).await;
        }
        group.settle().await;
        group
    }

    fn peers(&self) -> Vec<Address> {
        self.addresses.iter().copied().map(Address::from).collect()
    }

    fn config(&self, index: usize) -> Config {
        Config {
            bind: self.addresses[index],
            announce: self.addresses[index].into(),
            name: self.named.then(|| format!("s{index}").parse().unwrap()),
            dir: self.dirs[index].path().into(),
            peers: if self.addresses.len() > 1 { self.peers() } else { Vec::new() },
            settings: SETTINGS,
        }
    }

    async fn start(&mut self, index: usize) {
        let sentinel = Sentinel::<_, TokioRuntime>::start(Os, self.config(index)).await.unwrap();
        let (observer, (stop, stopped)) = (sentinel.observer(), oneshot::channel());
        let task = Os.spawn(async { sentinel.run(async { stopped.await.unwrap_or(()) }).await.unwrap() });
        self.running[index] = Some(Running { observer, stop, task });
    }

    async fn stop(&mut self, index: usize) {
        let Running { stop, task, .. } = self.running[index].take().unwrap();
        stop.send(()).unwrap();
        task.await.unwrap();
    }

    async fn replace_disk(&mut self, index: usize) {
        self.stop(index).await;
        self.dirs[index] = tempfile::tempdir().unwrap();
        self.start(index).await;
    }

    fn observer(&self, index: usize) -> &Observer {
        &self.running[index].as_ref().unwrap().observer
    }

    async fn status(&self) -> Status {
        match admin::request(&Dialer::new(Os), &self.peers(), Request::Status).await.unwrap() {
            Response::Status(status) => status,
            other => panic!("{other:?}"),
        }
    }

    /// Waits until the voters are just the running sentinels.
    async fn settle(&self) -> Arc<Topology> {
        until("all are voters", async || {
            let status = self.status().await;
            !status.stale
                && status.sentinels.len() == self.running.len()
                && status.sentinels.iter().all(|sentinel| sentinel.votes && sentinel.reachable)
                && self.running.iter().flatten().all(|running| running.observer.is_ready())
        })
        .await;
        self.observer(0).topology().unwrap()
    }
}

/// Registers again on every probe, until the topology reaches a version.
struct Restless {
    topology: RefCell<Option<Arc<Topology>>>,
    until_version: u64,
}

impl Subscriber for Restless {
    const PURPOSE: Purpose = Purpose::Member;

    fn topology(&self) -> Option<Arc<Topology>> {
        self.topology.borrow().clone()
    }

    fn on_topology(&self, topology: Arc<Topology>) {
        self.topology.replace(Some(topology));
    }

    fn on_probe(&self, _: &Probe) -> ToSentinel {
        let Some(topology) = self.topology().filter(|topology| topology.version < self.until_version) else {
            return ToSentinel::Alive;
        };
        let name = "restless".parse().unwrap();
        let replaces = topology.members.get(&name).map(|member| member.incarnation);
        ToSentinel::Register(Registration {
            has_disk: false,
            name,
            boot: 1,
            replaces,
            address: "a:1".parse().unwrap(),
            zone: None,
        })
    }
}

#[test]
fn a_group_waits_for_all_its_peers_and_outlives_a_move_to_new_addresses() {
    Os::block_on(async {
        let mut group = Group::new(3, false);
        group.start(2).await;
        group.start(0).await;
        let status = group.status().await;
        assert!(status.stale && status.topology.is_none());
        group.start(1).await;
        let cluster = group.settle().await.cluster;

        for index in 0..3 {
            group.stop(index).await;
        }
        group.addresses = free_addresses(3);
        group.start(1).await;
        assert_eq!(group.status().await.topology.unwrap().cluster, cluster);
        group.start(0).await;
        group.start(2).await;
        assert_eq!(group.settle().await.cluster, cluster);
    });
}

#[test]
fn each_sentinel_in_turn_can_lose_its_disk_with_or_without_a_name() {
    for named in [true, false] {
        Os::block_on(async {
            let mut group = Group::formed(3, named).await;
            let cluster = group.settle().await.cluster;
            for index in 0..3 {
                group.replace_disk(index).await;
                assert_eq!(group.settle().await.cluster, cluster);
            }
        });
    }
}

#[test]
fn a_compacted_log_survives_a_restart_and_reaches_a_newcomer() {
    Os::block_on(async {
        let mut group = Group::formed(3, true).await;
        let node = Rc::new(Restless { topology: RefCell::default(), until_version: 300 });
        subscribe(&Dialer::new(Os), &group.peers(), &node);
        let has_all = |observer: &Observer| observer.topology().is_some_and(|known| known.version == 300);
        until("300 changes commit", async || has_all(group.observer(0))).await;
        group.replace_disk(1).await;
        group.settle().await;
        for index in 0..3 {
            group.stop(index).await;
        }
        for index in 0..2 {
            group.start(index).await;
            assert!(has_all(group.observer(index)));
        }
    });
}

#[test]
fn another_clusters_sentinel_at_a_peers_address_is_left_alone() {
    Os::block_on(async {
        let mut group = Group::formed(3, true).await;
        let cluster = group.settle().await.cluster;
        group.stop(2).await;
        let mut stranger = Group::new(1, false);
        stranger.addresses = vec![group.addresses[2]];
        stranger.start(0).await;
        let theirs = stranger.settle().await.cluster;
        assert_ne!(theirs, cluster);

        group.addresses.truncate(2);
        let status = group.status().await;
        let reachable: Vec<_> =
            status.sentinels.iter().map(|one| (one.name.as_str(), one.reachable)).collect();
        assert_eq!(reachable, [("s0", true), ("s1", true), ("s2", false)]);
        assert_eq!(stranger.settle().await.cluster, theirs);
    });
}

#[test]
fn a_lone_sentinel_answers_ping_and_keeps_its_name() {
    Os::block_on(async {
        let mut group = Group::formed(1, true).await;
        let mut client = Os.connect(group.addresses[0]).await.unwrap();
        client.write_all(b"ping\r\n*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*x\r\n").await.unwrap();
        let mut replies = String::new();
        client.read_to_string(&mut replies).await.unwrap();
        let replies: Vec<_> = replies.lines().map(|line| &line[..line.len().min(19)]).collect();
        assert_eq!(replies, ["+PONG", "-ERR this is a Seaw", "-ERR Protocol error"]);

        let refusal =
            admin::request(&Dialer::new(Os), &group.peers(), Request::HandOver(4)).await.unwrap_err();
        assert!(refusal.to_string().starts_with("there is no shard 4"), "{refusal}");

        group.stop(0).await;
        let renamed = Config { name: Some("other".parse().unwrap()), ..group.config(0) };
        let error = Sentinel::<_, TokioRuntime>::start(Os, renamed).await.err().unwrap();
        assert!(error.to_string().contains("belongs to the sentinel named s0"), "{error}");
    });
}
