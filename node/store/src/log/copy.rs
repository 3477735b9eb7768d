//! The cursor of a copy stream.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use seawall_wire::database::PLACES;
use seawall_wire::output::Output;
use seawall_wire::slot::Slot;

use super::effect::{Effect, Head, Kind, Origin, Received};
use super::lanes::{Run, next_stamp};
use crate::key::KeyMark;
use crate::memory::Item;
use crate::notes::Note;
use crate::slot::SlotData;
use crate::space::slots_of;
use crate::store::{Cursor, Store};
use crate::value::{Object, Value};

const STEP_BYTES: usize = 256 << 10;
/// Whole segments are copied at once while their items are about this small.
const SEGMENT_ITEMS: usize = 1_000;
const NOTES_AT_ONCE: usize = 64;
const MAX_NOTE_BYTES: usize = 16 << 10;

/// Walks every key once. A receiver that starts empty, and gets every frame from the one that was
/// open at the start with these runs added, is an exact copy at the frame of the last run.
///
/// A value outside its cell is frozen under its slot's lock, and then sent in pieces without it.
pub struct Copier {
    cursor: Option<Cursor>,
    /// Set once the slot's keys are done and its notes follow.
    table: Option<Note>,
    end: Slot,
    stamp: u64,
    frozen: Vec<Frozen>,
    /// For a disk, the keys to send again; see [`Store::cloned`].
    again: Option<Vec<KeyMark>>,
    _counted: Arc<()>,
}

struct Frozen {
    slot: Slot,
    key: Vec<u8>,
    object: Object,
    next_piece: u64,
}

impl Copier {
    pub fn new(store: &Store) -> Self {
        Self::of_places(store, &(0..=PLACES as Slot - 1))
    }

    /// This one also works on a replica, if no frame is being applied during a step.
    pub fn for_disk(store: &Store) -> Self {
        store.cloned.lock().clear();
        Self { again: Some(Vec::new()), ..Self::new(store) }
    }

