//! Transcripts between clients, a [`Proxy`] and three shards. In them `|` stands for a line's end.
//!
//! The keys `b`, `c` and `a` belong to shards 0, 1 and 2.

mod blocking;
mod cluster_wide;
mod failover;
mod limits;
mod routing;
mod subscriptions;
mod transactions;
mod waiting;

use std::net::SocketAddr;

use seawall_wire::acl::Guard;
use seawall_wire::address::{Address, Name};
use seawall_wire::io::Os;
use seawall_wire::resp::Requests;
use seawall_wire::topology::{self, ClusterId, Member, Settings, Shard, Succession, Topology};

use super::*;
use crate::Config;

pub fn process() -> Arc<Process> {
    let bind = SocketAddr::from(([127, 0, 0, 1], 6379));
    let config = Config {
        bind,
        redirect_port: Some(6380),
        announce: bind.into(),
        name: None,
        join: vec![],
        threads: 1,
        hot_reads: 1,
    };
    Arc::new(Process::new(&config, Guard::clustered(&Os), 0xb007, Mono::PAST))
}

/// Makes a new node on `port` the primary of `shard`.
pub fn appoint(topology: &mut Topology, shard: usize, port: u16, succession: Succession) {
    let address = Address { host: "127.0.0.1".into(), port };
    let (name, incarnation) = (Name::from(&address), topology.members.len() as u64 + 1);
    let member = Member {
        serial: incarnation,
        incarnation,
        boot: 0,
        address,
        zone: None,
        shard: Some(shard as u16),
        is_draining: false,
        has_disk: false,
    };
    topology.members.insert(name.clone(), member);
    let epoch = topology.shards.get(shard).map_or(1, |old| old.epoch + 1);
    let (slots, primary) = ([0..=5460, 5461..=10922, 10923..=16383], topology::Process { name, incarnation });
    let slots = vec![slots[shard].clone()];
    let databases = (1..16).filter(|database| usize::from(*database) % 3 == shard).collect();
    let new = Shard {
        slots,
        databases,
        version: epoch,
        epoch,
        succession,
        primary,
        eligible: vec![],
        restarts: 0,
        is_stale: false,
    };
    topology.shards.splice(shard..topology.shards.len().min(shard + 1), [new]);
}

pub fn formed(ports: [u16; 3]) -> Topology {
    let settings = Settings::new(3, 1, Duration::from_millis(500));
    let mut topology = Topology::new(ClusterId(7), settings);
    (0..3).for_each(|shard| appoint(&mut topology, shard, ports[shard], Succession::Formation));
    topology
}

pub fn map_of(topology: &Topology) -> Arc<ClusterMap> {
    Arc::new(ClusterMap::new(Arc::new(topology.clone()), None))
}

/// The RESP2 lanes of the shards that own `b`, `c` and `a`, and the first private lane.
const B: LaneId = 0;
const C: LaneId = 2;
const A: LaneId = 4;
const PRIVATE: LaneId = 6;

struct Rig {
    proxy: Proxy,
    topology: Topology,
    now: Mono,
    /// The ports that were dialled, in order.
    dialled: Vec<u16>,
}

impl Rig {
    /// It has the proxy port's clients 0 and 1, and the redirect port's client 2.
    fn unformed() -> Self {
        let mut proxy = Proxy::new(process(), Box::new(|| Duration::ZERO));
        for (id, mode) in (1..).zip([Mode::Standalone, Mode::Standalone, Mode::Cluster]) {
            proxy.clients.add(id, mode);
        }
        Self { proxy, topology: formed([7000, 7001, 7002]), now: Mono(1), dialled: Vec::new() }
    }

    fn new() -> Self {
        let mut rig = Self::unformed();
        rig.publish();
        rig
    }

    fn publish(&mut self) {
        self.proxy.adopt(map_of(&self.topology), self.now);
    }

    fn replace_primary(&mut self, lane: LaneId, port: u16, succession: Succession) {
        appoint(&mut self.topology, lane / 2, port, succession);
        self.publish();
    }

    fn swap_slots(&mut self, one: LaneId, other: LaneId) {
        let [one, other] = self.topology.shards.get_disjoint_mut([one / 2, other / 2]).unwrap();
        std::mem::swap(&mut one.slots, &mut other.slots);
        self.publish();
    }

    fn pass(&mut self, span: Duration) {
        self.now = self.now + span;
        self.proxy.tick(self.now);
    }

    fn send(&mut self, client: ClientId, lines: &str) -> Intake {
        self.proxy.clients.get(client).requests.buffer().extend(lines.replace('|', "\r\n").bytes());
        self.proxy.serve(client, self.now)
    }

    /// What is written to the client now.
    fn replies(&mut self, client: ClientId) -> String {
        self.proxy.serve(client, self.now);
        let client = self.proxy.clients.get(client);
        let bytes = if client.has_output() { client.reply.out.take_pieces().concat() } else { Vec::new() };
        String::from_utf8(bytes).unwrap().replace("\r\n", "|")
    }

    fn connect(&mut self, lane: LaneId) {
        let lane = &mut self.proxy.shards.lanes[lane];
        if let Some(target) = lane.dial(self.now) {
            self.dialled.push(target.address.port);
            lane.on_link_open(1);
        }
    }

    /// Lets the lane connect and send, and returns the requests that the node got.
    fn received(&mut self, lane: LaneId) -> String {
        self.connect(lane);
        let (lane, mut requests) = (&mut self.proxy.shards.lanes[lane], Requests::default());
        requests.buffer().extend(lane.unsent());
        lane.on_sent(lane.unsent().len(), self.now);
        let count = requests.next_batch(usize::MAX).unwrap();
        let words = |index| requests.get(index).iter().map(String::from_utf8_lossy).collect::<Vec<_>>();
        (0..count).map(|index| words(index).join(" ") + "|").collect()
    }

    fn answer(&mut self, lane: LaneId, lines: &str) {
        let bytes = lines.replace('|', "\r\n").into_bytes();
        assert_eq!(self.proxy.on_replies(lane, &bytes, self.now), Ok(bytes.len()));
    }

    #[track_caller]
    fn exchange(&mut self, lane: LaneId, requests: &str, replies: &str) {
        assert_eq!(self.received(lane), requests);
        self.answer(lane, replies);
    }
}
