//! A key that has an origin: its value as a row, and its dirty mark.
//!
//! A dirty key has no deadline, so it cannot expire. It gets its rule's TTL when it becomes clean.

use std::sync::Arc;

use seawall_wire::topology::binding::{Binding, Content};

use super::Entry;
use crate::collections::pack;
use crate::collections::{Detail, Edit, Hash};
use crate::notes::Note;
use crate::usage::Usage;

const REJECTED_KEPT_MS: i64 = 7 * 86_400_000;
/// With its reason it then fits into a copy stream.
const MAX_REJECTED_BYTES: usize = 15 << 10;
/// A dirty mark's value, if the key is to go after its flush.
const DOOMED: &[u8] = b"doomed";

impl Entry<'_, '_> {
    pub fn binding(&mut self) -> Option<Arc<Binding>> {
        self.context.binding(self.key)
    }

    /// Anything but a string or a hash counts as missing.
    pub fn content(&self) -> Content {
        if let Ok(Some(value)) = self.string() {
            return Content::String(value.to_bytes().into());
        }
        let members = self.view::<Hash>().into_iter().flat_map(|hash| hash.members(self.now()));
        let fields = Vec::from_iter(members.filter_map(|(name, detail)| match detail {
            Detail::Value(value) => Some((name.to_vec(), value.to_vec())),
            _ => None,
        }));
        if fields.is_empty() { Content::Missing } else { Content::Hash(fields) }
    }

    /// Replaces the key, which then lasts for `millis` less its rule's jitter.
    pub fn put_content(&mut self, content: &Content, millis: u32) {
        let was_ruled = std::mem::replace(&mut self.context.is_ruled, true);
        self.delete();
        self.void_fills();
        let deadline = self.jittered(self.now() + i64::from(millis));
        match content {
            Content::Missing => self.set_note(Note::Absent, &[], deadline),
            Content::String(value) => {
                let usage = self.next_usage();
                self.put_string(value, Some(deadline), usage);
            }
            Content::Hash(fields) => {
                let set = |hash: &mut Edit<'_, Hash>| fields.iter().for_each(|it| _ = hash.set(&it.0, &it.1));
                // A new key is logged whole, so no command is needed.
                self.edit("hset", &[], set).expect("the key is absent");
                self.set_deadline(Some(deadline));
            }
        }
        self.context.is_ruled = was_ruled;
    }

    /// Makes the stale value the key's own for `millis`, and stale again afterwards. Returns whether there is one.
    pub fn revive(&mut self, millis: i64) -> bool {
        let mut bytes = Vec::new();
        let stale = self.note(Note::Stale).filter(|_| !self.exists());
        let Some((value, until)) = stale.map(|item| (item.value().detach(&mut bytes), item.due())) else {
            return false;
        };
        self.put(value, Some(until.min(self.now() + millis)));
        self.set_note(Note::Window, &[], until);
        true
    }

    pub fn is_dirty(&self) -> bool {
        self.note(Note::Dirty).is_some()
    }

    /// Returns whether it was clean.
    pub fn mark_dirty(&mut self) -> bool {
        self.set_deadline(None);
        (!self.is_dirty()).then(|| self.set_note(Note::Dirty, &[], i64::MAX)).is_some()
    }

    pub fn mark_clean(&mut self, binding: &Binding) {
        let mark = self.note(Note::Dirty).and_then(|item| item.value().string().ok());
        let is_doomed = mark.is_some_and(|mark| mark.equals(DOOMED));
        self.drop_note(Note::Dirty);
        self.drop_note(Note::Rejected);
        if is_doomed || !self.exists() {
            return self.invalidate();
        }
        if let (Some(place), before) = (self.place, self.weight()) {
            self.slot.items.update_usage(place, Usage::unpinned);
            self.settle(before);
        }
        self.limit_life(binding);
    }

    /// Gives it the rule's TTL, unless it has one.
    pub fn limit_life(&mut self, binding: &Binding) {
        let was_ruled = std::mem::replace(&mut self.context.is_ruled, true);
        let deadline =
            self.deadline().unwrap_or_else(|| self.jittered(self.now() + i64::from(binding.ttl_ms)));
        self.context.is_ruled = was_ruled;
        self.set_deadline(Some(deadline));
    }

    /// The origin's row may have changed. A dirty key stays until it has overwritten that change.
    pub fn invalidate(&mut self) {
        if self.is_dirty() {
            return self.set_note(Note::Dirty, DOOMED, i64::MAX);
        }
        self.delete_and_announce();
        self.void_fills();
    }

    /// Gives up on flushing the key, and keeps the reason and the start of its value for the operator.
    pub fn set_aside(&mut self, reason: &str) {
        let words = match self.content() {
            Content::Missing => Vec::new(),
            Content::String(value) => vec![value],
            Content::Hash(fields) => fields.into_iter().flat_map(<[_; 2]>::from).collect(),
        };
        let mut record = Vec::new();
        for word in [reason.into()].into_iter().chain(words) {
            let room = MAX_REJECTED_BYTES.checked_sub(record.len());
            let Some(word) = room.map(|room| &word[..word.len().min(room)]) else { break };
            pack::push(&mut record, word);
        }
        self.set_note(Note::Rejected, &record, self.now() + REJECTED_KEPT_MS);
        self.drop_note(Note::Dirty);
        self.invalidate();
    }
}
