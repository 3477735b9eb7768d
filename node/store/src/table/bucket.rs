//! One cache line of a table.
//!
//! ```text
//! | 11 tags | overflow | 11 entries of 4 bytes | due: 8 |
//! ```

use wide::u8x16;

use crate::clock::Deadline;

pub const WAYS: usize = 11;

#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub struct Bucket<T> {
    /// A byte of each entry's hash, or 0 for a free way. Then the overflow count.
    tags: [u8; WAYS + 1],
    pub entries: [Option<T>; WAYS],
    /// No entry here has an earlier deadline, so expiry passes most buckets without loading an item.
    pub due: Deadline,
}

const _: () =
    assert!(size_of::<Bucket<std::num::NonZeroU32>>() == 64, "a lookup should touch one cache line");

#[inline]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(1)
}

impl<T> Bucket<T> {
    pub const fn new() -> Self {
        Self { tags: [0; _], entries: [const { None }; WAYS], due: Deadline::MAX }
    }

    /// The ways whose entry may have this hash.
    #[inline]
    pub fn candidates(&self, hash: u64) -> Ways {
        self.tagged(tag(hash))
    }

    /// Gives the entry back if the bucket is full.
    #[inline]
    pub fn add(&mut self, hash: u64, entry: T) -> Result<usize, T> {
        let Some(way) = self.tagged(0).next() else { return Err(entry) };
        self.tags[way] = tag(hash);
        self.entries[way] = Some(entry);
        Ok(way)
    }

    #[inline]
    pub fn take(&mut self, way: usize) -> Option<T> {
        self.tags[way] = 0;
        self.entries[way].take()
    }

    /// Whether any entry passed this bucket on its way to a later one.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.tags[WAYS] != 0
    }

    /// A count that reaches its maximum stays there until the segment is rebuilt.
    #[inline]
    pub fn count_overflow(&mut self, change: i8) {
        if self.tags[WAYS] != u8::MAX {
            self.tags[WAYS] = self.tags[WAYS].wrapping_add_signed(change);
        }
    }

    #[inline]
    fn tagged(&self, tag: u8) -> Ways {
        let mut tags = [0; 16];
        tags[..=WAYS].copy_from_slice(&self.tags);
        Ways(u8x16::from_array(tags).simd_eq(u8x16::splat(tag)).to_bitmask() & ((1 << WAYS) - 1))
    }
}

/// A bit for each way.
pub struct Ways(u32);

impl Iterator for Ways {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let way = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(way)
    }
}
