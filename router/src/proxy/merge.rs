//! Makes one reply of the replies to a request's parts.

use std::collections::BTreeSet;

use seawall_wire::command::Merge;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Reply, ReplyScanner, first_line, parse_int};
use seawall_wire::topology::ShardId;

use super::split::Cursor;

const UNEXPECTED: CommandError = CommandError::new("ERR a node gave a reply of the wrong type");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// One reply, passed on as it is.
    Whole,
    /// A place for each key, which takes that key's element of its part's reply.
    Elements,
    Merged {
        how: Merge,
        is_write: bool,
    },
    /// A step of a walk over the shards, whose cursor is rewritten.
    Step {
        shard: ShardId,
        is_last_shard: bool,
    },
    /// One of the replies that are not null, chosen by this number.
    OneOf(u16),
    /// Arrays are joined without repeats.
    Union,
    /// The greatest number, or of arrays the greatest at each position.
    Greatest,
    /// Not for the client: the router reads the replies itself.
    Kept,
}

pub fn is_error(reply: &[u8]) -> bool {
    reply.starts_with(b"-")
}

pub fn is_null(reply: &[u8]) -> bool {
    matches!(reply, b"_\r\n" | b"$-1\r\n" | b"*-1\r\n")
}

/// The values in an array, map or push, each as it was written.
pub fn elements(reply: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = first_line(reply).map_or(&[][..], |(.., rest)| rest);
    std::iter::from_fn(move || rest.split_off(..ReplyScanner::default().scan(rest).ok()??))
}

/// The content of a bulk string.
pub fn text(value: &[u8]) -> &[u8] {
    first_line(value).and_then(|(.., rest)| rest.strip_suffix(b"\r\n")).unwrap_or_default()
}

#[inline]
pub fn write<'a>(
    combine: Combine,
    replies: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    out: &mut Reply,
) {
    if matches!(combine, Combine::Merged { how: Merge::OneOk, .. }) {
        let best = replies.min_by_key(|reply| (is_error(reply), reply.starts_with(b"-NOTBUSY")));
        return out.out.push(best.unwrap_or_default());
    }
    if let Some(error) = replies.clone().find(|reply| is_error(reply)) {
        // The part's own error would suggest that nothing has changed.
        let is_write = matches!(combine, Combine::Merged { is_write: true, .. });
        if is_write && replies.clone().any(|reply| reply != error) {
            let before = "ERR outcome unknown: the command may have run in part, and one part got: ";
            return out.error(&CommandError::quoting(before, error[1..].trim_ascii_end(), ""));
        }
        return out.out.push(error);
    }
    if merge(combine, replies, out).is_none() {
        out.error(&UNEXPECTED);
    }
}

#[inline]
fn merge<'a>(
    combine: Combine,
    mut replies: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    out: &mut Reply,
) -> Option<()> {
    let number = |reply: &[u8]| parse_int(first_line(reply)?.1);
    match combine {
        Combine::Elements => {
            out.array(replies.len());
            replies.for_each(|element| out.out.push(element));
        }
        Combine::Whole | Combine::Kept | Combine::Merged { how: Merge::AllOk | Merge::OneOk, .. } => {
            out.out.push(replies.next()?)
        }
        Combine::Merged { how: Merge::Sum, .. } => out.int(replies.map(number).sum::<Option<i64>>()?),
        Combine::Merged { how: Merge::Min, .. } => out.int(replies.map(number).min()??),
        // The replies differ only in their digits.
        Combine::Merged { how: Merge::And, .. } => {
            let mut least = replies.next()?.to_vec();
            replies.for_each(|reply| {
                least.iter_mut().zip(reply).for_each(|(byte, other)| *byte = *other.min(byte))
            });
            out.out.push(&least);
        }
        Combine::Merged { how: Merge::Join, .. } => {
            out.array(replies.clone().map(number).sum::<Option<i64>>()?.try_into().ok()?);
            replies.filter_map(first_line).for_each(|(.., elements)| out.out.push(elements));
        }
        Combine::OneOf(draw) => {
            let found: Vec<_> = replies.clone().filter(|reply| !is_null(reply)).collect();
            out.out.push(found.get(usize::from(draw) % found.len().max(1)).copied().or(replies.next())?);
        }
        Combine::Union => out.bulks(replies.flat_map(elements).map(text).collect::<BTreeSet<_>>()),
        Combine::Greatest if replies.clone().all(|reply| reply[0] == b':') => {
            out.int(replies.map(number).max()??)
        }
        Combine::Greatest => {
            let mut greatest: Vec<_> = elements(replies.next()?).collect();
            for reply in replies {
                for (kept, other) in greatest.iter_mut().zip(elements(reply)) {
                    *kept = std::cmp::max_by_key(*kept, other, |value| number(value));
                }
            }
            out.array(greatest.len());
            greatest.into_iter().for_each(|value| out.out.push(value));
        }
        Combine::Step { shard, is_last_shard } => {
            let (.., pair) = first_line(replies.next()?)?;
            let (_, len, rest) = first_line(pair)?;
            let (digits, keys) = rest.split_at_checked(parse_int(len)?.try_into().ok()?)?;
            let (within, keys) = (parse_int(digits)?.try_into().ok()?, keys.get(2..)?);
            let next = match within {
                0 if is_last_shard => Cursor { shard: 0, within },
                0 => Cursor { shard: shard + 1, within },
                _ => Cursor { shard, within },
            };
            out.array(2);
            out.bulk(next.to_string());
            out.out.push(keys);
        }
    }
    Some(())
}
