//! Byte strings laid end to end, each after its length.
//!
//! A length takes 7 bits a byte, lowest first, with the top bit set on all but its last byte.

use std::ops::Range;

use smallvec::SmallVec;

use crate::log::Malformed;

/// Iterates over the elements that are left.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pack<'a>(pub &'a [u8]);

impl<'a> Iterator for Pack<'a> {
    type Item = &'a [u8];

    /// A pack that is cut short just ends. Use [`Pack::checked`] on bytes from elsewhere.
    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let mut rest = self.0;
        let len = take_number(&mut rest)?;
        let element;
        (element, self.0) = rest.split_at_checked(len as usize)?;
        Some(element)
    }
}

impl<'a> Pack<'a> {
    /// A pack whose elements come in whole groups of `group`.
    pub fn checked(bytes: &'a [u8], group: usize) -> Result<Self, Malformed> {
        let mut rest = Self(bytes);
        (rest.by_ref().count().is_multiple_of(group) && rest.0.is_empty())
            .then_some(Self(bytes))
            .ok_or(Malformed)
    }

    #[inline]
    pub fn pairs(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }

    /// Each element with the bytes that it and its length take.
    #[inline]
    pub fn spans(mut self) -> impl Iterator<Item = (Range<usize>, &'a [u8])> {
        let end = self.0.len();
        std::iter::from_fn(move || {
            let (start, element) = (end - self.0.len(), self.next()?);
            Some((start..end - self.0.len(), element))
        })
    }

    /// Where element `index` starts, or the pack ends.
    #[inline]
    pub fn offset(self, index: usize) -> usize {
        self.spans().nth(index).map_or(self.0.len(), |(span, _)| span.start)
    }
}

#[inline]
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut number = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub fn push_number(out: &mut impl Extend<u8>, mut number: u64) {
    while number >= 0x80 {
        out.extend([number as u8 | 0x80]);
        number >>= 7;
    }
    out.extend([number as u8]);
}

#[inline]
pub fn push(out: &mut Vec<u8>, element: &[u8]) {
    push_number(out, element.len() as u64);
    out.extend_from_slice(element);
}

/// Puts one element, made of `parts`, in place of the bytes in `span`.
#[inline]
pub fn splice(pack: &mut Vec<u8>, span: Range<usize>, parts: &[&[u8]]) {
    let (mut prefix, len) = (SmallVec::<u8, 16>::new(), parts.iter().map(|part| part.len()).sum::<usize>());
    push_number(&mut prefix, len as u64);
    let mut gap = resize_span(pack, span, prefix.len() + len);
    for part in [&prefix[..]].iter().chain(parts) {
        gap.split_off_mut(..part.len()).expect("the gap was measured").copy_from_slice(part);
    }
}

/// Makes `span` `len` bytes long, and returns it for the caller to fill.
#[inline]
pub fn resize_span(bytes: &mut Vec<u8>, span: Range<usize>, len: usize) -> &mut [u8] {
    let (old_len, end) = (bytes.len(), span.start + len);
    if end != span.end {
        let new_len = old_len + len - span.len();
        bytes.resize(old_len.max(new_len), 0);
        bytes.copy_within(span.end..old_len, end);
        bytes.truncate(new_len);
    }
    &mut bytes[span.start..end]
}

/// Compares strings of up to 32 bytes without a call, by two loads from each that may overlap.
#[inline(always)]
pub fn same(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.last_chunk(), bytes.first_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            ..4 => one.iter().zip(other).all(|(a, b)| a == b),
            4..8 => ends::<4>(one) == ends(other),
            8..16 => ends::<8>(one) == ends(other),
            16..=32 => ends::<16>(one) == ends(other),
            _ => one == other,
        }
}

/// Grows a buffer by an eighth, where `Vec` would double it.
#[inline]
pub fn reserve_snugly<T>(buffer: &mut Vec<T>, extra: usize) {
    if buffer.capacity() - buffer.len() < extra {
        buffer.reserve_exact(extra.max(buffer.len() / 8).max(4));
    }
}
