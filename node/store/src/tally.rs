//! Counts that each worker keeps for itself and readers add up.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub keys: i64,
    pub keys_with_deadline: i64,
    /// What keys, values and their table entries occupy.
    pub bytes: i64,
    pub hits: i64,
    pub misses: i64,
    pub expired: i64,
}

impl Tally {
    #[inline]
    fn counts(&mut self) -> [&mut i64; 6] {
        let Self { keys, keys_with_deadline, bytes, hits, misses, expired } = self;
        [keys, keys_with_deadline, bytes, hits, misses, expired]
    }
}

/// One lane's running totals. Only the holder of the lane writes them.
#[derive(Debug, Default)]
pub struct SharedTally([AtomicI64; 6]);

impl SharedTally {
    #[inline]
    pub fn add(&self, mut change: Tally) {
        for (total, change) in self.0.iter().zip(change.counts()) {
            total.store(total.load(Relaxed) + *change, Relaxed);
        }
    }

    pub fn add_to(&self, sum: &mut Tally) {
        for (total, sum) in self.0.iter().zip(sum.counts()) {
            *sum += total.load(Relaxed);
        }
    }
}
