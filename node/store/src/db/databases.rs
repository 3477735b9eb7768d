//! Whole slots and databases.

use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::slot::Slot;

use super::Db;
use crate::events::Class;
use crate::interests::Interest;
use crate::log::Effect;
use crate::notes::Note;
use crate::tally::Keys;

impl Db<'_> {
    /// Whether one step may use another database as well as the selected one.
    pub fn check_within_reach(&self, other: Database) -> Result<(), CommandError> {
        let store = self.context.store;
        let is_here = |it| !store.is_sharded(it) && !store.foreign.has(store.spaces.get(it).slots().start);
        if other == self.database || is_here(self.database) && is_here(other) {
            return Ok(());
        }
        Err(format!(
            "ERR databases {} and {other} do not both live whole on this shard, so one command, \
             transaction or script cannot use both",
            self.database
        )
        .into())
    }

    pub fn count_keys_in(&self, slot: Slot) -> usize {
        self.peek(self.space.slot(slot), |data| data.items.len())
    }

    /// Up to `limit` of a slot's live keys.
    pub fn keys_in(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>> {
        let (mut keys, mut cursor) = (Vec::new(), Some(0));
        while let Some(at) = cursor.filter(|_| keys.len() < limit) {
            cursor = self.peek(self.space.slot(slot), |data| {
                data.items.scan(at, limit - keys.len(), &self.context.store.hasher, |item| {
                    keys.extend((!item.has_expired(self.clock().shard_ms)).then(|| item.key().to_vec()));
                })
            });
        }
        keys.truncate(limit);
        keys
    }

    /// Empties a slot that belongs to another shard. All who listen to its keys hear of it, even
    /// to absent ones, since their next change will happen elsewhere.
    pub fn disown(&mut self, slot: Slot) {
        self.lock([slot]);
        let (data, context) = self.slot(slot);
        for mut interest in data.interests.take_all() {
            context.signal(slot, &mut interest, false);
            data.interests.put_back(interest);
        }
        let has_keys = data.items.len() > 0 || data.notes_after(None).is_some();
        self.unlock();
        if has_keys {
            self.drop_slots([slot]);
        }
    }

    /// Drops whole slots, given in ascending order, at once. Their items are freed later, in steps.
    pub fn drop_slots(&mut self, slots: impl IntoIterator<Item = Slot, IntoIter: Clone>) {
        let slots = slots.into_iter();
        // Growing by doubling would touch a fresh huge page for each size, at a millisecond or two each.
        self.locked.reserve_exact(slots.size_hint().0);
        if self.is_atomic {
            slots.clone().for_each(|slot| self.reach(slot));
        } else {
            self.lock(slots.clone());
        }
        let mut has_dropped_any = false;
        for slot in slots {
            let had_notes = self.clear_notes(slot, &Note::ALL);
            let (data, context) = self.slot(slot);
            if data.items.len() == 0 && !had_notes {
                continue;
            }
            for mut interest in data.interests.take_all() {
                if data.items.find(interest.hash, &interest.key).is_some() {
                    context.signal(slot, &mut interest, true);
                }
                data.interests.put_back(interest);
            }
            let with_deadline = std::mem::take(&mut data.keys_with_deadline);
            let change = Keys { all: -(data.items.len() as i64), with_deadline: -i64::from(with_deadline) };
            context.journal.tally().add_keys(slot, change);
            context.store.slot_stats.on_dropped(slot);
            context.store.litter.add_slot(slot, data.items.take_all());
            context.journal.record(slot, &mut data.stamp, &[], Effect::DropSlot);
            has_dropped_any = true;
        }
        if has_dropped_any {
            self.context.observe(Class::CHANGED, |observer, client| observer.on_change(None, client));
        }
        self.unlock();
    }

    /// Drops some kinds of a locked slot's notes without an effect. Returns whether there were any.
    fn clear_notes(&mut self, slot: Slot, kinds: &[Note]) -> bool {
        let (data, context) = self.slot(slot);
        if data.notes_after(None).is_none() {
            return false;
        }
        data.interests.update_notes(|notes| kinds.iter().for_each(|&note| notes.clear(note, slot, context)));
        data.interests.waiters().for_each(|waiter| waiter.wake_if_behind_holder());
        true
    }

    /// It needs every lane. Listeners and waiters stay with their database's number.
    pub(crate) fn swap(&mut self, one: Database, other: Database) {
        assert!(self.is_exclusive());
        let spaces = &self.context.store.spaces;
        let mut moving = Vec::new();
        for (from, to) in [(one, other), (other, one)].map(|(from, to)| (spaces.get(from), spaces.get(to))) {
            for slot in from.slots() {
                if self.peek(slot, |data| !data.interests.is_empty()) {
                    self.reach(slot);
                    self.clear_notes(slot, &[Note::Lease]);
                    moving
                        .extend(self.slot(slot).0.interests.take_all().map(|interest| (slot, to, interest)));
                }
            }
        }
        self.reach(0);
        spaces.swap(one, other);
        let (data, context) = self.slot(0);
        context.journal.record(0, &mut data.stamp, &[], Effect::Spaces(&spaces.numbers()));
        self.select(self.database);
        for (from, to, mut interest) in moving {
            let to = to.slot(self.context.store.slot_of(&interest.key, interest.hash));
            self.reach(to);
            let Interest { key, hash, .. } = &interest;
            let exists =
                [from, to].iter().any(|&slot| self.peek(slot, |data| data.items.find(*hash, key).is_some()));
            let (data, context) = self.slot(to);
            if exists {
                context.signal(to, &mut interest, true);
            }
            data.interests.put_back(interest);
        }
        self.context.observe(Class::CHANGED, |observer, client| observer.on_change(None, client));
    }
}
