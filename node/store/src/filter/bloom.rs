//! A scalable Bloom filter. Only its newest layer takes items, until it has its capacity.

use std::f64::consts::LN_2;

use xxhash_rust::xxh3::xxh3_128;

use super::{Filter, Layer, Refusal};

pub const MAX_LAYERS: usize = 1024;
/// The first layer's share of the error rate. Layer `n` has `1 / (n * (n + 1))` of the rest, and
/// those add up to 1, so the filter keeps to its rate however far it grows.
const FIRST_SHARE: f64 = 0.6;
const MULTIPLIER: u64 = 0xd134_2543_de82_ef95;

#[derive(Clone, Copy)]
pub struct Hash(u128);

impl Hash {
    pub fn of(item: &[u8]) -> Self {
        Self(xxh3_128(item))
    }

    /// The byte and the mask of each of its bits.
    fn bits(self, layer: &Layer) -> impl Iterator<Item = (usize, u8)> + use<> {
        let (mut state, step, bits) = (self.0 as u64, (self.0 >> 64) as u64, layer.cells.len() as u128 * 8);
        (0..layer.probes).map(move |_| {
            state = state.wrapping_mul(MULTIPLIER).wrapping_add(step);
            let bit = ((u128::from(state) * bits) >> 64) as usize;
            (bit / 8, 1 << (bit % 8))
        })
    }
}

impl Filter {
    pub(super) fn bloom_contains(&self, hash: Hash) -> bool {
        let holds = |layer: &Layer| hash.bits(layer).all(|(at, mask)| layer.cells.get(at) & mask != 0);
        self.layers.iter().rev().any(holds)
    }

    pub(super) fn bloom_add(&mut self, hash: Hash, max_bytes: usize) -> Result<(), Refusal> {
        if self.bloom_contains(hash) {
            return Err(Refusal::Present);
        }
        if self.items >= self.capacities().sum() {
            self.grow(max_bytes)?;
        }
        let newest = self.layers.last_mut().expect("a filter has a layer");
        hash.bits(newest).for_each(|(at, mask)| *newest.cells.get_mut(at) |= mask);
        Ok(())
    }

    /// The bytes and the probes of the next layer.
    pub(super) fn bloom_layer(&self, capacity: u64, error_rate: f64) -> (u64, u64) {
        let share = match self.layers.len() {
            0 if self.expansion == 0 => 1.0,
            0 => FIRST_SHARE,
            number => (1.0 - FIRST_SHARE) / (number * (number + 1)) as f64,
        };
        let probes = -(error_rate * share).log2();
        ((capacity as f64 * probes / LN_2 / 8.0).ceil() as u64, probes.round() as u64)
    }
}
