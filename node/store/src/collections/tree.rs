//! A sequence of byte strings in a B-tree that finds them by rank. Cloning one shares its nodes,
//! which are copied only when a shared one is written.
//!
//! A leaf holds its records end to end. A branch holds each child's size, and the start of each
//! child's first record, so a caller that keeps its records sorted can also search them.

mod node;
mod search;

use std::ops::Range;
use std::sync::Arc;

pub use search::{Query, Ranks, Search};

use super::pack;
use crate::memory::prefetch;

const MAX_RECORDS: usize = 64;
const MAX_LEAF_BYTES: usize = 4 << 10;
const RECORD_OVERHEAD_BYTES: usize = 8;

/// The key length of a tree that is sorted by whole records. Branches keep this much of a record.
pub const WHOLE: usize = 256;

#[derive(Clone, Debug)]
pub struct Tree {
    root: Child,
    key_len: usize,
}

#[derive(Clone, Debug, Default)]
struct Child {
    len: usize,
    bytes: usize,
    node: Arc<Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// A leaf's records, or a key for each child.
    bytes: Vec<u8>,
    ends: Vec<u32>,
    children: Vec<Child>,
}

impl Tree {
    /// Searches will look at the first `key_len` bytes of a record, or with [`WHOLE`] at all of it.
    pub fn new(key_len: usize) -> Self {
        Self { root: Child::default(), key_len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.root.len
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        size_of::<Node>() + self.root.bytes + self.root.bytes / 8 + self.root.len * RECORD_OVERHEAD_BYTES
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.root.bytes
    }

    /// A leaf is three.
    pub fn allocations(&self) -> usize {
        3 * (self.len() / MAX_RECORDS).max(self.root.bytes / MAX_LEAF_BYTES).min(self.len())
    }

    pub fn shed(&mut self, allocations: usize) {
        let records = (self.len() * allocations).div_ceil(self.allocations().max(1));
        self.remove(self.len().saturating_sub(records)..self.len());
    }

    /// Gets records by rank, quickly while the ranks are near each other.
    #[inline]
    pub fn reader<'a>(&'a self) -> impl FnMut(usize) -> &'a [u8] + Clone {
        let (mut leaf, mut ranks) = (&*self.root.node, 0..0);
        move |rank| {
            if !ranks.contains(&rank) {
                let index;
                (leaf, index) = self.root.leaf_at(rank);
                ranks = rank - index..rank - index + leaf.ends.len();
            }
            leaf.record(rank - ranks.start)
        }
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        ranks.map(self.reader())
    }

    /// How many records come before the first that is not `is_before`, for several searches at once.
    /// They go down in step, so that their cache misses overlap.
    #[inline]
    pub fn partition_points<const N: usize>(&self, is_before: [impl Fn(&[u8]) -> bool; N]) -> [usize; N] {
        let (mut nodes, mut ranks) = ([&*self.root.node; N], [0; N]);
        while nodes.iter().any(|node| !node.children.is_empty()) {
            for ((node, rank), is_before) in nodes.iter_mut().zip(&mut ranks).zip(&is_before) {
                if node.children.is_empty() {
                    continue;
                }
                let index = node.search(1, |index| match node.record(index) {
                    key if key.len() == WHOLE => is_before(node.children[index].first()),
                    key => is_before(key),
                }) - 1;
                let next = &*node.children[index].node;
                prefetch::read(next);
                prefetch::read(std::ptr::from_ref(next).wrapping_add(1).wrapping_byte_sub(1));
                *rank += node.children[..index].iter().map(|child| child.len).sum::<usize>();
                *node = next;
            }
            nodes.iter().for_each(|node| node.prefetch());
        }
        std::array::from_fn(|at| {
            ranks[at] + nodes[at].search(0, |index| is_before[at](nodes[at].record(index)))
        })
    }

    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        self.partition_points([is_before])[0]
    }

    /// Inserts one record, made of `parts`.
    pub fn insert(&mut self, rank: usize, parts: &[&[u8]]) {
        assert!(rank <= self.len());
        if let Some(sibling) = self.root.insert(rank, parts, self.key_len) {
            let mut node = Node::default();
            node.adopt(0, std::mem::take(&mut self.root), self.key_len);
            node.adopt(1, sibling, self.key_len);
            self.root = Child::new(node);
        }
    }

    pub fn push(&mut self, record: &[u8]) {
        self.insert(self.len(), &[record]);
    }

    /// Like [`Tree::push`] for a log, whose leaves will fill. `write` adds at most `room` bytes.
    #[inline]
    pub fn append(&mut self, room: usize, write: impl Fn(&mut Vec<u8>)) {
        if self.root.append(room, false, &write).is_none() {
            let mut record = Vec::with_capacity(room);
            write(&mut record);
            self.push(&record);
        }
    }

    /// What searches look at must stay the same.
    pub fn record_mut(&mut self, mut rank: usize) -> &mut [u8] {
        let mut child = &mut self.root;
        loop {
            let (len, node) = (child.len, Arc::make_mut(&mut child.node));
            if node.children.is_empty() {
                let span = node.start(rank)..node.start(rank + 1);
                return &mut node.bytes[span];
            }
            let index;
            (index, rank) = node.locate(rank, len);
            child = &mut node.children[index];
        }
    }

    pub fn remove(&mut self, ranks: Range<usize>) {
        assert!(ranks.end <= self.len());
        if !ranks.is_empty() {
            self.root.remove(ranks, self.key_len);
        }
        while let [only] = &self.root.node.children[..] {
            self.root = only.clone();
        }
    }

    /// Like [`Tree::remove`], but frees nothing: the records stay in the tree that it returns.
    pub fn cut_out(&mut self, ranks: Range<usize>) -> Self {
        let mut cut = self.clone();
        cut.remove(ranks.end..cut.len());
        cut.remove(0..ranks.start);
        self.remove(ranks);
        cut
    }

    /// Appends records from `rank` on as a pack of about `bytes`, and returns the next rank, if any.
    pub fn write_pack(&self, mut rank: usize, bytes: usize, out: &mut Vec<u8>) -> Option<usize> {
        let (mut read, limit) = (self.reader(), out.len() + bytes);
        while rank < self.len() && out.len() < limit {
            pack::push(out, read(rank));
            rank += 1;
        }
        (rank < self.len()).then_some(rank)
    }
}

