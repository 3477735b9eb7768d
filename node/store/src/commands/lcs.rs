//! `LCS key1 key2 [LEN] [IDX] [MINMATCHLEN n] [WITHMATCHLEN]`: the longest common subsequence.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{MAX_BULK_BYTES, Reply};

use super::{Outcome, string};
use crate::db::{Call, Db};

/// Bytes that follow each other in both strings.
struct Stretch {
    in_first: usize,
    in_second: usize,
    len: usize,
}

pub fn lcs(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut read = |index| match string::read(db, call, index) {
        Ok(string) => Ok(string.map_or(Vec::new(), |string| string.to_bytes().into_owned())),
        Err(_) => Err(CommandError::new("ERR The specified keys must contain string values")),
    };
    let (first, second) = (read(0)?, read(1)?);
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
    let mut stretches = common_stretches(&first, &second);
    let total = stretches.iter().map(|stretch| stretch.len).sum();
    if only_len {
        reply.count(total);
    } else if indexes {
        stretches.retain(|stretch| stretch.len as i64 >= min_len);
        reply.map(2);
        reply.field("matches").array(stretches.len());
        stretches.iter().for_each(|stretch| stretch.reply(with_len, reply));
        reply.field("len").count(total);
    } else {
        let parts = stretches.iter().rev().map(|stretch| &first[stretch.in_first..][..stretch.len]);
        reply.bulk_with(total, |out| parts.for_each(|part| out.push(part)));
    }
    Ok(())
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
fn common_stretches(first: &[u8], second: &[u8]) -> Vec<Stretch> {
    // The size limit keeps the shorter string, and so every length, below 2^16.
    let width = second.len() + 1;
    let mut lengths = vec![0_u16; (first.len() + 1) * width];
    for (row, a) in first.iter().enumerate() {
        let (above, current) = lengths[row * width..][..2 * width].split_at_mut(width);
        for (column, b) in second.iter().enumerate() {
            current[column + 1] =
                if a == b { above[column] + 1 } else { above[column + 1].max(current[column]) };
        }
    }
    let (mut stretches, mut i, mut j) = (Vec::<Stretch>::new(), first.len(), second.len());
    while i > 0 && j > 0 {
        if first[i - 1] == second[j - 1] {
            let len =
                stretches.pop_if(|last| (last.in_first, last.in_second) == (i, j)).map_or(0, |last| last.len);
            (i, j) = (i - 1, j - 1);
            stretches.push(Stretch { in_first: i, in_second: j, len: len + 1 });
        } else if lengths[(i - 1) * width + j] > lengths[i * width + j - 1] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    stretches
}
