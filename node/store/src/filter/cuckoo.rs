//! A cuckoo filter: an item leaves a fingerprint of one byte in one of its two buckets.
//!
//! Every layer has a power of two of buckets, and none has fewer than the one before. Two items that
//! look alike in one layer therefore do so in all older ones. Removing from the newest layer first
//! may take the other item's fingerprint, but then leaves one that stands for it.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::{Filter, Layer, Refusal};

pub const MAX_LAYERS: usize = 32;
pub const MAX_BUCKET_CELLS: usize = 255;
const EMPTY: u8 = 0;
const MULTIPLIER: u64 = 0x5bd1_e995;

/// A fingerprint, and one of its buckets before that is cut to a layer's size.
#[derive(Clone, Copy)]
struct Print {
    mark: u8,
    bucket: u64,
}

impl Print {
    fn of(item: &[u8]) -> Self {
        let hash = xxh3_64(item);
        Self { mark: ((hash >> 40) % 255) as u8 + 1, bucket: hash }
    }

    fn other(self) -> Self {
        Self { bucket: self.bucket ^ (u64::from(self.mark) * MULTIPLIER), ..self }
    }
}

impl Layer {
    fn bucket(&self, print: Print) -> Range<usize> {
        let width = self.cells.len() >> self.capacity.ilog2();
        let start = (print.bucket & (self.capacity - 1)) as usize * width;
        start..start + width
    }

    /// The cells of both buckets that hold `wanted`.
    fn find(&self, print: Print, wanted: u8) -> impl Iterator<Item = usize> {
        let (one, other) = (self.bucket(print), self.bucket(print.other()));
        let other = if other == one { 0..0 } else { other };
        one.chain(other).filter(move |&at| self.cells.get(at) == wanted)
    }

    /// Replaces one `old` with `new`, and returns whether there was one.
    fn exchange(&mut self, print: Print, old: u8, new: u8) -> bool {
        let found = self.find(print, old).next();
        found.map(|at| *self.cells.get_mut(at) = new).is_some()
    }

    /// Moves others on to their second buckets, and undoes that if no cell comes free.
    fn kick(&mut self, mut print: Print, max_kicks: u64) -> bool {
        let mut undo = Vec::new();
        for turn in 0..max_kicks as usize {
            let bucket = self.bucket(print);
            let at = bucket.start + (turn + usize::from(print.mark)) % bucket.len();
            let mark = std::mem::replace(self.cells.get_mut(at), print.mark);
            undo.push((at, mark));
            print = Print { mark, ..print }.other();
            if self.exchange(print, EMPTY, mark) {
                return true;
            }
        }
        undo.into_iter().rev().for_each(|(at, mark)| *self.cells.get_mut(at) = mark);
        false
    }
}

impl Filter {
    /// At least how often the item has been added to a cuckoo filter and not removed.
    pub fn count(&self, item: &[u8]) -> usize {
        let print = Print::of(item);
        self.layers.iter().map(|layer| layer.find(print, print.mark).count()).sum()
    }

    /// Returns whether the cuckoo filter seemed to hold the item.
    pub fn remove(&mut self, item: &[u8]) -> bool {
        let print = Print::of(item);
        let is_removed = self.layers.iter_mut().rev().any(|layer| layer.exchange(print, print.mark, EMPTY));
        if is_removed {
            (self.items, self.removals) = (self.items.saturating_sub(1), self.removals + 1);
        }
        is_removed
    }

    pub(super) fn cuckoo_add(
        &mut self,
        item: &[u8],
        max_kicks: u64,
        max_bytes: usize,
    ) -> Result<(), Refusal> {
        let print = Print::of(item);
        while !(self.layers.iter_mut().rev().any(|layer| layer.exchange(print, EMPTY, print.mark))
            || self.layers.last_mut().is_some_and(|newest| newest.kick(print, max_kicks)))
        {
            self.grow(max_bytes)?;
        }
        Ok(())
    }
}
