//! The cursor of a copy stream.

use seawall_wire::output::Output;

use super::effect::{Effect, Origin};
use super::lanes::{Run, next_stamp};
use crate::store::{Cursor, Store};

const STEP_BYTES: usize = 256 << 10;
/// Whole segments are copied at once while their items are about this small.
const SEGMENT_ITEMS: usize = 1_000;

/// Walks every key once. A receiver that starts empty, and gets every frame from the one that was
/// open at the start with these runs added, is an exact copy at the frame of the last run.
#[derive(Debug)]
pub struct Copier {
    cursor: Option<Cursor>,
    stamp: u64,
}

impl Default for Copier {
    fn default() -> Self {
        Self { cursor: Some(Cursor::default()), stamp: 0 }
    }
}

impl Copier {
    pub fn is_done(&self) -> bool {
        self.cursor.is_none()
    }

    /// The next keys, as a run of the open frame. Call it from the thread that cuts.
    pub fn step(&mut self, store: &Store) -> Run {
        let mut out = Output::default();
        let wanted = SEGMENT_ITEMS.min(2 * STEP_BYTES / store.typical_item_bytes().max(1));
        while let Some(cursor) = self.cursor.filter(|_| out.len() < STEP_BYTES) {
            self.cursor = store.walk(cursor, wanted, |item, slot_stamp| {
                let origin = Origin {
                    stamp: next_stamp(&mut self.stamp, slot_stamp),
                    slot: cursor.slot,
                    joined: false,
                };
                Effect::Put(item.value(), item.deadline()).encode(origin, item.key(), &mut out);
            });
        }
        out.take_pieces()
    }
}
