//! Hashes. A pack holds each field and then its value. Only the large form has field deadlines,
//! which it keeps as a sorted set, and a few of them as a packed one.
//!
//! An expired field stays until the primary logs its removal, so every read takes the time and
//! hides it.

use super::dict::Dict;
use super::pack::{self, Pack, same};
use super::{Collection, Edit, Parts, Pieces, Sequence, SortedSet, View, score, stored_as};
use crate::clock::Deadline;
use crate::key::KeyHasher;
use crate::log::Malformed;

/// Set in the cursors, and in the first byte of the pieces, that carry deadlines.
const DEADLINES: u64 = 1 << 63;
/// Each read of a field searches a pack of deadlines.
const MAX_PACKED_DEADLINE_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Hash {
    pub fields: Dict,
    deadlines: Deadlines,
}

#[derive(Clone, Debug)]
enum Deadlines {
    Few(Vec<u8>),
    Many(Box<SortedSet>),
}

impl Hash {
    pub fn footprint(&self) -> usize {
        self.fields.footprint()
            + match &self.deadlines {
                Deadlines::Few(pack) => pack.len(),
                Deadlines::Many(set) => set.footprint(),
            }
    }

    pub fn deadline_allocations(&self) -> usize {
        let Deadlines::Many(set) = &self.deadlines else { return 0 };
        set.scores.allocations() + set.tree().allocations()
    }

    pub fn shed(&mut self, allocations: usize) {
        self.fields.shed(allocations / 2);
        if let Deadlines::Many(set) = &mut self.deadlines {
            set.shed(allocations / 2);
        }
    }

    /// The earliest deadline of a field.
    #[inline]
    pub fn due(&self) -> Deadline {
        let first = match self.deadlines() {
            View::Packed(mut pack) => pack.next(),
            View::Large(set) => set.tree().range(0..set.tree().len()).next(),
        };
        first.map_or(Deadline::MAX, |record| score::split(record).0 as Deadline)
    }

    /// The fields whose deadline is before `now`, earliest first.
    pub fn expired(&self, now: Deadline) -> impl ExactSizeIterator<Item = &[u8]> {
        let deadlines = self.deadlines();
        deadlines
            .range(0..deadlines.partition_point(|(at, _)| (at as Deadline) < now))
            .map(|(_, field)| field)
    }

    /// Like [`Pieces::absorb`], with every deadline `by_ms` later.
    pub fn absorb_later(&mut self, piece: &[u8], by_ms: i64) -> Result<(), Malformed> {
        let Some((1, deadlines)) = piece.split_first() else { return self.absorb(piece) };
        for (at, field) in self.checked_deadlines(deadlines)?.map(score::split) {
            self.set_deadline(field, Some((at as Deadline).saturating_add(by_ms)));
        }
        Ok(())
    }

    /// Deadlines from elsewhere, whose fields must have come before them.
    fn checked_deadlines<'a>(&self, bytes: &'a [u8]) -> Result<Pack<'a>, Malformed> {
        let pack = Pack::checked(bytes, 1)?;
        let have_fields = pack.map(score::split).all(|(_, field)| self.fields.get(field).is_some());
        have_fields.then_some(pack).ok_or(Malformed)
    }

    #[inline]
    fn deadlines(&self) -> View<'_, SortedSet> {
        match &self.deadlines {
            Deadlines::Few(pack) => View::Packed(Pack(pack)),
            Deadlines::Many(set) => View::Large(set),
        }
    }

    fn set_deadline(&mut self, field: &[u8], deadline: Option<Deadline>) -> bool {
        let (old, new) = (self.deadlines().score(field), deadline.map(|deadline| deadline as f64));
        match &mut self.deadlines {
            _ if old == new => return false,
            Deadlines::Few(pack)
                if old.is_some() || pack.len() + field.len() <= MAX_PACKED_DEADLINE_BYTES =>
            {
                Edit::<SortedSet>::packed(pack, self.fields.hasher(), 0).put(field, old, new);
            }
            _ => self.many_deadlines().put(field, old, new),
        }
        if self.deadlines().is_empty() {
            self.deadlines = Deadlines::Few(Vec::new());
        }
        true
    }

    fn many_deadlines(&mut self) -> &mut SortedSet {
        if let Deadlines::Few(pack) = &self.deadlines {
            self.deadlines =
                Deadlines::Many(SortedSet::from_pack(Pack(pack), self.fields.hasher().derive(0)).into());
        }
        let Deadlines::Many(set) = &mut self.deadlines else { unreachable!("they have just become many") };
        set
    }
}

