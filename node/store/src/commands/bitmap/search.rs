//! `BITCOUNT` and `BITPOS`.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::{bit_at, string_in};
use crate::commands::Outcome;
use crate::db::{Call, Db};
use crate::job::{self, Job, Length, Pace, Product, Sources, cost};
use crate::memory::vectors;
use crate::value::Str;

/// The first and last of some units of bits. Negative ones count from the end.
struct Span {
    first: i64,
    last: i64,
    unit: usize,
}

impl Span {
    /// `[start [end [BYTE | BIT]]]`. Redis's two commands differ in which error they find first.
    fn parse(words: Args<'_>, checks_unit_first: bool) -> Result<Self, CommandError> {
        if words.len() > 3 {
            return Err(CommandError::SYNTAX);
        }
        let [first, last] =
            [(0, 0), (1, -1)].map(|(at, default)| if at < words.len() { words.int(at) } else { Ok(default) });
        let first = first?;
        match words.len() {
            3 if words.is(2, "bit") => Ok(Self { first, last: last?, unit: 1 }),
            3 if !words.is(2, "byte") => {
                Err(last.err().filter(|_| !checks_unit_first).unwrap_or(CommandError::SYNTAX))
            }
            _ => Ok(Self { first, last: last?, unit: 8 }),
        }
    }

    fn bits(&self, string: Str<'_>) -> Range<usize> {
        let len = (8 * string.len() / self.unit) as i64;
        let resolve = |index: i64| if index < 0 { (index + len).max(0) } else { index };
        let (first, last) = (resolve(self.first), resolve(self.last).min(len - 1));
        if first > last { 0..0 } else { first as usize * self.unit..(last as usize + 1) * self.unit }
    }
}

/// The bits before a range's whole bytes, those bytes, and the bits after them.
fn split(bits: Range<usize>) -> [Range<usize>; 3] {
    let start = bits.start.next_multiple_of(8).min(bits.end);
    let end = (bits.end / 8 * 8).max(start);
    [bits.start..start, start / 8..end / 8, end..bits.end]
}

/// `BITCOUNT key [start end [BYTE | BIT]]`
pub fn count(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if call.len() == 3 {
        return Err(CommandError::SYNTAX);
    }
    let span = Span::parse(call.from(2), false)?;
    job::run(db, call, reply, 0..1, |sources| {
        let string = string_in(sources[0])?;
        Ok(Count(if span.last < span.first && span.first < 0 { 0..0 } else { span.bits(string) }))
    })
}

/// Counts the ones among these bits.
struct Count(Range<usize>);

impl Job for Count {
    fn length(&self, _: &Sources<'_>) -> Length {
        Length::of_work(cost::bytes(self.0.len() / 8))
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let (string, [before, bytes, after]) = (string_in(sources[0])?, split(self.0.clone()));
        let mut count = before.chain(after).filter(|&at| bit_at(string, at)).count();
        for part in string.slices(bytes) {
            count += ones(&part);
            pace.spend(cost::bytes(part.len())).await;
        }
        pace.reply(|reply| reply.count(count)).await;
        Ok(None)
    }
}

fn ones(part: &[u8]) -> usize {
    let (words, rest) = part.as_chunks();
    let whole = vectors::widest(
        #[inline(always)]
        || words.iter().map(|word| u64::from_ne_bytes(*word).count_ones() as usize).sum::<usize>(),
    );
    whole + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

/// `BITPOS key bit [start [end [BYTE | BIT]]]`
pub fn position(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let wanted = match call.int(2)? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(CommandError::new("ERR The bit argument must be 1 or 0.")),
    };
    let span = Span::parse(call.from(3), true)?;
    job::run(db, call, reply, 0..1, |sources| {
        let bits = span.bits(string_in(sources[0])?);
        // Without an end, the string counts as followed by zeros.
        let is_padded = sources[0].is_none() || call.len() < 5 && !bits.is_empty();
        Ok(Position { wanted, otherwise: (!wanted && is_padded).then_some(bits.end), bits })
    })
}

struct Position {
    wanted: bool,
    bits: Range<usize>,
    otherwise: Option<usize>,
}

impl Job for Position {
    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let (string, [before, bytes, _]) = (string_in(sources[0])?, split(self.bits.clone()));
        let mut skipped = before.end;
        for part in string.slices(bytes) {
            let len = leading(&part, if self.wanted { 0 } else { 0xff });
            skipped += 8 * len;
            if len < part.len() {
                break;
            }
            pace.spend(cost::bytes(len)).await;
        }
        let found = before.chain(skipped..self.bits.end).find(|&at| bit_at(string, at) == self.wanted);
        pace.reply(|reply| reply.int(found.or(self.otherwise).map_or(-1, |at| at as i64))).await;
        Ok(None)
    }
}

/// How many of this byte `part` starts with.
fn leading(part: &[u8], byte: u8) -> usize {
    let len = 16 * part.as_chunks().0.iter().take_while(|word| **word == [byte; 16]).count();
    len + part[len..].iter().take_while(|other| **other == byte).count()
}
