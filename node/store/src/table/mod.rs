//! A hash table of 4-byte entries that never takes a large step.
//!
//! The top 32 bits of a hash are the entry's *position*. A table is one segment until that holds
//! 576 entries, and from then on a directory of segments that each cover a range of positions and
//! split in two when they fill. Growing or shrinking rebuilds one segment.
//!
//! A cursor is a position. Entries are visited in ranges of positions, which no resize changes, so
//! an entry that stays in the table throughout a scan is visited exactly once.

mod bucket;
mod directory;
mod segment;

pub use directory::{Directory, MAX_DEPTH};
pub use segment::Segment;

use crate::clock::Deadline;

const SPLIT_AT: u32 = 576;

/// What the table needs to know about its entries in order to move them.
pub trait Entries<T> {
    fn hash(&self, entry: &T) -> u64;
    /// Called on many entries before they are hashed or visited.
    fn prefetch(&self, entry: &T);
    /// When the entry next needs a sweep.
    fn due(&self, _: &T) -> Deadline {
        Deadline::MAX
    }
}

#[inline]
pub fn position(hash: u64) -> u32 {
    (hash >> 32) as u32
}

/// Where an entry stands, until the table next gains or loses one.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    segment: u32,
    bucket: u32,
    way: u8,
}

impl Place {
    #[inline]
    fn new(segment: usize, bucket: usize, way: usize) -> Self {
        Self { segment: segment as u32, bucket: bucket as u32, way: way as u8 }
    }
}

/// A bucket, by its segment's number and its own. After a resize it is merely near the old one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spot(usize, usize);

pub struct Table<T>(Shape<T>);

enum Shape<T> {
    One(Segment<T>),
    Many(Box<Many<T>>),
}

struct Many<T> {
    directory: Directory<Segment<T>>,
    /// For each segment, a bound below its buckets' own.
    dues: Vec<Deadline>,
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
            Shape::Many(many) => many.len,
        }
    }

    #[inline]
    pub fn segment_at(&self, position: u32) -> (usize, &Segment<T>) {
        match &self.0 {
            Shape::One(segment) => (0, segment),
            Shape::Many(many) => {
                let number = many.directory.number_at(position);
                (number, &many.directory.parts[number])
            }
        }
    }

    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(&T) -> bool) -> Option<Place> {
        self.find_map(hash, |entry| is_match(entry).then_some(())).map(|(place, ())| place)
    }

    #[inline(always)]
    pub fn find_map<'a, R>(&'a self, hash: u64, check: impl Fn(&'a T) -> Option<R>) -> Option<(Place, R)> {
        let (number, segment) = self.segment_at(position(hash));
        let (bucket, way, found) = segment.find(hash, check)?;
        Some((Place::new(number, bucket, way), found))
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
        if let Shape::Many(many) = &mut self.0 {
            many.len += 1;
        }
        let (number, _) = self.segment_at(position(hash));
        let (bucket, way) = self.segments_mut()[number].add(hash, entry);
        Place::new(number, bucket, way)
    }

    pub fn remove(&mut self, hash: u64, place: Place, entries: &impl Entries<T>) -> T {
        let segment = &mut self.segments_mut()[place.segment as usize];
        let entry = segment.take(hash, place.bucket as usize, usize::from(place.way));
        if segment.is_sparse() {
            segment.rebuild(segment.len as usize * 3 / 2, entries);
        }
        if let Shape::Many(many) = &mut self.0 {
            many.len -= 1;
            if many.len == 0 {
                *self = Self::default();
            }
        }
        entry
    }

    /// Makes a sweep look at an entry by `due`. Returns whether that lowered its bucket's bound.
    #[inline]
    pub fn note_due(&mut self, place: Place, due: Deadline) -> bool {
        let bucket = &mut self.segments_mut()[place.segment as usize].buckets[place.bucket as usize];
        if due >= bucket.due {
            return false;
        }
        bucket.due = due;
        if let Shape::Many(many) = &mut self.0 {
            many.dues[place.segment as usize] = many.dues[place.segment as usize].min(due);
        }
        true
    }

    /// Sweeps the first due segment from number `from` on, and returns where to go on. Lowers
    /// `earliest` to the bounds of the segments that it has passed.
    pub fn sweep(
        &mut self,
        from: usize,
        horizon: Deadline,
        earliest: &mut Deadline,
        entries: &impl Entries<T>,
        visit: impl FnMut(&T) -> bool,
    ) -> Option<usize> {
        let many = match &mut self.0 {
            Shape::Many(many) => many,
            Shape::One(only) => {
                *earliest = only.sweep(horizon, entries, visit).min(*earliest);
                return None;
            }
        };
        for (number, due) in many.dues.iter_mut().enumerate().skip(from) {
            if *due <= horizon {
                *due = many.directory.parts[number].sweep(horizon, entries, visit);
                *earliest = (*due).min(*earliest);
                return Some(number + 1);
            }
            *earliest = (*due).min(*earliest);
        }
        None
    }

    /// The entries of up to `count` buckets of one segment from `spot` on, and where to go on. With
    /// `only_due`, it passes over buckets in which nothing is ever due.
    pub fn stretch(
        &self,
        Spot(segment, first): Spot,
        count: usize,
        only_due: bool,
    ) -> (impl Iterator<Item = &T> + Clone, Option<Spot>) {
        let rest =
            self.segments().get(segment).and_then(|segment| segment.buckets.get(first..)).unwrap_or_default();
        let is_wanted = move |bucket: &&bucket::Bucket<T>| !only_due || bucket.due != Deadline::MAX;
        let end =
            rest.iter().enumerate().filter(|(_, bucket)| is_wanted(bucket)).nth(count).map(|(end, _)| end);
        let buckets = rest[..end.unwrap_or(rest.len())].iter().filter(is_wanted);
        let next_segment = (segment + 1 < self.segments().len()).then_some(Spot(segment + 1, 0));
        (
            buckets.flat_map(|bucket| bucket.entries.iter().flatten()),
            end.map(|end| Spot(segment, first + end)).or(next_segment),
        )
    }

    /// One step of [`Segment::scan`].
    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        wanted: usize,
        entries: &impl Entries<T>,
        visit: impl FnMut(&'a T),
    ) -> Option<u32> {
        self.segment_at(cursor).1.scan(cursor, wanted, entries, visit)
    }

    /// Takes a table apart a segment at a time.
    pub fn into_remains(self) -> Remains<T> {
        Remains(match self.0 {
            Shape::One(segment) => [segment].into(),
            Shape::Many(many) => many.directory.parts,
        })
    }

    #[inline]
    pub fn segments(&self) -> &[Segment<T>] {
        match &self.0 {
            Shape::One(segment) => std::slice::from_ref(segment),
            Shape::Many(many) => &many.directory.parts,
        }
    }

    #[inline]
    pub fn segments_mut(&mut self) -> &mut [Segment<T>] {
        match &mut self.0 {
            Shape::One(segment) => std::slice::from_mut(segment),
            Shape::Many(many) => &mut many.directory.parts,
        }
    }

    #[cold]
    fn make_room(&mut self, position: u32, entries: &impl Entries<T>) {
        let (number, _) = self.segment_at(position);
        let segment = &mut self.segments_mut()[number];
        let len = segment.len as usize;
        if segment.len < SPLIT_AT || segment.depth == MAX_DEPTH {
            // While a segment is tiny its size hardly counts, and each rebuild saved does.
            return segment.rebuild(if len < 72 { 2 * len + 1 } else { len + len / 3 }, entries);
        }
        let mut many = match std::mem::take(self).0 {
            Shape::One(only) => {
                let dues = only.buckets.iter().map(|bucket| bucket.due).min().into_iter().collect();
                Box::new(Many { directory: Directory::new(only), dues, len })
            }
            Shape::Many(many) => many,
        };
        let upper = many.directory.parts[number].split(entries);
        let depth = upper.depth;
        many.directory.add_upper(position, upper, depth);
        many.dues.push(many.dues[number]);
        self.0 = Shape::Many(many);
    }
}

