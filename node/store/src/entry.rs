//! One key, present or not, under its slot's lock.
//!
//! Every change to a key goes through here, and each method both makes the change and records its
//! effect, so a command cannot do one without the other.

use std::sync::Arc;

use seawall_wire::error::CommandError;

use crate::clock::{Deadline, LAST_DUE};
use crate::collections::{Collection, Edit, View};
use crate::db::{Authority, Context};
use crate::events::Class;
use crate::eviction::Rule;
use crate::interests::Listener;
use crate::key::{Key, KeyMark};
use crate::log::{Effect, Words};
use crate::memory::{Item, NewItem};
use crate::rope::Rope;
use crate::slot::SlotData;
use crate::table::Place;
use crate::tally::{Keys, Load};
use crate::usage::Usage;
use crate::value::{NewValue, Object, Str, Value};

pub struct Entry<'a, 's> {
    slot: &'a mut SlotData,
    context: &'a mut Context<'s>,
    key: Key<'a>,
    place: Option<Place>,
}

/// What an item adds to the counts.
#[derive(Clone, Copy, Default)]
struct Weight {
    keys: Keys,
    load: Load,
    /// It may be evicted, and is not guarded.
    is_ordinary: bool,
}

impl<'a, 's> Entry<'a, 's> {
    /// An expired key is absent.
    #[inline(always)]
    pub fn find(slot: &'a mut SlotData, context: &'a mut Context<'s>, key: Key<'a>) -> Self {
        let place = look_up(slot, context, &key);
        Self { place, slot, context, key }
    }

    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key.bytes
    }

    /// The time on the shard's clock.
    #[inline]
    pub fn now(&self) -> Deadline {
        self.context.clock.shard_ms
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

    #[inline]
    pub fn view<C: Collection>(&self) -> Result<View<'_, C>, CommandError> {
        self.item().map_or(Ok(View::EMPTY), |item| item.value().view())
    }

    /// Counts the lookup as a hit or a miss.
    pub fn count_read(&mut self) -> &mut Self {
        read(self.slot, self.context, self.key);
        self
    }

    #[inline]
    pub fn into_item(self) -> Option<Item<'a>> {
        self.place.map(|place| self.slot.items.get(place))
    }

    /// Creates or overwrites the key.
    #[inline]
    pub fn put(&mut self, value: NewValue<'_>, deadline: Option<Deadline>) {
        let usage = self.next_usage();
        self.put_used(value, deadline, usage);
    }

    #[inline]
    pub fn put_used(&mut self, value: NewValue<'_>, deadline: Option<Deadline>, usage: Usage) {
        let place = self.write(value, deadline, usage);
        let SlotData { items, stamp, .. } = &mut *self.slot;
        self.context.journal.record(self.key.slot, stamp, self.key.bytes, Effect::Put(items.get(place)));
        self.signal();
    }

    /// The usage that a write gives the key.
    #[inline]
    pub fn next_usage(&mut self) -> Usage {
        let (policy, usage) = (self.context.policy, self.item().map(Item::usage));
        usage.map_or(policy.first_use(), |usage| policy.used(usage, &mut self.context.journal.tools().random))
    }

    pub fn set_count(&mut self, count: u8) {
        self.place.inspect(|&place| self.slot.items.update_usage(place, |usage| usage.with_count(count)));
    }

    /// The seconds since any key of the slot was used, which is at most this key's own idle time.
    pub fn idle_seconds(&mut self) -> u32 {
        self.slot.used_at = self.slot.used_at.min(self.context.seconds);
        self.context.seconds - self.slot.used_at
    }

    /// Puts what `source` holds. A large value is not sent again to replicas that all have the source.
    pub fn put_copy_of(
        &mut self,
        source: Key<'_>,
        value: NewValue<'_>,
        deadline: Option<Deadline>,
        usage: Usage,
    ) {
        let is_copying = Arc::strong_count(&self.context.store.copiers) > 1;
        if is_copying || source.slot != self.key.slot || !matches!(value, NewValue::Object(_)) {
            return self.put_used(value, deadline, usage);
        }
        self.write(value, deadline, usage);
        self.record(Effect::Clone(source.bytes));
    }

    /// Changes a collection, which is created as needed and deleted once empty. If it does change,
    /// that is announced as `event`, and replicas repeat it as in [`Entry::patch`].
    #[inline]
    pub fn edit<'w, C: Collection, T>(
        &mut self,
        event: &str,
        command: impl Into<Words<'w>>,
        change: impl FnOnce(&mut Edit<'_, C>) -> T,
    ) -> Result<T, CommandError> {
        let (before, hasher) = (self.weight(), &self.context.store.hasher);
        let is_large = matches!(self.view::<C>()?, View::Large(_));
        let tools = self.context.journal.tools();
        let (salt, mut pack) = (tools.random.u64(..), std::mem::take(&mut tools.scratch));
        pack.clear();
        let mut edit = match self.place {
            Some(place) if is_large => Edit::stored(
                self.slot.items.object_mut(place).and_then(C::of_mut).expect("it was seen"),
                hasher,
                salt,
            ),
            _ => {
                if let Some(Value::Packed(_, stored)) = self.item().map(Item::value) {
                    pack.extend_from_slice(stored);
                }
                Edit::packed(&mut pack, hasher, salt)
            }
        };
        let outcome = change(&mut edit);
        let (is_changed, is_empty) = (edit.is_changed(), edit.view().is_empty());
        if is_changed && !is_empty && !is_large {
            let grown = edit.into_grown(self.key.bytes);
            self.rewrite(grown.map_or(NewValue::Packed(C::TYPE, &pack), NewValue::Object), command.into());
        } else if is_changed {
            drop(edit);
            self.settle(before);
            if !is_empty {
                self.touch();
                self.record(Effect::Patch(command.into()));
            }
        } else {
            drop(edit);
        }
        self.context.journal.tools().scratch = pack;
        if is_changed {
            self.announce(C::TYPE.class(), event);
            if is_empty {
                self.delete_and_announce();
            }
        }
        Ok(outcome)
    }

    /// Changes a boxed value in place; does nothing and returns `None` if the key has none.
    ///
    /// Replicas repeat the change by running `command` at time zero. It must name this key alone,
    /// and depend on nothing but its value.
    pub fn patch<'w, T>(
        &mut self,
        command: impl Into<Words<'w>>,
        change: impl FnOnce(&mut Object) -> T,
    ) -> Option<T> {
        let before = self.weight();
        let outcome = change(self.slot.items.object_mut(self.place?)?);
        self.settle(before);
        self.touch();
        self.record(Effect::Patch(command.into()));
        Some(outcome)
    }

    /// Overwrites part of a string, padding it with zeros as needed, and returns its new length.
    /// The key must be absent or hold a string.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) -> usize {
        let (mut digits, end) = (itoa::Buffer::new(), offset + bytes.len());
        let command = [b"setrange", self.key.bytes, digits.format(offset).as_bytes(), bytes];
        let old = self.string().expect("the caller has checked the type");
        let len = old.map_or(0, Str::len).max(end);
        let mut grown = Vec::new();
        let value = match old.unwrap_or(Str::EMPTY) {
            Str::Large(_) => {
                self.patch(&command, |object| object.rope_mut().map(|rope| rope.write(offset, bytes)));
                return len;
            }
            Str::Small(old) if old.len() == len && self.exists() => {
                let stored = self.place.and_then(|place| self.slot.items.bytes_mut(place));
                stored.expect("it lies in its cell")[offset..end].copy_from_slice(bytes);
                self.touch();
                self.record(Effect::Patch((&command).into()));
                return len;
            }
            Str::Small(old) if NewItem::fits(self.key.bytes, len) => {
                grown.reserve_exact(len);
                grown.extend_from_slice(old);
                grown.resize(len, 0);
                grown[offset..end].copy_from_slice(bytes);
                NewValue::String(&grown)
            }
            Str::Small(old) => {
                let mut rope = Rope::new(old);
                rope.write(offset, bytes);
                NewValue::Object(Object::String(rope))
            }
        };
        self.rewrite(value, (&command).into());
        len
    }

    /// Does nothing if the key is absent.
    pub fn set_deadline(&mut self, deadline: Option<Deadline>) {
        let Some(place) = self.place.filter(|_| self.deadline() != deadline) else { return };
        let before = self.weight();
        self.slot.items.set_deadline(place, deadline);
        self.settle(before);
        self.record(Effect::Deadline(deadline));
    }

    /// Returns whether the key was there.
    pub fn delete(&mut self) -> bool {
        let before = self.weight();
        let Some(place) = self.place.take() else { return false };
        self.discard_value(place);
        self.slot.items.remove(self.key.hash, place, &self.context.store.hasher);
        self.settle(before);
        self.record(Effect::Delete);
        true
    }

    pub fn delete_and_announce(&mut self) -> bool {
        self.delete().then(|| self.announce(Class::GENERIC, "del")).is_some()
    }

    pub fn evict(&mut self) {
        self.delete_unasked();
        self.context.journal.tally().evicted.add(1);
        self.announce(Class::EVICTED, "evicted");
    }

    /// Sends a keyspace event, if anyone wants it.
    #[inline]
    pub fn announce(&self, class: Class, event: &str) {
        self.context.announce(class, event, self.key);
    }

    pub fn count_expired_fields(&self, count: usize) {
        self.context.journal.tally().expired_fields.add(count as i64);
    }

    pub fn listen(&mut self, listener: &Arc<dyn Listener>) {
        self.slot.interests.update(self.key, |interest| {
            if !interest.listeners.iter().any(|other| Arc::ptr_eq(other, listener)) {
                interest.listeners.push(listener.clone());
            }
        });
    }

    pub fn stop_listening(&mut self, listener: &Arc<dyn Listener>) {
        let interests = &mut self.slot.interests;
        interests
            .update(self.key, |interest| interest.listeners.retain(|other| !Arc::ptr_eq(other, listener)));
    }

    #[cold]
    fn expire(&mut self) {
        if self.context.authority != Authority::Replica {
            let is_by_deadline = self.context.clock.has_passed(self.deadline());
            self.delete_unasked();
            if is_by_deadline {
                self.context.journal.tally().expired.add(1);
                self.announce(Class::EXPIRED, "expired");
            } else {
                self.announce(Class::HASH, "hexpired");
                self.announce(Class::GENERIC, "del");
            }
        }
    }

    /// It is not the doing of the client that happens to be served.
    fn delete_unasked(&mut self) {
        let client = std::mem::take(&mut self.context.client);
        self.delete();
        self.context.client = client;
    }

    /// Stores what `command` makes of the value.
    #[inline]
    pub fn rewrite(&mut self, value: NewValue<'_>, command: Words<'_>) {
        if !self.exists() {
            return self.put(value, None);
        }
        let usage = self.next_usage();
        self.write(value, self.deadline(), usage);
        self.record(Effect::Patch(command));
    }

    #[inline]
    fn write(&mut self, value: NewValue<'_>, deadline: Option<Deadline>, usage: Usage) -> Place {
        self.slot.used_at = self.context.seconds;
        let mut new = NewItem::new(self.key.bytes, value, deadline, usage);
        if let Some(place) = self.place {
            let Err(unlike) = self.slot.items.replace_alike(place, new) else {
                deadline.inspect(|&due| self.note_due(place, due.min(LAST_DUE)));
                return place;
            };
            new = unlike;
        }
        self.write_anew(new)
    }

    fn write_anew(&mut self, new: NewItem<'_>) -> Place {
        let (before, key) = (self.weight(), self.key);
        let place = if let Some(place) = self.place {
            self.discard_value(place);
            self.slot.items.replace(place, new);
            place
        } else {
            self.announce(Class::NEW, "new");
            *self.place.insert(self.slot.items.insert(key.hash, new, &self.context.store.hasher))
        };
        self.settle(before);
        place
    }

    #[inline]
    fn touch(&mut self) {
        let Context { policy, journal, seconds, .. } = &mut *self.context;
        self.slot.used_at = *seconds;
        self.place.inspect(|&place| {
            self.slot.items.update_usage(place, |usage| policy.used(usage, &mut journal.tools().random))
        });
    }

    #[inline]
    fn discard_value(&mut self, place: Place) {
        if let Some(object) = self.slot.items.object_mut(place) {
            self.context.store.litter.discard(std::mem::take(object));
        }
    }

    #[inline]
    fn record(&mut self, effect: Effect<'_>) {
        self.context.journal.record(self.key.slot, &mut self.slot.stamp, self.key.bytes, effect);
        self.signal();
    }

    #[inline]
    fn signal(&mut self) {
        if !self.slot.interests.is_empty() || self.context.observed.contains(Class::CHANGED) {
            self.signal_interested();
        }
    }

    #[cold]
    fn signal_interested(&mut self) {
        let (key, interests) = (self.key, &mut self.slot.interests);
        if interests.get(key).is_some() {
            interests.update(key, |interest| self.context.signal(key.slot, interest, false));
        }
        self.context.observe(Class::CHANGED, |observer, client| observer.on_change(Some(key.bytes), client));
    }

    #[inline]
    fn weight(&self) -> Weight {
        self.item().map_or(Weight::default(), |item| Weight {
            keys: Keys::of(item),
            load: Load::of(item),
            is_ordinary: self.context.policy.may_evict(item) && !item.usage().is_guarded(),
        })
    }

    /// Brings the counts, and the bounds that expiry goes by, up to date with a change.
    #[inline]
    fn settle(&mut self, before: Weight) {
        let after = self.weight();
        let Context { store, load, policy, authority, journal, .. } = &mut *self.context;
        let mark = || KeyMark::new(self.key.slot, self.key.hash);
        load.add(after.load, 1);
        load.add(before.load, -1);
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
    fn note_due(&mut self, place: Place, due: Deadline) {
        if self.slot.items.note_due(place, due) {
            self.context.store.dues.note(self.key.slot, due);
        }
    }
}

