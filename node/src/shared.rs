//! What a node's threads share, and how the agent's decisions reach them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_store::{Policy, Store};
use seawall_wire::acl::{Guard, Users};
use seawall_wire::answers::{ClusterMap, Mode};
use seawall_wire::arrears::Arrears;
use seawall_wire::database::{Database, home};
use seawall_wire::io::{Dialer, Platform};
use seawall_wire::slot::{Slot, key_slot};
use seawall_wire::time::Mono;
use seawall_wire::topology::{self, Position};
use tokio::sync::{Notify, watch};

use crate::Config;
use crate::audience::Audience;
use crate::failover::{Access, Agent, Duty, Ending, Gate, Identity, Lease, Storage};
use crate::hot::Hot;
use crate::latency::Latency;
use crate::origin;
use crate::oversight::Oversight;
use crate::persistence::{Disk, Fsync, Keeping};
use crate::pubsub::Outbox;
use crate::replication::budget_bytes;
use crate::roster::Roster;
use crate::scripts::Scripts;
use crate::settings::Settings;
use crate::shard_clock::ShardClock;
use crate::slowlog::Slowlog;
use crate::stats::Stats;

/// What to go by until the sentinels have said otherwise.
const ASSUMED_TIMEOUT: Duration = Duration::from_millis(500);
/// Between these, the clients that do not read may hold a quarter of the memory limit.
const MIN_ARREARS_BYTES: usize = 16 << 20;
const MAX_ARREARS_BYTES: usize = 4 << 30;

/// What the workers go by. Each keeps a copy, and renews it after taking its lane.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub gate: Gate,
    /// How the node presents itself. In an unsharded cluster that is as a standalone one.
    pub mode: Mode,
    pub map: Option<Arc<ClusterMap>>,
    /// That of `map`.
    pub topology_version: u64,
    pub position: Option<Position>,
    /// Writes wait: a replica or the disk is a whole budget of log behind, or the disk is being closed.
    pub is_throttled: bool,
    is_backlog_full: bool,
}

impl View {
    #[inline]
    pub fn home(&self, database: Database) -> Option<Slot> {
        home(database, self.mode == Mode::Standalone)
    }

    /// Whether a sharded channel belongs to another shard than the node's.
    pub fn has_lost(&self, channel: &[u8]) -> bool {
        self.map.as_ref().is_some_and(|map| map.owner(key_slot(channel)) != self.gate.shard)
    }
}

/// What the other threads go by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    pub duty: Duty,
    pub freeze: Option<u64>,
    pub ending: Option<Ending>,
}

pub struct Shared<P: Platform> {
    pub platform: P,
    pub dialer: Dialer<P>,
    pub config: Config,
    pub settings: Settings,
    pub guard: Guard,
    pub arrears: Arc<Arrears>,
    pub identity: Identity,
    pub started_at: Mono,
    pub store: Store,
    pub scripts: Scripts,
    pub clock: ShardClock,
    pub disk: Disk,
    pub stats: Stats,
    pub roster: Roster,
    pub audience: Arc<Audience>,
    pub hot: Arc<Hot>,
    pub origins: origin::Counters,
    pub outbox: Outbox,
    pub oversight: Oversight,
    pub slowlog: Mutex<Slowlog>,
    pub latency: Mutex<Latency>,
    /// A client has sent `SHUTDOWN`.
    pub shutdown: Notify,
    pub view: watch::Sender<View>,
    pub orders: watch::Sender<Orders>,
    /// Changes just after the view's map does.
    pub new_map: watch::Sender<()>,
    /// Changes when a migration waits for the sentinels to hear from this node.
    pub news: watch::Sender<()>,
    /// The lanes hold effects that should be cut soon.
    pub cut_soon: Notify,
    /// A reply waits for the open frame.
    pub cut_now: Notify,
    /// Each change makes the lease links ask for promises.
    pub ask_now: watch::Sender<()>,
    agent: Mutex<Agent>,
}

impl<P: Platform> Shared<P> {
    pub fn new(platform: P, config: Config, identity: Identity) -> Self {
        let mode = if config.join.is_empty() { Mode::Standalone } else { Mode::Cluster };
        let mut view = View { mode, ..View::default() };
        if mode == Mode::Standalone {
            view.gate.access = Access::Primary(Lease::unconditional(0));
        }
        let (lanes, seed) = (config.threads, [(); 4].map(|()| platform.random()));
        let store = Store::new(seawall_store::Config { lanes, seed, mode, memory_limit: config.maxmemory });
        view.gate.storage.has_log = config.keeping.has_log();
        view.gate.storage.is_loading = config.keeping != Keeping::Nothing;
        let store = if config.keeping == Keeping::Nothing { store } else { store.with_stable_slots() };
        store.rules.set(&config.rules);
        let hot = Arc::new(Hot::new(platform.now()));
        let (gauged, clock) = (hot.clone(), platform.clone());
        store.gauge.get_or_init(|| Box::new(move |database, key| gauged.load_of(database, key, clock.now())));
        let disk = Disk::default();
        disk.status.send_modify(|status| status.saved_at = platform.unix_time().as_secs());
        Self {
            hot,
            dialer: Dialer::new(platform.clone()),
            settings: Settings::new(&config),
            guard: match mode {
                Mode::Standalone => Guard::standalone(config.users.clone().unwrap_or_else(Users::open)),
                Mode::Cluster => Guard::clustered(&platform),
            },
            arrears: Arrears::new(MAX_ARREARS_BYTES),
            started_at: platform.now(),
            store,
            scripts: Scripts::new(mode == Mode::Cluster),
            clock: ShardClock::new(platform.now(), platform.unix_time()),
            disk,
            stats: Stats::new(config.threads),
            roster: Roster::default(),
            audience: Arc::default(),
            origins: origin::Counters::default(),
            outbox: Outbox::default(),
            oversight: Oversight::default(),
            slowlog: Mutex::default(),
            latency: Mutex::default(),
            shutdown: Notify::new(),
            view: watch::Sender::new(view),
            orders: watch::Sender::default(),
            new_map: watch::Sender::default(),
            news: watch::Sender::default(),
            cut_soon: Notify::new(),
            cut_now: Notify::new(),
            ask_now: watch::Sender::default(),
            agent: Mutex::new(Agent::new(identity.clone())),
            platform,
            config,
            identity,
        }
    }