impl Child {
    fn new(node: Node) -> Self {
        let (len, bytes) = match &node.children[..] {
            [] => (node.ends.len(), node.bytes.len()),
            children => {
                children.iter().fold((0, 0), |(len, bytes), child| (len + child.len, bytes + child.bytes))
            }
        };
        Self { len, bytes, node: Arc::new(node) }
    }

    fn first(&self) -> &[u8] {
        self.leaf_at(0).0.record(0)
    }

    #[inline]
    fn leaf_at(&self, mut rank: usize) -> (&Node, usize) {
        let mut child = self;
        while !child.node.children.is_empty() {
            let index;
            (index, rank) = child.node.locate(rank, child.len);
            child = &child.node.children[index];
        }
        (&child.node, rank)
    }

    /// Returns the record's size, unless the last leaf may lack room. One that follows a full leaf
    /// grows to its full size at once.
    #[inline]
    fn append(&mut self, room: usize, has_sibling: bool, write: &impl Fn(&mut Vec<u8>)) -> Option<usize> {
        let node = Arc::make_mut(&mut self.node);
        let size = match node.children.last_mut() {
            Some(last) => last.append(room, true, write)?,
            None if self.len == MAX_RECORDS || self.bytes + room > MAX_LEAF_BYTES => return None,
            None => {
                if has_sibling && node.bytes.capacity() - self.bytes < room {
                    let full = (self.bytes * MAX_RECORDS / self.len.max(1) + room).min(MAX_LEAF_BYTES);
                    node.bytes.reserve_exact(full - self.bytes);
                }
                node.ends.reserve_exact(if has_sibling { MAX_RECORDS - self.len } else { 0 });
                pack::reserve_snugly(&mut node.bytes, room);
                write(&mut node.bytes);
                node.ends.push(node.bytes.len() as u32);
                node.bytes.len() - self.bytes
            }
        };
        (self.len, self.bytes) = (self.len + 1, self.bytes + size);
        Some(size)
    }