fn look_up(slot: &mut SlotData, context: &mut Context<'_>, key: &Key<'_>) -> Option<Place> {
    let ((place, due), now) = (slot.items.find_with_due(key.hash, key.bytes)?, context.clock.shard_ms);
    if due < now && slot.items.get(place).has_expired(now) {
        Entry { slot, context, key: *key, place: Some(place) }.expire();
        return None;
    }
    Some(place)
}

/// Looks a key up for a reply, which counts as a hit or a miss. A key that has expired is deleted
/// only when the command ends, which spares every other read a second lookup.
#[inline(always)]
pub fn read<'a>(slot: &'a mut SlotData, context: &mut Context<'_>, key: Key<'_>) -> Option<Item<'a>> {
    let SlotData { items, stamp, used_at, .. } = slot;
    let found = items.read(key.hash, key.bytes, |item| {
        if item.has_expired(context.clock.shard_ms) {
            context.look_again(key.slot, key.bytes);
            return None;
        }
        if !context.reads_are_uses {
            return Some(item.usage());
        }
        *used_at = context.seconds;
        let usage = context.policy.used(item.usage(), &mut context.journal.tools().random);
        if usage != item.usage() && context.policy.is_news(usage) {
            context.journal.record(key.slot, stamp, key.bytes, Effect::Used(usage));
        }
        Some(usage)
    });
    if found.is_some() {
        context.journal.tally().hits.add(1);
    } else {
        context.journal.tally().misses.add(1);
        context.announce(Class::MISS, "keymiss", key);
    }
    found
}
