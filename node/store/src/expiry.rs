//! Reclaims the memory of expired keys and hash fields that nobody asks for.
//!
//! No client sees a key past its deadline, because lookups check for themselves. A sweep that
//! falls behind therefore costs memory and nothing else.
//!
//! Each slot, segment and bucket keeps a bound below its earliest deadline. A sweep looks only at
//! the buckets whose bound has passed, in bounded steps, and renews the bounds as it goes.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::resp::OwnedArgs;
use seawall_wire::slot::Slot;

use crate::clock::{Deadline, LAST_DUE};
use crate::commands::expire_fields;
use crate::db::Db;
use crate::key::Key;
use crate::notes::NoteSweep;
use crate::space::STORE_SLOTS;

/// A step ends once it has deleted about this many keys and fields.
const STEP_WORK: usize = 400;
const SEGMENT_WORK: usize = 2;

/// Each slot's bound. It changes only under the slot's lock.
pub struct Dues(Box<[AtomicI64]>);

impl Default for Dues {
    fn default() -> Self {
        Self((0..STORE_SLOTS).map(|_| AtomicI64::new(Deadline::MAX)).collect())
    }
}

impl Dues {
    #[inline]
    pub fn of(&self, slot: Slot) -> Deadline {
        self.0[usize::from(slot)].load(Relaxed)
    }

    /// For a sweep that is about to note what it finds.
    pub fn reset(&self, slot: Slot) {
        self.0[usize::from(slot)].store(Deadline::MAX, Relaxed);
    }

    #[inline]
    pub fn note(&self, slot: Slot, due: Deadline) {
        let bound = &self.0[usize::from(slot)];
        if due < bound.load(Relaxed) {
            bound.store(due, Relaxed);
        }
    }
}

/// One worker's progress through its share of the slots. Bounds are renewed as it goes, so a
/// sweep may pause for any time but must not be dropped.
#[derive(Debug)]
pub struct Sweep {
    worker: usize,
    workers: usize,
    next_slot: usize,
    /// Set while in the middle of `next_slot`.
    next_segment: Option<usize>,
    takes_all: bool,
    /// Their turn comes after the keys'.
    notes: NoteSweep,
    is_at_notes: bool,
}

impl Sweep {
    pub fn new(worker: usize, workers: usize) -> Self {
        let notes = NoteSweep::new(worker, workers);
        Self {
            worker,
            workers,
            next_slot: worker,
            next_segment: None,
            takes_all: false,
            notes,
            is_at_notes: false,
        }
    }

    /// A sweep that deletes every key and field that has a deadline at all.
    pub fn of_all_deadlines() -> Self {
        Self { takes_all: true, ..Self::new(0, 1) }
    }

    /// Does a bounded amount of work for a primary. Returns false when it has ended a round.
    pub fn step(&mut self, db: &mut Db<'_>) -> bool {
        let horizon = if self.takes_all { LAST_DUE } else { db.clock().shard_ms - 1 };
        if !self.is_at_notes && self.step_through_keys(db, horizon) {
            return true;
        }
        self.is_at_notes = self.notes.step(db, horizon);
        self.is_at_notes
    }

    fn step_through_keys(&mut self, db: &mut Db<'_>, horizon: Deadline) -> bool {
        let (dues, mut work) = (&db.context.store.dues.0, 0);
        let foreign = &db.context.store.foreign;
        while work < STEP_WORK {
            if self.next_segment.is_none() {
                let mut rest = (self.next_slot..STORE_SLOTS).step_by(self.workers);
                let due =
                    rest.find(|&slot| dues[slot].load(Relaxed) <= horizon && !foreign.has(slot as Slot));
                self.next_slot = due.unwrap_or(self.worker);
                if due.is_none() {
                    return false;
                }
            }
            db.lock([self.next_slot as Slot]);
            work += self.sweep_segment(db, horizon);
            db.unlock();
            if self.next_segment.is_none() {
                self.next_slot += self.workers;
            }
        }
        true
    }

    fn sweep_segment(&mut self, db: &mut Db<'_>, horizon: Deadline) -> usize {
        let slot = self.next_slot as Slot;
        let (data, context) = db.slot(slot);
        let (store, from) = (context.store, self.next_segment.unwrap_or(0));
        if self.next_segment.is_none() {
            store.dues.reset(slot);
        }
        let (mut doomed, mut hashes, mut earliest) =
            (OwnedArgs::default(), OwnedArgs::default(), Deadline::MAX);
        self.next_segment = data.items.sweep(from, horizon, &mut earliest, &store.hasher, |item| {
            let is_doomed = item.deadline().is_some_and(|deadline| deadline.min(LAST_DUE) <= horizon);
            if is_doomed { &mut doomed } else { &mut hashes }.push(item.key());
            is_doomed
        });
        store.dues.note(slot, earliest);
        let key = |bytes| Key { bytes, hash: store.hasher.hash(bytes), slot };
        doomed.args().iter().for_each(|bytes| _ = db.entry(key(bytes)).delete());
        let mut work = SEGMENT_WORK + doomed.args().len();
        for bytes in hashes.args().iter() {
            work += expire_fields(&mut db.entry(key(bytes)), horizon + 1, STEP_WORK);
            // Their segment stays due until a look finds no field left to expire.
            self.next_segment = Some(from);
            if work > STEP_WORK {
                break;
            }
        }
        work
    }
}
