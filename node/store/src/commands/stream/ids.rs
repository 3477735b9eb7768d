//! Reading entry IDs and ranges of them.

use std::ops::RangeInclusive;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;
use smallvec::SmallVec;

use crate::collections::stream::Id;

pub const INVALID: CommandError =
    CommandError::new("ERR Invalid stream ID specified as stream command argument");

pub fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits.trim_ascii_start()).ok()?.parse().ok()
}

/// `ms[-sequence]`
fn with_default(word: &[u8], sequence: u64) -> Result<Id, CommandError> {
    let mut parts = word.splitn(2, |&byte| byte == b'-').map(number);
    let id = parts.next().flatten().zip(parts.next().unwrap_or(Some(sequence)));
    id.map(|(ms, sequence)| Id { ms, sequence }).ok_or(INVALID)
}

pub fn exact(word: &[u8]) -> Result<Id, CommandError> {
    with_default(word, 0)
}

pub fn all(words: Args<'_>) -> Result<SmallVec<Id, 4>, CommandError> {
    words.iter().map(exact).collect()
}

/// An ID, or `-` or `+` for the least or greatest.
pub fn bound(word: &[u8], sequence: u64) -> Result<Id, CommandError> {
    match word {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => with_default(word, sequence),
    }
}

/// A bound, or after `(` an ID that is left out.
pub fn start(word: &[u8]) -> Result<Id, CommandError> {
    let Some(open) = word.strip_prefix(b"(") else { return bound(word, 0) };
    exact(open)?.next().ok_or(CommandError::new("ERR invalid start ID for the interval"))
}

pub fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<Id>, CommandError> {
    let first = start(first)?;
    let Some(open) = last.strip_prefix(b"(") else { return Ok(first..=bound(last, u64::MAX)?) };
    let last = with_default(open, u64::MAX)?.previous();
    Ok(first..=last.ok_or(CommandError::new("ERR invalid end ID for the interval"))?)
}
