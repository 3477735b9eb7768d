//! A map between byte strings, in pages that are copied only when a shared one is written.
//!
//! A page holds its records end to end, in the order they came, and a table segment of their
//! offsets. So a lookup touches two cache lines, a record costs about 11 bytes beside its own, and
//! no step is larger than one page.
//!
//! ```text
//! record: | state | key length | key | value length | value |     the value only if there is one
//! ```

use std::num::NonZeroU32;
use std::sync::Arc;

use super::pack::{self, Pack};
use crate::key::KeyHasher;
use crate::memory::prefetch;
use crate::table::{Directory, Entries, MAX_DEPTH, Segment, position};

const MAX_PAGE_RECORDS: usize = 2048;
const MAX_PAGE_BYTES: usize = 128 << 10;
/// A longer record has an allocation of its own, and its page holds only that one's number.
const MAX_RECORD_BYTES: usize = 4 << 10;
const RECORD_OVERHEAD_BYTES: usize = 14;
const PAGE_ALLOCATIONS: usize = 32;

const HAS_VALUE: u8 = 1;
const IS_APART: u8 = 2;
const IS_DEAD: u8 = 4;

pub type Pair<'a> = (&'a [u8], &'a [u8]);

#[derive(Clone, Debug)]
pub struct Dict {
    pages: Directory<Arc<Page>>,
    hasher: KeyHasher,
    len: usize,
    bytes: usize,
    moved: usize,
}

#[derive(Clone, Debug)]
struct Page {
    /// Each entry is the offset just past a record's state.
    index: Segment<NonZeroU32>,
    records: Vec<u8>,
    dead_bytes: usize,
    apart: Vec<Apart>,
}

#[derive(Clone, Debug, Default)]
struct Apart {
    bytes: Arc<Vec<u8>>,
    key_len: usize,
}

impl Dict {
    pub fn new(hasher: KeyHasher) -> Self {
        Self { pages: Directory::new(Arc::new(Page::new(0, 0))), hasher, len: 0, bytes: 0, moved: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        Self::footprint_of(self.len, self.bytes)
    }

    #[inline]
    pub fn footprint_of(len: usize, bytes: usize) -> usize {
        size_of::<Page>() + bytes + bytes / 8 + len * RECORD_OVERHEAD_BYTES
    }

    /// A full page counts as several, since returning its memory takes longer.
    pub fn allocations(&self) -> usize {
        self.pages.parts.len().saturating_sub(1) * PAGE_ALLOCATIONS
    }

    pub fn shed(&mut self, allocations: usize) {
        self.pages
            .parts
            .truncate(self.pages.parts.len().saturating_sub(allocations.div_ceil(PAGE_ALLOCATIONS)));
    }

    /// How many records it has moved to new pages. Pages fill evenly, so that work comes in waves.
    #[inline]
    pub fn moved(&self) -> usize {
        self.moved
    }

    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// Starts loading what a lookup needs: its bucket, or if that has been loaded, its record.
    #[inline]
    pub fn prefetch(&self, key: &[u8], has_bucket: bool) {
        let hash = self.hasher.hash(key);
        let page = self.page(position(hash));
        if !has_bucket {
            page.index.prefetch_bucket(hash);
        } else if let Ok(entry) = page.index.peek(hash, 0) {
            let record = page.records.as_ptr().wrapping_add(entry.get() as usize);
            [0, key.len() + 8].into_iter().for_each(|offset| prefetch::read(record.wrapping_add(offset)));
        }
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let hash = self.hasher.hash(key);
        self.page(position(hash)).find(hash, key).map(|(.., value)| value)
    }

    /// Returns whether the key is new.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        let hash = self.hasher.hash(key);
        let number = self.pages.number_at(position(hash));
        let page = Arc::make_mut(&mut self.pages.parts[number]);
        let old = page.find(hash, key).map(|(bucket, way, old)| (bucket, way, old.len()));
        if let Some((bucket, way, old_len)) = old {
            if old_len == value.len() && page.overwrite(bucket, way, value) {
                return false;
            }
            page.remove(hash, bucket, way);
            (self.len, self.bytes) = (self.len - 1, self.bytes - key.len() - old_len);
        }
        while self.page(position(hash)).is_full() {
            self.make_room(position(hash));
        }
        let number = self.pages.number_at(position(hash));
        Arc::make_mut(&mut self.pages.parts[number]).add(hash, key, value);
        (self.len, self.bytes) = (self.len + 1, self.bytes + key.len() + value.len());
        old.is_none()
    }

    /// Returns whether the key was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = self.hasher.hash(key);
        let number = self.pages.number_at(position(hash));
        let Some((bucket, way, value)) = self.pages.parts[number].find(hash, key) else { return false };
        (self.len, self.bytes) = (self.len - 1, self.bytes - key.len() - value.len());
        let page = Arc::make_mut(&mut self.pages.parts[number]);
        page.remove(hash, bucket, way);
        if page.is_wasteful() || page.index.is_sparse() {
            self.moved += page.index.len as usize;
            *page = page.rebuilt(page.index.depth, page.index.len as usize, &self.hasher, all);
        }
        // Pages never merge, so a dictionary that has lost nearly everything starts over.
        if self.pages.parts.len() > self.len.max(1) {
            let old = std::mem::replace(self, Self::new(self.hasher.derive(self.len as u64)));
            old.iter().for_each(|(key, value)| _ = self.insert(key, value));
        }
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> + Clone {
        self.pages.parts.iter().flat_map(|page| page.iter())
    }

