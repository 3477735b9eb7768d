//! Taking over pending entries.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;

use super::pager::{write_id, write_ids};
use super::{Pager, change, clock_words, group_in, ids, is_repeating, stream_in, timed};
use crate::clock::{Clock, Deadline};
use crate::collections::stream::{Group, Id, Pending, Stream};
use crate::commands::{Outcome, words};
use crate::db::{Call, Db};
use crate::entry::Entry;
use crate::events::Class;
use crate::log::Words;
use crate::reply_limit::FRAMING_BYTES;

const DEFAULT_COUNT: usize = 100;
/// `XAUTOCLAIM` looks at this many pending entries for each that it is asked for.
const ATTEMPTS_PER_ENTRY: usize = 10;

struct Claim<'a> {
    name: &'static str,
    clock: Clock,
    /// From the group on.
    words: Args<'a>,
    min_idle_ms: i64,
    delivered_at: Deadline,
    deliveries: Option<u64>,
    is_forced: bool,
    only_ids: bool,
    last_delivered: Id,
}

#[derive(Default)]
struct Taken {
    claimed: Vec<Id>,
    /// Those that were pending, but are no longer in the stream.
    deleted: Vec<Id>,
}

impl<'a> Claim<'a> {
    /// `group consumer min-idle-time`
    fn new(name: &'static str, clock: Clock, words: Args<'a>) -> Result<Self, CommandError> {
        Ok(Self {
            name,
            clock,
            words,
            min_idle_ms: words
                .int(2)
                .map_err(|_| format!("ERR Invalid min-idle-time argument for {name}"))?,
            delivered_at: clock.shard_ms,
            deliveries: None,
            is_forced: false,
            only_ids: false,
            last_delivered: Id::ZERO,
        })
    }

    fn read_options(&mut self, mut words: Args<'_>) -> Outcome {
        let now = self.clock.unix_ms();
        while let Some(word) = words.get(0) {
            let options =
                [("FORCE", 1), ("JUSTID", 1), ("IDLE", 2), ("TIME", 2), ("RETRYCOUNT", 2), ("LASTID", 2)];
            let option = options.into_iter().find(|(name, len)| words.is(0, name) && words.len() >= *len);
            let (name, len) =
                option.ok_or_else(|| CommandError::quoting("ERR Unrecognized XCLAIM option '", word, "'"))?;
            let number =
                || words.int(1).map_err(|_| format!("ERR Invalid {name} option argument for XCLAIM"));
            let past = |unix_ms: i64| {
                self.clock.to_deadline(if (0..now).contains(&unix_ms) { unix_ms } else { now })
            };
            match name {
                "FORCE" => self.is_forced = true,
                "JUSTID" => self.only_ids = true,
                "IDLE" => self.delivered_at = past(now.saturating_sub(number()?)),
                "TIME" => self.delivered_at = past(number()?),
                "RETRYCOUNT" => self.deliveries = number()?.try_into().ok(),
                _ => self.last_delivered = ids::exact(&words[1])?,
            }
            words = words.from(len);
        }
        Ok(())
    }

    /// Lets `choose` offer IDs to [`Claim::take`], with the consumer's serial number.
    fn run<T>(
        &self,
        entry: &mut Entry<'_, '_>,
        choose: impl FnOnce(&mut Stream, Group, u64, &mut Taken) -> T,
    ) -> Result<(Taken, T), CommandError> {
        let (name, consumer, now) = (&self.words[0], &self.words[1], self.clock.shard_ms);
        let (stream, group) = group_in(entry.item(), [entry.key(), name], "")?;
        let (is_new, mut digits) =
            (stream.groups().consumer(group, consumer).is_none(), [NumBuffer::new(), NumBuffer::new()]);
        let [time, lead] = clock_words(self.clock, &mut digits);
        let head = [self.name.as_bytes(), entry.key(), time, lead];
        let outcome = change(entry, Words(&head, self.words), |stream| {
            if self.last_delivered > group.last_delivered {
                stream.groups_mut().put(name, self.last_delivered, group.entries_read);
            }
            let (serial, mut taken) =
                (stream.groups_mut().visit(group, consumer, now, false), Taken::default());
            let chosen = choose(stream, group, serial, &mut taken);
            if !taken.claimed.is_empty() {
                stream.groups_mut().visit(group, consumer, now, true);
            }
            (taken, chosen)
        });
        if is_new {
            entry.announce(Class::STREAM, "xgroup-createconsumer");
        }
        Ok(outcome)
    }

