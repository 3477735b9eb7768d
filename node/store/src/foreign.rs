//! The slots that belong to other shards.
//!
//! Keys in them are being imported, or are left over from a migration. They are not listed, and
//! neither expire nor are evicted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use seawall_wire::slot::Slot;

use crate::space::{STORE_SLOTS, place_of};

pub struct Foreign {
    slots: Box<[AtomicBool]>,
    is_unsharded: AtomicBool,
    flushes: AtomicU64,
}

impl Default for Foreign {
    fn default() -> Self {
        Self {
            slots: (0..STORE_SLOTS).map(|_| AtomicBool::new(false)).collect(),
            is_unsharded: false.into(),
            flushes: 0.into(),
        }
    }
}

impl Foreign {
    /// `is_foreign` is asked about hash slots and pseudo-slots.
    pub fn set(&self, is_unsharded: bool, is_foreign: impl Fn(Slot) -> bool) {
        self.is_unsharded.store(is_unsharded, Relaxed);
        (0..).zip(&self.slots).for_each(|(slot, flag)| flag.store(is_foreign(place_of(slot)), Relaxed));
    }

    #[inline]
    pub(crate) fn is_unsharded(&self) -> bool {
        self.is_unsharded.load(Relaxed)
    }

    #[inline]
    pub fn has(&self, slot: Slot) -> bool {
        self.slots[usize::from(slot)].load(Relaxed)
    }

    /// How often a client has flushed. A flush empties foreign slots too, and so spoils an import.
    pub fn flushes(&self) -> u64 {
        self.flushes.load(SeqCst)
    }

    pub(crate) fn note_flush(&self) {
        self.flushes.fetch_add(1, SeqCst);
    }
}
