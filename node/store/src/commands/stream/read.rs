//! `XRANGE`, `XREAD` and `XREADGROUP`.

use core::fmt::NumBuffer;
use std::ops::Range;
use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, OwnedArgs};
use smallvec::SmallVec;

use super::{Pager, change, clock_words, group_in, ids, is_repeating, stream_in, timed};
use crate::clock::{Clock, Deadline};
use crate::collections::End;
use crate::collections::stream::{Group, Id, Pending, Stream};
use crate::commands::{Outcome, words};
use crate::db::{Block, Call, Db};
use crate::entry::Entry;
use crate::events::Class;
use crate::log::Words;
use crate::value::Type;

/// A consumer that finds nothing is noted as seen only this often. Each note is a change, on which
/// all blocked consumers look again.
const SEEN_PRECISION_MS: u64 = 100;
const NO_GROUP_CONTEXT: &str = " in XREADGROUP with GROUP option";

/// `XRANGE key start end [COUNT count]`, or from the back with the bounds swapped.
pub fn range(db: &mut Db<'_>, call: &Call<'_>, pager: &mut Pager<'_>, from: End) -> Outcome {
    let lower = usize::from(from == End::Back);
    let (ids, mut count) = (ids::interval(&call[2 + lower], &call[3 - lower])?, usize::MAX);
    for at in (4..call.len()).step_by(2) {
        if !call.is(at, "count") || at + 1 == call.len() {
            return Err(CommandError::SYNTAX);
        }
        count = call.int(at + 1)?.max(0) as usize;
    }
    match stream_in(db.read(call.key(0)))? {
        None => pager.reply().array(0),
        Some(_) if count == 0 => pager.reply().null_array(),
        Some(stream) => {
            let within = stream.ranks(ids);
            let taken = from.ranks(count, within.len());
            pager.entries(stream, within.start + taken.start..within.start + taken.end, from);
        }
    }
    Ok(())
}

struct Query<'a> {
    count: usize,
    timeout: Option<Option<Duration>>,
    /// The names of the group and the consumer.
    reader: Option<[&'a [u8]; 2]>,
    needs_ack: bool,
    ids: Args<'a>,
}

#[derive(Clone, Copy)]
enum Start {
    After(Id),
    LastEntry,
    Undelivered,
}

enum Found {
    Ranks(Range<usize>),
    History(Vec<Id>),
}