    /// Returns a new right-hand sibling if it had to split.
    fn insert(&mut self, rank: usize, parts: &[&[u8]], key_len: usize) -> Option<Self> {
        let size = parts.iter().map(|part| part.len()).sum::<usize>();
        let is_leaf = self.node.children.is_empty();
        let is_full =
            is_leaf && self.len > 0 && (self.len == MAX_RECORDS || self.bytes + size > MAX_LEAF_BYTES);
        // A new leaf at the end leaves the others full, as queues and logs want.
        if is_full && (rank == 0 || rank == self.len) {
            let mut leaf = Node::default();
            leaf.bytes.reserve(if size < MAX_LEAF_BYTES / 16 { 16 * size } else { size });
            leaf.put(0..0, parts);
            return Some(if rank == 0 { std::mem::replace(self, Self::new(leaf)) } else { Self::new(leaf) });
        }
        let node = Arc::make_mut(&mut self.node);
        if is_leaf {
            node.put(rank..rank, parts);
        } else {
            // A record between two children joins the left one, so the right one's key stays true.
            let (index, within) = rank.checked_sub(1).map_or((0, 0), |before| {
                let (index, within) = node.locate(before, self.len);
                (index, within + 1)
            });
            if let Some(sibling) = node.children[index].insert(within, parts, key_len) {
                node.adopt(index + 1, sibling, key_len);
            }
            if within == 0 {
                node.renew_key(index, key_len);
            }
        }
        (self.len, self.bytes) = (self.len + 1, self.bytes + size);
        (is_full || node.children.len() > MAX_RECORDS).then(|| {
            let upper = Self::new(node.split_off(node.ends.len() / 2));
            (self.len, self.bytes) = (self.len - upper.len, self.bytes - upper.bytes);
            upper
        })
    }

    fn remove(&mut self, ranks: Range<usize>, key_len: usize) {
        let node = Arc::make_mut(&mut self.node);
        if node.children.is_empty() {
            node.cut(ranks.clone());
            (self.len, self.bytes) = (node.ends.len(), node.bytes.len());
            return;
        }
        let ((first, mut start), mut left) = (node.locate(ranks.start, self.len), ranks.len());
        let mut index = first;
        while left > 0 {
            let child = &mut node.children[index];
            let taken = left.min(child.len - start);
            self.bytes -= child.bytes;
            if taken == child.len {
                node.disown(index);
            } else {
                child.remove(start..start + taken, key_len);
                self.bytes += child.bytes;
                if start == 0 {
                    node.renew_key(index, key_len);
                }
                index += 1;
            }
            (left, start) = (left - taken, 0);
        }
        self.len -= ranks.len();
        node.merge_if_small(first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_holds(tree: &Tree, model: &[Vec<u8>]) {
        assert!(
            tree.range(0..tree.len()).eq(model) && tree.range(0..tree.len()).rev().eq(model.iter().rev())
        );
        assert_eq!(tree.root.bytes, model.iter().map(Vec::len).sum());
    }

    fn height(child: &Child) -> usize {
        1 + child.node.children.first().map_or(0, height)
    }

    #[test]
    fn it_behaves_like_a_sorted_vector_and_leaves_earlier_copies_alone() {
        let (mut tree, mut model) = (Tree::new(WHOLE), Vec::<Vec<u8>>::new());
        let (mut random, mut tallest) = (fastrand::Rng::with_seed(1), 0);
        for removing in [0, 30, 50, 90, 10, 100] {
            let (frozen, before) = (tree.clone(), model.clone());
            for _ in 0..12_000 {
                let padding = [0, 0, 0, 40, WHOLE, 5000][random.usize(..51) / 10];
                let record = [vec![b'5'; padding], random.u32(..).to_string().into()].concat();
                let rank = tree.partition_point(|other| *other < record[..]);
                assert_eq!(rank, model.partition_point(|other| *other < record));
                if random.u32(..100) >= removing {
                    tree.insert(rank, &[&record[..1], &record[1..]]);
                    model.insert(rank, record);
                } else {
                    let count = if random.u32(..500) == 0 { random.usize(..400) } else { 1 };
                    let start = random.usize(..=model.len());
                    let ranks = start..model.len().min(start + count);
                    tree.remove(ranks.clone());
                    model.drain(ranks);
                }
            }
            assert_holds(&tree, &model);
            assert_holds(&frozen, &before);
            tallest = tallest.max(height(&tree.root));
        }
        tree.remove(tree.len().min(1)..tree.len());
        assert!(tallest > 2 && height(&tree.root) == 1);
    }

    #[test]
    fn pushing_at_either_end_fills_every_leaf() {
        let mut tree = Tree::new(0);
        for number in 0..32 * MAX_RECORDS {
            tree.insert(if number % 2 == 0 { 0 } else { tree.len() }, &[b"job"]);
        }
        assert!(tree.root.node.children.len() <= 33);
    }
}
