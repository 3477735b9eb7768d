//! `XINFO`.

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::pager::{write_entry, write_id};
use super::pending::write_pending;
use super::{Pager, bad_subcommand, group, stream_in};
use crate::clock::Clock;
use crate::collections::End;
use crate::collections::stream::{Group, Id, Stream};
use crate::commands::Outcome;
use crate::commands::listing::write_some;
use crate::db::{Call, Db};

const DEFAULT_COUNT: usize = 10;

fn existing<'a>(db: &'a mut Db<'_>, call: &Call<'a>) -> Result<&'a Stream, CommandError> {
    stream_in(db.read(call.key(0)))?.ok_or(CommandError::NO_SUCH_KEY)
}

/// Three fields of a map.
fn write_progress(stream: &Stream, group: Group, reply: &mut Reply) {
    write_id(group.last_delivered, reply.field("last-delivered-id"));
    for (name, number) in
        [("entries-read", group.entries_read.map(|read| read as i64)), ("lag", stream.lag(group))]
    {
        match number {
            Some(number) => reply.field(name).int(number),
            None => reply.field(name).null(),
        }
    }
}

/// `XINFO GROUPS key`
pub fn groups(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let stream = existing(db, call)?;
    reply.array(stream.groups().iter().len());
    for (name, group) in stream.groups().iter() {
        reply.map(6);
        reply.field("name").bulk(name);
        reply.field("consumers").count(stream.groups().consumers(group).len());
        reply.field("pending").count(stream.groups().count_pending(group, None));
        write_progress(stream, group, reply);
    }
    Ok(())
}

/// `XINFO CONSUMERS key group`
pub fn consumers(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (now, stream) = (db.clock().shard_ms, existing(db, call)?);
    let (groups, group) = (stream.groups(), group::named(stream, call)?);
    reply.array(groups.consumers(group).len());
    for (name, consumer) in groups.consumers(group) {
        reply.map(4);
        reply.field("name").bulk(name);
        reply.field("pending").count(groups.count_pending(group, Some(consumer.serial)));
        reply.field("idle").int(now.saturating_sub(consumer.seen_at).max(0));
        reply.field("inactive").int(consumer.active_at.map_or(-1, |at| now.saturating_sub(at).max(0)));
    }
    Ok(())
}

/// `XINFO STREAM key [FULL [COUNT count]]`
pub fn stream(db: &mut Db<'_>, call: &Call<'_>, pager: &mut Pager<'_>) -> Outcome {
    let (clock, stream) = (db.clock(), existing(db, call)?);
    let count = match call.len() {
        3 => None,
        4 if call.is(3, "full") => Some(DEFAULT_COUNT),
        6 if call.is(3, "full") && call.is(4, "count") => Some(match call.int(5)? {
            ..0 => DEFAULT_COUNT,
            0 => usize::MAX,
            count => count as usize,
        }),
        _ => return Err(bad_subcommand(call.args)),
    };
    let (reply, leaves) = (pager.reply(), stream.leaves());
    reply.map(if count.is_some() { 9 } else { 10 });
    reply.field("length").count(stream.len());
    reply.field("radix-tree-keys").count(leaves);
    reply.field("radix-tree-nodes").count(leaves + 1);
    write_id(stream.last_id, reply.field("last-generated-id"));
    write_id(stream.max_deleted_id, reply.field("max-deleted-entry-id"));
    reply.field("entries-added").int(stream.added as i64);
    write_id(stream.first_id(), reply.field("recorded-first-entry-id"));
    let Some(count) = count else {
        reply.field("groups").count(stream.groups().iter().len());
        for (name, entry) in
            [("first-entry", stream.iter().next()), ("last-entry", stream.iter().next_back())]
        {
            match entry {
                Some(entry) => write_entry(entry, reply.field(name)),
                None => reply.field(name).null(),
            }
        }
        return Ok(());
    };
    reply.field("entries");
    pager.entries(stream, 0..count.min(stream.len()), End::Front);
    pager.reply().field("groups").array(stream.groups().iter().len());
    for (name, group) in stream.groups().iter() {
        pager.reply().map(7);
        pager.reply().field("name").bulk(name);
        write_progress(stream, group, pager.reply());
        list_pending(stream, group, None, count, clock, pager);
        pager.reply().field("consumers").array(stream.groups().consumers(group).len());
        for (name, consumer) in stream.groups().consumers(group) {
            let reply = pager.reply();
            reply.map(5);
            reply.field("name").bulk(name);
            reply.field("seen-time").int(clock.to_unix(consumer.seen_at));
            reply.field("active-time").int(consumer.active_at.map_or(-1, |at| clock.to_unix(at)));
            list_pending(stream, group, Some(consumer.serial), count, clock, pager);
        }
    }
    Ok(())
}

/// Two fields of a map: how many entries are pending, and the first `count`.
fn list_pending(
    stream: &Stream,
    group: Group,
    consumer: Option<u64>,
    count: usize,
    clock: Clock,
    pager: &mut Pager<'_>,
) {
    let ranks = stream.groups().pending_ranks(group, consumer, Id::ZERO..=Id::MAX);
    pager.reply().field("pel-count").count(ranks.len());
    pager.reply().field("pending");
    pager.list(stream, count.min(ranks.len()), move |stream, left, reply| {
        let rows =
            stream.groups().pending_at(group, consumer, ranks.start + left.start..ranks.start + left.end);
        write_some(rows, reply, |pending, reply| {
            let name = consumer.is_none().then(|| stream.groups().name_of(group, pending.consumer));
            write_pending(pending, name, clock.to_unix(pending.delivered_at), reply);
        })
    });
}
