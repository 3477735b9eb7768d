//! The keyspace that all threads share.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};
use seawall_wire::command::Spec;
use seawall_wire::resp::Args;
use seawall_wire::slot::{SLOT_COUNT, Slot, key_slot};

use crate::clock::{Clock, Deadline};
use crate::db::Db;
use crate::expiry::DueSlots;
use crate::key::{Key, KeyHasher, KeyRef};
use crate::log::Lanes;
use crate::memory::{Arena, Dropped, Item, Items, Pool, prefetch};
use crate::slot::{SlotData, SlotLock};
use crate::tally::Tally;

/// Each arena keeps a partly used page for each item size, and has one lock.
const MIN_ARENAS: usize = 16;
const ARENAS_PER_LANE: usize = 4;
const MAX_PREFETCHED_LINES: usize = 8;

pub struct Store {
    slots: Box<[SlotLock]>,
    arenas: Vec<Arc<Arena>>,
    pub(crate) hasher: KeyHasher,
    pub(crate) lanes: Lanes,
    pub(crate) due: DueSlots,
    pub(crate) dropped: Mutex<Vec<Dropped>>,
    /// The lanes' byte counts once more, so that a write need not add them up.
    pub(crate) bytes: Box<AtomicI64>,
}

impl Store {
    /// `lanes` is the number of workers. `seed` must be random and secret.
    pub fn new(lanes: usize, seed: [u64; 4]) -> Self {
        let pool = Arc::new(Pool::default());
        let arenas: Vec<_> = (0..MIN_ARENAS.max(lanes * ARENAS_PER_LANE))
            .map(|_| Arc::new(Arena::new(pool.clone())))
            .collect();
        let slots = arenas.iter().cycle().take(SLOT_COUNT).map(|arena| {
            let items = Items::new(arena.clone());
            SlotLock(Mutex::new(SlotData { items, stamp: 0, due: Deadline::MAX, keys_with_deadline: 0 }))
        });
        Self {
            slots: slots.collect(),
            arenas,
            hasher: KeyHasher::new(seed),
            lanes: Lanes::new(lanes),
            due: DueSlots::default(),
            dropped: Mutex::default(),
            bytes: Box::default(),
        }
    }

    /// Takes a lane, for one batch of work. It acts for a replica until told otherwise.
    #[inline]
    pub fn open(&self, lane: usize) -> Db<'_> {
        Db::new(self, lane)
    }

    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// Appends a request's keys to `keys`, and starts loading their slots.
    #[inline]
    pub fn locate(&self, spec: &Spec, args: Args<'_>, keys: &mut Vec<KeyRef>) {
        spec.for_each_key(args, |word| {
            let Key { hash, slot, .. } = self.key(&args[word]);
            keys.push(self.announce(slot, hash, word));
        });
    }

    /// Loads the buckets and then the items of keys that were just located, so that their cache
    /// misses overlap. `item_bytes` is a guess at how large the items are.
    #[inline]
    pub fn prefetch(&self, keys: &[KeyRef], item_bytes: usize, will_write: bool) {
        if keys.len() < 2 {
            return;
        }
        // Waiting for a busy slot would cost more than its miss.
        let slots = || {
            keys.iter().filter_map(|key| Some((self.slots[usize::from(key.slot)].0.try_lock()?, key.hash)))
        };
        slots().for_each(|(slot, hash)| slot.items.prefetch_bucket(hash));
        let lines = (item_bytes / 64 + 2).min(MAX_PREFETCHED_LINES);
        if will_write {
            slots().for_each(|(slot, hash)| slot.items.prefetch_item(hash, lines, prefetch::write));
        } else {
            slots().for_each(|(slot, hash)| slot.items.prefetch_item(hash, lines, prefetch::read));
        }
    }

    pub fn totals(&self) -> Tally {
        self.lanes.totals()
    }

    /// Whether the data takes more than `limit` bytes, or more than can be addressed. 0 is no limit.
    pub fn is_full(&self, limit: u64) -> bool {
        let bytes = self.bytes.load(Relaxed).max(0) as u64;
        (limit > 0 && bytes > limit)
            || (bytes > 1 << 30 && self.arenas.iter().any(|arena| arena.is_crowded()))
    }

    /// What an item takes on average, from totals that may be a little old.
    pub fn typical_item_bytes(&self) -> usize {
        let Tally { bytes, keys, .. } = self.totals();
        (bytes.max(0) / keys.max(1)) as usize
    }

    pub fn count_keys_in(&self, slot: Slot) -> usize {
        self.lock(slot).items.len()
    }

    /// Up to `limit` of a slot's live keys.
    pub fn keys_in(&self, slot: Slot, limit: usize, clock: Clock) -> Vec<Vec<u8>> {
        let (mut keys, mut cursor) = (Vec::new(), Some(0));
        while let Some(at) = cursor.filter(|_| keys.len() < limit) {
            cursor = self.lock(slot).items.scan(at, limit - keys.len(), &self.hasher, |item| {
                keys.extend((!clock.has_passed(item.deadline())).then(|| item.key().to_vec()));
            });
        }
        keys.truncate(limit);
        keys
    }

    #[inline]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: self.hasher.hash(bytes), slot: key_slot(bytes) }
    }

    /// Starts loading a key's slot, which is the first of the three sweeps.
    #[inline]
    pub(crate) fn announce(&self, slot: Slot, hash: u64, word: usize) -> KeyRef {
        prefetch::write(&self.slots[usize::from(slot)]);
        KeyRef { hash, word: word as u32, slot }
    }

    #[inline]
    pub(crate) fn lock(&self, slot: Slot) -> MutexGuard<'_, SlotData> {
        self.slots[usize::from(slot)].0.lock()
    }

    /// One step of a walk through every slot, under that slot's lock. `visit` also gets the slot's stamp.
    pub(crate) fn walk(
        &self,
        cursor: Cursor,
        wanted: usize,
        mut visit: impl FnMut(Item<'_>, &mut u64),
    ) -> Option<Cursor> {
        let SlotData { items, stamp, .. } = &mut *self.lock(cursor.slot);
        match items.scan(cursor.position, wanted, &self.hasher, |item| visit(item, stamp)) {
            Some(position) => Some(Cursor { position, ..cursor }),
            None => (usize::from(cursor.slot) + 1 < SLOT_COUNT)
                .then(|| Cursor { slot: cursor.slot + 1, position: 0 }),
        }
    }
}

/// A point in the walk through every slot, which survives any change to the tables.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub slot: Slot,
    pub position: u32,
}
