//! Effects, and their bytes.
//!
//! ```text
//! | stamp: 8 | slot: 2 | kind: 1 | flags: 1 | key length: 4 | body length: 4 | deadline: 0 or 8 | key | body |
//! ```
//!
//! Numbers are little-endian. A `Put`'s body is the value. A `Patch`'s is the words of a command,
//! each after its 4-byte length.

use bytes::Buf;
use seawall_wire::output::Output;
use seawall_wire::resp::{Args, OwnedArgs};
use seawall_wire::slot::{SLOT_COUNT, Slot};

use crate::clock::Deadline;
use crate::value::{Object, Str, Value};

const HEADER_BYTES: usize = 20;
const HAS_DEADLINE: u8 = 1;
const JOINED: u8 = 2;

/// A deterministic change that depends on one key alone. Creating a key is always a `Put`, so a
/// receiver that is still copying can ignore the others on a key that it lacks.
#[derive(Clone, Copy, Debug)]
pub enum Effect<'a> {
    Put(Value<'a>, Option<Deadline>),
    Patch(Args<'a>),
    Deadline(Option<Deadline>),
    Delete,
    DropSlot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    PutString,
    Patch,
    Deadline,
    Delete,
    DropSlot,
}

const KINDS: [Kind; 5] = [Kind::PutString, Kind::Patch, Kind::Deadline, Kind::Delete, Kind::DropSlot];

#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub stamp: u64,
    pub slot: Slot,
    /// It takes effect together with the one before it, which is of the same command and slot.
    pub joined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the log holds a malformed effect")]
pub struct Malformed;

impl Effect<'_> {
    #[inline]
    pub fn encode(self, origin: Origin, key: &[u8], out: &mut Output) {
        let mut head = |kind: Kind, deadline: Option<Deadline>, body_len: usize| {
            let mut header = [0; HEADER_BYTES];
            header[..8].copy_from_slice(&origin.stamp.to_le_bytes());
            header[8..10].copy_from_slice(&origin.slot.to_le_bytes());
            header[10] = kind as u8;
            header[11] = u8::from(deadline.is_some()) * HAS_DEADLINE + u8::from(origin.joined) * JOINED;
            header[12..16].copy_from_slice(&(key.len() as u32).to_le_bytes());
            header[16..].copy_from_slice(&(body_len as u32).to_le_bytes());
            out.push(&header);
            if let Some(deadline) = deadline {
                out.push(&deadline.to_le_bytes());
            }
            out.push(key);
        };
        match self {
            Self::Put(value, deadline) => {
                let string = match value {
                    Value::String(bytes) => Str::Small(bytes),
                    Value::Object(Object::String(rope)) => Str::Large(rope),
                };
                head(Kind::PutString, deadline, string.len());
                string.write_to(out);
            }
            Self::Patch(command) => {
                head(Kind::Patch, None, command.iter().map(|word| 4 + word.len()).sum());
                for word in command.iter() {
                    out.push(&(word.len() as u32).to_le_bytes());
                    out.push(word);
                }
            }
            Self::Deadline(deadline) => head(Kind::Deadline, deadline, 0),
            Self::Delete => head(Kind::Delete, None, 0),
            Self::DropSlot => head(Kind::DropSlot, None, 0),
        }
    }
}

/// An effect as it was received.
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    pub origin: Origin,
    pub kind: Kind,
    pub deadline: Option<Deadline>,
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
            Self::peek(run).filter(|origin| usize::from(origin.slot) < SLOT_COUNT).ok_or(Malformed)?;
        let mut header = &take(run, HEADER_BYTES)?[10..];
        let kind = *KINDS.get(usize::from(header.get_u8())).ok_or(Malformed)?;
        let deadline =
            if header.get_u8() & HAS_DEADLINE != 0 { Some(take(run, 8)?.get_i64_le()) } else { None };
        let key = take(run, header.get_u32_le() as usize)?;
        Ok(Self { origin, kind, deadline, key, body: take(run, header.get_u32_le() as usize)? })
    }

    /// A `Patch`'s command.
    pub fn words(&self) -> Result<OwnedArgs, Malformed> {
        let (mut body, mut words) = (self.body, OwnedArgs::default());
        while words.args().is_empty() || !body.is_empty() {
            let len = take(&mut body, 4)?.get_u32_le();
            words.push(take(&mut body, len as usize)?);
        }
        Ok(words)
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
        let mut out = Output::default();
        let origin = Origin { stamp: 0x0102, slot: 0x0304, joined: true };
        Effect::Put(Value::String(b"vv"), Some(9)).encode(origin, b"k", &mut out);
        let golden = b"\x02\x01\0\0\0\0\0\0\x04\x03\0\x03\x01\0\0\0\x02\0\0\0\x09\0\0\0\0\0\0\0kvv";
        assert_eq!(out.take_pieces().concat(), golden);
        let effect = Received::take(&mut &golden[..]).unwrap();
        assert_eq!(
            (effect.kind, effect.deadline, effect.key, effect.body),
            (Kind::PutString, Some(9), &b"k"[..], &b"vv"[..])
        );
        assert!((0..golden.len()).all(|len| Received::take(&mut &golden[..len]).is_err()));
    }
}
