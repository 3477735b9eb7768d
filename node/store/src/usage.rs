//! The byte in which an item remembers how it has been used.

/// The top bit says that the key was created by an `NX` form. The rest is a count, whose meaning
/// is up to the eviction policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub u8);

impl Usage {
    pub const MAX_COUNT: u8 = 0x7f;

    #[inline]
    pub fn count(self) -> u8 {
        self.0 & Self::MAX_COUNT
    }

    #[inline]
    pub fn with_count(self, count: u8) -> Self {
        Self(self.0 & !Self::MAX_COUNT | count)
    }

    /// Such a key may be a lock.
    #[inline]
    pub fn is_guarded(self) -> bool {
        self.0 > Self::MAX_COUNT
    }

    pub fn guarded(self) -> Self {
        Self(self.0 | !Self::MAX_COUNT)
    }
}
