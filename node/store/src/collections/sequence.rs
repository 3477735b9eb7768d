//! What lists and sorted sets share: records that are found by rank.

use std::ops::Range;

use either::Either;
use smallvec::SmallVec;

use super::pack::{self, Pack};
use super::tree::Tree;
use super::{Collection, Edit, Parts, View};

pub trait Sequence: Collection {
    fn tree(&self) -> &Tree;
    fn tree_mut(&mut self) -> &mut Tree;
}

impl<'a, C: Sequence> View<'a, C> {
    #[inline]
    pub fn record_count(self) -> usize {
        match self {
            Self::Packed(pack) => pack.count(),
            Self::Large(large) => large.tree().len(),
        }
    }

    /// The ranks must be in range.
    #[inline]
    pub fn records(
        self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator {
        match self {
            Self::Packed(pack) => {
                let records: SmallVec<_, 8> = pack.skip(ranks.start).take(ranks.len()).collect();
                Either::Left(records.into_iter())
            }
            Self::Large(large) => Either::Right(large.tree().range(ranks)),
        }
    }

    /// How many records come before the first that is not `is_before`.
    #[inline]
    pub fn rank_where(self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Packed(pack) => pack.take_while(|record| is_before(record)).count(),
            Self::Large(large) => large.tree().partition_point(is_before),
        }
    }
}

impl<C: Sequence> Edit<'_, C> {
    #[inline]
    pub(super) fn insert_record(&mut self, rank: usize, parts: &[&[u8]]) {
        self.note(true);
        match self.parts(2 + parts.iter().map(|part| part.len()).sum::<usize>()) {
            Parts::Packed(pack) => {
                let offset = Pack(pack).offset(rank);
                pack::splice(pack, offset..offset, parts);
            }
            Parts::Large(large) => large.tree_mut().insert(rank, parts),
        }
    }

    #[inline]
    pub(super) fn remove_records(&mut self, ranks: Range<usize>) {
        if !self.note(!ranks.is_empty()) {
            return;
        }
        match self.parts(0) {
            Parts::Packed(pack) => {
                let start = Pack(pack).offset(ranks.start);
                pack.drain(start..start + Pack(&pack[start..]).offset(ranks.len()));
            }
            Parts::Large(large) => large.tree_mut().remove(ranks),
        }
    }
}
