//! `XPENDING key group [[IDLE ms] start end count [consumer]]`

use core::fmt::NumBuffer;
use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::pager::write_id;
use super::{group_of, ids, stream_of};
use crate::clock::Deadline;
use crate::collections::stream::{Group, Groups, Id, Pending};
use crate::commands::Outcome;
use crate::db::{Call, Db};
use crate::job::{self, Job, Pace, Pile, Product, Sources, cost};

/// Of finding a row in one of the groups' tables.
pub const ROW_WORK: usize = 500;

pub fn run(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (now, names) = (db.clock().shard_ms, [&call[1], &call[2]]);
    if call.len() == 3 {
        return job::run(db, call, reply, 0..1, |sources| Ok(Summary(group_of(sources[0], names, "")?.1)));
    }
    let (min_idle_ms, words) = match call.len() {
        6..=9 if call.is(3, "idle") => (call.int(4)?, call.from(5)),
        6..=9 => (0, call.from(3)),
        _ => return Err(CommandError::SYNTAX),
    };
    if words.len() < 3 {
        return Err(CommandError::SYNTAX);
    }
    let (count, ids) = (words.int(2)?.max(0) as usize, ids::interval(&words[0], &words[1])?);
    job::run(db, call, reply, 0..1, |sources| {
        let (stream, group) = group_of(sources[0], names, "")?;
        let named = words.get(3).map(|name| stream.groups().consumer(group, name));
        let consumer = named.flatten().map(|consumer| consumer.serial);
        let ranks =
            if let Some(None) = named { 0..0 } else { stream.groups().pending_ranks(group, consumer, ids) };
        Ok(Listing { group, consumer, ranks, min_idle_ms, count, now })
    })
}

fn groups<'a>(sources: &Sources<'a>) -> &'a Groups {
    stream_of(sources[0]).ok().flatten().expect("the plan has found the stream").groups()
}

struct Summary(Group);

impl Job for Summary {
    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let (groups, group, mut owners) = (groups(sources), self.0, Pile::new(pace));
        for (name, consumer) in groups.consumers(group) {
            if let count @ 1.. = groups.count_pending(group, Some(consumer.serial)) {
                owners.push((name, count));
            }
            pace.spend(2 * ROW_WORK).await;
        }
        let all = || groups.pending(group, None, Id::ZERO..=Id::MAX);
        pace.reply(|reply| {
            reply.array(4);
            reply.count(all().len());
            for end in [all().next(), all().next_back()] {
                reply.bulk_or_null(end.map(|pending| pending.id.text()).as_deref());
            }
            if owners.len() == 0 { reply.null_array() } else { reply.array(owners.len()) }
        })
        .await;
        for (name, count) in owners.into_items() {
            pace.reply(|reply| reply.bulks([name, count.format_into(&mut NumBuffer::new()).as_bytes()]))
                .await;
        }
        Ok(None)
    }
}

struct Listing {
    group: Group,
    consumer: Option<u64>,
    ranks: Range<usize>,
    min_idle_ms: i64,
    count: usize,
    now: Deadline,
}

impl Job for Listing {
    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let (groups, mut found) = (groups(sources), Pile::new(pace));
        let mut all = groups.pending_at(self.group, self.consumer, self.ranks.clone());
        while found.len() < self.count
            && let Some(pending) = all.next()
        {
            if pending.idle_ms(self.now) >= self.min_idle_ms {
                found.push(pending);
            }
            pace.spend(if self.consumer.is_some() { ROW_WORK } else { cost::VISIT }).await;
        }
        pace.reply(|reply| reply.array(found.len())).await;
        for pending in found.into_items() {
            let name = groups.name_of(self.group, pending.consumer);
            pace.charge(ROW_WORK);
            pace.reply(|reply| write_pending(pending, Some(name), pending.idle_ms(self.now), reply)).await;
        }
        Ok(None)
    }
}

pub fn write_pending(pending: Pending, consumer: Option<&[u8]>, time: i64, reply: &mut Reply) {
    reply.array(3 + usize::from(consumer.is_some()));
    write_id(pending.id, reply);
    consumer.into_iter().for_each(|name| reply.bulk(name));
    reply.int(time);
    reply.int(pending.deliveries as i64);
}
