//! The IDs of stream entries.

use core::fmt::NumBuffer;
use std::ops::Deref;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub sequence: u64,
}

/// An ID as `ms-sequence`, on the stack.
pub struct IdText([u8; 41], usize);

impl Id {
    pub const ZERO: Self = Self { ms: 0, sequence: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };

    #[inline]
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::of)
    }

    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::of)
    }

    #[inline]
    pub fn number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.sequence)
    }

    #[inline]
    pub fn of(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }

    #[inline]
    pub fn text(self) -> IdText {
        let (mut text, mut digits) = ([b'-'; 41], [NumBuffer::new(), NumBuffer::new()]);
        let [ms, sequence] = &mut digits;
        let (ms, sequence) =
            (self.ms.format_into(ms).as_bytes(), self.sequence.format_into(sequence).as_bytes());
        text[..ms.len()].copy_from_slice(ms);
        text[ms.len() + 1..][..sequence.len()].copy_from_slice(sequence);
        IdText(text, ms.len() + 1 + sequence.len())
    }
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}