    /// One page's records, and the number of the next page if there is one.
    pub fn page_records(&self, number: usize) -> (impl Iterator<Item = Pair<'_>>, Option<usize>) {
        (self.pages.parts[number].iter(), Some(number + 1).filter(|&next| next < self.pages.parts.len()))
    }

    /// One step of [`Segment::scan`].
    pub fn scan<'a>(&'a self, cursor: u32, wanted: usize, mut visit: impl FnMut(Pair<'a>)) -> Option<u32> {
        let page = self.page(cursor);
        if self.pages.parts.len() == 1 && cursor == 0 && self.len <= wanted {
            page.iter().for_each(visit);
            return None;
        }
        page.index.scan(cursor, wanted, &(page, &self.hasher), |entry| visit(page.pair(*entry)))
    }

    /// The dictionary must not be empty.
    pub fn pick(&self, random: &mut fastrand::Rng) -> Pair<'_> {
        assert!(self.len > 0);
        loop {
            let page = self.page(random.u32(..));
            if let Some(entry) = page.index.pick(random) {
                return page.pair(*entry);
            }
        }
    }

    #[inline]
    fn page(&self, position: u32) -> &Page {
        &self.pages.parts[self.pages.number_at(position)]
    }

    #[cold]
    fn make_room(&mut self, at: u32) {
        let (number, hasher) = (self.pages.number_at(at), &self.hasher);
        let page = &*self.pages.parts[number];
        let (len, depth) = (page.index.len as usize, page.index.depth);
        self.moved += len;
        let is_large =
            len >= MAX_PAGE_RECORDS || page.records.len() - page.dead_bytes > MAX_PAGE_BYTES * 3 / 4;
        if !is_large || depth == MAX_DEPTH {
            self.pages.parts[number] = Arc::new(page.rebuilt(depth, len, hasher, all));
            return;
        }
        let bit = (page.index.span() / 2) as u32;
        let [lower, upper] = [0, bit].map(|half| {
            Arc::new(page.rebuilt(depth + 1, len / 2, hasher, |hash| position(hash) & bit == half))
        });
        self.pages.parts[number] = lower;
        self.pages.add_upper(at, upper, depth + 1);
    }
}

impl Page {
    fn new(depth: u8, capacity: usize) -> Self {
        Self { index: Segment::new(depth, capacity), records: Vec::new(), dead_bytes: 0, apart: Vec::new() }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.index.is_full()
            || self.is_wasteful()
            || self.records.len() > MAX_PAGE_BYTES && self.index.depth < MAX_DEPTH
    }

    #[inline]
    fn is_wasteful(&self) -> bool {
        self.dead_bytes > self.records.len() / 3 + 256
    }

    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<(usize, usize, &[u8])> {
        self.index.find(hash, |entry| Some(self.pair(*entry)).filter(|pair| pair.0 == key).map(|pair| pair.1))
    }

    /// The state of the record at `start`, what stands for its key and value, and where it ends.
    #[inline]
    fn parse(&self, start: usize) -> (u8, Pair<'_>, usize) {
        let (state, mut rest) = (self.records[start], Pack(&self.records[start + 1..]));
        let key = rest.next().unwrap_or_default();
        let value = if state & HAS_VALUE != 0 { rest.next().unwrap_or_default() } else { &[] };
        (state, (key, value), self.records.len() - rest.0.len())
    }

