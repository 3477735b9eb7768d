//! The keyspace that all threads share.

mod housekeeping;
mod prefetch;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use seawall_wire::answers::Mode;
use seawall_wire::command::Spec;
use seawall_wire::database::Database;
use seawall_wire::resp::Args;
use seawall_wire::slot::{SLOT_COUNT, Slot, key_slot};

use crate::big_keys::BigKeys;
use crate::budget::Budget;
use crate::compaction::Compaction;
use crate::db::{Db, Errand, Rules};
use crate::events::{Class, Observer};
use crate::eviction::Evictor;
use crate::expiry::Dues;
use crate::foreign::Foreign;
use crate::job::Claims;
use crate::key::{KeyHasher, KeyMark, KeyRef};
use crate::litter::Litter;
use crate::log::Lanes;
use crate::memory::{Arena, Items, Pool};
use crate::notes::Ledger;
use crate::slot::{SlotData, SlotLock};
use crate::slot_stats::SlotStats;
use crate::space::{STORE_SLOTS, Spaces};
use crate::tally::{Keys, SharedLoad, Tally};

/// Each arena keeps a partly used page for each item size, and has one lock.
const MIN_ARENAS: usize = 4;
const ARENAS_PER_LANE: usize = 2;
/// A third of what an arena can address.
const BYTES_PER_ARENA: u64 = 4 << 30;
const ARENAS_WITHOUT_LIMIT: usize = 64;

type Gauge = Box<dyn Fn(Database, &[u8]) -> u64 + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The number of workers.
    pub lanes: usize,
    /// It must be random and secret.
    pub seed: [u64; 4],
    pub mode: Mode,
    /// In bytes; 0 is no limit.
    pub memory_limit: u64,
}

pub struct Store {
    slots: Box<[SlotLock]>,
    pub(crate) pool: Arc<Pool>,
    /// Slot `n` uses the one at `n` modulo their number.
    pub(crate) arenas: Vec<Arc<Arena>>,
    pub(crate) budget: Budget,
    pub(crate) evictor: Box<Mutex<Evictor>>,
    pub(crate) compaction: Box<Mutex<Compaction>>,
    pub(crate) big_keys: Box<BigKeys>,
    pub(crate) mode: Mode,
    has_stable_slots: bool,
    pub(crate) hasher: KeyHasher,
    pub(crate) spaces: Spaces,
    pub(crate) lanes: Lanes,
    pub(crate) dues: Dues,
    pub foreign: Box<Foreign>,
    pub(crate) slot_stats: SlotStats,
    pub(crate) litter: Arc<Litter>,
    pub(crate) claims: Arc<Claims>,
    pub(crate) observer: OnceLock<Arc<dyn Observer>>,
    observed: AtomicU16,
    /// Tells a key's requests each second, or 0 unless it is among the hottest.
    pub gauge: OnceLock<Gauge>,
    /// Each copy stream that is under way holds a clone.
    pub(crate) copiers: Arc<()>,
    pub(crate) copies_begun: AtomicU64,
    pub(crate) in_transit: AtomicI64,
    /// Keys that the log has cloned while a replica was being copied, perhaps from one that the copy lacks.
    pub(crate) cloned: Box<Mutex<Vec<KeyMark>>>,
    pub(crate) load: SharedLoad,
    pub(crate) tickets: Box<AtomicU64>,
    pub rules: Rules,
    /// Takes the work for origins. It is called under a slot's lock.
    pub errands: OnceLock<Box<dyn Fn(Errand) + Send + Sync>>,
    pub(crate) is_draining: AtomicBool,
    pub(crate) ledger: Box<Ledger>,
    /// The latest fencing token.
    pub(crate) last_token: Box<AtomicI64>,
}

impl Store {
    pub fn new(Config { lanes, seed, mode, memory_limit }: Config) -> Self {
        let for_memory = match memory_limit {
            0 => ARENAS_WITHOUT_LIMIT,
            limit => (limit / BYTES_PER_ARENA).min(1024) as usize,
        };
        let (pool, hasher) = (Arc::new(Pool::default()), KeyHasher::new(seed));
        let arenas: Vec<_> = (0..MIN_ARENAS.max(lanes * ARENAS_PER_LANE).max(for_memory))
            .map(|_| Arc::new(Arena::new(pool.clone())))
            .collect();
        let slot = |arena: &Arc<Arena>| SlotLock(Mutex::new(SlotData::new(Items::new(arena.clone()))));
        Self {
            slots: arenas.iter().cycle().take(STORE_SLOTS).map(slot).collect(),
            pool,
            arenas,
            budget: Budget::new(memory_limit),
            evictor: Box::default(),
            compaction: Box::default(),
            big_keys: Box::default(),
            mode,
            has_stable_slots: mode == Mode::Cluster,
            lanes: Lanes::new(lanes, hasher.derive(0).hash(&[])),
            hasher,
            spaces: Spaces::default(),
            dues: Dues::default(),
            foreign: Box::default(),
            slot_stats: SlotStats::default(),
            litter: Arc::default(),
            claims: Arc::default(),
            observer: OnceLock::new(),
            observed: AtomicU16::new(0),
            gauge: OnceLock::new(),
            copiers: Arc::default(),
            copies_begun: AtomicU64::new(0),
            in_transit: AtomicI64::new(0),
            cloned: Box::default(),
            load: SharedLoad::default(),
            tickets: Box::default(),
            rules: Rules::default(),
            errands: OnceLock::new(),
            is_draining: false.into(),
            ledger: Ledger::new(memory_limit).into(),
            last_token: Box::default(),
        }
    }

