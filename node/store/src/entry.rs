//! One key, present or not, under its slot's lock.
//!
//! Every change to a key goes through here, and each method both makes the change and records its
//! effect, so a command cannot do one without the other.

use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;

use crate::clock::Deadline;
use crate::db::{Authority, Context};
use crate::key::Key;
use crate::log::Effect;
use crate::memory::{Item, NewItem};
use crate::slot::SlotData;
use crate::table::Place;
use crate::value::{NewValue, Object, Str};

pub struct Entry<'a, 's> {
    slot: &'a mut SlotData,
    context: &'a mut Context<'s>,
    key: Key<'a>,
    place: Option<Place>,
}

impl<'a, 's> Entry<'a, 's> {
    /// An expired key is absent.
    #[inline]
    pub fn find(slot: &'a mut SlotData, context: &'a mut Context<'s>, key: Key<'a>) -> Self {
        let mut entry = Self { place: slot.items.find(key.hash, key.bytes), slot, context, key };
        if entry.context.clock.has_passed(entry.deadline()) {
            entry.expire();
        }
        entry
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline]
    pub fn item(&self) -> Option<Item<'_>> {
        self.place.map(|place| self.slot.items.get(place))
    }

    #[inline]
    pub fn deadline(&self) -> Option<Deadline> {
        self.item()?.deadline()
    }

    #[inline]
    pub fn string(&self) -> Result<Option<Str<'_>>, CommandError> {
        self.item().map(|item| item.value().string()).transpose()
    }

    /// Counts the lookup as a hit or a miss.
    #[inline]
    pub fn count_read(&mut self) -> &mut Self {
        let tally = &mut self.context.tally;
        *(if self.place.is_some() { &mut tally.hits } else { &mut tally.misses }) += 1;
        self
    }

    #[inline]
    pub fn into_read(mut self) -> Option<Item<'a>> {
        self.count_read();
        self.place.map(|place| self.slot.items.get(place))
    }

    /// Creates or overwrites the key.
    #[inline]
    pub fn put(&mut self, value: NewValue<'_>, deadline: Option<Deadline>) {
        let (key, new) = (self.key, NewItem::new(self.key.bytes, value, deadline));
        self.account(-1);
        match self.place {
            Some(place) => self.slot.items.replace(place, new),
            None => self.place = Some(self.slot.items.insert(key.hash, new, &self.context.store.hasher)),
        }
        self.account(1);
        let SlotData { items, stamp, .. } = &mut *self.slot;
        let item = items.get(self.place.expect("it was just put"));
        self.context.journal.record(key.slot, stamp, key.bytes, Effect::Put(item.value(), deadline));
    }

    /// Whether a value of this length would stay in the key's cell.
    pub fn fits_inline(&self, value_len: usize) -> bool {
        NewItem::fits(self.key.bytes, value_len)
    }

    /// Changes a boxed value in place; does nothing and returns `None` if the key has none.
    ///
    /// Replicas repeat the change by running `command`, which must name this key alone, and depend
    /// on nothing but its value.
    pub fn patch<T>(&mut self, command: Args<'_>, change: impl FnOnce(&mut Object) -> T) -> Option<T> {
        let object = self.slot.items.object_mut(self.place?)?;
        let before = object.footprint();
        let outcome = change(object);
        self.context.tally.bytes += object.footprint() as i64 - before as i64;
        self.record(Effect::Patch(command));
        Some(outcome)
    }

    /// Does nothing if the key is absent.
    pub fn set_deadline(&mut self, deadline: Option<Deadline>) {
        let Some(place) = self.place.filter(|_| self.deadline() != deadline) else { return };
        self.account(-1);
        self.slot.items.set_deadline(place, deadline);
        self.account(1);
        self.record(Effect::Deadline(deadline));
    }

    /// Returns whether the key was there.
    pub fn delete(&mut self) -> bool {
        self.account(-1);
        let Some(place) = self.place.take() else { return false };
        self.slot.items.remove(self.key.hash, place, &self.context.store.hasher);
        self.record(Effect::Delete);
        true
    }

    #[cold]
    fn expire(&mut self) {
        if self.context.authority == Authority::Primary {
            self.delete();
            self.context.tally.expired += 1;
        }
        self.place = None;
    }

    fn record(&mut self, effect: Effect<'_>) {
        self.context.journal.record(self.key.slot, &mut self.slot.stamp, self.key.bytes, effect);
    }

    /// Adds the item to the counts, or with `-1` takes it out.
    #[inline]
    fn account(&mut self, sign: i32) {
        let Some((bytes, deadline)) = self.item().map(|item| (item.footprint(), item.deadline())) else {
            return;
        };
        let tally = &mut self.context.tally;
        tally.keys += i64::from(sign);
        tally.bytes += i64::from(sign) * bytes as i64;
        if let Some(deadline) = deadline {
            tally.keys_with_deadline += i64::from(sign);
            self.slot.keys_with_deadline = self.slot.keys_with_deadline.wrapping_add_signed(sign);
            if sign > 0 {
                self.context.store.due.note(self.key.slot, self.slot, deadline);
            }
        }
    }
}