    /// Passes the settings on to those who keep a copy. It runs at the start and after each `CONFIG SET`.
    pub fn apply_settings(&self) {
        let settings = &self.settings;
        self.store.set_memory_limit(settings.maxmemory.get() as u64);
        self.arrears.set_budget(match settings.maxmemory.get() as usize {
            0 => MAX_ARREARS_BYTES,
            limit => (limit / 4).clamp(MIN_ARREARS_BYTES, MAX_ARREARS_BYTES),
        });
        self.store.set_policy(Policy::numbered(settings.maxmemory_policy.get() as u8));
        self.audience.events.store(settings.keyspace_events.get(), Relaxed);
        self.audience.subscribe_to(&self.store);
        let is_awaited = self.config.keeping.has_log() && settings.fsync() == Fsync::Always;
        self.change_storage(|storage| storage.is_awaited = is_awaited);
        self.oversight.set_slow(settings.slowlog_threshold().min(settings.latency_threshold()));
        self.slowlog.lock().truncate(settings.slowlog_len.get() as usize);
    }

    pub fn is_clustered(&self) -> bool {
        !self.config.join.is_empty()
    }

    /// The failover timeout, T.
    pub fn timeout(&self) -> Duration {
        self.inspect(|agent| {
            agent.topology().map_or(ASSUMED_TIMEOUT, |known| known.settings.failover_timeout)
        })
    }

    pub fn tick(&self) -> Duration {
        self.timeout() / topology::Settings::TICKS_PER_TIMEOUT
    }

    pub fn inspect<T>(&self, question: impl FnOnce(&Agent) -> T) -> T {
        question(&self.agent.lock())
    }

    /// Gives the agent an event, and publishes what follows from it. The gate goes out before the
    /// orders, so whoever acts on an order and then takes the lanes knows that the workers obey it.
    pub fn step<T>(&self, event: impl FnOnce(&mut Agent, Mono) -> T) -> T {
        let agent = &mut *self.agent.lock();
        let now = self.platform.now();
        let outcome = event(agent, now);

        let shown = self.view.borrow().map.as_ref().map(|map| map.topology().version);
        let newer = agent.topology().filter(|topology| Some(topology.version) != shown);
        let map = newer
            .map(|topology| Arc::new(ClusterMap::new(topology.clone(), Some(self.identity.name.clone()))));
        let (gate, position, has_new_map) = (agent.gate(), agent.position(), map.is_some());
        let is_unsharded = agent.topology().is_some_and(|topology| topology.settings.is_unsharded);
        if let Some(map) = &map {
            self.guard.adopt(map.topology());
            self.store.foreign.set(is_unsharded, |slot| map.owner(slot) != gate.shard);
            self.store.rules.set(&map.topology().rules);
        }
        self.view.send_if_modified(|view| {
            let gate = Gate { storage: view.gate.storage.clone(), ..gate };
            let is_changed = has_new_map || (&gate, position) != (&view.gate, view.position);
            (view.gate, view.position, view.map) = (gate, position, map.or(view.map.take()));
            view.mode = if is_unsharded { Mode::Standalone } else { view.mode };
            view.topology_version = view.map.as_ref().map_or(0, |map| map.topology().version);
            is_changed
        });
        self.new_map.send_if_modified(|()| has_new_map);
        let orders = Orders { duty: agent.duty(), freeze: agent.freeze(), ending: agent.ending(now) };
        self.orders.send_if_modified(|current| std::mem::replace(current, orders) != *current);
        outcome
    }

    /// Has the connections whose commands are held look again.
    pub fn wake_held(&self) {
        self.view.send_modify(|_| {});
    }

    pub fn throttle(&self, is_backlog_full: bool) {
        self.view.send_if_modified(|view| {
            view.is_backlog_full = is_backlog_full;
            self.renew_throttle(view)
        });
    }

    pub fn change_storage(&self, change: impl FnOnce(&mut Storage)) {
        self.view.send_if_modified(|view| {
            let before = view.gate.storage.clone();
            change(&mut view.gate.storage);
            self.renew_throttle(view) | (view.gate.storage != before)
        });
    }

    pub fn is_disk_behind(&self) -> bool {
        self.disk.queued_bytes() > budget_bytes(self.config.maxmemory)
    }

    /// The shard's clock and the wall clock, in microseconds.
    pub fn clocks(&self) -> [i64; 2] {
        [self.clock.micros(self.platform.now()), self.platform.unix_time().as_micros() as i64]
    }

    /// Returns whether that changed anything.
    fn renew_throttle(&self, view: &mut View) -> bool {
        let is_throttled = view.is_backlog_full || self.is_disk_behind() || *self.disk.closing.borrow();
        std::mem::replace(&mut view.is_throttled, is_throttled) != is_throttled
    }
}