    /// The receiver then needs only the frames' effects [`within`] these hash slots or pseudo-slots.
    pub fn of_places(store: &Store, places: &RangeInclusive<Slot>) -> Self {
        let slots = slots_of(places);
        store.copies_begun.fetch_add(1, Relaxed);
        Self {
            cursor: Some(Cursor { slot: *slots.start(), position: 0 }),
            end: slots.end() + 1,
            table: None,
            stamp: 0,
            frozen: Vec::new(),
            again: None,
            _counted: store.copiers.clone(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.cursor.is_none() && self.frozen.is_empty() && self.again.iter().all(Vec::is_empty)
    }

    /// The next keys, as a run of the open frame. Call it from the thread that cuts.
    pub fn step(&mut self, store: &Store) -> Run {
        let mut out = Output::with_capacity(STEP_BYTES + STEP_BYTES / 2);
        let wanted = SEGMENT_ITEMS.min(STEP_BYTES / 2 / store.totals().typical_item_bytes().max(1));
        if let Some(again) = &mut self.again {
            again.append(&mut store.cloned.lock());
            if self.stamp == 0 {
                self.send_spaces(store, &mut out);
            }
        }
        while out.len() < STEP_BYTES {
            match (self.frozen.pop(), self.cursor) {
                (Some(frozen), _) => self.send_piece(frozen, store, &mut out),
                (None, _) if let Some(key) = self.again.as_mut().and_then(Vec::pop) => {
                    self.send_again(key, store, &mut out)
                }
                (None, Some(cursor)) => self.send_some(cursor, wanted, store, &mut out),
                (None, None) => break,
            }
        }
        out.into_pieces()
    }

    fn send_some(&mut self, cursor: Cursor, wanted: usize, store: &Store, out: &mut Output) {
        let data = &mut *store.lock(cursor.slot);
        let mut next = match self.table {
            None => self.send_items(cursor, wanted, data, store, out),
            Some(note) => self.send_notes(note, cursor, data, store, out),
        };
        if next.is_none() {
            self.table = data.notes_after(self.table);
            next = self.table.map(|_| 0);
        }
        self.cursor = cursor.after(next, self.end);
    }

    /// A large stale value is left out, which only makes it a miss.
    fn send_notes(
        &mut self,
        note: Note,
        cursor: Cursor,
        data: &mut SlotData,
        store: &Store,
        out: &mut Output,
    ) -> Option<u32> {
        let (slot, items) = (cursor.slot, data.interests.note_table(note).filter(|_| note.is_logged())?);
        items.scan(cursor.position, NOTES_AT_ONCE, &store.hasher, |item| {
            if let Some(value) = item.value().string().ok().filter(|value| value.len() <= MAX_NOTE_BYTES) {
                let origin =
                    Origin { stamp: next_stamp(&mut self.stamp, &mut data.stamp), slot, joined: false };
                Effect::Note(note, item.deadline(), &value.to_bytes()).encode(|_| origin, item.key(), out);
            }
        })
    }

    fn send_items(
        &mut self,
        cursor: Cursor,
        wanted: usize,
        data: &mut SlotData,
        store: &Store,
        out: &mut Output,
    ) -> Option<u32> {
        let (slot, SlotData { items, stamp, .. }) = (cursor.slot, data);
        items.scan(cursor.position, wanted, &store.hasher, |item| self.send_item(item, slot, stamp, out))
    }

    #[inline]
    fn send_item(&mut self, item: Item<'_>, slot: Slot, slot_stamp: &mut u64, out: &mut Output) {
        let origin = Origin { stamp: next_stamp(&mut self.stamp, slot_stamp), slot, joined: false };
        let Value::Object(object) = item.value() else {
            return Effect::Put(item).encode(|_| origin, item.key(), out);
        };
        Head::of_item(origin, Kind::Open, item).encode_piece(item.key(), &Bytes::new(), false, out);
        self.frozen.push(Frozen { slot, key: item.key().to_vec(), object: object.clone(), next_piece: 0 });
    }

    fn send_again(&mut self, key: KeyMark, store: &Store, out: &mut Output) {
        let SlotData { items, stamp, .. } = &mut *store.lock(key.slot());
        items
            .find_marked(key, &store.hasher)
            .into_iter()
            .for_each(|item| self.send_item(item, key.slot(), stamp, out));
    }

    fn send_spaces(&mut self, store: &Store, out: &mut Output) {
        let stamp = &mut store.lock(0).stamp;
        let origin = Origin { stamp: next_stamp(&mut self.stamp, stamp), slot: 0, joined: false };
        Effect::Spaces(&store.spaces.numbers()).encode(|_| origin, &[], out);
    }

    fn send_piece(&mut self, frozen: Frozen, store: &Store, out: &mut Output) {
        let (piece, next) = frozen.object.piece(frozen.next_piece);
        // The slot's stamp keeps this out from between the pieces of a newer value for the key.
        let stamp = next_stamp(&mut self.stamp, &mut store.lock(frozen.slot).stamp);
        let head = Head::new(Origin { stamp, slot: frozen.slot, joined: false }, Kind::Piece);
        head.encode_piece(&frozen.key, &piece, next.is_none(), out);
        match next {
            Some(next_piece) => self.frozen.push(Frozen { next_piece, ..frozen }),
            None => store.litter.discard(frozen.object),
        }
    }
}

/// The part of a run that concerns some hash slots or pseudo-slots.
pub fn within(places: &RangeInclusive<Slot>, run: &Run) -> Run {
    let (slots, whole, mut kept) = (slots_of(places), run.concat(), Vec::new());
    let mut rest = &whole[..];
    while !rest.is_empty() {
        let from = rest;
        let effect = Received::take(&mut rest).expect("a run holds whole effects");
        if slots.contains(&effect.head.origin.slot) {
            kept.extend_from_slice(&from[..from.len() - rest.len()]);
        }
    }
    vec![kept.into()]
}
