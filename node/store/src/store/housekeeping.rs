//! The store's memory: its limit, and giving back what is no longer used. None of this needs a lane.

use super::Store;
use crate::collections::{Collection, SortedSet};
use crate::eviction::Policy;
use crate::key::KeyMark;
use crate::memory::Item;
use crate::notes::Note;
use crate::tally::Load;

/// While there is room, compaction waits until this much is spare, and this share of the data.
const MIN_IDLE_SPARE_BYTES: i64 = 4 << 20;
const IDLE_SPARE_SHARE: i64 = 16;
const PRUNED_PER_STEP: usize = 256;
/// No arena can be crowded with less data.
const MIN_CROWDED_BYTES: i64 = 4 << 30;

impl Store {
    /// In bytes, for the whole process; 0 is no limit.
    pub fn memory_limit(&self) -> u64 {
        self.budget.limit()
    }

    pub fn set_memory_limit(&self, bytes: u64) {
        self.budget.set_limit(bytes);
    }

    #[inline]
    pub fn policy(&self) -> Policy {
        self.budget.policy()
    }

    pub fn set_policy(&self, policy: Policy) {
        self.budget.set_policy(policy);
    }

    /// Tells it how much memory the process holds now.
    pub fn note_resident(&self, bytes: u64) {
        let data = self.load.bytes();
        self.budget.measure(bytes as i64 - data - self.pool.spare_bytes(), data);
    }

    /// The data and the process's overhead, which together are held to the limit.
    pub fn used_bytes(&self) -> u64 {
        (self.load.bytes() + self.budget.overhead()).max(0) as u64
    }

    /// What each kind of note takes, by its name in `INFO`.
    pub fn note_bytes(&self) -> impl Iterator<Item = (&'static str, i64)> {
        let names = [
            "fill_lease_bytes",
            "stale_window_bytes",
            "stale_value_bytes",
            "absent_marker_bytes",
            "redelete_bytes",
        ];
        names.into_iter().zip(Note::ALL.map(|note| self.ledger.bytes(note)))
    }

    /// How much data the limit leaves room for.
    pub fn capacity_bytes(&self) -> Option<u64> {
        (self.memory_limit() > 0).then(|| self.budget.data_ceiling().max(0) as u64)
    }

    /// Whether there is something that should be freed soon.
    #[inline]
    pub fn has_litter(&self) -> bool {
        self.litter.has_any()
    }

    /// Whether what the allocator has free should go back to the system now, and not wait to be used again.
    pub fn wants_memory_returned(&self) -> bool {
        self.has_litter() || self.is_nearly_full(0)
    }

    /// Whether all that is left to free is the rest of one large value.
    pub fn is_freeing_one_value(&self) -> bool {
        self.litter.is_one_value()
    }

    /// Whether spare memory has taken the process over its limit.
    #[inline]
    pub fn is_bloated(&self) -> bool {
        let budget = &self.budget;
        self.load.bytes().min(budget.data_ceiling()) + self.pool.spare_bytes() > budget.total_ceiling()
    }

    /// Does a bounded step of freeing what was dropped, compacting, or returning memory to the
    /// system. Returns false if nothing is worth doing.
    pub fn tidy_step(&self) -> bool {
        let mut freed = Load::default();
        let note = |slot, item: Item<'_>| {
            let load = Load::of(item);
            self.big_keys.resize(|| KeyMark::new(slot, self.hasher.hash(item.key())), load.bytes, 0);
            freed.add(load, -1);
        };
        let has_freed = self.litter.free_step(note, |key| self.prune(key));
        self.load.add(freed);
        if has_freed {
            return true;
        }
        let is_wanted = self.is_bloated()
            || self.pool.spare_bytes() > MIN_IDLE_SPARE_BYTES.max(self.load.bytes() / IDLE_SPARE_SHARE);
        let Some(mut compaction) = self.compaction.try_lock() else { return false };
        if compaction.is_under_way() || (is_wanted && !self.pool.return_some()) {
            compaction.step(self);
        }
        is_wanted || compaction.is_under_way()
    }

    /// Returns whether the key's sorted set needs more of this.
    fn prune(&self, key: KeyMark) -> bool {
        let items = &mut self.lock(key.slot()).items;
        let found = items.find_marked(key, &self.hasher);
        let place = found.and_then(|item| items.find(self.hasher.hash(item.key()), item.key()));
        let set = place.and_then(|place| SortedSet::of_mut(items.object_mut(place)?));
        set.is_some_and(|set| set.prune(PRUNED_PER_STEP))
    }

    /// Whether a write may add to the data, which has grown by `uncounted` bytes.
    #[inline]
    pub(crate) fn has_room(&self, uncounted: i64) -> bool {
        let bytes = self.load.bytes() + uncounted;
        bytes <= self.budget.data_ceiling()
            && bytes + self.pool.spare_bytes() <= self.budget.total_ceiling()
            && (bytes < MIN_CROWDED_BYTES || !self.is_crowded())
    }

    /// Whether eviction is near enough for new keys to be put on probation.
    #[inline]
    pub(crate) fn is_nearly_full(&self, uncounted: i64) -> bool {
        self.load.bytes() + uncounted > self.budget.data_ceiling() / 10 * 9
    }

    /// Whether the slots of some arena hold nearly as much as it can address.
    pub(crate) fn is_crowded(&self) -> bool {
        self.arenas.iter().any(|arena| arena.is_crowded())
    }
}
