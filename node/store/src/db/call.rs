//! A request with its located keys.

use std::ops::Deref;

use seawall_wire::resp::Args;

use crate::key::{Key, KeyRef};
use crate::space::Space;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub args: Args<'a>,
    pub keys: &'a [KeyRef],
    pub space: Space,
}

impl<'a> Call<'a> {
    /// The request's `index`th key.
    #[inline]
    pub fn key(&self, index: usize) -> Key<'a> {
        let KeyRef { hash, word, slot, .. } = self.keys[index];
        Key { bytes: self.args.at(word as usize), hash, slot: self.space.slot(slot) }
    }

    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key<'a>> + Clone {
        (0..self.keys.len()).map(|index| self.key(index))
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Args<'a>;

    #[inline]
    fn deref(&self) -> &Args<'a> {
        &self.args
    }
}
