//! Reclaims the memory of expired keys that nobody asks for.
//!
//! No client sees a key past its deadline, because lookups check for themselves. A sweep that
//! falls behind therefore costs memory and nothing else.
//!
//! Each slot, and each group of slots, keeps a bound below its earliest deadline. A sweep walks only
//! the slots whose bound has passed, in bounded steps, and renews their bounds as it goes.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::resp::OwnedArgs;
use seawall_wire::slot::{SLOT_COUNT, Slot};

use crate::clock::Deadline;
use crate::db::Db;
use crate::key::Key;
use crate::slot::SlotData;

const GROUP_SLOTS: usize = 64;
const GROUPS: usize = SLOT_COUNT / GROUP_SLOTS;
/// A step ends once it has looked at this many slots and keys. A deletion counts as several.
const STEP_WORK: usize = 2_000;
const DELETION_WORK: usize = 4;

pub struct DueSlots(Box<[AtomicI64; GROUPS]>);

impl Default for DueSlots {
    fn default() -> Self {
        Self(Box::new([const { AtomicI64::new(Deadline::MAX) }; _]))
    }
}

impl DueSlots {
    #[inline]
    pub fn note(&self, slot: Slot, data: &mut SlotData, deadline: Deadline) {
        if deadline < data.due {
            data.due = deadline;
            self.group(slot).fetch_min(deadline, Relaxed);
        }
    }

    fn group(&self, slot: Slot) -> &AtomicI64 {
        &self.0[usize::from(slot) / GROUP_SLOTS]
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
    cursor: Option<u32>,
    /// Keys whose deadline is before this are deleted, rather than those that have expired.
    horizon: Option<Deadline>,
}

impl Sweep {
    pub fn new(worker: usize, workers: usize) -> Self {
        Self { worker, workers, next_slot: worker * GROUP_SLOTS, cursor: None, horizon: None }
    }

    /// A sweep that deletes every key that has a deadline at all.
    pub fn of_all_deadlines() -> Self {
        Self { horizon: Some(Deadline::MAX), ..Self::new(0, 1) }
    }

    /// Does a bounded amount of work for a primary. Returns false when it has ended a round.
    pub fn step(&mut self, db: &mut Db<'_>) -> bool {
        let horizon = self.horizon.unwrap_or(db.clock().shard_ms - 1);
        let mut work = 0;
        while work < STEP_WORK {
            if self.next_slot >= SLOT_COUNT {
                self.next_slot = self.worker * GROUP_SLOTS;
                return false;
            }
            let slot = self.next_slot as Slot;
            if self.cursor.is_none() && self.next_slot.is_multiple_of(GROUP_SLOTS) && self.horizon.is_none() {
                let group = db.context.store.due.group(slot);
                if group.load(Relaxed) > horizon {
                    self.next_slot += self.workers * GROUP_SLOTS;
                    continue;
                }
                group.store(Deadline::MAX, Relaxed);
            }
            db.lock([slot]);
            work += self.sweep_slot(db, slot, horizon);
            db.unlock();
            if self.cursor.is_none() {
                self.next_slot += 1;
                if self.next_slot.is_multiple_of(GROUP_SLOTS) {
                    self.next_slot += (self.workers - 1) * GROUP_SLOTS;
                }
            }
        }
        true
    }

    fn sweep_slot(&mut self, db: &mut Db<'_>, slot: Slot, horizon: Deadline) -> usize {
        let (data, context) = db.slot(slot);
        let store = context.store;
        if self.cursor.is_none() {
            let due = std::mem::replace(&mut data.due, Deadline::MAX);
            if data.keys_with_deadline == 0 {
                return 1;
            }
            // The bound may be too high while the regular sweep is half way through the slot.
            if due > horizon && self.horizon.is_none() {
                store.due.note(slot, data, due);
                return 1;
            }
        }
        let (mut doomed, mut earliest, mut seen) = (OwnedArgs::default(), Deadline::MAX, 1);
        self.cursor = data.items.scan(self.cursor.unwrap_or(0), STEP_WORK, &store.hasher, |item| {
            seen += 1;
            match item.deadline() {
                Some(deadline) if deadline <= horizon => doomed.push(item.key()),
                Some(deadline) => earliest = earliest.min(deadline),
                None => {}
            }
        });
        store.due.note(slot, data, earliest);
        for bytes in doomed.args().iter() {
            db.entry(Key { bytes, hash: store.hasher.hash(bytes), slot }).delete();
        }
        seen + DELETION_WORK * doomed.args().len()
    }
}
