//! Which words of a request are keys.

use std::iter::StepBy;
use std::ops::Range;

use crate::resp::Args;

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
}

impl Find {
    #[inline]
    pub fn positions(self, args: Args<'_>) -> StepBy<Range<usize>> {
        match self {
            Self::Range { first, last, step } => {
                let end = if last < 0 { args.len() as isize + 1 } else { 1 } + isize::from(last);
                (usize::from(first)..args.len().min(end as usize)).step_by(usize::from(step))
            }
        }
    }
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
