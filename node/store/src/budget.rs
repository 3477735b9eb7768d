//! How much memory the data may take.
//!
//! The limit is for the whole process. What the process holds beside the data, its *overhead*, is
//! measured from outside and taken off. *Spare* memory is the pages that compaction can give back.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU8};

use parking_lot::Mutex;

use crate::eviction::Policy;

/// Spare memory may take the process over its limit by this share, or by a little more than one block.
const SPARE_SHARE: i64 = 40;
const MIN_SPARE_BYTES: i64 = 2_304 << 10;
/// A rise in overhead of less than this share of the data is ignored. An allocator keeps some of what
/// is freed, and evicting for that would only feed it.
const IGNORED_SHARE: i64 = 64;

#[derive(Default)]
pub struct Budget {
    /// The limit, of which 0 is none, and the overhead.
    terms: Mutex<(i64, i64)>,
    /// What follows from them for the data, and for the data with the spare memory.
    ceilings: [AtomicI64; 2],
    policy: AtomicU8,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        let budget = Self::default();
        budget.set_limit(limit);
        budget
    }

    pub fn limit(&self) -> u64 {
        self.terms.lock().0 as u64
    }

    pub fn overhead(&self) -> i64 {
        self.terms.lock().1
    }

    pub fn set_limit(&self, limit: u64) {
        self.change(|terms| terms.0 = limit.min(i64::MAX as u64 / 4) as i64);
    }

    pub fn measure(&self, overhead: i64, data: i64) {
        self.change(|terms| terms.1 = terms.1.clamp(overhead - data.max(0) / IGNORED_SHARE, overhead).max(0));
    }

    #[inline]
    pub fn data_ceiling(&self) -> i64 {
        self.ceilings[0].load(Relaxed)
    }

    #[inline]
    pub fn total_ceiling(&self) -> i64 {
        self.ceilings[1].load(Relaxed)
    }

    #[inline]
    pub fn policy(&self) -> Policy {
        Policy::numbered(self.policy.load(Relaxed))
    }

    pub fn set_policy(&self, policy: Policy) {
        self.policy.store(policy.number, Relaxed);
    }

    fn change(&self, change: impl FnOnce(&mut (i64, i64))) {
        let mut terms = self.terms.lock();
        change(&mut terms);
        // Clients' buffers cannot push out everything, and a tiny limit still holds something.
        let data = if terms.0 == 0 { i64::MAX / 2 } else { (terms.0 - terms.1).max(terms.0 / 4) };
        for (ceiling, bytes) in
            self.ceilings.iter().zip([data, data + MIN_SPARE_BYTES.max(terms.0 / SPARE_SHARE)])
        {
            if ceiling.load(Relaxed) != bytes {
                ceiling.store(bytes, Relaxed);
            }
        }
    }
}
