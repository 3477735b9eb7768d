//! Ends the notes whose deadlines have passed, as [`crate::expiry`] does for keys.

use seawall_wire::resp::OwnedArgs;
use seawall_wire::slot::Slot;

use super::Note;
use crate::clock::{Deadline, LAST_DUE};
use crate::db::Db;
use crate::key::Key;
use crate::space::STORE_SLOTS;

/// A step ends once it has ended about this many notes.
const STEP_WORK: usize = 300;

/// One worker's progress through its share of the slots.
#[derive(Debug)]
pub struct NoteSweep {
    worker: usize,
    workers: usize,
    slot: usize,
    /// Set while in the middle of `slot`: the table, and its next segment.
    within: Option<(usize, usize)>,
}

impl NoteSweep {
    pub fn new(worker: usize, workers: usize) -> Self {
        Self { worker, workers, slot: worker, within: None }
    }

    /// Returns false when it has ended a round.
    pub fn step(&mut self, db: &mut Db<'_>, horizon: Deadline) -> bool {
        let (store, mut work) = (db.context.store, 0);
        let has_any = Note::ALL.iter().any(|&note| store.ledger.bytes(note) > 0);
        while work < STEP_WORK {
            if self.within.is_none() {
                let mut rest = (self.slot..if has_any { STORE_SLOTS } else { 0 }).step_by(self.workers);
                let due = rest.find(|&slot| {
                    store.ledger.dues.of(slot as Slot) <= horizon && !store.foreign.has(slot as Slot)
                });
                self.slot = due.unwrap_or(self.worker);
                if due.is_none() {
                    return false;
                }
            }
            db.lock([self.slot as Slot]);
            work += 1 + self.sweep_segment(db, horizon);
            db.unlock();
        }
        true
    }

    fn sweep_segment(&mut self, db: &mut Db<'_>, horizon: Deadline) -> usize {
        let (slot, (table, segment)) = (self.slot as Slot, self.within.unwrap_or_default());
        let (data, context) = db.slot(slot);
        let (store, note) = (context.store, Note::ALL[table]);
        if self.within.is_none() {
            store.ledger.dues.reset(slot);
        }
        let (mut due, mut earliest) = (OwnedArgs::default(), Deadline::MAX);
        let next = data.interests.note_table(note).and_then(|items| {
            items.sweep(segment, horizon, &mut earliest, &store.hasher, |item| {
                let is_due = item.due().min(LAST_DUE) <= horizon;
                is_due.then(|| due.push(item.key())).is_some()
            })
        });
        store.ledger.dues.note(slot, earliest);
        self.within = next.map(|next| (table, next)).or(Note::ALL.get(table + 1).map(|_| (table + 1, 0)));
        if self.within.is_none() {
            self.slot += self.workers;
        }
        for bytes in due.args().iter() {
            db.entry(Key { bytes, hash: store.hasher.hash(bytes), slot }).end_note(note);
        }
        due.args().len()
    }
}
