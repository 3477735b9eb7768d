//! Who waits for a change to which of a slot's keys, present or not.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::db::Waiter;
use crate::key::Key;
use crate::memory::Items;
use crate::notes::{Note, Notes};

/// Hears of the next change to a key, once. It is called under the slot's lock, and must not use the store.
pub trait Listener: Send + Sync {
    /// `key` is `None` if a flush removed it. `client` is 0 if no client did it.
    fn on_change(&self, key: Option<&[u8]>, client: u64);
}

#[derive(Default)]
pub struct Interest {
    pub key: Box<[u8]>,
    pub hash: u64,
    pub listeners: SmallVec<Arc<dyn Listener>, 1>,
    /// By their tickets, which is their order of arrival.
    pub waiters: BTreeMap<u64, Arc<Waiter>>,
}

/// Takes one word while it is empty. The slot's notes lie behind it too, so a write checks only that word.
#[derive(Default)]
pub struct Interests(Option<Box<(HashTable<Interest>, Notes)>>);

impl Interests {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, key: Key<'_>) -> Option<&Interest> {
        self.0.as_ref()?.0.find(key.hash, |interest| *interest.key == *key.bytes)
    }

    /// Changes a key's interest, which is created or removed as needed.
    pub fn update<T>(&mut self, key: Key<'_>, change: impl FnOnce(&mut Interest) -> T) -> T {
        let table = &mut self.0.get_or_insert_default().0;
        let mut entry = table
            .entry(key.hash, |interest| *interest.key == *key.bytes, |interest| interest.hash)
            .or_insert_with(|| Interest { key: key.bytes.into(), hash: key.hash, ..Interest::default() });
        let outcome = change(entry.get_mut());
        if entry.get().listeners.is_empty() && entry.get().waiters.is_empty() {
            entry.remove();
        }
        self.shrink();
        outcome
    }

    #[inline]
    pub fn notes(&self) -> Option<&Notes> {
        Some(&self.0.as_ref()?.1)
    }

    /// For work that adds and removes nothing.
    pub fn note_table(&mut self, note: Note) -> Option<&mut Items> {
        self.0.as_mut()?.1.items_mut(note)
    }

    pub fn update_notes<T>(&mut self, change: impl FnOnce(&mut Notes) -> T) -> T {
        let outcome = change(&mut self.0.get_or_insert_default().1);
        self.shrink();
        outcome
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        self.0.iter().flat_map(|both| &both.0).flat_map(|interest| interest.waiters.values())
    }

    fn shrink(&mut self) {
        self.0.take_if(|both| both.0.is_empty() && both.1.is_empty());
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Interest> + use<> {
        let table = self.0.as_mut().map(|both| std::mem::take(&mut both.0));
        self.shrink();
        table.into_iter().flatten()
    }

    pub fn put_back(&mut self, interest: Interest) {
        let Interest { key, hash, listeners, waiters } = interest;
        self.update(Key { bytes: &key, hash, slot: 0 }, |kept| {
            (kept.listeners, kept.waiters) = (listeners, waiters);
        });
    }
}
