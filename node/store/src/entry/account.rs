//! What a change to a key does to the counts, and to what expiry and eviction go by.

use super::Entry;
use crate::clock::Deadline;
use crate::db::{Authority, Context};
use crate::eviction::Rule;
use crate::key::KeyMark;
use crate::memory::Item;
use crate::table::Place;
use crate::tally::{Keys, Load};

/// What an item adds to the counts.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    keys: Keys,
    load: Load,
    /// It may be evicted, and is not guarded.
    is_ordinary: bool,
}

impl Entry<'_, '_> {
    #[inline]
    pub(super) fn weight(&self) -> Weight {
        self.item().map_or(Weight::default(), |item| Weight {
            keys: Keys::of(item),
            load: Load::of(item),
            is_ordinary: self.context.policy.may_evict(item) && !item.usage().is_guarded(),
        })
    }

    /// Brings the counts, and the bounds that expiry goes by, up to date with a change.
    #[inline]
    pub(super) fn settle(&mut self, before: Weight) {
        let after = self.weight();
        let Context { store, load, policy, authority, journal, .. } = &mut *self.context;
        let mark = || KeyMark::new(self.key.slot, self.key.hash);
        load.add(after.load, 1);
        load.add(before.load, -1);
        store.slot_stats.add_bytes(self.key.slot, after.load.bytes - before.load.bytes);
        store.big_keys.resize(mark, before.load.bytes, after.load.bytes);
        if after.is_ordinary
            && !before.is_ordinary
            && policy.rule == Rule::Adaptive
            && *authority != Authority::Replica
            && store.is_nearly_full(load.bytes)
        {
            journal.tools().admitted.push(mark());
        }
        if after.keys != before.keys {
            let with_deadline = after.keys.with_deadline - before.keys.with_deadline;
            let change = Keys { all: after.keys.all - before.keys.all, with_deadline };
            self.context.journal.tally().add_keys(self.key.slot, change);
            self.slot.keys_with_deadline =
                self.slot.keys_with_deadline.wrapping_add_signed(with_deadline as i32);
        }
        if let Some((place, due)) = self.place.zip(self.item().map(Item::due))
            && due != Deadline::MAX
        {
            self.note_due(place, due);
        }
    }

    #[inline]
    pub(super) fn note_due(&mut self, place: Place, due: Deadline) {
        if self.slot.items.note_due(place, due) {
            self.context.store.dues.note(self.key.slot, due);
        }
    }
}
