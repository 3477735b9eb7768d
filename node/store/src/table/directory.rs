//! Divides positions among parts that split in two as they fill (extendible hashing).

use smallvec::SmallVec;

/// Past this, parts grow instead: the index would take too long to double.
pub const MAX_DEPTH: u8 = 22;

#[derive(Clone, Debug)]
pub struct Directory<S> {
    /// A part keeps its number, and new ones come last.
    pub parts: SmallVec<S, 1>,
    /// A part's number for each value of a position's first `depth` bits.
    index: SmallVec<u32, 2>,
    depth: u8,
}

impl<S> Directory<S> {
    pub fn new(only: S) -> Self {
        Self { parts: [only].into(), index: [0].into(), depth: 0 }
    }

    #[inline]
    pub fn number_at(&self, position: u32) -> usize {
        self.index[self.prefix(position)] as usize
    }

    /// Gives `upper` the upper half of the part at `position`. Both now have `depth`.
    pub fn add_upper(&mut self, position: u32, upper: S, depth: u8) {
        if depth > self.depth {
            self.index = self.index.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
        }
        let width = 1 << (self.depth - depth);
        let first = self.prefix(position) & !(width - 1) | width;
        self.index[first..first + width].fill(self.parts.len() as u32);
        self.parts.push(upper);
    }

    #[inline]
    fn prefix(&self, position: u32) -> usize {
        (u64::from(position) >> (32 - self.depth)) as usize
    }
}
