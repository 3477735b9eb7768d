//! A key's notes. Changing one is no change of the key, so only those who wait for a lease hear of it.

use super::Entry;
use crate::clock::Deadline;
use crate::commands::is_lock;
use crate::db::Authority;
use crate::log::Effect;
use crate::memory::Item;
use crate::notes::Note;
use crate::value::NewValue;

impl Entry<'_, '_> {
    /// One that is past its deadline is absent.
    pub fn note(&self, note: Note) -> Option<Item<'_>> {
        self.slot.interests.notes()?.get(note, self.key).filter(|item| !item.has_expired(self.now()))
    }

    pub fn set_note(&mut self, note: Note, value: &[u8], deadline: Deadline) {
        self.store_note(note, NewValue::String(value), deadline);
        if note.is_logged() {
            self.record_quietly(Effect::Note(note, Some(deadline), value));
        }
    }

    pub fn drop_note(&mut self, note: Note) {
        let (key, interests) = (self.key, &mut self.slot.interests);
        if interests.notes().is_none()
            || !interests.update_notes(|notes| notes.remove(note, key, self.context))
        {
            return;
        }
        if note.is_logged() {
            self.record_quietly(Effect::Note(note, None, &[]));
        }
        if note == Note::Absent && self.binding().is_some() {
            // The null that plain reads got may no longer be the answer.
            self.tell_interested();
        } else if matches!(note, Note::Lease | Note::Writing) && self.slot.interests.get(key).is_some() {
            self.context.look_again(key.slot, key.bytes);
        }
    }

    /// Does what the note's deadline asks for.
    pub fn end_note(&mut self, note: Note) {
        if note == Note::Dirty {
            return self
                .set_aside("its shard restarted from an old copy, so the database may have a newer value");
        }
        self.drop_note(note);
        if note == Note::Redelete && !self.item().is_some_and(is_lock) {
            self.invalidate();
        }
    }

    /// After a write, nothing that was read from the origin before it may be served or stored.
    pub fn void_fills(&mut self) {
        if self.context.authority != Authority::Replica && self.slot.interests.notes().is_some() {
            Note::OF_FILLS.into_iter().for_each(|note| self.drop_note(note));
        }
    }

    /// Keeps the key's value as a stale one until `deadline`. Its deletion is `then`.
    pub fn retire(&mut self, deadline: Deadline, then: impl FnOnce(&mut Self)) {
        let mut bytes = Vec::new();
        let Some(value) = self.item().map(|item| item.value().detach(&mut bytes)) else { return };
        self.record_quietly(Effect::Retire(deadline));
        then(self);
        self.store_note(Note::Stale, value, deadline);
    }

    fn store_note(&mut self, note: Note, value: NewValue<'_>, deadline: Deadline) {
        self.slot.interests.update_notes(|notes| notes.put(note, self.key, value, deadline, self.context));
    }

    fn record_quietly(&mut self, effect: Effect<'_>) {
        self.context.journal.record(self.key.slot, &mut self.slot.stamp, self.key.bytes, effect);
    }
}
