//! Conditions on a string's present value, and the commands that delete by them.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Outcome, string};
use crate::db::{Call, Db};
use crate::value::Str;

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`, with its operand.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub wants_equal: bool,
    pub is_of_digest: bool,
    operand: &'a [u8],
}

impl<'a> Comparison<'a> {
    /// `None` unless the words start with one.
    pub fn parse(words: Args<'a>) -> Option<Self> {
        let which = ["ifeq", "ifne", "ifdeq", "ifdne"].iter().position(|name| words.is(0, name))?;
        Some(Self { wants_equal: which % 2 == 0, is_of_digest: which >= 2, operand: words.get(1)? })
    }

    /// An absent key equals nothing.
    pub fn holds(self, string: Option<Str<'_>>) -> Result<bool, CommandError> {
        let is_equal = match string {
            None => false,
            Some(_) if self.is_of_digest && self.operand.len() != 16 => {
                return Err(CommandError::new("ERR must be exactly 16 hexadecimal characters"));
            }
            Some(string) if self.is_of_digest => {
                digest_of(string).as_bytes().eq_ignore_ascii_case(self.operand)
            }
            Some(string) => string.equals(self.operand),
        };
        Ok(is_equal == self.wants_equal)
    }
}

fn digest_of(string: Str<'_>) -> String {
    let mut hasher = Xxh3Default::new();
    string.slices(0..string.len()).for_each(|part| hasher.update(&part));
    format!("{:016x}", hasher.digest())
}

pub fn digest(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(string::read(db, call, 0)?.map(digest_of));
    Ok(())
}

/// `DELEX key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]`
pub fn delete_if(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if ![2, 4].contains(&call.len()) {
        return Err(CommandError::arity("delex"));
    }
    let mut entry = db.entry(call.key(0));
    let is_wanted = call.len() == 2 || !entry.exists() || {
        let string = entry
            .string()
            .map_err(|_| CommandError::new("ERR Key should be of string type if conditions are specified"))?;
        let invalid = CommandError::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
        Comparison::parse(call.from(2)).ok_or(invalid)?.holds(string)?
    };
    reply.int((is_wanted && entry.delete_and_announce()).into());
    Ok(())
}

pub fn delete_if_equal(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut entry = db.entry(call.key(0));
    let is_equal = entry.string()?.is_some_and(|string| string.equals(&call[2]));
    reply.int((is_equal && entry.delete_and_announce()).into());
    Ok(())
}
