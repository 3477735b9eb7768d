//! Counts that each lane keeps for itself and readers add up.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::database::DATABASES;
use seawall_wire::slot::Slot;

use crate::space::Space;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    pub all: i64,
    pub with_deadline: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub keys: i64,
    pub keys_with_deadline: i64,
    /// What keys, values and their table entries occupy.
    pub bytes: i64,
    pub hits: i64,
    pub misses: i64,
    pub expired: i64,
    pub expired_fields: i64,
}

/// Only the holder of the lane writes it.
#[derive(Debug, Default)]
pub struct Count(AtomicI64);

impl Count {
    #[inline]
    pub fn add(&self, amount: i64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct LaneTally {
    pub hits: Count,
    pub misses: Count,
    pub expired: Count,
    pub expired_fields: Count,
    by_space: [[Count; 2]; DATABASES],
}

impl LaneTally {
    #[inline]
    pub fn add_keys(&self, slot: Slot, change: Keys) {
        let [all, with_deadline] = &self.by_space[Space::number_of(slot)];
        all.add(change.all);
        with_deadline.add(change.with_deadline);
    }

    pub fn add_keys_to(&self, space: usize, sum: &mut Keys) {
        let [all, with_deadline] = &self.by_space[space];
        sum.all += all.get();
        sum.with_deadline += with_deadline.get();
    }

    pub fn add_to(&self, sum: &mut Tally) {
        for [all, with_deadline] in &self.by_space {
            sum.keys += all.get();
            sum.keys_with_deadline += with_deadline.get();
        }
        sum.hits += self.hits.get();
        sum.misses += self.misses.get();
        sum.expired += self.expired.get();
        sum.expired_fields += self.expired_fields.get();
    }
}
