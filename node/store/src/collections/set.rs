//! Sets. A pack of integers is kept in numeric order, because Redis lists such a set that way.

use either::Either;
use seawall_wire::resp::parse_int;

use super::dict::Dict;
use super::pack::{self, Pack, same};
use super::{Collection, Edit, Parts, Pieces, View, stored_as};
use crate::key::KeyHasher;
use crate::log::Malformed;

#[derive(Clone, Debug)]
pub struct Set(pub Dict);

impl Collection for Set {
    stored_as!(Set);
    const MAX_PACKED_ELEMENTS: usize = 128;

    fn from_pack(pack: Pack<'_>, hasher: KeyHasher) -> Self {
        let mut members = Dict::new(hasher);
        pack.for_each(|member| _ = members.insert(member, &[]));
        Self(members)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.0.len() == 0
    }
}

impl Pieces for Set {
    fn write_piece(&self, cursor: u64, out: &mut Vec<u8>) -> Option<u64> {
        let (members, next) = self.0.page_records(cursor as usize);
        members.for_each(|(member, _)| pack::push(out, member));
        next.map(|page| page as u64)
    }

    fn absorb(&mut self, piece: &[u8]) -> Result<(), Malformed> {
        Pack::checked(piece, 1).map(|pack| pack.for_each(|member| _ = self.0.insert(member, &[])))
    }
}

impl<'a> View<'a, Set> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(pack) => pack.count(),
            Self::Large(set) => set.0.len(),
        }
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self {
            Self::Packed(mut pack) => pack.any(|other| same(other, member)),
            Self::Large(set) => set.0.get(member).is_some(),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        match self {
            Self::Packed(pack) => Either::Left(pack),
            Self::Large(set) => Either::Right(set.0.iter().map(|(member, _)| member)),
        }
    }
}

impl Edit<'_, Set> {
    /// Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8]) -> bool {
        let is_new = match self.parts(2 + member.len()) {
            Parts::Large(set) => set.0.insert(member, &[]),
            Parts::Packed(pack) if Pack(pack).any(|other| same(other, member)) => false,
            Parts::Packed(pack) => {
                let offset = numeric_place(Pack(pack), member).unwrap_or(pack.len());
                pack::splice(pack, offset..offset, &[member]);
                true
            }
        };
        self.note(is_new)
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let was_there = match self.parts(0) {
            Parts::Large(set) => set.0.remove(member),
            Parts::Packed(pack) => {
                let found = Pack(pack).spans().find(|(_, other)| same(other, member));
                found.map(|(span, _)| span).map(|span| pack.drain(span)).is_some()
            }
        };
        self.note(was_there)
    }
}

/// Where an integer goes in a pack that holds only integers, unless that is the end.
fn numeric_place(pack: Pack<'_>, member: &[u8]) -> Option<usize> {
    let (number, mut place) = (parse_int(member)?, None);
    for (span, other) in pack.spans() {
        if parse_int(other)? > number {
            place.get_or_insert(span.start);
        }
    }
    place
}
