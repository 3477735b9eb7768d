//! What the store knows about a key beside its value, even while it has none.
//!
//! A *note* is an item in a table of its own, under the key's name and slot lock, with a deadline.
//! No plain command sees it. All but leases go through the log, so they survive failover and
//! migration. A replica neither makes nor ends one on its own.

mod sweep;
mod trim;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use seawall_wire::slot::Slot;
pub use sweep::NoteSweep;

use crate::clock::{Deadline, LAST_DUE};
use crate::db::Context;
use crate::expiry::Dues;
use crate::key::Key;
use crate::memory::{Item, Items, NewItem};
use crate::space::STORE_SLOTS;
use crate::usage::Usage;
use crate::value::NewValue;

/// What a slot's table costs before its first note.
const TABLE_BYTES: i64 = 384;
/// Absent markers may take this share of the limit even when the data has all the rest.
const UNCOUNTED_SHARE: u64 = 200;
const SLOTS_PER_WORD: usize = u64::BITS as usize;

/// The numbers appear in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// Somebody is loading the value. It holds their token and the epoch.
    Lease,
    /// Once the key has expired, its value stays until this deadline.
    Window,
    /// That value.
    Stale,
    /// The origin has no such key.
    Absent,
    /// The key is to be deleted again at this deadline.
    Redelete,
    /// The origin has rejected a write. It holds the reason and the value.
    Rejected,
    /// The origin lacks the key's value.
    Dirty,
    /// A write-through may be committed until this deadline, so the key must not be loaded.
    Writing,
    /// Under an origin's name, how far its log has been followed.
    Position,
}

impl Note {
    /// In the order of their numbers.
    pub const ALL: [Self; 9] = [
        Self::Lease,
        Self::Window,
        Self::Stale,
        Self::Absent,
        Self::Redelete,
        Self::Rejected,
        Self::Dirty,
        Self::Writing,
        Self::Position,
    ];
    /// Those that any write to the key ends.
    pub const OF_FILLS: [Self; 4] = [Self::Lease, Self::Window, Self::Stale, Self::Absent];

    pub fn is_logged(self) -> bool {
        self != Self::Lease
    }
}

/// One slot's notes. An empty table is dropped.
#[derive(Default)]
pub struct Notes([Option<Table>; Note::ALL.len()]);

struct Table {
    items: Items,
    item_bytes: i64,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn items(&self, note: Note) -> Option<&Items> {
        Some(&self.0[note as usize].as_ref()?.items)
    }

    /// For work that adds and removes nothing.
    pub fn items_mut(&mut self, note: Note) -> Option<&mut Items> {
        Some(&mut self.0[note as usize].as_mut()?.items)
    }

