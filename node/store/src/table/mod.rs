//! A hash table of 4-byte entries that never takes a large step.
//!
//! The top 32 bits of a hash are the entry's *position*. A table is one segment until that holds
//! 640 entries, and from then on a directory of segments that each cover a range of positions and
//! split in two when they fill. Growing or shrinking rebuilds one segment.
//!
//! A cursor is a position. Entries are visited in ranges of positions, which no resize changes, so
//! an entry that stays in the table throughout a scan is visited exactly once.

mod bucket;
mod segment;

use segment::Segment;

use crate::memory::prefetch;

const SPLIT_AT: u32 = 640;
/// Past this, segments grow instead: the directory would take too long to double.
const MAX_DEPTH: u8 = 22;

/// What the table needs to know about its entries in order to move them.
pub trait Entries<T> {
    fn hash(&self, entry: &T) -> u64;
    /// Called on many entries before they are hashed or visited.
    fn prefetch(&self, entry: &T);
}

#[inline]
fn position(hash: u64) -> u32 {
    (hash >> 32) as u32
}

/// Where an entry stands, until the table next gains or loses one.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    segment: u32,
    bucket: u32,
    way: u8,
}

pub struct Table<T>(Shape<T>);

enum Shape<T> {
    One(Segment<T>),
    Many(Box<Directory<T>>),
}

struct Directory<T> {
    segments: Vec<Segment<T>>,
    /// A segment's number for each value of a position's first `depth` bits.
    index: Vec<u32>,
    depth: u8,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Shape::One(Segment { buckets: Box::default(), len: 0, depth: 0 }))
    }
}

impl<T> Table<T> {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Shape::One(segment) => segment.len as usize,
            Shape::Many(directory) => directory.len,
        }
    }

    #[inline]
    pub fn prefetch_bucket(&self, hash: u64) {
        let (_, segment) = self.segment_at(position(hash));
        prefetch::read(segment.buckets.as_ptr().wrapping_add(segment.home(position(hash))));
    }

    /// Calls `candidate` with the home bucket's likeliest entry, or else starts loading the next bucket.
    #[inline]
    pub fn peek(&self, hash: u64, candidate: impl FnOnce(&T)) {
        let (_, segment) = self.segment_at(position(hash));
        let Some(bucket) = segment.buckets.get(segment.home(position(hash))) else { return };
        match bucket.candidates(hash).next().and_then(|way| bucket.entries[way].as_ref()) {
            Some(entry) => candidate(entry),
            None if bucket.has_overflowed() => prefetch::read(std::ptr::from_ref(bucket).wrapping_add(1)),
            None => {}
        }
    }

    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(&T) -> bool) -> Option<Place> {
        let (number, segment) = self.segment_at(position(hash));
        for (index, bucket) in segment.chain(segment.home(position(hash))) {
            for way in bucket.candidates(hash) {
                if bucket.entries[way].as_ref().is_some_and(&is_match) {
                    return Some(Place { segment: number, bucket: index as u32, way: way as u8 });
                }
            }
        }
        None
    }

    #[inline]
    pub fn get(&self, place: Place) -> &T {
        let bucket = &self.segments()[place.segment as usize].buckets[place.bucket as usize];
        bucket.entries[usize::from(place.way)].as_ref().expect("the place holds an entry")
    }

    #[inline]
    pub fn get_mut(&mut self, place: Place) -> &mut T {
        let bucket = &mut self.segments_mut()[place.segment as usize].buckets[place.bucket as usize];
        bucket.entries[usize::from(place.way)].as_mut().expect("the place holds an entry")
    }

    /// Adds an entry that is not in the table.
    pub fn insert(&mut self, hash: u64, entry: T, entries: &impl Entries<T>) -> Place {
        if self.segment_at(position(hash)).1.is_full() {
            self.make_room(position(hash), entries);
        }
        if let Shape::Many(directory) = &mut self.0 {
            directory.len += 1;
        }
        let (segment, _) = self.segment_at(position(hash));
        let (bucket, way) = self.segments_mut()[segment as usize].add(hash, entry);
        Place { segment, bucket: bucket as u32, way: way as u8 }
    }

    pub fn remove(&mut self, hash: u64, place: Place, entries: &impl Entries<T>) -> T {
        let segment = &mut self.segments_mut()[place.segment as usize];
        let entry = segment.take(hash, place.bucket as usize, usize::from(place.way));
        if segment.is_sparse() {
            segment.rebuild(segment.len as usize * 3 / 2, entries);
        }
        if let Shape::Many(directory) = &mut self.0 {
            directory.len -= 1;
            if directory.len == 0 {
                *self = Self::default();
            }
        }
        entry
    }

    /// Visits the entries in a range of positions from `cursor` on, and returns where the next range
    /// starts. The range is a whole segment if that holds at most `wanted`, and else one bucket's.
    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        wanted: usize,
        entries: &impl Entries<T>,
        visit: impl FnMut(&'a T),
    ) -> Option<u32> {
        let (_, segment) = self.segment_at(cursor);
        let start = u64::from(cursor) & !(segment.span() - 1);
        if segment.len == 0 || (u64::from(cursor) == start && segment.len as usize <= wanted) {
            segment.entries().for_each(|entry| entries.prefetch(entry));
            segment.entries().for_each(visit);
            return (start + segment.span()).try_into().ok();
        }
        let home = segment.home(cursor);
        let range = u64::from(cursor)..start + segment.end_of(home);
        let nearby = || segment.chain(home).flat_map(|(_, bucket)| bucket.entries.iter().flatten());
        nearby().for_each(|entry| entries.prefetch(entry));
        nearby().filter(|entry| range.contains(&position(entries.hash(entry)).into())).for_each(visit);
        range.end.try_into().ok()
    }

    /// Takes a table apart a segment at a time.
    pub fn into_remains(self) -> Remains<T> {
        Remains(match self.0 {
            Shape::One(segment) => smallvec::smallvec![segment],
            Shape::Many(directory) => directory.segments.into(),
        })
    }

    #[inline]
    fn segment_at(&self, position: u32) -> (u32, &Segment<T>) {
        match &self.0 {
            Shape::One(segment) => (0, segment),
            Shape::Many(directory) => {
                let number = directory.index[directory.prefix(position)];
                (number, &directory.segments[number as usize])
            }
        }
    }

    #[inline]
    fn segments(&self) -> &[Segment<T>] {
        match &self.0 {
            Shape::One(segment) => std::slice::from_ref(segment),
            Shape::Many(directory) => &directory.segments,
        }
    }

    #[inline]
    fn segments_mut(&mut self) -> &mut [Segment<T>] {
        match &mut self.0 {
            Shape::One(segment) => std::slice::from_mut(segment),
            Shape::Many(directory) => &mut directory.segments,
        }
    }

    #[cold]
    fn make_room(&mut self, position: u32, entries: &impl Entries<T>) {
        let (number, _) = self.segment_at(position);
        let segment = &mut self.segments_mut()[number as usize];
        let len = segment.len as usize;
        if segment.len < SPLIT_AT || segment.depth == MAX_DEPTH {
            // While a segment is tiny its size hardly counts, and each rebuild saved does.
            return segment.rebuild(if len < 80 { 2 * len + 1 } else { len + len / 5 }, entries);
        }
        let mut directory = match std::mem::take(self).0 {
            Shape::One(only) => Box::new(Directory { segments: vec![only], index: vec![0], depth: 0, len }),
            Shape::Many(directory) => directory,
        };
        directory.split(position, entries);
        self.0 = Shape::Many(directory);
    }
}

