//! `CLIENT TRACKING`: tells clients when keys that they may have cached change.
//!
//! An invalidation is posted under the key's slot lock, and the client's own task writes it after the
//! replies so far. So it never overtakes the reply that it invalidates.

mod readers;
pub mod tend;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::RwLock;
use readers::Readers;
use seawall_store::{Db, Listener};
use seawall_wire::database::Database;
use tokio::sync::Notify;

use crate::audience::Audience;
use crate::roster::{Card, Push};

/// One client's tracking.
pub struct Tracker {
    pub card: Arc<Card>,
    pub redirect: Option<Arc<Card>>,
    pub no_loop: bool,
    /// Empty unless it is in broadcast mode.
    pub prefixes: Vec<Bytes>,
    pub is_redirect_broken: AtomicBool,
}

impl Tracker {
    /// `by` is the client that made the change.
    pub fn invalidate(&self, key: &Bytes, by: u64) {
        if !(self.no_loop && by == self.card.id) {
            self.post(Push::Invalidate { key: key.clone(), is_broadcast: !self.prefixes.is_empty() });
        }
    }

    fn post(&self, push: Push) {
        let target = self.redirect.as_ref().unwrap_or(&self.card);
        if !target.post(push) && self.redirect.is_some() {
            self.is_redirect_broken.store(true, Relaxed);
            self.card.post(Push::RedirectBroken(target.id));
        }
    }
}

/// By their clients' ids.
type Trackers = BTreeMap<u64, Arc<Tracker>>;

#[derive(Default)]
pub struct Tracking {
    trackers: RwLock<Trackers>,
    prefixes: RwLock<BTreeMap<Bytes, Trackers>>,
    /// Saves each write a lock while nobody is in broadcast mode.
    has_prefixes: AtomicBool,
    readers: Readers,
    /// There is a new tracker.
    needs_tending: Notify,
}

impl Tracking {
    /// Replaces the client's earlier tracker, whose prefixes the new one includes.
    pub fn add(&self, tracker: &Arc<Tracker>) {
        self.trackers.write().insert(tracker.card.id, tracker.clone());
        let mut prefixes = self.prefixes.write();
        for prefix in &tracker.prefixes {
            prefixes.entry(prefix.clone()).or_default().insert(tracker.card.id, tracker.clone());
        }
        self.has_prefixes.store(!prefixes.is_empty(), Relaxed);
        self.needs_tending.notify_one();
    }

    pub fn remove(&self, tracker: &Tracker) {
        self.trackers.write().remove(&tracker.card.id);
        let mut prefixes = self.prefixes.write();
        for prefix in &tracker.prefixes {
            if prefixes
                .get_mut(prefix)
                .is_some_and(|all| all.remove(&tracker.card.id).is_some() && all.is_empty())
            {
                prefixes.remove(prefix);
            }
        }
        self.has_prefixes.store(!prefixes.is_empty(), Relaxed);
    }

    pub fn clients(&self) -> usize {
        self.trackers.read().len()
    }

    pub fn keys(&self) -> usize {
        self.readers.len()
    }

    pub fn prefixes(&self) -> usize {
        self.prefixes.read().len()
    }

    pub fn remember(&self, database: Database, key: &[u8], client: u64) {
        self.readers.add(database, key, client, |other| self.trackers.read().contains_key(&other));
    }

    pub fn broadcast(&self, key: &[u8], by: u64) {
        if !self.has_prefixes.load(Relaxed) {
            return;
        }
        let (prefixes, mut copy) = (self.prefixes.read(), None);
        for (_, trackers) in prefixes.iter().filter(|(prefix, _)| key.starts_with(prefix)) {
            let key = copy.get_or_insert_with(|| Bytes::copy_from_slice(key));
            trackers.values().for_each(|tracker| tracker.invalidate(key, by));
        }
    }

    pub fn invalidate_all(&self) {
        self.readers.void_all();
        self.trackers.read().values().for_each(|tracker| tracker.post(Push::InvalidateAll));
    }

    fn invalidate(&self, key: &Bytes, clients: &[u64], by: u64) {
        let trackers = self.trackers.read();
        let present = clients.iter().filter_map(|client| trackers.get(client));
        present.filter(|tracker| tracker.prefixes.is_empty()).for_each(|tracker| tracker.invalidate(key, by));
    }
}

/// The store knows one listener for all clients, so a key costs it the same however many have read it.
impl Listener for Audience {
    fn on_change(&self, key: Option<&[u8]>, client: u64) {
        // The observer hears of a flush.
        if let Some((key, clients)) = key.and_then(|key| self.tracking.readers.take_changed(key)) {
            self.tracking.invalidate(&key, &clients, client);
        }
    }
}

impl Audience {
    /// Invalidates up to `steps` keys while more than `limit` are tracked. Returns whether that is still so.
    pub fn shed(self: &Arc<Self>, db: &mut Db<'_>, limit: usize, steps: usize) -> bool {
        let readers = &self.tracking.readers;
        for _ in 0..steps {
            let Some((key, databases)) = readers.is_over(limit).then(|| readers.pick()).flatten() else {
                return false;
            };
            // In this order, a client that reads the key meanwhile is either told or listened for.
            let (selected, listener): (_, Arc<dyn Listener>) = (db.database(), self.clone());
            for database in databases.iter() {
                db.select(database);
                db.stop_listening(&key, &listener);
            }
            db.select(selected);
            self.tracking.invalidate(&key, &readers.take_shed(&key), 0);
        }
        readers.is_over(limit)
    }
}