impl<'a> Query<'a> {
    fn parse(mut words: Args<'a>, clock: Clock, is_for_group: bool) -> Result<Self, CommandError> {
        let mut query =
            Self { count: usize::MAX, timeout: None, reader: None, needs_ack: true, ids: Args::EMPTY };
        let misplaced = |option| {
            format!("ERR The {option} option is only supported by XREADGROUP. You called XREAD instead.")
        };
        while !(words.is(0, "streams") && words.len() > 1) {
            let options = [("block", 2), ("count", 2), ("GROUP", 3), ("NOACK", 1)];
            let option = options.into_iter().find(|(name, len)| words.is(0, name) && words.len() >= *len);
            let (name, len) = option.ok_or(CommandError::SYNTAX)?;
            match name {
                "block" => query.timeout = Some(timeout(&words[1], clock)?),
                "count" => {
                    query.count = Some(words.int(1)?).filter(|count| *count > 0).unwrap_or(i64::MAX) as usize
                }
                _ if !is_for_group => return Err(misplaced(name).into()),
                "GROUP" => query.reader = Some([words.at(1), words.at(2)]),
                _ => query.needs_ack = false,
            }
            words = words.from(len);
        }
        if words.len().is_multiple_of(2) {
            let (name, ids) =
                if is_for_group { ("xreadgroup", " or '>'") } else { ("xread", ", '+', or '$'") };
            let text = format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified."
            );
            return Err(text.into());
        }
        if is_for_group && query.reader.is_none() {
            return Err(CommandError::new("ERR Missing GROUP option for XREADGROUP"));
        }
        Ok(Self { ids: words.from(1 + words.len() / 2), ..query })
    }

    fn start(&self, entry: &mut Entry<'_, '_>, word: &[u8]) -> Result<Start, CommandError> {
        let stream = stream_in(entry.count_read().item())?;
        let Some([group, _]) = self.reader else {
            return match word {
                b"$" => Ok(Start::After(stream.map_or(Id::ZERO, |stream| stream.last_id))),
                b"+" => Ok(Start::LastEntry),
                b">" => Err(CommandError::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
                )),
                _ => ids::exact(word).map(Start::After),
            };
        };
        group_in(entry.item(), [entry.key(), group], NO_GROUP_CONTEXT)?;
        match word {
            b">" => Ok(Start::Undelivered),
            [sign @ (b'$' | b'+')] => Err(format!(
                "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
                 consumer by specifying a proper ID, or use the > ID to get new messages. The {0} ID would just \
                 return an empty result set.",
                char::from(*sign)
            )
            .into()),
            _ => ids::exact(word).map(|id| if id == Id::MAX { Start::Undelivered } else { Start::After(id) }),
        }
    }

    fn after(&self, stream: &Stream, id: Id) -> Range<usize> {
        let start = stream.rank_after(id);
        start..stream.len().min(start.saturating_add(self.count))
    }

    fn find(
        &self,
        entry: &mut Entry<'_, '_>,
        start: Start,
        clock: Clock,
    ) -> Result<Option<Found>, CommandError> {
        let Some(stream) = stream_in(entry.item())? else { return Ok(None) };
        let ranks = match (self.reader, start) {
            (Some(reader), _) => return self.deliver(entry, reader, start, clock),
            (None, Start::After(id)) => self.after(stream, id),
            (None, _) => End::Back.ranks(1, stream.len()),
        };
        Ok((!ranks.is_empty()).then_some(Found::Ranks(ranks)))
    }

    fn deliver(
        &self,
        entry: &mut Entry<'_, '_>,
        [name, consumer]: [&[u8]; 2],
        start: Start,
        clock: Clock,
    ) -> Result<Option<Found>, CommandError> {
        let (stream, group) = group_in(entry.item(), [entry.key(), name], NO_GROUP_CONTEXT)?;
        let (known, now) = (stream.groups().consumer(group, consumer), clock.shard_ms);
        let history = if let Start::After(id) = start { Some(id) } else { None };
        let ranks = if history.is_some() { 0..0 } else { self.after(stream, group.last_delivered) };
        let is_noted = known.is_some_and(|known| known.seen_at.abs_diff(now) < SEEN_PRECISION_MS);
        if is_noted && history.is_none() && ranks.is_empty() {
            return Ok(None);
        }
        let (mut clock_digits, mut digits, id) =
            ([NumBuffer::new(), NumBuffer::new()], NumBuffer::new(), history.map(Id::text));
        let [time, lead] = clock_words(clock, &mut clock_digits);
        let count = self.count.min(i64::MAX as usize).format_into(&mut digits).as_bytes();
        let mut command = SmallVec::<&[u8], 12>::from(&[b"xreadgroup", time, lead, b"group", name, consumer]);
        command.extend((!self.needs_ack).then_some(&b"noack"[..]));
        command.extend_from_slice_copy(&[
            b"count",
            count,
            b"streams",
            entry.key(),
            id.as_deref().unwrap_or(b">"),
        ]);
        let found = change(entry, Words(&command, Args::EMPTY), |stream| {
            let serial = stream.groups_mut().visit(group, consumer, now, self.needs_ack && !ranks.is_empty());
            if let Some(first) = history.and_then(Id::next) {
                let owned =
                    stream.groups().pending(group, Some(serial), first..=Id::MAX).take(self.count).collect();
                return Some(Found::History(deliver_again(stream, group, owned, now)));
            }
            let ids: SmallVec<Id, 16> = stream.range(ranks.clone()).map(|entry| entry.id).collect();
            let (last, read) = (*ids.last()?, entries_read_after(stream, group, &ids));
            stream.groups_mut().put(name, last, read);
            for &id in ids.iter().filter(|_| self.needs_ack) {
                stream
                    .groups_mut()
                    .put_pending(group, Pending { id, consumer: serial, delivered_at: now, deliveries: 1 });
            }
            Some(Found::Ranks(ranks))
        });
        if known.is_none() {
            entry.announce(Class::STREAM, "xgroup-createconsumer");
        }
        Ok(found)
    }
}