/// The segments of a table that is no longer searched.
pub struct Remains<T>(smallvec::SmallVec<Segment<T>, 1>);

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

        fn due(&self, entry: &u32) -> Deadline {
            (*entry).into()
        }
    }

    fn find(table: &Table<u32>, entry: u32) -> Option<Place> {
        table.find(Mixed.hash(&entry), |found| *found == entry)
    }

    fn toggle(table: &mut Table<u32>, entry: u32) {
        match find(table, entry) {
            Some(place) => assert_eq!(table.remove(Mixed.hash(&entry), place, &Mixed), entry),
            None => {
                let place = table.insert(Mixed.hash(&entry), entry, &Mixed);
                table.note_due(place, entry.into());
            }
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
        assert!(buckets(&table) * 64 < 50_000 * 10);
        (1_000..50_000).for_each(|entry| toggle(&mut table, entry));
        assert!(buckets(&table) * 64 < 1_000 * 32);
        (0..1_000).for_each(|entry| toggle(&mut table, entry));
        assert_eq!((table.len(), buckets(&table)), (0, 0));
    }

    #[test]
    fn a_sweep_finds_the_due_entries_and_looks_at_few_others() {
        struct Counting(std::cell::Cell<usize>);
        impl Entries<u32> for Counting {
            fn hash(&self, entry: &u32) -> u64 {
                Mixed.hash(entry)
            }

            fn prefetch(&self, _: &u32) {
                self.0.update(|loaded| loaded + 1);
            }

            fn due(&self, entry: &u32) -> Deadline {
                Mixed.due(entry)
            }
        }
        let (mut table, loaded, mut due) = (Table::default(), Counting(0.into()), BTreeSet::new());
        (0..50_000).for_each(|entry| toggle(&mut table, entry));
        let (mut cursor, mut earliest) = (Some(0), Deadline::MAX);
        while let Some(at) = cursor {
            cursor = table.sweep(at, 19, &mut earliest, &loaded, |entry| due.insert(*entry));
        }
        assert_eq!((due, earliest), ((0..20).collect(), 20));
        assert!(loaded.0.get() <= 20 * bucket::WAYS);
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
