//! Cuts a request into parts: by slot, or into the steps of a walk over the shards.

use std::fmt;

use seawall_wire::command::{Find, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::{Slot, key_slot};
use seawall_wire::topology::ShardId;

const MAX_IDLE_KEYS: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub slot: Slot,
    /// Its number among the request's keys.
    pub rank: u32,
}

/// Finds a request's keys, in a buffer that is reused.
#[derive(Debug, Default)]
pub struct Splitter {
    keys: Vec<Key>,
}

impl Splitter {
    /// Looks at a request that has keys, and returns their slot if they share one.
    #[inline]
    pub fn common_slot(&mut self, spec: &Spec, args: Args<'_>) -> Option<Slot> {
        if let [only] = spec.keys
            && let Find::Range { first, last, .. } = only.find
            && i16::from(first) == i16::from(last)
        {
            return Some(key_slot(&args[first.into()]));
        }
        self.keys.clear();
        self.keys.shrink_to(MAX_IDLE_KEYS);
        spec.for_each_key(args, |index| {
            self.keys.push(Key { slot: key_slot(&args[index]), rank: self.keys.len() as u32 });
        });
        let slot = self.keys.first().map_or(0, |key| key.slot);
        self.keys.iter().all(|key| key.slot == slot).then_some(slot)
    }

    /// Splits the request in which [`Splitter::common_slot`] has just found several slots.
    #[inline]
    pub fn split<'a>(&'a mut self, spec: &Spec, args: Args<'a>) -> Result<Split<'a>, CommandError> {
        let Find::Range { first, step, .. } = spec.keys[0].find else { return Err(CommandError::CROSS_SLOT) };
        let (first, step) = (usize::from(first), usize::from(step));
        // A node would refuse only the part with the missing value, after the others had run.
        if args.len() != first + step * self.keys.len() {
            return Err(CommandError::arity(spec.name));
        }
        self.keys.sort_unstable();
        Ok(Split { keys: &self.keys, args, first, step })
    }
}

pub struct Split<'a> {
    keys: &'a [Key],
    args: Args<'a>,
    first: usize,
    step: usize,
}

impl Split<'_> {
    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// The keys of each slot, in the request's order.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = &[Key]> {
        self.keys.chunk_by(|a, b| a.slot == b.slot)
    }

    #[inline]
    pub fn write(&self, part: &[Key], out: &mut Reply) {
        out.array(self.first + self.step * part.len());
        (0..self.first).for_each(|index| out.bulk(&self.args[index]));
        for key in part {
            let start = self.first + self.step * key.rank as usize;
            (start..start + self.step).for_each(|index| out.bulk(&self.args[index]));
        }
    }
}

/// The shard's number stands above a node's own cursor. With up to 128 shards the whole is below
/// 2^53, so it survives clients that keep numbers as doubles.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub shard: ShardId,
    pub within: u64,
}

impl Cursor {
    const NODE_BITS: u32 = 46;

    /// Like Redis it takes any number. One beyond the last shard continues there.
    pub fn parse(word: &[u8], last_shard: ShardId) -> Result<Self, CommandError> {
        let number = str::from_utf8(word).ok().and_then(|text| text.parse::<u64>().ok());
        let number = number.ok_or(CommandError::INVALID_CURSOR)?;
        let shard = (number >> Self::NODE_BITS).min(last_shard.into()) as ShardId;
        Ok(Self { shard, within: number % (1 << Self::NODE_BITS) })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", u64::from(self.shard) << Self::NODE_BITS | self.within)
    }
}

/// Writes a request with the word at `index` replaced.
pub fn write_with(args: Args<'_>, index: usize, word: &[u8], out: &mut Reply) {
    out.bulks(args.iter().enumerate().map(|(at, own)| if at == index { word } else { own }));
}
