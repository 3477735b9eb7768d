//! A queue of keys, in blocks so that it never has to move them.

use std::collections::VecDeque;

use crate::key::KeyMark;

const BLOCK_KEYS: usize = 2048;

#[derive(Default)]
pub struct Probation {
    blocks: VecDeque<VecDeque<KeyMark>>,
    len: usize,
}

impl Probation {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, key: KeyMark) {
        if self.blocks.back().is_none_or(|block| block.len() == BLOCK_KEYS) {
            self.blocks.push_back(VecDeque::with_capacity(BLOCK_KEYS));
        }
        self.blocks.back_mut().expect("there is a block with room").push_back(key);
        self.len += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<KeyMark> {
        let key = self.blocks.front_mut()?.pop_front();
        self.blocks.pop_front_if(|block| block.is_empty());
        self.len -= 1;
        key
    }

    pub fn iter(&self) -> impl Iterator<Item = KeyMark> {
        self.blocks.iter().flatten().copied()
    }
}
