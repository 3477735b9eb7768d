//! Sorted sets. A record is a [`score`] and then its member, so records sort as plain bytes. The
//! large form also has a dictionary from member to score.

use std::ops::Range;

use smallvec::SmallVec;

use super::dict::Dict;
use super::pack::{self, Pack, same};
use super::sequence::Sequence;
use super::tree::{Tree, WHOLE};
use super::{
    Chore, Collection, Edit, End, MAX_REMOVED_AT_ONCE, PIECE_BYTES, Parts, Pieces, View, score, stored_as,
};
use crate::key::KeyHasher;
use crate::log::Malformed;

/// How much shorter a score tends to be in the tree than in the dictionary.
const TYPICAL_SCORE_SAVING: usize = 3;
const PRUNED_PER_WRITE: usize = 8;

/// A score and its member.
pub type Scored<'a> = (f64, &'a [u8]);

#[derive(Clone, Debug)]
pub struct SortedSet {
    pub scores: Dict,
    order: Tree,
    /// Records that have left `order`, and whose members may still be in `scores`.
    removed: Vec<Tree>,
}

impl SortedSet {
    pub fn new(hasher: KeyHasher) -> Self {
        Self { scores: Dict::new(hasher), order: Tree::new(WHOLE), removed: Vec::new() }
    }

    pub fn footprint(&self) -> usize {
        // It goes by the tree alone, so that pruning does not change it.
        let (len, bytes) = (self.order.len(), self.order.bytes());
        Dict::footprint_of(len, bytes + len * TYPICAL_SCORE_SAVING) + self.order.footprint()
    }

    pub fn tree_allocations(&self) -> usize {
        self.removed.iter().chain([&self.order]).map(Tree::allocations).sum()
    }

    /// Takes up to `count` removed members out of the dictionary. Returns whether any are left.
    pub fn prune(&mut self, count: usize) -> bool {
        let Some(mut removed) = self.removed.pop() else { return false };
        let ranks = 0..count.min(removed.len());
        for (score, member) in removed.range(ranks.clone()).map(score::split) {
            // It may have been added again since.
            if self.scores.get(member).map(Self::score_in) == Some(score) && !self.has((score, member)) {
                self.scores.remove(member);
            }
        }
        removed.remove(ranks);
        self.removed.extend((removed.len() > 0).then_some(removed));
        !self.removed.is_empty()
    }

    /// Whether one of the dictionary's records still counts.
    #[inline]
    pub fn is_live(&self, scored: Scored<'_>) -> bool {
        self.removed.is_empty() || self.has(scored)
    }

    fn has(&self, scored: Scored<'_>) -> bool {
        let (view, rank) = (View::Large(self), View::Large(self).rank(scored));
        rank < view.len() && view.range(rank..rank + 1).eq([scored])
    }

    pub fn shed(&mut self, allocations: usize) {
        self.scores.shed(allocations / 2);
        self.removed.last_mut().unwrap_or(&mut self.order).shed(allocations / 2);
        self.removed.pop_if(|removed| removed.allocations() == 0);
    }

    /// The score in one of the dictionary's values.
    #[inline]
    pub fn score_in(value: &[u8]) -> f64 {
        f64::from_le_bytes(value.try_into().expect("a score has 8 bytes"))
    }

    /// Gives a member a score, or with `None` removes it. `old` is its present score.
    pub fn put(&mut self, member: &[u8], old: Option<f64>, new: Option<f64>) {
        // For a set that was renamed or copied before it had been pruned.
        if !self.removed.is_empty() {
            self.prune(PRUNED_PER_WRITE);
        }
        let rank = match (old, new) {
            (Some(old), Some(new)) => {
                let [from, to] =
                    self.order.partition_points([old, new].map(|score| is_before((score, member))));
                self.order.remove(from..from + 1);
                to - usize::from(from < to)
            }
            (Some(score), None) | (None, Some(score)) => View::Large(&*self).rank((score, member)),
            (None, None) => return,
        };
        let Some(new) = new else {
            self.order.remove(rank..rank + 1);
            self.scores.remove(member);
            return;
        };
        self.order.insert(rank, &[&score::encode(new), member]);
        // Adding zero makes -0 the 0 that the tree holds.
        self.scores.insert(member, &(new + 0.0).to_le_bytes());
    }

    /// A whole set from elsewhere, as a pack. With a member twice it could not take the large form.
    pub fn check_pack(bytes: &[u8]) -> Result<(), Malformed> {
        let members = Self::checked(bytes, None)?.map(|record| score::split(record).1);
        let mut members: SmallVec<_, 32> = members.collect();
        members.sort_unstable();
        members.is_sorted_by(|one, next| one < next).then_some(()).ok_or(Malformed)
    }

