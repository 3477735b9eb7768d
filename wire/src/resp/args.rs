//! The words of one request.

use std::ops::{Index, Range};

use crate::error::CommandError;

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A request's words, borrowed from the buffer that they arrived in. Word 0 is the command's name.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Args<'a> {
    pub const EMPTY: Self = Self { bytes: &[], spans: &[] };

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Calls a function that is not inlined, with these words in registers. Passed whole they would be
    /// copied on the stack, even on paths that skip the call, with loads that stall.
    #[inline(always)]
    pub fn apart<T>(self, work: impl FnOnce(Self) -> T) -> T {
        #[inline(never)]
        fn call<'a, T>(bytes: &'a [u8], spans: &'a [Span], work: impl FnOnce(Args<'a>) -> T) -> T {
            work(Args { bytes, spans })
        }
        call(self.bytes, self.spans, work)
    }

    /// Like indexing, but the word outlives `self`.
    #[inline]
    pub fn at(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.spans[index].range()]
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.range()])
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| &bytes[span.range()])
    }

    /// The words from `index` on; none if there are fewer.
    #[inline]
    pub fn from(&self, index: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(index..).unwrap_or_default() }
    }

    /// The first `len` words.
    #[inline]
    pub fn first(&self, len: usize) -> Self {
        Self { bytes: self.bytes, spans: &self.spans[..len] }
    }

    /// The words two at a time.
    #[inline]
    pub fn pairs(&self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone + use<'a> {
        let bytes = self.bytes;
        self.spans
            .as_chunks()
            .0
            .iter()
            .map(move |[first, second]| (&bytes[first.range()], &bytes[second.range()]))
    }

    #[inline]
    pub fn int(&self, index: usize) -> Result<i64, CommandError> {
        parse_int(self.at(index)).ok_or(CommandError::NOT_INTEGER)
    }

    /// Whether there is such a word and it is `keyword` in any letter case.
    #[inline]
    pub fn is(&self, index: usize, keyword: &str) -> bool {
        self.get(index).is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        self.at(index)
    }
}

/// A request that owns its words.
#[derive(Clone, Debug, Default)]
pub struct OwnedArgs {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedArgs {
    pub fn push(&mut self, word: &[u8]) {
        self.spans.push(Span::new(self.bytes.len()..self.bytes.len() + word.len()));
        self.bytes.extend_from_slice(word);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    pub fn args(&self) -> Args<'_> {
        Args { bytes: &self.bytes, spans: &self.spans }
    }
}

impl<W: AsRef<[u8]>> FromIterator<W> for OwnedArgs {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        let mut owned = Self::default();
        words.into_iter().for_each(|word| owned.push(word.as_ref()));
        owned
    }
}

/// An integer in the one form that Redis accepts: no `+`, no spaces, no leading zero, no `-0`.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = text.strip_prefix(b"-").map_or((false, text), |digits| (true, digits));
    match digits {
        [b'0'] if !negative => Some(0),
        [b'1'..=b'9', ..] if digits.len() <= 19 => {
            let add_digit =
                |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
            let magnitude = digits.iter().try_fold(0, add_digit)?;
            if negative { 0_i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_form() {
        for number in [0, 7, -7, 1000, i64::MAX, i64::MIN] {
            assert_eq!(parse_int(number.to_string().as_bytes()), Some(number));
        }
        for text in
            ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808", "99999999999999999999"]
        {
            assert_eq!(parse_int(text.as_bytes()), None, "{text:?}");
        }
    }
}