    /// For a log that another process will read, whose hashes are different.
    pub fn with_stable_slots(self) -> Self {
        Self { has_stable_slots: true, ..self }
    }

    /// Whether the log has begun large values that it has yet to install. A copy would lack their start.
    pub fn has_values_in_transit(&self) -> bool {
        self.in_transit.load(Relaxed) > 0
    }

    /// Takes a lane, for one batch of work. It acts for a replica until told otherwise.
    #[inline]
    pub fn open(&self, lane: usize) -> Db<'_> {
        Db::new(self, self.lanes.journal(lane))
    }

    /// Takes every lane, so that no other command runs and any slot may be locked at any time.
    #[inline]
    pub fn open_exclusive(&self, lane: usize) -> Db<'_> {
        Db::new(self, self.lanes.exclusive_journal(lane))
    }

    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// The first observer stays. From the next batch on it hears of `classes`.
    pub fn observe(&self, observer: &Arc<impl Observer + 'static>, classes: Class) {
        self.observer.get_or_init(|| observer.clone());
        self.observed.store(classes.bits(), Relaxed);
    }

    /// Appends a request's keys to `keys`.
    #[inline]
    pub fn locate(&self, database: Database, spec: &Spec, args: Args<'_>, keys: &mut Vec<KeyRef>) {
        let space = self.spaces.get(database);
        spec.for_each_key(
            args,
            #[inline(always)]
            |word| {
                let (key, hash) = (&args[word], self.hasher.hash(&args[word]));
                keys.push(KeyRef::new(space, self.slot_of(key, hash), hash, word));
            },
        );
    }

    pub fn totals(&self) -> Tally {
        let mut sum = Tally {
            bytes: self.load.bytes(),
            guarded: self.load.guarded(),
            pinned: self.load.pinned(),
            ..Tally::default()
        };
        self.lanes.tallies().for_each(|tally| tally.add_to(&mut sum));
        sum
    }

    pub fn keys_of(&self, database: Database) -> Keys {
        let (space, mut sum) = (self.spaces.get(database).number(), Keys::default());
        self.lanes.tallies().for_each(|tally| tally.add_keys_to(space, &mut sum));
        sum
    }

    #[inline]
    pub(crate) fn is_sharded(&self, database: Database) -> bool {
        self.mode == Mode::Cluster && database == 0 && !self.foreign.is_unsharded()
    }

    #[inline]
    pub(crate) fn observed(&self) -> Class {
        Class::from_bits_retain(self.observed.load(Relaxed))
    }

    /// A store that shows nobody its slots takes them from bits that no table looks at.
    #[inline(always)]
    pub(crate) fn slot_of(&self, key: &[u8], hash: u64) -> Slot {
        if self.has_stable_slots { key_slot(key) } else { (hash >> 16) as Slot % SLOT_COUNT as Slot }
    }

    #[inline]
    pub(crate) fn lock(&self, slot: Slot) -> MutexGuard<'_, SlotData> {
        self.slots[usize::from(slot)].0.lock()
    }

    pub(crate) fn lock_within(&self, slot: Slot, patience: Duration) -> Option<MutexGuard<'_, SlotData>> {
        self.slots[usize::from(slot)].0.try_lock_for(patience)
    }

    #[inline]
    pub(crate) fn try_lock(&self, slot: Slot) -> Option<MutexGuard<'_, SlotData>> {
        self.slots[usize::from(slot)].0.try_lock()
    }
}

/// A point in a walk through slots, which survives any change to the tables.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub slot: Slot,
    pub position: u32,
}

impl Cursor {
    /// Where a walk that stops before slot `end` goes on, given where its slot's scan does.
    pub fn after(self, position: Option<u32>, end: Slot) -> Option<Self> {
        match position {
            Some(position) => Some(Self { position, ..self }),
            None => (self.slot + 1 < end).then(|| Self { slot: self.slot + 1, position: 0 }),
        }
    }
}
