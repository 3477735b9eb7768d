//! Holds each kind of note to its share of the memory, by ending some of them early.
//!
//! That is always safe: a lease's token becomes void, a marker or a stale value becomes a miss, and
//! a second delete comes sooner. A window goes with its key.

use smallvec::SmallVec;

use super::Note;
use crate::db::{Authority, Db};
use crate::key::Key;

const STEP_NOTES: usize = 192;
/// The shares are of the room for data, or of this much if there is more.
const MAX_BASE_BYTES: i64 = 20 << 30;
const SHARE: i64 = 20;
const LEASE_SHARE: i64 = 100;
const MIN_LEASE_BYTES: i64 = 256 << 10;

impl Db<'_> {
    /// Does a bounded step, for a primary that holds no slot. Returns whether it ended any note.
    #[cold]
    pub fn trim_notes(&mut self) -> bool {
        if self.context.authority == Authority::Replica {
            return false;
        }
        self.publish_load();
        let store = self.context.store;
        let (ledger, ceiling) = (&store.ledger, store.budget.data_ceiling());
        let (base, excess) = (ceiling.min(MAX_BASE_BYTES), store.load.bytes() - ceiling);
        let fitting = |note| ledger.bytes(note) - excess;
        let limits = [
            (Note::Absent, fitting(Note::Absent).max(ledger.uncounted_bytes).min(base / SHARE)),
            (Note::Stale, fitting(Note::Stale).max(base / SHARE)),
            (Note::Lease, MIN_LEASE_BYTES.max(base / LEASE_SHARE)),
            (Note::Redelete, base / SHARE),
            (Note::Rejected, base / SHARE),
        ];
        limits.into_iter().fold(false, |has_ended, (note, limit)| self.shed_notes(note, limit) | has_ended)
    }

    /// Ends notes at random while they take more than `limit`. Returns whether it ended any.
    pub(crate) fn shed_notes(&mut self, note: Note, limit: i64) -> bool {
        let (store, mut has_ended) = (self.context.store, false);
        for _ in (0..STEP_NOTES).take_while(|_| store.ledger.bytes(note) > limit) {
            let mut random = self.random();
            let slot = store.ledger.pick(note, &mut random);
            let Some(slot) = slot.filter(|slot| !store.foreign.has(*slot)) else { continue };
            self.lock([slot]);
            let picked =
                self.slot(slot).0.interests.note_table(note).and_then(|items| items.pick(&mut random));
            if let Some(bytes) = picked.map(|item| SmallVec::<u8, 64>::from(item.key())) {
                self.entry(Key { bytes: &bytes, hash: store.hasher.hash(&bytes), slot }).end_note(note);
                has_ended = true;
            }
            self.unlock();
        }
        has_ended
    }
}
