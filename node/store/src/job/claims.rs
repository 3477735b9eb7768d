//! The keys whose writers are held back, so that a job that reads them can finish.
//!
//! A claim is only advice: a write that gets past it makes the job start over. A job with a claim is
//! held back by the older ones alone, so no two wait for each other.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_wire::time::Mono;

use crate::key::{Key, KeyRef};

/// A claim holds nobody back once its command has not asked to run for this long.
const MAX_IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Claims {
    /// From the oldest on.
    records: Mutex<Vec<Record>>,
    /// Has the [`bit`] of each claimed key, so that most writes take no lock.
    filter: AtomicU64,
    tickets: AtomicU64,
}

struct Record {
    ticket: u64,
    /// Sorted. They stand for the keys of that name in every database.
    hashes: Vec<u64>,
    renewed_at: Mono,
}

/// It ends when it is dropped.
pub struct Claim {
    claims: Arc<Claims>,
    ticket: u64,
}

#[inline]
fn bit(hash: u64) -> u64 {
    1 << (hash % 64)
}

impl Claims {
    pub fn add<'k>(self: &Arc<Self>, keys: impl Iterator<Item = Key<'k>>, now: Mono) -> Claim {
        let mut hashes: Vec<_> = keys.map(|key| key.hash).collect();
        hashes.sort_unstable();
        let ticket = self.tickets.fetch_add(1, Relaxed);
        self.update(|records| records.push(Record { ticket, hashes, renewed_at: now }));
        Claim { claims: self.clone(), ticket }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.filter.load(Relaxed) == 0
    }

    /// Whether a write that names these keys should wait. Asking renews its `own` claim.
    pub fn holds_back(&self, keys: &[KeyRef], own: Option<&Claim>, now: Mono) -> bool {
        let filter = self.filter.load(Relaxed);
        if keys.iter().all(|key| filter & bit(key.hash) == 0) {
            return false;
        }
        let mut is_held = false;
        for record in self.records.lock().iter_mut() {
            if own.is_some_and(|own| own.ticket == record.ticket) {
                record.renewed_at = now;
                break;
            }
            is_held |= now < record.renewed_at + MAX_IDLE
                && keys.iter().any(|key| record.hashes.binary_search(&key.hash).is_ok());
        }
        is_held
    }

    fn update(&self, change: impl FnOnce(&mut Vec<Record>)) {
        let mut records = self.records.lock();
        change(&mut records);
        let hashes = records.iter().flat_map(|record| &record.hashes);
        self.filter.store(hashes.fold(0, |filter, &hash| filter | bit(hash)), Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims.update(|records| records.retain(|record| record.ticket != self.ticket));
    }
}
