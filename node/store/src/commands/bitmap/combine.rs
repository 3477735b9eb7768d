//! `BITOP AND | OR | XOR | NOT destination key...`

use std::borrow::Cow;
use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::string_in;
use crate::commands::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::job::{self, Built, Job, Length, Pace, Product, Sources, Target, cost};
use crate::memory::vectors;
use crate::owned::Owned;
use crate::rope::CHUNK_BYTES;
use crate::value::{Object, Str};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
}

struct Combination {
    operation: Operation,
    /// Of the longest source, and so of the result.
    len: usize,
}

pub fn run(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use Operation::{And, Not, Or, Xor};
    let names = [("and", And), ("or", Or), ("xor", Xor), ("not", Not)];
    let (_, operation) = names.into_iter().find(|(name, _)| call.is(1, name)).ok_or(CommandError::SYNTAX)?;
    if operation == Not && call.len() != 4 {
        return Err(CommandError::new("ERR BITOP NOT must be called with a single source key."));
    }
    job::run(db, call, reply, 1..call.keys.len(), |sources| {
        let len = sources.iter().try_fold(0, |len, source| string_in(*source).map(|it| it.len().max(len)))?;
        Ok(Combination { operation, len })
    })
}

impl Job for Combination {
    fn target(&self) -> Option<Target> {
        Some(Target { key: 0, class: Class::STRING, event: "set" })
    }

    fn length(&self, sources: &Sources<'_>) -> Length {
        Length::of_work(cost::bytes(self.len).saturating_mul(sources.len()))
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let value = match self.len {
            0 => None,
            1..=CHUNK_BYTES => Some(Owned::String(self.chunk(0, sources, pace).await?)),
            _ => {
                let mut result = pace.keep(Object::default());
                for start in (0..self.len).step_by(CHUNK_BYTES) {
                    let chunk = self.chunk(start, sources, pace).await?;
                    result.rope_mut().expect("it began as a string").push_chunk(chunk);
                }
                Some(Owned::Object(result.into_inner()))
            }
        };
        Ok(Some(Built::new(value, self.len)))
    }
}

impl Combination {
    async fn chunk(
        &self,
        start: usize,
        sources: &Sources<'_>,
        pace: &Pace<'_>,
    ) -> Result<Vec<u8>, CommandError> {
        let range = start..self.len.min(start + CHUNK_BYTES);
        let mut chunk = Vec::with_capacity(range.len());
        parts(string_in(sources[0])?, &range).for_each(|part| chunk.extend_from_slice(&part));
        chunk.resize(range.len(), 0);
        pace.spend(cost::bytes(range.len())).await;
        for &source in &sources[usize::from(self.operation != Operation::Not)..] {
            let parts = parts(string_in(source)?, &range);
            match self.operation {
                Operation::And => fold(&mut chunk, parts, |a, b| a & b).fill(0),
                Operation::Or => _ = fold(&mut chunk, parts, |a, b| a | b),
                Operation::Xor => _ = fold(&mut chunk, parts, |a, b| a ^ b),
                Operation::Not => _ = fold(&mut chunk, parts, |a, _| !a),
            }
            pace.spend(cost::VISIT + cost::bytes(range.len()) / 2).await;
        }
        Ok(chunk)
    }
}

/// What a string has of a range.
fn parts<'a>(string: Str<'a>, range: &Range<usize>) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
    string.slices(range.start.min(string.len())..range.end.min(string.len()))
}

/// Returns the part of `result` that lies past the source's end.
fn fold<'r, 's>(
    mut result: &'r mut [u8],
    source: impl Iterator<Item = Cow<'s, [u8]>>,
    operation: impl Fn(u8, u8) -> u8,
) -> &'r mut [u8] {
    for part in source {
        let into = result.split_off_mut(..part.len()).expect("no source is longer than the result");
        vectors::widest(
            #[inline(always)]
            || {
                into.iter_mut().zip(&*part).for_each(|(into, byte)| *into = operation(*into, *byte));
            },
        );
    }
    result
}
