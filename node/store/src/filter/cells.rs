//! An array of bytes, in chunks that are allocated when first written and copied when a shared one is.

use std::sync::Arc;

use crate::collections::PIECE_BYTES;
use crate::log::Malformed;

#[derive(Clone, Debug)]
pub struct Cells {
    /// `None` stands for zeros.
    pub chunks: Vec<Option<Arc<[u8]>>>,
    len: usize,
}

impl Cells {
    pub fn new(len: usize) -> Self {
        Self { chunks: vec![None; len.div_ceil(PIECE_BYTES)], len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, at: usize) -> u8 {
        self.chunks[at / PIECE_BYTES].as_ref().map_or(0, |chunk| chunk[at % PIECE_BYTES])
    }

    #[inline]
    pub fn get_mut(&mut self, at: usize) -> &mut u8 {
        let len = self.chunk_len(at / PIECE_BYTES);
        let chunk =
            self.chunks[at / PIECE_BYTES].get_or_insert_with(|| std::iter::repeat_n(0, len).collect());
        &mut Arc::make_mut(chunk)[at % PIECE_BYTES]
    }

    pub fn set_chunk(&mut self, index: usize, bytes: &[u8]) -> Result<(), Malformed> {
        let fits = index < self.chunks.len() && bytes.len() == self.chunk_len(index);
        fits.then(|| self.chunks[index] = Some(bytes.into())).ok_or(Malformed)
    }

    #[inline]
    fn chunk_len(&self, index: usize) -> usize {
        (self.len - index * PIECE_BYTES).min(PIECE_BYTES)
    }
}
