//! Reading the kinds of arguments that several families share.

use std::ops::{Range, RangeBounds};
use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, parse_int};

use crate::collections::End;
use crate::extended::Extended;

/// An integer within `range`. Anything else gets `error`.
#[inline]
pub fn int_in(word: &[u8], range: impl RangeBounds<i64>, error: &'static str) -> Result<i64, CommandError> {
    parse_int(word).filter(|number| range.contains(number)).ok_or(CommandError::new(error))
}

/// A count, which may be 0.
#[inline]
pub fn count(word: &[u8]) -> Result<usize, CommandError> {
    parse_int(word).and_then(|count| count.try_into().ok()).ok_or(CommandError::NOT_POSITIVE)
}

/// An integer that can be negated.
pub fn signed(word: &[u8]) -> Result<i64, CommandError> {
    match parse_int(word).ok_or(CommandError::NOT_INTEGER)? {
        i64::MIN => Err(CommandError::out_of_range(-i64::MAX, i64::MAX)),
        number => Ok(number),
    }
}

/// What C's `strtod` reads whole, except NaN. A number out of range becomes infinite or zero.
#[inline]
pub fn rounded_double(word: &[u8]) -> Option<f64> {
    if let Some(whole) = parse_int(word) {
        return Some(whole as f64);
    }
    let decimal = str::from_utf8(word).ok()?.parse::<f64>().ok();
    decimal.or_else(|| Some(Extended::parse(word)?.to_double())).filter(|number| !number.is_nan())
}

/// Like [`rounded_double`], but a number out of range is refused.
#[inline]
pub fn double(word: &[u8]) -> Result<f64, CommandError> {
    let is_in_range = |number: &f64| {
        let mut mantissa = word.iter().take_while(|byte| !b"eEpP".contains(byte));
        (number.is_finite() && *number != 0.0) || !mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
    };
    rounded_double(word).filter(is_in_range).ok_or(CommandError::NOT_FLOAT)
}

/// Like [`rounded_double`], but leading space is skipped and nothing at all is 0.
pub fn lenient_double(word: &[u8]) -> Option<f64> {
    let word = word.split(|&byte| byte == 0).next().unwrap_or_default();
    if word.is_empty() { Some(0.0) } else { rounded_double(word.trim_ascii_start()) }
}

/// A blocking command's timeout in seconds, of which 0 is none.
pub fn timeout(word: &[u8]) -> Result<Option<Duration>, CommandError> {
    let seconds =
        Extended::parse(word).ok_or(CommandError::new("ERR timeout is not a float or out of range"))?;
    match (seconds.to_double() * 1000.0).ceil() {
        millis if millis >= i64::MAX as f64 => Err(CommandError::new("ERR timeout is out of range")),
        millis if millis < 0.0 => Err(CommandError::new("ERR timeout is negative")),
        millis => Ok((millis > 0.0).then(|| Duration::from_millis(millis as u64))),
    }
}

/// The ranks from `first` to `last` of `len`. Negative ones count from the end.
#[inline]
pub fn ranks(first: i64, last: i64, len: usize) -> Range<usize> {
    let resolve = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (first, last) = (resolve(first).max(0), resolve(last).min(len as i64 - 1));
    if first > last { 0..0 } else { first as usize..last as usize + 1 }
}

/// One of two keywords that name the front and the back.
pub fn end(word: &[u8], [front, back]: [&str; 2]) -> Result<End, CommandError> {
    let named = [(front, End::Front), (back, End::Back)];
    let found = named.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    found.map(|(_, end)| end).ok_or(CommandError::SYNTAX)
}

/// `numkeys key... end [COUNT count]`
pub fn multiple_pop(words: Args<'_>, ends: [&str; 2]) -> Result<(End, usize), CommandError> {
    let keys = int_in(&words[0], 1.., "ERR numkeys should be greater than 0")?;
    let rest = words.from(keys as usize + 1);
    let end = end(rest.get(0).ok_or(CommandError::SYNTAX)?, ends)?;
    let count = match rest.get(2).filter(|_| rest.is(1, "count")) {
        Some(count) => int_in(count, 1.., "ERR count should be greater than 0")?,
        None if rest.len() == 1 => 1,
        None => return Err(CommandError::SYNTAX),
    };
    if rest.len() > 3 { Err(CommandError::SYNTAX) } else { Ok((end, count as usize)) }
}

/// Options that may only be `LIMIT limit`. Without one, or with 0, there is no limit.
pub fn limit(options: Args<'_>) -> Result<usize, CommandError> {
    let mut limit = 0;
    for at in (0..options.len()).step_by(2) {
        let word = options.get(at + 1).filter(|_| options.is(at, "limit")).ok_or(CommandError::SYNTAX)?;
        limit = int_in(word, 0.., "ERR LIMIT can't be negative")?;
    }
    Ok(if limit == 0 { usize::MAX } else { limit as usize })
}
