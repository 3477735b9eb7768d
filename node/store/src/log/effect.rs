//! Effects, and their bytes.
//!
//! ```text
//! | stamp: 8 | slot: 2 | kind: 1 | flags: 1 | usage: 1 | key length: 4 | body length: 4 | deadline: 0 or 8 | key | body |
//! ```
//!
//! Numbers are little-endian, and the upper half of `flags` is the value's type. The body of a value
//! is a string's bytes, a pack, or a piece. A `Patch`'s is the words of a command, as a pack.

use bytes::{Buf, Bytes};
use seawall_wire::output::Output;
use seawall_wire::resp::Args;
use seawall_wire::slot::Slot;
use smallvec::SmallVec;

use crate::clock::Deadline;
use crate::collections::pack::push_number;
use crate::memory::Item;
use crate::notes::Note;
use crate::space::STORE_SLOTS;
use crate::usage::Usage;
use crate::value::{Type, Value};

const HEADER_BYTES: usize = 21;
const HAS_DEADLINE: u8 = 1;
const JOINED: u8 = 2;
const IS_LAST: u8 = 4;
const TYPE_SHIFT: u8 = 4;

/// A deterministic change that depends on one key alone. Creating a key is always a `Put`, so a
/// receiver that is still copying can ignore the others on a key that it lacks.
#[derive(Clone, Copy)]
pub enum Effect<'a> {
    Put(Item<'a>),
    /// A `Put` of a large value that has been cut into pieces already.
    Pieces(Type, Usage, Option<Deadline>, &'a [Bytes]),
    /// A `Put` of what another key of the slot holds. It is not used while any receiver is copying.
    Clone(&'a [u8]),
    Patch(Words<'a>),
    Deadline(Option<Deadline>),
    Delete,
    DropSlot,
    /// The key has become hot, which a successor will want to know.
    Used(Usage),
    /// Sets a note, or without a deadline drops it. Its kind takes the place of the usage.
    Note(Note, Option<Deadline>, &'a [u8]),
    /// Keeps the key's value as a stale one until then.
    Retire(Deadline),
    /// Which space each database has, after a `SWAPDB`. It belongs to slot 0.
    Spaces(&'a [u8]),
    /// One of the kinds by which an import is relayed, with its body. The origin is filled in.
    Relay(&'a Head, &'a [u8]),
}

/// The words of a command: some made up, and then some from a request.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [&'a [u8]], pub Args<'a>);

impl<'a> From<Args<'a>> for Words<'a> {
    #[inline]
    fn from(args: Args<'a>) -> Self {
        Self(&[], args)
    }
}

impl<'a, const N: usize> From<&'a [&'a [u8]; N]> for Words<'a> {
    #[inline]
    fn from(words: &'a [&'a [u8]; N]) -> Self {
        Self(words, Args::EMPTY)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A value that lies in its cell.
    Put,
    /// The first piece of any other value. The key keeps its old value until the last piece.
    Open,
    Piece,
    Clone,
    Patch,
    Deadline,
    Delete,
    DropSlot,
    Used,
    Note,
    Retire,
    /// Starts an imported value, which stays apart from its key until `Install`.
    Stage,
    /// A piece of it. The deadline is what to add to those of its fields.
    Fill,
    Install,
    /// Drops every value that was staged and not installed, in any slot.
    Unstage,
    Spaces,
}

const KINDS: [Kind; 16] = [
    Kind::Put,
    Kind::Open,
    Kind::Piece,
    Kind::Clone,
    Kind::Patch,
    Kind::Deadline,
    Kind::Delete,
    Kind::DropSlot,
    Kind::Used,
    Kind::Note,
    Kind::Retire,
    Kind::Stage,
    Kind::Fill,
    Kind::Install,
    Kind::Unstage,
    Kind::Spaces,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub stamp: u64,
    pub slot: Slot,
    /// It takes effect together with the one before it, which is of the same command and slot.
    pub joined: bool,
}

/// All of an effect but its key and body.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub origin: Origin,
    pub kind: Kind,
    pub value_type: Type,
    pub usage: Usage,
    pub is_last: bool,
    pub deadline: Option<Deadline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the log holds a malformed effect")]
pub struct Malformed;

impl Head {
    #[inline]
    pub fn new(origin: Origin, kind: Kind) -> Self {
        Self {
            origin,
            kind,
            value_type: Type::String,
            usage: Usage::default(),
            is_last: false,
            deadline: None,
        }
    }

    #[inline]
    pub fn of_item(origin: Origin, kind: Kind, item: Item<'_>) -> Self {
        Self {
            value_type: item.value().kind(),
            usage: item.usage(),
            deadline: item.deadline(),
            ..Self::new(origin, kind)
        }
    }

    /// Writes all but the body.
    #[inline]
    pub fn encode(self, key: &[u8], body_len: usize, out: &mut Output) {
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&self.origin.stamp.to_le_bytes());
        header[8..10].copy_from_slice(&self.origin.slot.to_le_bytes());
        header[10] = self.kind as u8;
        header[11] = u8::from(self.deadline.is_some()) * HAS_DEADLINE
            + u8::from(self.origin.joined) * JOINED
            + u8::from(self.is_last) * IS_LAST
            + ((self.value_type as u8) << TYPE_SHIFT);
        header[12] = self.usage.0;
        header[13..17].copy_from_slice(&(key.len() as u32).to_le_bytes());
        header[17..].copy_from_slice(&(body_len as u32).to_le_bytes());
        out.push(&header);
        if let Some(deadline) = self.deadline {
            out.push(&deadline.to_le_bytes());
        }
        out.push(key);
    }

    pub fn encode_piece(self, key: &[u8], piece: &Bytes, is_last: bool, out: &mut Output) {
        Self { is_last, ..self }.encode(key, piece.len(), out);
        out.push_shared(piece);
    }
}

impl Effect<'_> {
    /// `origin` is asked once for each piece, with whether that may be joined to what came before.
    #[inline]
    pub fn encode(self, mut origin: impl FnMut(bool) -> Origin, key: &[u8], out: &mut Output) {
        let first = origin(true);
        match self {
            Self::Put(item) => match item.value() {
                Value::String(bytes) | Value::Packed(_, bytes) => {
                    Head::of_item(first, Kind::Put, item).encode(key, bytes.len(), out);
                    out.push(bytes);
                }
                Value::Object(object) => {
                    let (piece, mut next) = object.piece(0);
                    Head::of_item(first, Kind::Open, item).encode_piece(key, &piece, next.is_none(), out);
                    while let Some(cursor) = next {
                        let piece;
                        (piece, next) = object.piece(cursor);
                        Head::new(origin(false), Kind::Piece).encode_piece(key, &piece, next.is_none(), out);
                    }
                }
            },
            Self::Pieces(value_type, usage, deadline, pieces) => {
                for (index, piece) in pieces.iter().enumerate() {
                    let head = match index {
                        0 => Head { value_type, usage, deadline, ..Head::new(first, Kind::Open) },
                        _ => Head::new(origin(false), Kind::Piece),
                    };
                    head.encode_piece(key, piece, index + 1 == pieces.len(), out);
                }
            }
            Self::Clone(source) => {
                Head::new(first, Kind::Clone).encode(key, source.len(), out);
                out.push(source);
            }
            Self::Patch(Words(head, tail)) => {
                let words = || head.iter().copied().chain(tail.iter());
                let len = words().map(|word| prefix(word).len() + word.len()).sum();
                Head::new(first, Kind::Patch).encode(key, len, out);
                words().for_each(|word| [&prefix(word), word].into_iter().for_each(|part| out.push(part)));
            }
            Self::Deadline(deadline) => {
                Head { deadline, ..Head::new(first, Kind::Deadline) }.encode(key, 0, out)
            }
            Self::Used(usage) => Head { usage, ..Head::new(first, Kind::Used) }.encode(key, 0, out),
            Self::Note(note, deadline, value) => {
                Head { usage: Usage(note as u8), deadline, ..Head::new(first, Kind::Note) }.encode(
                    key,
                    value.len(),
                    out,
                );
                out.push(value);
            }
            Self::Retire(until) => {
                Head { deadline: Some(until), ..Head::new(first, Kind::Retire) }.encode(key, 0, out)
            }
            Self::Spaces(spaces) => {
                Head::new(first, Kind::Spaces).encode(key, spaces.len(), out);
                out.push(spaces);
            }
            Self::Relay(head, body) => {
                Head { origin: first, ..*head }.encode(key, body.len(), out);
                out.push(body);
            }
            Self::Delete => Head::new(first, Kind::Delete).encode(key, 0, out),
            Self::DropSlot => Head::new(first, Kind::DropSlot).encode(key, 0, out),
        }
    }
}

#[inline]
fn prefix(word: &[u8]) -> SmallVec<u8, 8> {
    let mut prefix = SmallVec::new();
    push_number(&mut prefix, word.len() as u64);
    prefix
}

/// An effect as it was received.
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    pub head: Head,
    pub key: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Received<'a> {
    /// Where the run's first effect comes from, if it has one.
    #[inline]
    pub fn peek(run: &[u8]) -> Option<Origin> {
        let mut header = run.get(..HEADER_BYTES)?;
        Some(Origin {
            stamp: header.get_u64_le(),
            slot: header.get_u16_le(),
            joined: header[1] & JOINED != 0,
        })
    }

    /// Takes the run's first effect.
    #[inline]
    pub fn take(run: &mut &'a [u8]) -> Result<Self, Malformed> {
        let origin =
            Self::peek(run).filter(|origin| usize::from(origin.slot) < STORE_SLOTS).ok_or(Malformed)?;
        let mut header = &take(run, HEADER_BYTES)?[10..];
        let kind = *KINDS.get(usize::from(header.get_u8())).ok_or(Malformed)?;
        let (flags, usage) = (header.get_u8(), Usage(header.get_u8()));
        let value_type = *Type::ALL.get(usize::from(flags >> TYPE_SHIFT)).ok_or(Malformed)?;
        let deadline = if flags & HAS_DEADLINE != 0 { Some(take(run, 8)?.get_i64_le()) } else { None };
        let head = Head { origin, kind, value_type, usage, is_last: flags & IS_LAST != 0, deadline };
        let key = take(run, header.get_u32_le() as usize)?;
        Ok(Self { head, key, body: take(run, header.get_u32_le() as usize)? })
    }
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8], Malformed> {
    bytes.split_off(..len).ok_or(Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_is_pinned_and_a_cut_off_effect_is_refused() {
        let (mut out, origin) = (Output::default(), Origin { stamp: 0x0102, slot: 0x0304, joined: true });
        let head = Head {
            value_type: Type::Set,
            usage: Usage(7),
            deadline: Some(9),
            ..Head::new(origin, Kind::Open)
        };
        head.encode_piece(b"k", &Bytes::from_static(b"vv"), true, &mut out);
        let golden = b"\x02\x01\0\0\0\0\0\0\x04\x03\x01\x27\x07\x01\0\0\0\x02\0\0\0\x09\0\0\0\0\0\0\0kvv";
        assert_eq!(out.take_pieces().concat(), golden);
        let Received { head, key, body } = Received::take(&mut &golden[..]).unwrap();
        assert_eq!((head.kind, head.value_type, head.is_last), (Kind::Open, Type::Set, true));
        assert_eq!((head.usage, head.deadline, key, body), (Usage(7), Some(9), &b"k"[..], &b"vv"[..]));
        assert!((0..golden.len()).all(|len| Received::take(&mut &golden[..len]).is_err()));
    }
}
