//! A large string, in chunks that are copied only when a shared one is written.
//!
//! Replies and log records share the chunks, so neither copies the string under its slot's lock.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use smallvec::SmallVec;

pub const CHUNK_BYTES: usize = 64 << 10;

/// Every chunk but the last is `CHUNK_BYTES` long.
#[derive(Clone, Debug, Default)]
pub struct Rope {
    chunks: SmallVec<Bytes, 1>,
    len: usize,
}

impl Rope {
    pub fn new(bytes: &[u8]) -> Self {
        Self { chunks: bytes.chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect(), len: bytes.len() }
    }

    /// Only the last chunk may be short.
    pub fn push_chunk(&mut self, chunk: Vec<u8>) {
        assert!(self.len.is_multiple_of(CHUNK_BYTES) && chunk.len() <= CHUNK_BYTES);
        self.len += chunk.len();
        self.chunks.push(chunk.into());
    }

    /// Shares the memory of `whole`, if `bytes` lie in that and are nearly all of it.
    #[cold]
    pub fn within(whole: &Bytes, bytes: &[u8]) -> Option<Self> {
        let is_inside = whole.as_ptr_range().contains(&bytes.as_ptr());
        (is_inside && whole.len() - bytes.len() <= bytes.len() / 64).then(|| Self {
            chunks: bytes.chunks(CHUNK_BYTES).map(|chunk| whole.slice_ref(chunk)).collect(),
            len: bytes.len(),
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn chunks(&self) -> &[Bytes] {
        &self.chunks
    }

    /// The pieces of a range that lies within the string.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = Bytes> {
        spans(range).map(|(index, within)| self.chunks[index].slice(within))
    }

    pub fn slices(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        spans(range).map(|(index, within)| &self.chunks[index][within])
    }

    /// Overwrites from `offset` on, first padding with zeros if the string is too short.
    pub fn write(&mut self, offset: usize, mut bytes: &[u8]) {
        self.grow(offset + bytes.len());
        for (index, within) in spans(offset..offset + bytes.len()) {
            let part = bytes.split_off(..within.len()).expect("the spans add up to the bytes");
            edit(&mut self.chunks[index], |chunk| chunk[within].copy_from_slice(part));
        }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if !self.len.is_multiple_of(CHUNK_BYTES) {
            return self.write(self.len, bytes);
        }
        self.chunks.extend(bytes.chunks(CHUNK_BYTES).map(Bytes::copy_from_slice));
        self.len += bytes.len();
    }

    /// Freeing a chunk is quick, so this counts only every few.
    pub fn allocations(&self) -> usize {
        self.chunks.len() / 4
    }

    pub fn shed(&mut self, allocations: usize) {
        self.chunks.truncate(self.chunks.len().saturating_sub(allocations * 4));
    }

    fn grow(&mut self, len: usize) {
        // One shared chunk stands for any gap, so a write far past the end takes no time.
        let mut zeros = None;
        for (index, within) in spans(self.len..len) {
            match self.chunks.get_mut(index) {
                Some(last) => edit(last, |last| last.resize(within.end, 0)),
                None if within.end < CHUNK_BYTES => self.chunks.push(vec![0; within.end].into()),
                None => {
                    self.chunks.push(zeros.get_or_insert_with(|| Bytes::from(vec![0; CHUNK_BYTES])).clone())
                }
            }
            self.len = index * CHUNK_BYTES + within.end;
        }
    }
}

/// Each chunk that a range touches, with the part of that chunk.
pub fn spans(range: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> + Clone {
    let chunks =
        if range.is_empty() { 0..0 } else { range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES) };
    chunks.map(move |index| {
        let base = index * CHUNK_BYTES;
        (index, range.start.saturating_sub(base)..(range.end - base).min(CHUNK_BYTES))
    })
}

fn edit(chunk: &mut Bytes, change: impl FnOnce(&mut BytesMut)) {
    let mut own = BytesMut::from(std::mem::take(chunk));
    change(&mut own);
    *chunk = own.freeze();
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]
        #[test]
        fn writes_match_a_vector_and_leave_earlier_copies_alone(
            writes in prop::collection::vec((0..300_000usize, prop_oneof![1..10usize, 60_000..140_000usize]), 1..8)
        ) {
            let (mut rope, mut model) = (Rope::new(b"start"), b"start".to_vec());
            for (mark, (offset, len)) in writes.into_iter().enumerate() {
                let (frozen, before) = (rope.clone(), model.clone());
                rope.write(offset, &vec![mark as u8 + 1; len]);
                model.resize(model.len().max(offset + len), 0);
                model[offset..offset + len].fill(mark as u8 + 1);
                prop_assert!(frozen.chunks().concat() == before);
                prop_assert!(rope.len() == model.len() && rope.chunks().concat() == model);
                prop_assert!(rope.pieces(offset / 2..offset).collect::<Vec<_>>().concat() == model[offset / 2..offset]);
            }
        }
    }
}
