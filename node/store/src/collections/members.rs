//! What hashes, sets and sorted sets share: members that are found by name.

use either::Either;

use super::dict::{Dict, Pair};
use super::{Collection, Hash, Pack, Set, SortedSet, View, score};
use crate::clock::Deadline;

/// What goes with a member's name.
#[derive(Clone, Copy, Debug)]
pub enum Detail<'a> {
    None,
    Value(&'a [u8]),
    Score(f64),
}

pub type Member<'a> = (&'a [u8], Detail<'a>);

pub trait Members: Collection {
    fn dict(&self) -> &Dict;
    fn unpack(pack: Pack<'_>) -> impl Iterator<Item = Member<'_>>;
    /// The member in one of the dictionary's records, unless it has expired or been removed.
    fn member<'a>(&self, pair: Pair<'a>, now: Deadline) -> Option<Member<'a>>;
    fn count(view: View<'_, Self>, now: Deadline) -> usize;

    #[inline]
    fn all(&self, now: Deadline) -> impl Iterator<Item = Member<'_>> {
        self.dict().iter().filter_map(move |pair| self.member(pair, now))
    }
}

impl Members for Hash {
    fn dict(&self) -> &Dict {
        &self.fields
    }

    #[inline]
    fn unpack(pack: Pack<'_>) -> impl Iterator<Item = Member<'_>> {
        pack.pairs().map(|(field, value)| (field, Detail::Value(value)))
    }

    #[inline]
    fn member<'a>(&self, (field, value): Pair<'a>, now: Deadline) -> Option<Member<'a>> {
        (!View::Large(self).has_expired(field, now)).then_some((field, Detail::Value(value)))
    }

    #[inline]
    fn count(view: View<'_, Self>, now: Deadline) -> usize {
        view.len(now)
    }
}

impl Members for Set {
    fn dict(&self) -> &Dict {
        &self.0
    }

    #[inline]
    fn unpack(pack: Pack<'_>) -> impl Iterator<Item = Member<'_>> {
        pack.map(|member| (member, Detail::None))
    }

    #[inline]
    fn member<'a>(&self, (member, _): Pair<'a>, _: Deadline) -> Option<Member<'a>> {
        Some((member, Detail::None))
    }

    #[inline]
    fn count(view: View<'_, Self>, _: Deadline) -> usize {
        view.len()
    }
}

impl Members for SortedSet {
    fn dict(&self) -> &Dict {
        &self.scores
    }

    fn unpack(pack: Pack<'_>) -> impl Iterator<Item = Member<'_>> {
        pack.map(score::split).map(|(score, member)| (member, Detail::Score(score)))
    }

    fn member<'a>(&self, (member, score): Pair<'a>, _: Deadline) -> Option<Member<'a>> {
        let score = Self::score_in(score);
        self.is_live((score, member)).then_some((member, Detail::Score(score)))
    }

    fn all(&self, _: Deadline) -> impl Iterator<Item = Member<'_>> {
        View::Large(self).iter().map(|(score, member)| (member, Detail::Score(score)))
    }

    fn count(view: View<'_, Self>, _: Deadline) -> usize {
        view.len()
    }
}

impl<'a, C: Members> View<'a, C> {
    #[inline]
    pub fn members(self, now: Deadline) -> impl Iterator<Item = Member<'a>> {
        match self {
            Self::Packed(pack) => Either::Left(C::unpack(pack)),
            Self::Large(large) => Either::Right(large.all(now)),
        }
    }

    /// Draws members at random, with repeats. It must have one.
    pub fn draws(self, now: Deadline, mut random: fastrand::Rng) -> impl Iterator<Item = Member<'a>> {
        match self {
            Self::Large(large) if C::count(self, now) > large.dict().len() / 16 => Either::Left(
                std::iter::repeat_with(move || large.member(large.dict().pick(&mut random), now)).flatten(),
            ),
            _ => {
                let all: smallvec::SmallVec<_, 16> = self.members(now).collect();
                Either::Right(std::iter::repeat_with(move || all[random.usize(..all.len())]))
            }
        }
    }

    /// One of its `len` members, at random.
    pub fn pick(self, len: usize, now: Deadline, mut random: fastrand::Rng) -> Option<Member<'a>> {
        match self {
            _ if len == 0 => None,
            Self::Packed(pack) => C::unpack(pack).nth(random.usize(..len)),
            Self::Large(_) => self.draws(now, random).next(),
        }
    }

    /// `count` different members, which must be fewer than it has.
    pub fn sample(self, count: usize, now: Deadline, mut random: fastrand::Rng) -> Vec<Member<'a>> {
        let len = C::count(self, now);
        if count == 1 {
            return Vec::from_iter(self.pick(len, now, random));
        } else if count > len / 3 {
            return random.choose_multiple(self.members(now), count);
        }
        // No two members lie at one address.
        let mut drawn = std::collections::BTreeSet::new();
        self.draws(now, random).filter(|(name, _)| drawn.insert(name.as_ptr())).take(count).collect()
    }
}
