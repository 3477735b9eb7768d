//! The hash slots that belong to other shards.
//!
//! Keys in them are being imported, or are left over from a migration. They are not listed, and
//! neither expire nor are evicted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use seawall_wire::slot::{SLOT_COUNT, Slot};

pub struct Foreign {
    slots: Box<[AtomicBool]>,
    flushes: AtomicU64,
}

impl Default for Foreign {
    fn default() -> Self {
        Self { slots: (0..SLOT_COUNT).map(|_| AtomicBool::new(false)).collect(), flushes: 0.into() }
    }
}

impl Foreign {
    pub fn set(&self, is_foreign: impl Fn(Slot) -> bool) {
        (0..).zip(&self.slots).for_each(|(slot, flag)| flag.store(is_foreign(slot), Relaxed));
    }

    #[inline]
    pub fn has(&self, slot: Slot) -> bool {
        self.slots.get(usize::from(slot)).is_some_and(|flag| flag.load(Relaxed))
    }

    /// How often a client has flushed. A flush empties foreign slots too, and so spoils an import.
    pub fn flushes(&self) -> u64 {
        self.flushes.load(SeqCst)
    }

    pub(crate) fn note_flush(&self) {
        self.flushes.fetch_add(1, SeqCst);
    }
}
