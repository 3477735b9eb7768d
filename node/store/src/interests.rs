//! Who waits for a change to which of a slot's keys, present or not.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::db::Waiter;
use crate::key::Key;

/// Hears of the next change to a key, once. It is called under the slot's lock, and must not use the store.
pub trait Listener: Send + Sync {
    /// `key` is `None` if a flush removed it. `client` is 0 if no client did it.
    fn on_change(&self, key: Option<&[u8]>, client: u64);
}

#[derive(Default)]
pub struct Interest {
    pub key: Box<[u8]>,
    pub hash: u64,
    pub listeners: SmallVec<[Arc<dyn Listener>; 1]>,
    /// By their tickets, which is their order of arrival.
    pub waiters: BTreeMap<u64, Arc<Waiter>>,
}

/// Takes one word while it is empty.
#[derive(Default)]
pub struct Interests(Option<Box<HashTable<Interest>>>);

impl Interests {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, key: Key<'_>) -> Option<&Interest> {
        self.0.as_ref()?.find(key.hash, |interest| *interest.key == *key.bytes)
    }

    /// Changes a key's interest, which is created or removed as needed.
    pub fn update<T>(&mut self, key: Key<'_>, change: impl FnOnce(&mut Interest) -> T) -> T {
        let table = self.0.get_or_insert_default();
        let mut entry = table
            .entry(key.hash, |interest| *interest.key == *key.bytes, |interest| interest.hash)
            .or_insert_with(|| Interest { key: key.bytes.into(), hash: key.hash, ..Interest::default() });
        let outcome = change(entry.get_mut());
        if entry.get().listeners.is_empty() && entry.get().waiters.is_empty() {
            entry.remove();
        }
        if table.is_empty() {
            self.0 = None;
        }
        outcome
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Interest> + use<> {
        self.0.take().into_iter().flat_map(|table| *table)
    }

    pub fn put_back(&mut self, interest: Interest) {
        let Interest { key, hash, listeners, waiters } = interest;
        self.update(Key { bytes: &key, hash, slot: 0 }, |kept| {
            (kept.listeners, kept.waiters) = (listeners, waiters);
        });
    }
}