    fn take(&self, stream: &mut Stream, group: Group, consumer: u64, id: Id, taken: &mut Taken) {
        if stream.get(id).is_none() {
            return taken.deleted.extend(stream.groups_mut().remove_pending(group, id).then_some(id));
        }
        let before = match stream.groups().pending_entry(group, id) {
            Some(pending) if pending.idle_ms(self.clock.shard_ms) >= self.min_idle_ms => pending.deliveries,
            None if self.is_forced => 1,
            _ => return,
        };
        let deliveries = self.deliveries.unwrap_or(before.wrapping_add((!self.only_ids).into()));
        stream
            .groups_mut()
            .put_pending(group, Pending { id, consumer, delivered_at: self.delivered_at, deliveries });
        taken.claimed.push(id);
    }

    fn write(&self, entry: &Entry<'_, '_>, claimed: Vec<Id>, pager: &mut Pager<'_>) -> Outcome {
        match stream_in(entry.item())? {
            Some(stream) if !self.only_ids => pager.entries_by_id(stream, claimed),
            _ => write_ids(&claimed, pager.reply()),
        }
        Ok(())
    }
}

/// `XCLAIM key group consumer min-idle-time id... [options]`
pub fn claim(db: &mut Db<'_>, call: &Call<'_>, pager: &mut Pager<'_>) -> Outcome {
    let (clock, words) = timed(db, call.from(2))?;
    // The arity does not allow for the clock's two words. In the log a claim may have no ID.
    words.get(2).ok_or(CommandError::SYNTAX)?;
    let (store, is_answered) = (db.context.store, !is_repeating(db));
    let mut entry = db.entry(call.key(0));
    let (stream, _) = group_in(entry.item(), [entry.key(), &words[0]], "")?;
    let mut claim = Claim::new("XCLAIM", clock, words)?;
    let ids: Vec<Id> = words.from(3).iter().map_while(|word| ids::exact(word).ok()).collect();
    claim.read_options(words.from(3 + ids.len()))?;
    if is_answered && !claim.only_ids && ids.len() > 1 {
        let words = ids.iter().filter_map(|&id| stream.get(id)).flat_map(|entry| entry.words());
        let mut sizes = words.map(|word| word.len() + FRAMING_BYTES);
        sizes.try_fold(0, |sum, size| store.check_reply(sum + size).map(|()| sum + size))?;
    }
    let (taken, ()) = claim.run(&mut entry, |stream, group, consumer, taken| {
        ids.into_iter().for_each(|id| claim.take(stream, group, consumer, id, taken));
    })?;
    claim.write(&entry, taken.claimed, pager)
}

/// `XAUTOCLAIM key group consumer min-idle-time start [COUNT count] [JUSTID]`
pub fn claim_idle(db: &mut Db<'_>, call: &Call<'_>, pager: &mut Pager<'_>) -> Outcome {
    let (clock, words) = timed(db, call.from(2))?;
    let start = words.get(3).ok_or(CommandError::SYNTAX)?;
    let mut claim = Claim::new("XAUTOCLAIM", clock, words)?;
    let (start, mut options, mut count) = (ids::start(start)?, words.from(4), DEFAULT_COUNT);
    while !options.is_empty() {
        if options.is(0, "count") && options.len() > 1 {
            count = words::int_in(&options[1], 1..=i64::MAX / 16, "ERR COUNT must be > 0")? as usize;
            options = options.from(2);
        } else if options.is(0, "justid") {
            (claim.only_ids, options) = (true, options.from(1));
        } else {
            return Err(CommandError::SYNTAX);
        }
    }
    let mut entry = db.entry(call.key(0));
    let (taken, next) = claim.run(&mut entry, |stream, group, consumer, taken| {
        let first =
            |stream: &Stream, from: Id| Some(stream.groups().pending(group, None, from..=Id::MAX).next()?.id);
        let mut next = first(stream, start);
        for _ in 0..count * ATTEMPTS_PER_ENTRY {
            let Some(id) = next.filter(|_| taken.claimed.len() + taken.deleted.len() < count) else { break };
            claim.take(stream, group, consumer, id, taken);
            next = id.next().and_then(|from| first(stream, from));
        }
        next
    })?;
    pager.reply().array(3);
    write_id(next.unwrap_or(Id::ZERO), pager.reply());
    claim.write(&entry, taken.claimed, pager)?;
    write_ids(&taken.deleted, pager.reply());
    Ok(())
}
