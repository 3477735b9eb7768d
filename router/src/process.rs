//! What a router's threads share beside the map: its identity, its clients, and the settings that it has passed on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use seawall_wire::acl::Guard;
use seawall_wire::address::{Address, Name};
use seawall_wire::answers::ClusterMap;
use seawall_wire::arrears::Arrears;
use seawall_wire::hot::Sketch;
use seawall_wire::slot::{SLOT_COUNT, Slot};
use seawall_wire::time::Mono;
use seawall_wire::topology::{self, ClusterId, Member, Settings, Shard, Succession, Topology};

use crate::Config;
use crate::roster::Roster;

/// Over both ports.
pub const MAX_CLIENTS: usize = 10_000;
/// What the clients that do not read may hold between them.
const MAX_ARREARS_BYTES: usize = 2 << 30;

#[derive(Debug)]
pub struct Process {
    pub name: Name,
    pub proxy_port: u16,
    pub redirect_port: Option<u16>,
    pub boot: u64,
    pub started: Mono,
    pub announce: Address,
    /// What cluster clients are told on the proxy port.
    pub sole_owner: ClusterMap,
    pub roster: Roster,
    pub guard: Guard,
    pub arrears: Arc<Arrears>,
    pub hot_reads: u32,
    pub sketch: Mutex<Sketch>,
    /// What `CONFIG SET` has changed through this router, for each new primary to be told.
    settings: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
    /// Until when writes are paused, and until when all commands are.
    paused_until: [AtomicU64; 2],
    connected: AtomicUsize,
    accepted: AtomicU64,
}

impl Process {
    pub fn new(config: &Config, guard: Guard, boot: u64, started: Mono) -> Self {
        Self {
            name: config.name.clone().unwrap_or_else(|| Name::from(&config.announce)),
            proxy_port: config.bind.port(),
            redirect_port: config.redirect_port,
            boot,
            started,
            announce: config.announce.clone(),
            sole_owner: sole_owner(&config.announce, boot),
            roster: Roster::default(),
            guard,
            arrears: Arrears::new(MAX_ARREARS_BYTES),
            hot_reads: config.hot_reads,
            sketch: Sketch::new(started).into(),
            settings: Mutex::default(),
            paused_until: Default::default(),
            connected: AtomicUsize::new(0),
            accepted: AtomicU64::new(0),
        }
    }

    pub fn take_seat(self: &Arc<Self>) -> Option<Seat> {
        self.connected
            .try_update(Relaxed, Relaxed, |taken| (taken < MAX_CLIENTS).then_some(taken + 1))
            .ok()?;
        Some(Seat { id: self.accepted.fetch_add(1, Relaxed) + 1, process: Arc::clone(self) })
    }

    pub fn remember_settings<'a>(&self, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) {
        self.settings.lock().extend(pairs.map(|(name, value)| (name.to_ascii_lowercase(), value.to_vec())));
    }

    pub fn settings(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        self.settings.lock().clone()
    }

    /// A pause is never shortened by another.
    pub fn pause(&self, until: Mono, is_for_all: bool) {
        self.paused_until[..=usize::from(is_for_all)]
            .iter()
            .for_each(|end| _ = end.fetch_max(until.0, Relaxed));
    }

    pub fn unpause(&self) {
        self.paused_until.iter().for_each(|end| end.store(0, Relaxed));
    }

    #[inline]
    pub fn is_paused(&self, now: Mono, is_write: bool) -> bool {
        now.0 < self.paused_until[usize::from(!is_write)].load(Relaxed)
    }

    pub fn connected(&self) -> usize {
        self.connected.load(Relaxed)
    }

    pub fn accepted(&self) -> u64 {
        self.accepted.load(Relaxed)
    }
}

/// A map in which the server at `address` is the only node.
fn sole_owner(address: &Address, boot: u64) -> ClusterMap {
    let settings = Settings::new(1, 0, Duration::ZERO);
    let (mut topology, name) = (Topology::new(ClusterId(boot), settings), Name::from(address));
    let member = Member {
        serial: 0,
        incarnation: 0,
        boot,
        address: address.clone(),
        zone: None,
        shard: Some(0),
        is_draining: false,
        has_disk: false,
    };
    topology.members.insert(name.clone(), member);
    topology.shards.push(Shard {
        slots: Vec::from_iter(std::iter::once(0..=SLOT_COUNT as Slot - 1)),
        databases: Vec::new(),
        version: 1,
        epoch: 1,
        succession: Succession::Formation,
        primary: topology::Process { name: name.clone(), incarnation: 0 },
        eligible: Vec::new(),
        restarts: 0,
        is_stale: false,
    });
    ClusterMap::new(Arc::new(topology), Some(name))
}

/// A client's place under [`MAX_CLIENTS`], until it is dropped.
#[derive(Debug)]
pub struct Seat {
    pub id: u64,
    process: Arc<Process>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.process.roster.remove(self.id);
        self.process.connected.fetch_sub(1, Relaxed);
    }
}
