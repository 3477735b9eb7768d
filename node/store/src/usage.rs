//! The byte in which an item remembers how it has been used.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub u8);

impl Usage {
    const USES: u8 = 0b11;

    #[inline]
    pub fn touched(self) -> Self {
        if self.uses() == Self::USES { self } else { Self(self.0 + 1) }
    }

    #[inline]
    pub fn uses(self) -> u8 {
        self.0 & Self::USES
    }
}
