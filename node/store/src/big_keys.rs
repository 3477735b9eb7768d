//! The large keys by size, kept up to date as they are written.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::key::KeyMark;

pub const MIN_BIG_BYTES: i64 = 16 << 10;

/// Counts each key under its size class. It may be there twice while a flushed namesake awaits freeing.
#[derive(Default)]
pub struct BigKeys(Mutex<BTreeMap<(u16, KeyMark), u32>>);

/// Eight for each doubling, so a growing key seldom changes class.
#[inline]
fn class(bytes: i64) -> Option<u16> {
    (bytes >= MIN_BIG_BYTES).then(|| (bytes.ilog2() << 3) as u16 | (bytes >> (bytes.ilog2() - 3)) as u16 & 7)
}

impl BigKeys {
    #[inline]
    pub fn resize(&self, key: impl FnOnce() -> KeyMark, before: i64, after: i64) {
        if before.max(after) >= MIN_BIG_BYTES && class(before) != class(after) {
            self.reclassify(key(), class(before), class(after));
        }
    }

    /// Up to `count` of the largest. Within a class the choice is arbitrary.
    pub fn largest(&self, count: usize) -> Vec<KeyMark> {
        self.0.lock().keys().rev().take(count).map(|(_, key)| *key).collect()
    }

    #[cold]
    fn reclassify(&self, key: KeyMark, old: Option<u16>, new: Option<u16>) {
        let mut keys = self.0.lock();
        if let Some(old) = old
            && let Some(count @ 2..) = keys.remove(&(old, key))
        {
            keys.insert((old, key), count - 1);
        }
        if let Some(new) = new {
            *keys.entry((new, key)).or_default() += 1;
        }
    }
}
