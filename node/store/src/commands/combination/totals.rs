//! The scores of a union so far. They lie in many small tables, so that none takes long to grow.

use hashbrown::HashTable;

use super::Aggregate;
use crate::collections::Scored;
use crate::job::{Pace, cost};

const MEMBERS_PER_TABLE: usize = 2048;

pub struct Totals<'a>(Vec<HashTable<Scored<'a>>>);

impl<'a> Totals<'a> {
    /// For sources of these sizes.
    pub fn new(lens: impl Iterator<Item = usize> + Clone, pace: &Pace<'_>) -> Self {
        let tables = if pace.has_steps { lens.clone().sum::<usize>().div_ceil(MEMBERS_PER_TABLE) } else { 1 };
        Self(match tables {
            0 | 1 => vec![HashTable::with_capacity(lens.max().unwrap_or(0))],
            _ => vec![HashTable::new(); tables.next_power_of_two()],
        })
    }

    #[inline]
    pub fn add(&mut self, (score, member): Scored<'a>, aggregate: Aggregate, pace: &Pace<'_>) {
        let (hash, mask) = (pace.hasher.hash(member), self.0.len() - 1);
        // A table goes by the lowest bits and the highest.
        let table = &mut self.0[(hash >> 32) as usize & mask];
        let rehash = |(_, other): &Scored<'_>| {
            pace.charge(cost::LOOKUP + cost::bytes(other.len()));
            pace.hasher.hash(other)
        };
        table
            .entry(hash, |(_, other)| *other == member, rehash)
            .and_modify(|(total, _)| *total = aggregate(*total, score))
            .or_insert((score, member));
    }

    pub fn into_scored(self) -> impl Iterator<Item = Scored<'a>> {
        self.0.into_iter().flatten()
    }
}
