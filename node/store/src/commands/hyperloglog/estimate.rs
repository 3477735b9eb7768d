//! From elements to registers, and from registers to a count.

use super::format::{REGISTERS, Registers};
use crate::memory::vectors;

const INDEX_BITS: u32 = REGISTERS.ilog2();
const RANK_BITS: usize = 64 - INDEX_BITS as usize;
/// Redis's, so that values can be merged with those that it made.
const SEED: u64 = 0xadc8_3b19;

/// An element's register, and the least value that it leaves there.
#[inline]
pub fn place(element: &[u8]) -> (usize, u8) {
    let hash = murmur_64a(element);
    (hash as usize % REGISTERS, (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1)
}

fn murmur_64a(bytes: &[u8]) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, rest) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ multiply(bytes.len() as u64), |hash, word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(*word)))))
    });
    if !rest.is_empty() {
        hash = multiply(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}

/// Ertl's improved estimator, from "New cardinality estimation algorithms for HyperLogLog sketches".
pub fn count(registers: &Registers) -> i64 {
    let (histogram, all) = (histogram(registers).map(f64::from), REGISTERS as f64);
    let saturated = all * tau(1.0 - histogram[RANK_BITS + 1] / all);
    let sum = histogram[1..=RANK_BITS].iter().rfold(saturated, |sum, count| (sum + count) / 2.0);
    (0.5 / std::f64::consts::LN_2 * all * all / (sum + all * sigma(histogram[0] / all))).round() as i64
}

/// Registers have few distinct values, and a pass of vectors for each beats one that counts in memory.
fn histogram(registers: &Registers) -> [u32; 64] {
    const LANES: usize = 128;
    vectors::widest(
        #[inline(always)]
        || {
            let (mut histogram, mut left) = ([0; 64], REGISTERS as u32);
            for (value, count) in (0..).zip(&mut histogram) {
                // A lane sees 128 registers, so a byte holds its count.
                let mut lanes = [0_u8; LANES];
                for row in registers.as_flattened().as_chunks::<LANES>().0 {
                    (0..LANES).for_each(|lane| {
                        lanes[lane] = lanes[lane].wrapping_add(u8::from(row[lane] == value))
                    });
                }
                *count = lanes.iter().map(|&lane| u32::from(lane)).sum();
                left -= *count;
                if left == 0 {
                    break;
                }
            }
            histogram
        },
    )
}

fn sigma(mut x: f64) -> f64 {
    let mut weight = 0.5;
    converge(x, || {
        (x, weight) = (x * x, 2.0 * weight);
        x * weight
    })
}

fn tau(mut x: f64) -> f64 {
    let mut weight = 1.0;
    let sum = converge(1.0 - x, || {
        (x, weight) = (x.sqrt(), weight / 2.0);
        -(1.0 - x) * (1.0 - x) * weight
    });
    sum / 3.0
}

/// Adds terms until one makes no difference.
fn converge(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
