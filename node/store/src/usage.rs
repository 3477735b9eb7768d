//! The byte in which an item remembers how it has been used.

/// The top bit says that the key was created by an `NX` form, and the next that the evictor has
/// found it pinned. The rest is a count, whose meaning is up to the eviction policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub u8);

impl Usage {
    pub const MAX_COUNT: u8 = 0x3f;
    const GUARDED: u8 = 0x80;
    const PINNED: u8 = 0x40;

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
        self.0 & Self::GUARDED != 0
    }

    pub fn guarded(self) -> Self {
        Self(self.0 | Self::GUARDED)
    }

    #[inline]
    pub fn is_pinned(self) -> bool {
        self.0 & Self::PINNED != 0
    }

    pub fn pinned(self) -> Self {
        Self(self.0 | Self::PINNED)
    }

    #[inline]
    pub fn unpinned(self) -> Self {
        Self(self.0 & !Self::PINNED)
    }
}
