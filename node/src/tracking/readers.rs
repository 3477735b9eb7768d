//! Which clients have read which keys.
//!
//! Invariant: every key that the store listens to for tracking is here, so bounding this bounds both.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::slot::key_slot;
use smallvec::SmallVec;

/// For the names of the keys and the ids of their readers.
const MAX_BYTES: usize = 256 << 20;
const PARTS: usize = 32;

/// Sorted.
type Clients = SmallVec<u64, 2>;

#[derive(Clone, Copy, Default)]
pub struct Databases(u64);

const _: () = assert!(DATABASES <= u64::BITS as usize);

impl Databases {
    pub fn iter(self) -> impl Iterator<Item = Database> {
        (0..DATABASES as Database).filter(move |database| self.0 >> database & 1 == 1)
    }
}

#[derive(Default)]
struct Entry {
    clients: Clients,
    /// The clients count only while this is the present era.
    era: u64,
    /// Where the store may be listening for this name.
    databases: Databases,
}

#[derive(Default)]
struct Part {
    entries: BTreeMap<Bytes, Entry>,
    /// The key that was last picked.
    hand: Bytes,
}

#[derive(Default)]
pub struct Readers {
    parts: [Mutex<Part>; PARTS],
    len: AtomicUsize,
    bytes: AtomicUsize,
    era: AtomicU64,
    next_part: AtomicUsize,
}

impl Readers {
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub fn is_over(&self, limit: usize) -> bool {
        self.len() > limit || self.bytes.load(Relaxed) > MAX_BYTES
    }

    pub fn add(&self, database: Database, key: &[u8], client: u64, is_tracking: impl Fn(u64) -> bool) {
        let entries = &mut self.part(key).entries;
        let entry = match entries.get_mut(key) {
            Some(entry) => entry,
            None => {
                self.len.fetch_add(1, Relaxed);
                self.bytes.fetch_add(key.len(), Relaxed);
                entries.entry(Bytes::copy_from_slice(key)).or_default()
            }
        };
        entry.databases.0 |= 1 << database;
        let era = self.era.load(Relaxed);
        if entry.era == era && entry.clients.binary_search(&client).is_ok() {
            return;
        }
        let mut clients = self.take_clients(entry);
        // A key that never changes would otherwise collect every client that ever read it.
        if clients.len() == clients.capacity() {
            clients.retain(|other| is_tracking(*other));
            clients.reserve(clients.len());
        }
        clients.insert(clients.partition_point(|other| *other < client), client);
        self.bytes.fetch_add(size_of_val(&clients[..]), Relaxed);
        (entry.clients, entry.era) = (clients, era);
    }

    /// Forgets all readers at once. Their keys stay until they change or are shed.
    pub fn void_all(&self) {
        self.era.fetch_add(1, Relaxed);
    }

    /// The readers of a key that has changed in one of its databases.
    pub fn take_changed(&self, key: &[u8]) -> Option<(Bytes, Clients)> {
        self.take(key, |databases| databases.0.is_power_of_two())
    }

    /// The readers of a picked key. It stays if it has been read since, as the store may be listening again.
    pub fn take_shed(&self, key: &[u8]) -> Clients {
        self.take(key, |databases| databases.0 == 0).unwrap_or_default().1
    }

    /// Each key in turn, with the databases in which the caller must stop listening to it.
    pub fn pick(&self) -> Option<(Bytes, Databases)> {
        (0..PARTS).find_map(|_| {
            let Part { entries, hand } =
                &mut *self.parts[self.next_part.fetch_add(1, Relaxed) % PARTS].lock();
            let next = entries.range::<Bytes, _>((Excluded(&*hand), Unbounded)).chain(&*entries).next()?;
            *hand = next.0.clone();
            Some((hand.clone(), std::mem::take(&mut entries.get_mut(&*hand)?.databases)))
        })
    }

    fn take(&self, key: &[u8], is_unheard: impl Fn(Databases) -> bool) -> Option<(Bytes, Clients)> {
        let entries = &mut self.part(key).entries;
        let (key, mut entry) = entries.remove_entry(key)?;
        let clients = self.take_clients(&mut entry);
        if is_unheard(entry.databases) {
            self.len.fetch_sub(1, Relaxed);
            self.bytes.fetch_sub(key.len(), Relaxed);
        } else {
            entries.insert(key.clone(), entry);
        }
        Some((key, clients))
    }

    fn take_clients(&self, entry: &mut Entry) -> Clients {
        let clients = std::mem::take(&mut entry.clients);
        self.bytes.fetch_sub(size_of_val(&clients[..]), Relaxed);
        if entry.era == self.era.load(Relaxed) { clients } else { Clients::new() }
    }

    fn part(&self, key: &[u8]) -> MutexGuard<'_, Part> {
        self.parts[usize::from(key_slot(key)) % PARTS].lock()
    }
}
