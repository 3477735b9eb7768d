//! One node of a tree: its records or keys, which lie end to end, and its children.

use std::ops::Range;
use std::sync::Arc;

use super::{Child, MAX_LEAF_BYTES, MAX_RECORDS, Node};
use crate::collections::pack;
use crate::memory::prefetch;

impl Node {
    #[inline]
    pub(super) fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    #[inline]
    pub(super) fn record(&self, index: usize) -> &[u8] {
        &self.bytes[self.start(index)..self.ends[index] as usize]
    }

    /// A search would otherwise wait for one line after another.
    #[inline]
    pub(super) fn prefetch(&self) {
        self.ends.iter().step_by(16).for_each(|end| prefetch::read(end));
        self.bytes.iter().step_by(64).take(MAX_LEAF_BYTES / 64).for_each(|byte| prefetch::read(byte));
        self.children.iter().step_by(64 / size_of::<Child>()).for_each(|child| prefetch::read(child));
    }

    #[inline]
    pub(super) fn search(&self, mut low: usize, is_before: impl Fn(usize) -> bool) -> usize {
        let mut high = self.ends.len();
        while low < high {
            let middle = (low + high) / 2;
            (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// The child that holds `rank` of this branch's `len`, and the rank within it.
    #[inline]
    pub(super) fn locate(&self, mut rank: usize, len: usize) -> (usize, usize) {
        if rank < len / 2 {
            let mut index = 0;
            while rank >= self.children[index].len {
                (rank, index) = (rank - self.children[index].len, index + 1);
            }
            return (index, rank);
        }
        let (mut index, mut start) = (self.children.len(), len);
        while rank < start {
            (index, start) = (index - 1, start - self.children[index - 1].len);
        }
        (index, rank - start)
    }

    /// Puts one record in place of some.
    #[inline]
    pub(super) fn put(&mut self, replaced: Range<usize>, parts: &[&[u8]]) {
        let (index, size) = (replaced.start, parts.iter().map(|part| part.len()).sum::<usize>());
        let span = self.start(index)..self.start(replaced.end);
        pack::reserve_snugly(&mut self.bytes, size.saturating_sub(span.len()));
        let mut gap = pack::resize_span(&mut self.bytes, span.clone(), size);
        for part in parts {
            gap.split_off_mut(..part.len()).expect("the gap was measured").copy_from_slice(part);
        }
        if replaced.is_empty() {
            self.ends.insert(index, span.end as u32);
        }
        let growth = (size as u32).wrapping_sub(span.len() as u32);
        self.ends[index..].iter_mut().for_each(|end| *end = end.wrapping_add(growth));
    }

    #[inline]
    pub(super) fn cut(&mut self, records: Range<usize>) {
        let span = self.start(records.start)..self.start(records.end);
        self.ends[records.end..].iter_mut().for_each(|end| *end -= span.len() as u32);
        self.ends.drain(records);
        self.bytes.drain(span);
        if self.bytes.capacity() > 2 * self.bytes.len().max(MAX_LEAF_BYTES) {
            self.bytes.shrink_to_fit();
        }
    }

    pub(super) fn split_off(&mut self, index: usize) -> Self {
        let start = self.start(index);
        let ends = self.ends.drain(index..).map(|end| end - start as u32).collect();
        let children = self.children.split_off(index.min(self.children.len()));
        let upper = Self { bytes: self.bytes.split_off(start), ends, children };
        self.bytes.shrink_to_fit();
        self.ends.shrink_to(MAX_RECORDS);
        upper
    }

    pub(super) fn adopt(&mut self, index: usize, child: Child, key_len: usize) {
        self.put(index..index, &[]);
        self.children.insert(index, child);
        self.renew_key(index, key_len);
    }

    pub(super) fn disown(&mut self, index: usize) -> Child {
        self.cut(index..index + 1);
        self.children.remove(index)
    }

    #[inline]
    pub(super) fn renew_key(&mut self, index: usize, key_len: usize) {
        if key_len > 0 {
            let first = self.children[index].node.record(0);
            let key = smallvec::SmallVec::<u8, 64>::from(&first[..first.len().min(key_len)]);
            self.put(index..index + 1, &[&key]);
        }
    }

    /// Joins a child that has become small to a neighbour, if that leaves room.
    pub(super) fn merge_if_small(&mut self, index: usize) {
        let load = |child: &Child| match child.node.children.len() {
            0 => (child.len * MAX_LEAF_BYTES / MAX_RECORDS).max(child.bytes),
            children => children * MAX_LEAF_BYTES / MAX_RECORDS,
        };
        if self.children.get(index).is_none_or(|child| load(child) > MAX_LEAF_BYTES / 4) {
            return;
        }
        let fits = |&left: &usize| {
            self.children
                .get(left..left + 2)
                .is_some_and(|pair| load(&pair[0]) + load(&pair[1]) <= MAX_LEAF_BYTES * 7 / 8)
        };
        let Some(left) = (index.saturating_sub(1)..=index).find(fits) else { return };
        let (right, left) = (self.disown(left + 1), &mut self.children[left]);
        (left.len, left.bytes) = (left.len + right.len, left.bytes + right.bytes);
        let node = Arc::make_mut(&mut left.node);
        let start = node.bytes.len() as u32;
        node.ends.extend(right.node.ends.iter().map(|end| start + end));
        node.bytes.reserve_exact(right.node.bytes.len());
        node.bytes.extend_from_slice(&right.node.bytes);
        node.children.extend_from_slice(&right.node.children);
    }
}