impl Collection for Hash {
    stored_as!(Hash);
    const MAX_PACKED_ELEMENTS: usize = 2 * 128;

    fn from_pack(pack: Pack<'_>, hasher: KeyHasher) -> Self {
        let mut fields = Dict::new(hasher);
        pack.pairs().for_each(|(field, value)| _ = fields.insert(field, value));
        Self { fields, deadlines: Deadlines::Few(Vec::new()) }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.fields.len() == 0
    }
}

impl Pieces for Hash {
    fn write_piece(&self, cursor: u64, out: &mut Vec<u8>) -> Option<u64> {
        out.push((cursor & DEADLINES != 0).into());
        if cursor & DEADLINES != 0 {
            return match &self.deadlines {
                Deadlines::Few(pack) => {
                    out.extend_from_slice(pack);
                    None
                }
                Deadlines::Many(set) => Some(set.write_piece(cursor & !DEADLINES, out)? | DEADLINES),
            };
        }
        let (pairs, next) = self.fields.page_records(cursor as usize);
        pairs.flat_map(|(field, value)| [field, value]).for_each(|element| pack::push(out, element));
        next.map(|page| page as u64).or((!self.deadlines().is_empty()).then_some(DEADLINES))
    }

    fn absorb(&mut self, piece: &[u8]) -> Result<(), Malformed> {
        match piece.split_first().ok_or(Malformed)? {
            (0, pairs) => Pack::checked(pairs, 2)?
                .pairs()
                .for_each(|(field, value)| _ = self.fields.insert(field, value)),
            (_, deadlines) => {
                self.checked_deadlines(deadlines)?;
                if self.deadlines().is_empty() && deadlines.len() <= MAX_PACKED_DEADLINE_BYTES {
                    SortedSet::check_pack(deadlines)?;
                    self.deadlines = Deadlines::Few(deadlines.into());
                } else {
                    self.many_deadlines().absorb(deadlines)?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> View<'a, Hash> {
    #[inline]
    pub fn len(self, now: Deadline) -> usize {
        match self {
            Self::Packed(pack) => pack.count() / 2,
            Self::Large(hash) => hash.fields.len() - hash.expired(now).len(),
        }
    }

    #[inline]
    pub fn get(self, field: &[u8], now: Deadline) -> Option<&'a [u8]> {
        match self {
            Self::Packed(pack) => pack.pairs().find(|(other, _)| same(other, field)).map(|(_, value)| value),
            Self::Large(hash) => hash.fields.get(field).filter(|_| !self.has_expired(field, now)),
        }
    }

    #[inline]
    pub fn deadline(self, field: &[u8]) -> Option<Deadline> {
        let Self::Large(hash) = self else { return None };
        hash.deadlines().score(field).map(|deadline| deadline as Deadline)
    }

    #[inline]
    pub fn has_expired(self, field: &[u8], now: Deadline) -> bool {
        self.deadline(field).is_some_and(|deadline| deadline < now)
    }
}

impl Edit<'_, Hash> {
    /// Keeps the field's deadline. Returns whether the field is new.
    #[inline]
    pub fn set(&mut self, field: &[u8], value: &[u8]) -> bool {
        self.note(true);
        let pack = match self.parts(4 + field.len() + value.len()) {
            Parts::Large(hash) => return hash.fields.insert(field, value),
            Parts::Packed(pack) => pack,
        };
        match find(Pack(pack), field) {
            Some([_, start, end]) => pack::splice(pack, start..end, &[value]),
            None => {
                [field, value].into_iter().for_each(|element| pack::push(pack, element));
                return true;
            }
        }
        false
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        self.set_deadline(field, None);
        let was_there = match self.parts(0) {
            Parts::Large(hash) => hash.fields.remove(field),
            Parts::Packed(pack) => {
                find(Pack(pack), field).map(|[start, _, end]| pack.drain(start..end)).is_some()
            }
        };
        self.note(was_there)
    }

    /// Only a field that is there may get a deadline.
    #[inline]
    pub fn set_deadline(&mut self, field: &[u8], deadline: Option<Deadline>) {
        if deadline.is_some() || matches!(self.view(), View::Large(hash) if !hash.deadlines().is_empty()) {
            let is_changed = self.large().set_deadline(field, deadline);
            self.note(is_changed);
        }
    }
}

/// Where a field starts, where its value starts, and where that ends.
#[inline]
fn find(pack: Pack<'_>, field: &[u8]) -> Option<[usize; 3]> {
    let mut spans = pack.spans();
    loop {
        let ((start, other), (value, _)) = (spans.next()?, spans.next()?);
        if same(other, field) {
            return Some([start.start, value.start, value.end]);
        }
    }
}
