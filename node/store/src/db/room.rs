//! Making room for writes.

use super::Db;
use crate::notes::Note;

/// One step evicts this share of the data beyond what it must, but no more than `MAX_MARGIN_BYTES`.
const MARGIN_SHARE: i64 = 2048;
const MAX_MARGIN_BYTES: i64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Enough,
    /// Another step will make more.
    Coming,
    /// Nothing can be evicted.
    Exhausted,
}

impl Db<'_> {
    /// Whether a write may add to the data.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.context.store.has_room(self.context.load.bytes)
    }

    /// Does one bounded step of freeing, evicting or compacting, for a primary that holds no slot.
    #[cold]
    pub fn make_room(&mut self) -> Room {
        self.publish_load();
        let store = self.context.store;
        let ceiling = store.budget.data_ceiling();
        let excess = store.load.bytes() - ceiling;
        if store.is_crowded() {
            return Room::Exhausted;
        } else if excess <= 0 || store.has_litter() {
            store.tidy_step();
        } else if !self.trim_notes() {
            let mut evictor = store.evictor.lock();
            evictor.admit(&mut self.context.journal.tools().admitted, store);
            if !evictor.step(self, excess + (ceiling / MARGIN_SHARE).min(MAX_MARGIN_BYTES))
                && !self.shed_notes(Note::Stale, 0)
            {
                return Room::Exhausted;
            }
        }
        if self.has_room() { Room::Enough } else { Room::Coming }
    }

    #[inline]
    pub(crate) fn publish_load(&mut self) {
        self.context.store.load.add(std::mem::take(&mut self.context.load));
    }
}
