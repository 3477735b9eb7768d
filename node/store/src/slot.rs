//! What one slot's lock guards.

use parking_lot::Mutex;

use crate::interests::Interests;
use crate::memory::Items;
use crate::notes::Note;

pub struct SlotData {
    pub items: Items,
    /// The stamp of the slot's latest effect.
    pub stamp: u64,
    pub interests: Interests,
    pub keys_with_deadline: u32,
    /// When any of its keys was last used, in seconds on the shard's clock, or `u32::MAX` if unknown.
    pub used_at: u32,
}

impl SlotData {
    pub fn new(items: Items) -> Self {
        Self { items, stamp: 0, interests: Interests::default(), keys_with_deadline: 0, used_at: u32::MAX }
    }

    /// The keys' table for `None`, and otherwise that of such notes.
    pub fn table(&mut self, of: Option<Note>) -> Option<&mut Items> {
        match of {
            None => Some(&mut self.items),
            Some(note) => self.interests.note_table(note),
        }
    }

    /// The next kind of notes that it has any of.
    pub fn notes_after(&self, table: Option<Note>) -> Option<Note> {
        let notes = self.interests.notes()?;
        Note::ALL.into_iter().find(|&note| Some(note) > table && notes.items(note).is_some())
    }
}

#[repr(align(64))]
pub struct SlotLock(pub Mutex<SlotData>);

const _: () =
    assert!(size_of::<SlotLock>() == 64, "one prefetch should bring the lock and the table's address");
