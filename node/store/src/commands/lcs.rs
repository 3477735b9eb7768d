//! `LCS key1 key2 [LEN] [IDX] [MINMATCHLEN n] [WITHMATCHLEN]`: the longest common subsequence.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{MAX_BULK_BYTES, Reply};

use super::Outcome;
use crate::db::{Call, Db};
use crate::job::{self, Job, Length, Pace, Product, Sources, cost};
use crate::value::{Str, Value};

/// A row of the table may be too long for one step.
const COLUMNS_AT_ONCE: usize = 16 << 10;
const CELL_WORK: usize = 3;

struct Lcs {
    only_len: bool,
    indexes: bool,
    with_len: bool,
    min_len: i64,
}

/// Bytes that follow each other in both strings.
struct Stretch {
    in_first: usize,
    in_second: usize,
    len: usize,
}

pub fn lcs(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    job::run(db, call, reply, 0..2, |sources| parse(call, strings(sources)?))
}

fn strings<'a>(sources: &Sources<'a>) -> Result<[Str<'a>; 2], CommandError> {
    match [0, 1].map(|index| sources[index].map_or(Ok(Str::EMPTY), Value::string)) {
        [Ok(first), Ok(second)] => Ok([first, second]),
        _ => Err(CommandError::new("ERR The specified keys must contain string values")),
    }
}

fn parse(call: &Call<'_>, [first, second]: [Str<'_>; 2]) -> Result<Lcs, CommandError> {
    let ([mut only_len, mut indexes, mut with_len], mut min_len, mut at) = ([false; 3], 0, 3);
    while at < call.len() {
        if call.is(at, "minmatchlen") && at + 1 < call.len() {
            at += 1;
            min_len = call.int(at)?;
        } else {
            let flags = [("len", &mut only_len), ("idx", &mut indexes), ("withmatchlen", &mut with_len)];
            *flags.into_iter().find(|(name, _)| call.is(at, name)).ok_or(CommandError::SYNTAX)?.1 = true;
        }
        at += 1;
    }
    if only_len && indexes {
        return Err(CommandError::new("ERR If you want both the length and indexes, please just use IDX."));
    }
    if (first.len() as u64 + 1) * (second.len() as u64 + 1) > MAX_BULK_BYTES as u64 / 4 {
        return Err(CommandError::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    Ok(Lcs { only_len, indexes, with_len, min_len })
}

impl Job for Lcs {
    fn length(&self, sources: &Sources<'_>) -> Length {
        let cells = |[first, second]: [Str<'_>; 2]| (first.len() + 1) * (second.len() + 1);
        Length::of_work(strings(sources).map_or(0, cells) * CELL_WORK)
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let [first, second] = strings(sources)?;
        let (first, second) = (joined(first, pace).await, joined(second, pace).await);
        let mut stretches = common_stretches(&first, &second, pace).await;
        let total = stretches.iter().map(|stretch| stretch.len).sum();
        if self.only_len {
            pace.reply(|reply| reply.count(total)).await;
        } else if self.indexes {
            stretches.retain(|stretch| stretch.len as i64 >= self.min_len);
            pace.reply(|reply| reply.map(2)).await;
            pace.reply(|reply| reply.field("matches").array(stretches.len())).await;
            for stretch in &stretches {
                pace.reply(|reply| stretch.reply(self.with_len, reply)).await;
            }
            pace.reply(|reply| reply.field("len").count(total)).await;
        } else {
            let parts = stretches.iter().rev().map(|stretch| &first[stretch.in_first..][..stretch.len]);
            pace.reply(|reply| reply.bulk_with(total, |out| parts.for_each(|part| out.push(part)))).await;
        }
        Ok(None)
    }
}

async fn joined(string: Str<'_>, pace: &Pace<'_>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(string.len());
    for part in string.slices(0..string.len()) {
        bytes.extend_from_slice(&part);
        pace.spend(cost::bytes(part.len())).await;
    }
    bytes
}

impl Stretch {
    fn reply(&self, with_len: bool, reply: &mut Reply) {
        reply.array(2 + usize::from(with_len));
        for start in [self.in_first, self.in_second] {
            reply.array(2);
            reply.count(start);
            reply.count(start + self.len - 1);
        }
        if with_len {
            reply.count(self.len);
        }
    }
}

/// From the last to the first.
async fn common_stretches(first: &[u8], second: &[u8], pace: &Pace<'_>) -> Vec<Stretch> {
    // Only the last row of lengths is kept. The size limit keeps the shorter string, and so each, below 2^16.
    let (mut lengths, width) = (Vec::<u16>::with_capacity(second.len()), second.len().div_ceil(8));
    // A bit for each cell: whether the one above it is greater than the one to its left.
    let mut goes_up = Vec::with_capacity(first.len() * width);
    for &byte in first.iter().take_while(|_| !second.is_empty()) {
        let (mut start, mut before) = (0, [0; 2]);
        for columns in second.chunks(COLUMNS_AT_ONCE) {
            let end = start + columns.len();
            lengths.resize(lengths.len().max(end), 0);
            before = fill(&mut lengths[start..end], before, byte, columns, &mut goes_up);
            start = end;
            pace.spend(cost::VISIT + columns.len() * CELL_WORK).await;
        }
    }
    let (mut stretches, mut i, mut j) = (Vec::<Stretch>::new(), first.len(), second.len());
    while i > 0 && j > 0 {
        if first[i - 1] == second[j - 1] {
            let len =
                stretches.pop_if(|last| (last.in_first, last.in_second) == (i, j)).map_or(0, |last| last.len);
            (i, j) = (i - 1, j - 1);
            stretches.push(Stretch { in_first: i, in_second: j, len: len + 1 });
        } else if goes_up[(i - 1) * width + (j - 1) / 8] >> ((j - 1) % 8) & 1 == 1 {
            i -= 1;
        } else {
            j -= 1;
        }
        pace.spend(CELL_WORK).await;
    }
    stretches
}

/// Moves some lengths down to the row of `byte`. It takes and returns the column before: its old length and its new.
fn fill(
    lengths: &mut [u16],
    [mut diagonal, mut left]: [u16; 2],
    byte: u8,
    columns: &[u8],
    goes_up: &mut Vec<u8>,
) -> [u16; 2] {
    for (lengths, columns) in lengths.chunks_mut(8).zip(columns.chunks(8)) {
        let mut bits = 0;
        for (bit, (length, &other)) in lengths.iter_mut().zip(columns).enumerate() {
            let above = *length;
            bits |= u8::from(above > left) << bit;
            left = if byte == other { diagonal + 1 } else { above.max(left) };
            (diagonal, *length) = (above, left);
        }
        goes_up.push(bits);
    }
    [diagonal, left]
}
