//! A run of buckets small enough to rebuild in one step.
//!
//! An entry's home bucket rises with its position, and an entry that does not fit there goes to
//! the next. The bucket count need not be a power of two, so a segment grows by a quarter and stays
//! dense.

use super::bucket::Bucket;
use super::{Entries, position};

/// Of twelve ways, ten are used on average before the segment grows.
const FULL_LOAD: usize = 10;

pub struct Segment<T> {
    pub buckets: Box<[Bucket<T>]>,
    pub len: u32,
    /// How many leading bits all positions in the segment share.
    pub depth: u8,
}

impl<T> Segment<T> {
    pub fn new(depth: u8, entries: usize) -> Self {
        // Sizes go in the steps that allocators use: four for each doubling.
        let needed = entries.div_ceil(FULL_LOAD);
        let buckets = needed.next_multiple_of((needed.next_power_of_two() / 8).max(1));
        Self { buckets: (0..buckets).map(|_| Bucket::new()).collect(), len: 0, depth }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len as usize >= self.buckets.len() * FULL_LOAD
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        (self.len as usize) < self.buckets.len() * FULL_LOAD / 4 && (self.buckets.len() > 1 || self.len == 0)
    }

    #[inline]
    pub fn home(&self, position: u32) -> usize {
        ((u64::from(position << self.depth) * self.buckets.len() as u64) >> 32) as usize
    }

    /// How many positions the segment covers.
    pub fn span(&self) -> u64 {
        1 << (32 - self.depth)
    }

    /// How far into the segment's positions the first one lies whose home is past `bucket`.
    pub fn end_of(&self, bucket: usize) -> u64 {
        ((bucket as u64 + 1) * self.span()).div_ceil(self.buckets.len() as u64)
    }

    /// The buckets that may hold an entry whose home is `home`.
    #[inline]
    pub fn chain(&self, home: usize) -> impl Iterator<Item = (usize, &Bucket<T>)> {
        let mut next = Some(home);
        std::iter::from_fn(move || {
            let (index, bucket) = (next?, self.buckets.get(next?)?);
            next = bucket.has_overflowed().then(|| self.after(index)).filter(|&after| after != home);
            Some((index, bucket))
        })
    }

    /// The segment must not be full. Returns the bucket and the way.
    #[inline]
    pub fn add(&mut self, hash: u64, mut entry: T) -> (usize, usize) {
        self.len += 1;
        let mut index = self.home(position(hash));
        loop {
            match self.buckets[index].add(hash, entry) {
                Ok(way) => return (index, way),
                Err(refused) => entry = refused,
            }
            self.buckets[index].count_overflow(1);
            index = self.after(index);
        }
    }

    pub fn take(&mut self, hash: u64, bucket: usize, way: usize) -> T {
        let mut passed = self.home(position(hash));
        while passed != bucket {
            self.buckets[passed].count_overflow(-1);
            passed = self.after(passed);
        }
        self.len -= 1;
        self.buckets[bucket].take(way).expect("the place holds an entry")
    }

    pub fn entries(&self) -> impl Iterator<Item = &T> {
        self.buckets.iter().flat_map(|bucket| bucket.entries.iter().flatten())
    }

    /// Empties the segment.
    pub fn drain<F: Fn(&T)>(&mut self, prefetch: F) -> impl Iterator<Item = T> + use<T, F> {
        self.entries().for_each(prefetch);
        self.len = 0;
        std::mem::take(&mut self.buckets).into_iter().flat_map(|bucket| bucket.entries).flatten()
    }

    /// Moves the entries to new buckets with room for `capacity`.
    pub fn rebuild(&mut self, capacity: usize, entries: &impl Entries<T>) {
        let moving = self.drain(|entry| entries.prefetch(entry));
        *self = Self::new(self.depth, capacity);
        moving.for_each(|entry| _ = self.add(entries.hash(&entry), entry));
    }

    /// Keeps the lower half of the positions, and returns the upper.
    pub fn split(&mut self, entries: &impl Entries<T>) -> Self {
        let (depth, half) = (self.depth + 1, (self.span() / 2) as u32);
        let hashed = self.drain(|entry| entries.prefetch(entry)).map(|entry| (entries.hash(&entry), entry));
        let (upper, lower): (Vec<_>, Vec<_>) = hashed.partition(|(hash, _)| position(*hash) & half != 0);
        let fill = |part: Vec<(u64, T)>| {
            let mut segment = Self::new(depth, part.len() + part.len() / 8 + 1);
            part.into_iter().for_each(|(hash, entry)| _ = segment.add(hash, entry));
            segment
        };
        *self = fill(lower);
        fill(upper)
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.buckets.len() { 0 } else { index + 1 }
    }
}