    #[inline]
    fn pair(&self, entry: NonZeroU32) -> Pair<'_> {
        let (state, stored, _) = self.parse(entry.get() as usize - 1);
        self.resolve(state, stored)
    }

    #[inline]
    fn resolve<'a>(&'a self, state: u8, stored: Pair<'a>) -> Pair<'a> {
        if state & IS_APART == 0 {
            return stored;
        }
        let apart = &self.apart[apart_number(stored)];
        apart.bytes.split_at(apart.key_len)
    }

    #[inline]
    fn live(&self) -> impl Iterator<Item = (u8, Pair<'_>)> + Clone {
        let mut next = 0;
        let records = std::iter::from_fn(move || {
            let (state, stored, end) = (next < self.records.len()).then(|| self.parse(next))?;
            next = end;
            Some((state, stored))
        });
        records.filter(|(state, _)| state & IS_DEAD == 0)
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = Pair<'_>> + Clone {
        self.live().map(|(state, stored)| self.resolve(state, stored))
    }

    /// The index must have room.
    fn add(&mut self, hash: u64, key: &[u8], value: &[u8]) {
        if key.len() + value.len() > MAX_RECORD_BYTES {
            return self.add_apart(hash, Apart { bytes: [key, value].concat().into(), key_len: key.len() });
        }
        self.append(hash, if value.is_empty() { 0 } else { HAS_VALUE }, (key, value));
    }

    fn add_apart(&mut self, hash: u64, apart: Apart) {
        self.append(hash, IS_APART, (&(self.apart.len() as u32).to_le_bytes(), &[]));
        self.apart.push(apart);
    }

    #[inline]
    fn append(&mut self, hash: u64, state: u8, (key, value): Pair<'_>) {
        pack::reserve_snugly(&mut self.records, 5 + key.len() + value.len());
        self.records.push(state);
        self.index.add(hash, NonZeroU32::new(self.records.len() as u32).expect("it holds the state"));
        pack::push(&mut self.records, key);
        if state & HAS_VALUE != 0 {
            pack::push(&mut self.records, value);
        }
    }

    /// Replaces a value with one as long. Returns false if the record is apart.
    #[inline]
    fn overwrite(&mut self, bucket: usize, way: usize, value: &[u8]) -> bool {
        let entry = self.index.buckets[bucket].entries[way].expect("it was just found");
        let (state, _, end) = self.parse(entry.get() as usize - 1);
        if state & IS_APART == 0 {
            self.records[end - value.len()..end].copy_from_slice(value);
        }
        state & IS_APART == 0
    }

    fn remove(&mut self, hash: u64, bucket: usize, way: usize) {
        let start = self.index.take(hash, bucket, way).get() as usize - 1;
        let (state, stored, end) = self.parse(start);
        if state & IS_APART != 0 {
            let number = apart_number(stored);
            self.apart[number] = Apart::default();
        }
        self.records[start] |= IS_DEAD;
        self.dead_bytes += end - start;
    }

    /// A page of the live records whose hash is `wanted`, with room for about `len` and a third more.
    fn rebuilt(&self, depth: u8, len: usize, hasher: &KeyHasher, wanted: impl Fn(u64) -> bool) -> Self {
        let mut page = Self::new(depth, len + len / 3 + 8);
        page.records.reserve_exact((self.records.len() - self.dead_bytes) >> (depth - self.index.depth));
        for (state, stored) in self.live() {
            let hash = hasher.hash(self.resolve(state, stored).0);
            if !wanted(hash) {
                continue;
            }
            if page.index.is_full() {
                page = page.rebuilt(depth, page.index.len as usize, hasher, all);
            }
            match state & IS_APART {
                0 => page.append(hash, state, stored),
                _ => page.add_apart(hash, self.apart[apart_number(stored)].clone()),
            }
        }
        page
    }
}

fn all(_: u64) -> bool {
    true
}

fn apart_number((number, _): Pair<'_>) -> usize {
    u32::from_le_bytes(number.try_into().expect("a number stands for the key")) as usize
}

impl Entries<NonZeroU32> for (&Page, &KeyHasher) {
    fn hash(&self, entry: &NonZeroU32) -> u64 {
        self.1.hash(self.0.pair(*entry).0)
    }

    fn prefetch(&self, entry: &NonZeroU32) {
        prefetch::read(self.0.records.as_ptr().wrapping_add(entry.get() as usize));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    fn assert_holds(dict: &Dict, model: &Model) {
        let own = |(key, value): Pair<'_>| (key.to_vec(), value.to_vec());
        let (mut scanned, mut cursor) = (Vec::new(), Some(0));
        while let Some(at) = cursor {
            cursor = dict.scan(at, 100, |pair| scanned.push(own(pair)));
        }
        assert_eq!([dict.len(), dict.iter().count(), scanned.len()], [model.len(); 3]);
        assert!(dict.iter().map(own).collect::<Model>() == *model && Model::from_iter(scanned) == *model);
        assert_eq!(dict.bytes, model.iter().map(|(key, value)| key.len() + value.len()).sum());
    }

    #[test]
    fn it_behaves_like_a_map_as_it_grows_and_shrinks_and_leaves_earlier_copies_alone() {
        let (mut dict, mut model) = (Dict::new(KeyHasher::new([7; 4])), Model::new());
        let (mut random, mut most_pages) = (fastrand::Rng::with_seed(1), 0);
        for removing in [10, 50, 100, 100, 100, 30] {
            let (frozen, before) = (dict.clone(), model.clone());
            for step in 0..40_000 {
                let key = random.u32(..12_000).to_string().into_bytes();
                assert_eq!(dict.get(&key), model.get(&key).map(|value| &value[..]));
                if random.u32(..100) < removing {
                    assert_eq!(dict.remove(&key), model.remove(&key).is_some());
                } else {
                    let value =
                        vec![step as u8; [0, 8, 8, random.usize(..300), 4090][random.usize(..41) / 10]];
                    assert_eq!(dict.insert(&key, &value), model.insert(key, value).is_none());
                }
            }
            assert_holds(&dict, &model);
            assert_holds(&frozen, &before);
            assert!(model.is_empty() || model.contains_key(dict.pick(&mut random).0));
            assert!(dict.pages.parts.iter().all(|page| page.records.len() < 2 * MAX_PAGE_BYTES));
            assert!(dict.pages.parts.len() <= model.len().max(1));
            most_pages = most_pages.max(dict.pages.parts.len());
        }
        assert!(most_pages > 8);
    }
}
