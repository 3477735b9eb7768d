//! Changes to a part of a value, which replicas repeat as commands.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;
use smallvec::SmallVec;

use super::Entry;
use crate::collections::{Collection, Edit, View};
use crate::key::KeyMark;
use crate::log::{Effect, Words};
use crate::memory::{Item, NewItem};
use crate::rope::Rope;
use crate::value::{NewValue, Object, Str, Value};

impl Entry<'_, '_> {
    /// Changes a collection, which is created as needed and deleted once empty. If it does change,
    /// that is announced as `event`, and replicas repeat it as in [`Entry::patch`].
    #[inline]
    pub fn edit<'w, C: Collection, T>(
        &mut self,
        event: &str,
        command: impl Into<Words<'w>>,
        change: impl FnOnce(&mut Edit<'_, C>) -> T,
    ) -> Result<T, CommandError> {
        let (before, store) = (self.weight(), self.context.store);
        let hasher = &store.hasher;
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
        while let Some(chore) = edit.chores.pop() {
            store.litter.add_chore(chore, KeyMark::new(self.key.slot, self.key.hash));
        }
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

    /// Like [`Entry::patch`], for a change that tells afterwards which command repeats it, if it did
    /// anything. Returns whether it did.
    pub fn amend<'w>(&mut self, change: impl FnOnce(&mut Object) -> Option<SmallVec<&'w [u8], 8>>) -> bool {
        let before = self.weight();
        let command = self.place.and_then(|place| self.slot.items.object_mut(place)).and_then(change);
        self.settle(before);
        self.touch();
        command.map(|words| self.record(Effect::Patch(Words(&words, Args::EMPTY)))).is_some()
    }

    /// Overwrites part of a string, padding it with zeros as needed, and returns its new length.
    /// The key must be absent or hold a string.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) -> usize {
        let (mut digits, end) = (NumBuffer::new(), offset + bytes.len());
        let command = [b"setrange", self.key.bytes, offset.format_into(&mut digits).as_bytes(), bytes];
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
            Str::Compressed(old) => {
                let mut rope = old.inflate();
                rope.write(offset, bytes);
                NewValue::Object(Object::String(rope))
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
}
