//! Keys, with what has been computed about them.

use seawall_wire::slot::Slot;

/// Where a key lives, and which word of its request it is.
#[derive(Clone, Copy, Debug)]
pub struct KeyRef {
    pub(crate) hash: u64,
    pub(crate) word: u32,
    pub slot: Slot,
}

#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
    pub slot: Slot,
}

/// Keyed at random, so that clients cannot make keys collide.
#[derive(Clone, Debug)]
pub struct KeyHasher(ahash::RandomState);

impl KeyHasher {
    pub fn new([a, b, c, d]: [u64; 4]) -> Self {
        Self(ahash::RandomState::with_seeds(a, b, c, d))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = self.0.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}
