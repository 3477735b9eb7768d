//! What was evicted lately, and from where, in two bytes a key.
//!
//! A key that returns soon after it went shows that its part of the cache was a little too small,
//! so the border between the two parts moves towards where an extra key would gain the most.

use crate::key::KeyMark;
use crate::memory::prefetch;

/// Each part's evictions are counted in ticks, of which this many make a cache's worth.
const TICKS_PER_CAPACITY: usize = 32;
const TICK_MASK: u16 = 0x3f;
const PART_SHIFT: u16 = 6;
const FINGERPRINT_SHIFT: u16 = 7;
const MIN_SHARE: f64 = 0.02;
const MAX_SHARE: f64 = 0.8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Probation,
    Main,
}

pub struct Ghosts {
    /// A fingerprint, a part and that part's tick. A newer ghost takes an older one's cell.
    cells: Vec<u16>,
    /// By part: its tick, and the evictions since that began.
    clocks: [(u16, usize); 2],
    capacity: usize,
    /// How much of the cache is for keys on probation.
    pub share: f64,
}

impl Default for Ghosts {
    fn default() -> Self {
        Self { cells: vec![0], clocks: [(0, 0); 2], capacity: 1, share: 0.1 }
    }
}

impl Ghosts {
    /// Follows the number of keys that the cache holds. A large change forgets the ghosts.
    pub fn fit(&mut self, capacity: usize) {
        self.capacity = capacity.max(1);
        if !(self.cells.len() / 2..=self.cells.len() * 3 / 2).contains(&self.capacity) {
            self.cells = vec![0; self.capacity];
        }
    }

    #[inline]
    pub fn prefetch(&self, key: KeyMark) {
        prefetch::write(&self.cells[self.place(key).0]);
    }

    #[inline]
    pub fn add(&mut self, key: KeyMark, part: Part) {
        let (index, fingerprint) = self.place(key);
        let (tick, evictions) = &mut self.clocks[part as usize];
        self.cells[index] =
            fingerprint << FINGERPRINT_SHIFT | (part as u16) << PART_SHIFT | *tick & TICK_MASK;
        *evictions += 1;
        if *evictions * TICKS_PER_CAPACITY >= self.capacity {
            (*tick, *evictions) = (tick.wrapping_add(1), 0);
        }
    }

    /// Whether a new key was evicted lately.
    #[inline]
    pub fn recognise(&mut self, key: KeyMark) -> bool {
        let (index, fingerprint) = self.place(key);
        if self.cells[index] >> FINGERPRINT_SHIFT != fingerprint {
            return false;
        }
        let ghost = std::mem::take(&mut self.cells[index]);
        let part = usize::from(ghost >> PART_SHIFT & 1);
        let age = self.clocks[part].0.wrapping_sub(ghost) & TICK_MASK;
        if age <= 1 {
            let keys = if part == Part::Probation as usize { 1.0 } else { -1.0 };
            self.share = (self.share + keys / self.capacity as f64).clamp(MIN_SHARE, MAX_SHARE);
        }
        usize::from(age) < TICKS_PER_CAPACITY
    }

    #[inline]
    fn place(&self, key: KeyMark) -> (usize, u16) {
        let index = ((key.hash() >> 32) * self.cells.len() as u64) >> 32;
        (index as usize, (key.hash() as u16 & (u16::MAX >> FINGERPRINT_SHIFT)).max(1))
    }
}