impl<T> Directory<T> {
    #[inline]
    fn prefix(&self, position: u32) -> usize {
        (u64::from(position) >> (32 - self.depth)) as usize
    }

    fn split(&mut self, position: u32, entries: &impl Entries<T>) {
        let number = self.index[self.prefix(position)];
        let upper = self.segments[number as usize].split(entries);
        if upper.depth > self.depth {
            self.index = self.index.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
        }
        let width = 1 << (self.depth - upper.depth);
        let first = self.prefix(position) & !(width - 1) | width;
        self.index[first..first + width].fill(self.segments.len() as u32);
        self.segments.push(upper);
    }
}

/// The segments of a table that is no longer searched.
pub struct Remains<T>(smallvec::SmallVec<[Segment<T>; 1]>);

impl<T> Remains<T> {
    pub fn next_segment<F: Fn(&T)>(&mut self, prefetch: F) -> Option<impl Iterator<Item = T> + use<T, F>> {
        Some(self.0.pop()?.drain(prefetch))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    struct Mixed;

    impl Entries<u32> for Mixed {
        fn hash(&self, entry: &u32) -> u64 {
            crate::key::KeyHasher::new([1, 2, 3, 4]).hash(&entry.to_le_bytes())
        }

        fn prefetch(&self, _: &u32) {}
    }

    fn find(table: &Table<u32>, entry: u32) -> Option<Place> {
        table.find(Mixed.hash(&entry), |found| *found == entry)
    }

    fn toggle(table: &mut Table<u32>, entry: u32) {
        match find(table, entry) {
            Some(place) => assert_eq!(table.remove(Mixed.hash(&entry), place, &Mixed), entry),
            None => _ = table.insert(Mixed.hash(&entry), entry, &Mixed),
        }
    }

    #[test]
    fn it_grows_in_small_dense_segments_and_shrinks_to_nothing() {
        let mut table = Table::default();
        (0..50_000).for_each(|entry| toggle(&mut table, entry));
        assert_eq!(table.len(), 50_000);
        assert!((0..60_000).all(|entry| find(&table, entry).is_some() == (entry < 50_000)));
        assert!(table.segments().iter().all(|segment| segment.buckets.len() <= 80));
        let buckets =
            |table: &Table<u32>| table.segments().iter().map(|segment| segment.buckets.len()).sum::<usize>();
        assert!(buckets(&table) * 64 < 50_000 * 9);
        (1_000..50_000).for_each(|entry| toggle(&mut table, entry));
        assert!(buckets(&table) * 64 < 1_000 * 30);
        (0..1_000).for_each(|entry| toggle(&mut table, entry));
        assert_eq!((table.len(), buckets(&table)), (0, 0));
    }

    #[test]
    fn a_scan_visits_each_lasting_entry_once_while_the_table_grows_and_shrinks() {
        for wanted in [1, 1_000] {
            let mut table = Table::default();
            (0..900).for_each(|entry| toggle(&mut table, entry));
            let (mut seen, mut cursor, mut steps) = (BTreeSet::new(), Some(0), 0);
            while let Some(at) = cursor {
                cursor = table.scan(at, wanted, &Mixed, |entry| assert!(seen.insert(*entry)));
                if steps % 7 == 0 {
                    (1_000..6_000).for_each(|entry| toggle(&mut table, entry));
                }
                steps += 1;
            }
            assert!(steps > 2 && (0..900).all(|entry| seen.contains(&entry)));
        }
    }
}
