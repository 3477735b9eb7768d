//! The memory and the work that each slot accounts for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use seawall_wire::slot::Slot;

use crate::db::Db;
use crate::key::KeyRef;
use crate::space::{STORE_SLOTS, slots_of};
use crate::store::Store;

/// Apart from the slots, whose cache line is full.
pub struct SlotStats {
    /// Written only under the slot's lock.
    bytes: Box<[AtomicI64]>,
    nanos: Box<[AtomicU64]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlaceStats {
    pub keys: u64,
    pub bytes: u64,
    pub cpu_micros: u64,
}

impl Default for SlotStats {
    fn default() -> Self {
        Self {
            bytes: (0..STORE_SLOTS).map(|_| 0.into()).collect(),
            nanos: (0..STORE_SLOTS).map(|_| 0.into()).collect(),
        }
    }
}

impl SlotStats {
    #[inline]
    pub fn add_bytes(&self, slot: Slot, change: i64) {
        if change != 0 {
            let bytes = &self.bytes[usize::from(slot)];
            bytes.store(bytes.load(Relaxed) + change, Relaxed);
        }
    }

    pub fn on_dropped(&self, slot: Slot) {
        self.bytes[usize::from(slot)].store(0, Relaxed);
    }
}

impl Store {
    pub fn charge(&self, key: KeyRef, nanos: u64) {
        self.slot_stats.nanos[usize::from(key.likely_slot)].fetch_add(nanos, Relaxed);
    }

    /// The data in a hash slot or a pseudo-slot.
    pub fn bytes_in(&self, place: Slot) -> u64 {
        let slots = slots_of(&(place..=place));
        slots.map(|slot| self.slot_stats.bytes[usize::from(slot)].load(Relaxed).max(0) as u64).sum()
    }
}

impl Db<'_> {
    pub fn stats_of(&self, place: Slot) -> PlaceStats {
        let (store, slots) = (self.context.store, slots_of(&(place..=place)));
        let nanos = slots.clone().map(|slot| store.slot_stats.nanos[usize::from(slot)].load(Relaxed));
        PlaceStats {
            keys: slots.map(|slot| self.peek(slot, |data| data.items.len() as u64)).sum(),
            bytes: store.bytes_in(place),
            cpu_micros: nanos.sum::<u64>() / 1000,
        }
    }
}