/// In milliseconds, of which 0 is none.
fn timeout(word: &[u8], clock: Clock) -> Result<Option<Duration>, CommandError> {
    match words::int_in(word, .., "ERR timeout is not an integer or out of range")? {
        ..0 => Err(CommandError::new("ERR timeout is negative")),
        ms if ms.checked_add(clock.unix_ms()).is_none() => {
            Err(CommandError::new("ERR timeout is out of range"))
        }
        ms => Ok((ms > 0).then(|| Duration::from_millis(ms as u64))),
    }
}

/// A group's count of entries read, once it has been given these.
fn entries_read_after(stream: &Stream, group: Group, ids: &[Id]) -> Option<u64> {
    let (first, mut last) = (stream.first_id(), group.last_delivered);
    ids.iter().fold(group.entries_read, |read, &id| {
        let previous = std::mem::replace(&mut last, id);
        let counted = read.filter(|_| previous >= first && !stream.has_gap_from(previous));
        counted.map(|read| read.wrapping_add(1)).or_else(|| stream.added_up_to(id))
    })
}

fn deliver_again(stream: &mut Stream, group: Group, owned: Vec<Pending>, now: Deadline) -> Vec<Id> {
    for pending in &owned {
        if stream.get(pending.id).is_some() {
            let deliveries = pending.deliveries.wrapping_add(1);
            stream.groups_mut().put_pending(group, Pending { delivered_at: now, deliveries, ..*pending });
        }
    }
    owned.into_iter().map(|pending| pending.id).collect()
}

/// `XREAD[GROUP GROUP group consumer] [COUNT count] [BLOCK ms] [NOACK] STREAMS key... id...`
pub fn read(db: &mut Db<'_>, call: &Call<'_>, pager: &mut Pager<'_>, is_for_group: bool) -> Outcome {
    let (clock, words) = if is_for_group { timed(db, call.from(1))? } else { (db.clock(), call.from(1)) };
    let query = Query::parse(words, clock, is_for_group)?;
    if call.keys.len() > 1 {
        check_repeats(db, call)?;
    }
    let starts = call.keys().zip(query.ids.iter()).map(|(key, word)| query.start(&mut db.entry(key), word));
    let starts: SmallVec<Start, 4> = starts.collect::<Result<_, _>>()?;
    let mut served = SmallVec::<_, 2>::new();
    for (key, &start) in call.keys().zip(&starts) {
        served.extend(query.find(&mut db.entry(key), start, clock)?.map(|found| (key, found)));
    }
    if is_for_group && is_repeating(db) {
        return Ok(());
    }
    if served.is_empty() {
        // What `$` stands for is fixed now. A consumer also hears that its group or key is gone.
        let block = |timeout| Block {
            origin: None,
            kind: (!is_for_group).then_some(Type::Stream),
            timeout,
            request: Some(resolved(call.args, &starts)),
        };
        if !query.timeout.is_some_and(|timeout| db.block(block(timeout))) {
            pager.reply().null_array();
        }
        return Ok(());
    }
    let reply = pager.reply();
    if reply.is_resp3() {
        reply.map(served.len())
    } else {
        reply.array(served.len())
    }
    for (key, found) in served {
        let (stream, reply) =
            (stream_in(db.entry(key).into_item())?.expect("it was just read"), pager.reply());
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(key.bytes);
        match found {
            Found::Ranks(ranks) => pager.entries(stream, ranks, End::Front),
            Found::History(ids) => pager.entries_by_id(stream, ids),
        }
    }
    Ok(())
}

/// A stream that is named again counts whole.
fn check_repeats(db: &mut Db<'_>, call: &Call<'_>) -> Outcome {
    let mut keys = SmallVec::<_, 8>::from_iter(call.keys());
    keys.sort_unstable_by_key(|key| key.bytes);
    let repeated = keys.windows(2).filter(|pair| pair[0].bytes == pair[1].bytes);
    let streams = repeated.map(|pair| Some(stream_in(db.entry(pair[0]).item()).ok()??.footprint()));
    let bytes = streams.flatten().sum();
    db.context.store.check_reply(bytes)
}

fn resolved(args: Args<'_>, starts: &[Start]) -> OwnedArgs {
    let mut request: OwnedArgs = args.first(args.len() - starts.len()).iter().collect();
    for start in starts {
        match start {
            Start::After(id) => request.push(&id.text()),
            Start::LastEntry => request.push(b"+"),
            Start::Undelivered => request.push(b">"),
        }
    }
    request
}
