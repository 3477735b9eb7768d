//! Which slots a [`Db`] holds.
//!
//! It waits for a slot only while all that it holds are lower, or while it has every lane. Whoever
//! locks a slot without a lane holds no other.

use seawall_wire::command::{Flags, Spec};
use seawall_wire::database::Database;
use seawall_wire::slot::Slot;
use smallvec::SmallVec;

use super::{Call, Context, Db};
use crate::key::KeyRef;
use crate::slot::SlotData;

const MAX_SORTED_BY_EXCHANGES: usize = 16;

impl<'s> Db<'s> {
    /// Starts one step that no other command sees half of, and that goes into one frame. It may use
    /// the given hash slots, or any if this has every lane.
    pub fn begin_atomic(&mut self, slots: impl IntoIterator<Item = (Database, Slot)>) {
        assert!(!self.is_atomic);
        let spaces = &self.context.store.spaces;
        self.lock_in_order(slots.into_iter().map(|(database, slot)| spaces.get(database).slot(slot)));
        self.is_atomic = true;
    }

    pub fn end_atomic(&mut self) {
        self.is_atomic = false;
        self.unlock();
    }

    /// Whether a command may run here, or needs more lanes or slots than this has.
    #[inline]
    pub fn can_run(&self, spec: &Spec, keys: &[KeyRef]) -> bool {
        self.is_exclusive()
            || if self.is_atomic {
                !spec.is(Flags::ROAMING) && keys.iter().all(|key| self.holds(self.space.slot(key.slot)))
            } else {
                !spec.is(Flags::EXCLUSIVE)
            }
    }

    #[inline]
    pub fn is_exclusive(&self) -> bool {
        self.context.journal.is_exclusive()
    }

    #[inline]
    pub(super) fn lock_keys(&mut self, call: &Call<'_>) {
        match call.keys {
            [_] if !self.is_atomic => self.lock([call.key(0).slot]),
            keys => self.lock_in_order(keys.iter().map(|key| call.space.slot(key.slot))),
        }
    }

    /// Locks slots, given in ascending order, and starts a record.
    #[inline]
    pub(crate) fn lock(&mut self, slots: impl IntoIterator<Item = Slot>) {
        debug_assert!(self.locked.is_empty());
        for slot in slots {
            self.locked.push((slot, self.context.store.lock(slot)));
        }
        self.context.journal.begin_record();
    }

    fn lock_in_order(&mut self, slots: impl Iterator<Item = Slot>) {
        if self.is_atomic {
            return slots.for_each(|slot| self.reach(slot));
        }
        let mut slots: SmallVec<Slot, 32> = slots.collect();
        sort(&mut slots);
        slots.dedup();
        self.lock(slots);
    }

    /// Locks one more slot. Outside a transaction that starts a new record, and may let go of the
    /// higher slots for a moment.
    pub(crate) fn reach(&mut self, slot: Slot) {
        let Err(at) = self.locked.binary_search_by_key(&slot, |(locked, _)| *locked) else { return };
        assert!(
            self.is_exclusive() || !self.is_atomic,
            "a transaction touched a slot that it did not declare"
        );
        let store = self.context.store;
        match if self.is_exclusive() { Some(store.lock(slot)) } else { store.try_lock(slot) } {
            Some(guard) => self.locked.insert(at, (slot, guard)),
            None => {
                let higher: Vec<Slot> = self.locked.drain(at..).map(|(slot, _)| slot).collect();
                self.locked.extend([slot].into_iter().chain(higher).map(|slot| (slot, store.lock(slot))));
            }
        }
        if !self.is_atomic {
            self.context.journal.begin_record();
        }
    }

    /// Ends a command. Clients that are blocked on what it changed are served before anyone else sees that.
    #[inline]
    pub(crate) fn unlock(&mut self) {
        if self.is_atomic {
            return;
        }
        if !self.context.ready.is_empty() {
            self.serve_waiters();
        }
        while self.locked.pop().is_some() {}
    }

    #[inline]
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        self.held(slot).is_some()
    }

    #[inline]
    pub(super) fn held(&self, slot: Slot) -> Option<&SlotData> {
        Some(&self.locked[self.locked.binary_search_by_key(&slot, |(locked, _)| *locked).ok()?].1)
    }

    /// Looks at a slot, for a command that has no keys.
    pub(crate) fn peek<T>(&self, slot: Slot, look: impl FnOnce(&SlotData) -> T) -> T {
        match self.held(slot) {
            Some(data) => look(data),
            None => look(&self.context.store.lock(slot)),
        }
    }

    #[inline]
    pub(crate) fn slot(&mut self, slot: Slot) -> (&mut SlotData, &mut Context<'s>) {
        let index = match self.locked[..] {
            [_] => 0,
            ref several => several.partition_point(|(locked, _)| *locked < slot),
        };
        let (locked, data) = &mut self.locked[index];
        assert_eq!(*locked, slot, "a command touched a key that it did not declare");
        (data, &mut self.context)
    }
}

/// The branches of an ordinary sort cannot be predicted, which costs more than a few extra comparisons.
#[inline]
fn sort(slots: &mut [Slot]) {
    if slots.len() > MAX_SORTED_BY_EXCHANGES {
        return slots.sort_unstable();
    }
    for end in 1..slots.len() {
        let mut highest = slots[end];
        for slot in &mut slots[..end] {
            (*slot, highest) = (highest.min(*slot), highest.max(*slot));
        }
        slots[end] = highest;
    }
}
