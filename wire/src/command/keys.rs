//! Which words of a request are keys.

use std::iter::StepBy;
use std::ops::Range;

use crate::resp::{Args, parse_int};

/// The options that may stand before a keyword, each with the number of words that it takes. Those
/// words are skipped, since one of them could spell the keyword.
const OPTIONS: [(&str, usize); 8] = [
    ("block", 1),
    ("by", 1),
    ("count", 1),
    ("get", 1),
    ("group", 2),
    ("limit", 2),
    ("store", 1),
    ("storedist", 1),
];

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub find: Find,
    /// What the command does to these keys, as Redis's key flags with spaces between.
    pub access: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// Every `step`th word from `first` to `last`, which counts from the end if it is negative.
    Range { first: u8, last: i8, step: u8 },
    /// The word at `count` says how many keys follow it, one every `step` words.
    Counted { count: u8, step: u8 },
    /// The word after the last `keyword` among the options that start at `from`.
    After { keyword: &'static str, from: u8 },
    /// The first half of the words after `STREAMS`, which Redis looks for from `from` on.
    Streams { from: u8 },
}

impl Find {
    /// A malformed request has no keys here. Its handler says what is wrong.
    #[inline]
    pub fn positions(self, args: Args<'_>) -> StepBy<Range<usize>> {
        match self {
            Self::Range { first, last, step } => {
                let end = if last < 0 { args.len() as isize + 1 } else { 1 } + isize::from(last);
                (usize::from(first)..args.len().min(end as usize)).step_by(usize::from(step))
            }
            _ => self.movable(args).unwrap_or((0..0).step_by(1)),
        }
    }

    fn movable(self, args: Args<'_>) -> Option<StepBy<Range<usize>>> {
        let (first, keys, step) = match self {
            Self::Range { .. } => return None,
            Self::Counted { count, step } => {
                let keys = usize::try_from(parse_int(args.get(count.into())?)?).ok()?;
                (usize::from(count) + 1, keys, step.into())
            }
            Self::After { keyword, from } => {
                (options(args, from).filter(|&at| args.is(at, keyword)).last()? + 1, 1, 1)
            }
            Self::Streams { .. } => {
                let first = options(args, 1).find(|&at| args.is(at, "streams"))? + 1;
                (first, (args.len() - first) / 2, 1)
            }
        };
        let end = keys
            .checked_sub(1)?
            .checked_mul(step)?
            .checked_add(first + 1)
            .filter(|&end| end <= args.len())?;
        Some((first..end).step_by(step))
    }
}

/// Where each option from `from` on starts.
fn options(args: Args<'_>, from: u8) -> impl Iterator<Item = usize> {
    let taken = move |at| OPTIONS.iter().find(|(name, _)| args.is(at, name)).map_or(0, |(_, words)| *words);
    std::iter::successors(Some(usize::from(from)), move |&at| Some(at + 1 + taken(at)))
        .take_while(move |&at| at < args.len())
}

/// The key at `index`.
pub const fn one(index: u8, access: &'static str) -> KeySpec {
    span(index, index as i8, 1, access)
}

/// The keys from `first` to the end.
pub const fn rest(first: u8, access: &'static str) -> KeySpec {
    span(first, -1, 1, access)
}

pub const fn span(first: u8, last: i8, step: u8, access: &'static str) -> KeySpec {
    KeySpec { find: Find::Range { first, last, step }, access }
}

pub const fn counted(count: u8, step: u8, access: &'static str) -> KeySpec {
    KeySpec { find: Find::Counted { count, step }, access }
}

pub const fn after(keyword: &'static str, from: u8, access: &'static str) -> KeySpec {
    KeySpec { find: Find::After { keyword, from }, access }
}

pub const fn streams(from: u8, access: &'static str) -> KeySpec {
    KeySpec { find: Find::Streams { from }, access }
}