    /// A pack from elsewhere, whose records must have whole scores and rise from `last` on.
    fn checked<'a>(bytes: &'a [u8], last: Option<&[u8]>) -> Result<Pack<'a>, Malformed> {
        let mut pack = Pack::checked(bytes, 1)?;
        let has_score = |record: &[u8]| {
            let (score, _) = score::split(record);
            !score.is_nan() && record.starts_with(&score::encode(score))
        };
        let rise = pack.try_fold(last, |last, it| (has_score(it) && last < Some(it)).then_some(Some(it)));
        rise.map(|_| Pack(bytes)).ok_or(Malformed)
    }

    fn push(&mut self, record: &[u8]) {
        let (score, member) = score::split(record);
        self.scores.insert(member, &score.to_le_bytes());
        self.order.push(record);
    }
}

/// Whether a record sorts before this member.
#[inline]
fn is_before((score, member): Scored<'_>) -> impl Fn(&[u8]) -> bool {
    let score = score::encode(score);
    // No score is the start of another, so a record that does not start with this one differs within it.
    move |record| match record.iter().zip(&score).find(|(byte, wanted)| byte != wanted) {
        Some((byte, wanted)) => byte < wanted,
        None => record[score.len()..] < *member,
    }
}

impl Collection for SortedSet {
    stored_as!(SortedSet);
    const MAX_PACKED_ELEMENTS: usize = 128;

    fn from_pack(pack: Pack<'_>, hasher: KeyHasher) -> Self {
        let mut set = Self::new(hasher);
        pack.for_each(|record| set.push(record));
        set
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.order.len() == 0
    }
}

impl Sequence for SortedSet {
    #[inline]
    fn tree(&self) -> &Tree {
        &self.order
    }

    #[inline]
    fn tree_mut(&mut self) -> &mut Tree {
        &mut self.order
    }
}

impl Pieces for SortedSet {
    fn write_piece(&self, cursor: u64, out: &mut Vec<u8>) -> Option<u64> {
        self.order.write_pack(cursor as usize, PIECE_BYTES, out).map(|rank| rank as u64)
    }

    fn absorb(&mut self, piece: &[u8]) -> Result<(), Malformed> {
        let last = self.order.range(End::Back.ranks(1, self.order.len())).next();
        Self::checked(piece, last)?.for_each(|record| self.push(record));
        // A member that comes twice is in the dictionary only once.
        (self.scores.len() == self.order.len()).then_some(()).ok_or(Malformed)
    }
}

impl<'a> View<'a, SortedSet> {
    #[inline]
    pub fn len(self) -> usize {
        self.record_count()
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(pack) => pack
                .filter(|record| member.is_empty() || record.last() == member.last())
                .map(score::split)
                .find_map(|(score, other)| same(other, member).then_some(score)),
            Self::Large(set) => {
                set.scores.get(member).map(SortedSet::score_in).filter(|score| set.is_live((*score, member)))
            }
        }
    }

    /// How many members sort before this one.
    #[inline]
    pub fn rank(self, scored: Scored<'_>) -> usize {
        self.rank_where(is_before(scored))
    }

    /// How many members come before the first that is not `is_before`.
    #[inline]
    pub fn partition_point(self, is_before: impl Fn(Scored<'_>) -> bool) -> usize {
        self.rank_where(|record| is_before(score::split(record)))
    }

    #[inline]
    pub fn range(
        self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Scored<'a>> + ExactSizeIterator {
        self.records(ranks).map(score::split)
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Scored<'a>> + ExactSizeIterator {
        self.range(0..self.len())
    }
}

impl Edit<'_, SortedSet> {
    /// Gives a member a score, or with `None` removes it. `old` is its present score.
    pub fn put(&mut self, member: &[u8], old: Option<f64>, new: Option<f64>) {
        if !self.note(old != new) {
            return;
        }
        if let Parts::Large(set) = self.parts(if new.is_some() { 12 + member.len() } else { 0 }) {
            return set.put(member, old, new);
        }
        if let Some(old) = old {
            let rank = self.view().rank((old, member));
            self.remove_records(rank..rank + 1);
        }
        if let Some(new) = new {
            self.insert_record(self.view().rank((new, member)), &[&score::encode(new), member]);
        }
    }

    /// Adds a new member that sorts after all the others.
    pub fn push(&mut self, (score, member): Scored<'_>) {
        self.note(true);
        let encoded = score::encode(score);
        match self.parts(2 + encoded.len() + member.len()) {
            Parts::Packed(pack) => pack::splice(pack, pack.len()..pack.len(), &[&encoded, member]),
            Parts::Large(set) => set.push(&[&encoded, member].concat()),
        }
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        if ranks.len() > MAX_REMOVED_AT_ONCE {
            self.note(true);
            let set = self.large();
            set.removed.push(set.order.cut_out(ranks));
            return self.chores.push(Chore::Prune);
        }
        if let Parts::Large(SortedSet { scores, order, .. }) = self.parts(0) {
            order.range(ranks.clone()).for_each(|record| _ = scores.remove(score::split(record).1));
        }
        self.remove_records(ranks);
    }
}
