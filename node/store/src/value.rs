//! What a key can hold.

use std::borrow::Cow;
use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::output::Output;
use seawall_wire::resp::{Reply, parse_int};

use crate::rope::Rope;

/// A value that is too large for its cell. Cloning one shares its contents.
#[derive(Clone, Debug)]
pub enum Object {
    String(Rope),
}

impl Default for Object {
    fn default() -> Self {
        Self::String(Rope::default())
    }
}

impl Object {
    pub fn footprint(&self) -> usize {
        match self {
            Self::String(rope) => rope.len(),
        }
    }
}

/// A stored value.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    String(&'a [u8]),
    Object(&'a Object),
}

impl<'a> Value<'a> {
    /// What `TYPE` calls it.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::String(_) | Self::Object(Object::String(_)) => "string",
        }
    }

    #[inline]
    pub fn string(self) -> Result<Str<'a>, CommandError> {
        match self {
            Self::String(bytes) => Ok(Str::Small(bytes)),
            Self::Object(Object::String(rope)) => Ok(Str::Large(rope)),
        }
    }
}

/// A value to store. A string of any length may be given as bytes.
#[derive(Debug)]
pub enum NewValue<'a> {
    String(&'a [u8]),
    Object(Object),
}

impl NewValue<'_> {
    pub fn into_object(self) -> Object {
        match self {
            Self::String(bytes) => Object::String(Rope::new(bytes)),
            Self::Object(object) => object,
        }
    }
}

/// A stored string.
#[derive(Clone, Copy, Debug)]
pub enum Str<'a> {
    Small(&'a [u8]),
    Large(&'a Rope),
}

impl<'a> Str<'a> {
    pub const EMPTY: Self = Self::Small(&[]);

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Small(bytes) => bytes.len(),
            Self::Large(rope) => rope.len(),
        }
    }

    /// Copies the string only if it has several chunks.
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::Small(bytes) => bytes.into(),
            Self::Large(rope) => match rope.chunks() {
                [only] => only[..].into(),
                chunks => chunks.concat().into(),
            },
        }
    }

    #[inline]
    pub fn to_int(self) -> Option<i64> {
        if self.len() > 20 { None } else { parse_int(&self.to_bytes()) }
    }

    #[inline]
    pub fn write_to(self, out: &mut Output) {
        match self {
            Self::Small(bytes) => out.push(bytes),
            Self::Large(rope) => rope.chunks().iter().for_each(|chunk| out.push_shared(chunk)),
        }
    }

    #[inline]
    pub fn reply(string: Option<Self>, reply: &mut Reply) {
        match string {
            Some(string) => reply.bulk_with(string.len(), |out| string.write_to(out)),
            None => reply.null(),
        }
    }

    pub fn reply_range(self, range: Range<usize>, reply: &mut Reply) {
        reply.bulk_with(range.len(), |out| match self {
            Self::Small(bytes) => out.push(&bytes[range]),
            Self::Large(rope) => rope.pieces(range).for_each(|piece| out.push_shared(&piece)),
        });
    }
}