    /// It may be past its deadline.
    pub fn get(&self, note: Note, key: Key<'_>) -> Option<Item<'_>> {
        let items = self.items(note)?;
        Some(items.get(items.find(key.hash, key.bytes)?))
    }

    pub fn put(
        &mut self,
        note: Note,
        key: Key<'_>,
        value: NewValue<'_>,
        due: Deadline,
        context: &mut Context<'_>,
    ) {
        self.remove(note, key, context);
        let store = context.store;
        let table = self.0[note as usize].get_or_insert_with(|| {
            context.charge(note, TABLE_BYTES);
            store.ledger.flip(note, key.slot);
            let arena = &store.arenas[usize::from(key.slot) % store.arenas.len()];
            Table { items: Items::new(arena.clone()), item_bytes: 0 }
        });
        let new = NewItem::new(key.bytes, value, Some(due), Usage::default());
        let place = table.items.insert(key.hash, new, &store.hasher);
        let bytes = table.items.get(place).footprint() as i64;
        table.item_bytes += bytes;
        context.charge(note, bytes);
        store.ledger.counts[note as usize].fetch_add(1, Relaxed);
        table.items.note_due(place, due.min(LAST_DUE));
        store.ledger.dues.note(key.slot, due.min(LAST_DUE));
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, note: Note, key: Key<'_>, context: &mut Context<'_>) -> bool {
        let Some(Table { items, item_bytes }) = &mut self.0[note as usize] else { return false };
        let Some(place) = items.find(key.hash, key.bytes) else { return false };
        let bytes = items.get(place).footprint() as i64;
        if let Some(object) = items.object_mut(place) {
            context.store.litter.discard(std::mem::take(object));
        }
        items.remove(key.hash, place, &context.store.hasher);
        *item_bytes -= bytes;
        context.charge(note, -bytes);
        context.store.ledger.counts[note as usize].fetch_sub(1, Relaxed);
        if items.len() == 0 {
            self.clear(note, key.slot, context);
        }
        true
    }

    pub fn clear(&mut self, note: Note, slot: Slot, context: &mut Context<'_>) {
        let Some(Table { mut items, item_bytes }) = self.0[note as usize].take() else { return };
        context.charge(note, -TABLE_BYTES - item_bytes);
        context.store.ledger.flip(note, slot);
        context.store.ledger.counts[note as usize].fetch_sub(items.len() as i64, Relaxed);
        if items.len() > 0 {
            // They count again until they are freed.
            context.load.bytes += item_bytes;
            context.store.litter.add_slot(slot, items.take_all());
        }
    }
}

/// How much the notes of all slots take, and where they are.
pub struct Ledger {
    bytes: [AtomicI64; Note::ALL.len()],
    counts: [AtomicI64; Note::ALL.len()],
    /// A bit for each slot that has such a note. It changes under the slot's lock.
    slots: [Box<[AtomicU64]>; Note::ALL.len()],
    dues: Dues,
    /// This much of the absent markers is left out of the data's size.
    uncounted_bytes: i64,
}

impl Ledger {
    pub fn new(memory_limit: u64) -> Self {
        Self {
            bytes: Default::default(),
            counts: Default::default(),
            slots: Note::ALL.map(|_| (0..STORE_SLOTS.div_ceil(SLOTS_PER_WORD)).map(|_| 0.into()).collect()),
            dues: Dues::default(),
            uncounted_bytes: (memory_limit / UNCOUNTED_SHARE) as i64,
        }
    }

    pub fn bytes(&self, note: Note) -> i64 {
        self.bytes[note as usize].load(Relaxed)
    }

    pub fn count(&self, note: Note) -> i64 {
        self.counts[note as usize].load(Relaxed)
    }

    pub fn has(&self, note: Note, slot: Slot) -> bool {
        let (word, bit) = (usize::from(slot) / SLOTS_PER_WORD, usize::from(slot) % SLOTS_PER_WORD);
        self.slots[note as usize][word].load(Relaxed) >> bit & 1 == 1
    }

    fn flip(&self, note: Note, slot: Slot) {
        let (word, bit) = (usize::from(slot) / SLOTS_PER_WORD, usize::from(slot) % SLOTS_PER_WORD);
        self.slots[note as usize][word].fetch_xor(1 << bit, Relaxed);
    }

    /// A slot that had such a note a moment ago.
    fn pick(&self, note: Note, random: &mut fastrand::Rng) -> Option<Slot> {
        let words = &self.slots[note as usize];
        let (first, turn) = (random.usize(..words.len()), random.u32(..u64::BITS));
        let mut from_there = (first..words.len()).chain(0..first).map(|at| (at, words[at].load(Relaxed)));
        let (word, bits) = from_there.find(|(_, bits)| *bits != 0)?;
        let bit = (bits.rotate_right(turn).trailing_zeros() + turn) % u64::BITS;
        Some((word * SLOTS_PER_WORD) as Slot + bit as Slot)
    }
}

impl Context<'_> {
    fn charge(&mut self, note: Note, bytes: i64) {
        let ledger = &self.store.ledger;
        let before = ledger.bytes[note as usize].fetch_add(bytes, Relaxed);
        let uncounted = if note == Note::Absent { ledger.uncounted_bytes } else { 0 };
        self.load.bytes += (before + bytes).max(uncounted) - before.max(uncounted);
        self.has_added_notes |= bytes > 0;
    }
}
