//! `XGROUP` and `XACK`.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, Reply};

use super::pending::ROW_WORK;
use super::{bad_subcommand, change, clock_words, ids, no_group, stream_in, stream_of};
use crate::collections::stream::{Group, Id, Stream};
use crate::commands::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::job::{self, Built, Job, MAX_CHANGES_AT_ONCE, Pace, Product, Sources, Target};
use crate::memory::Item;
use crate::value::{Object, Value};

const DELETED_CONSUMER: &str = "xgroup-delconsumer";
const ROWS_AT_ONCE: usize = 64;
const NO_STREAM: CommandError = CommandError::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
     option to create an empty stream automatically.",
);

/// The group that a subcommand names after its key.
pub fn named(stream: &Stream, call: &Call<'_>) -> Result<Group, CommandError> {
    let group = stream.groups().get(&call[3]);
    group.ok_or_else(|| no_group(["No such consumer group", "for key name"], [&call[3], &call[2]], ""))
}

/// `XGROUP CREATE | SETID key group id [MKSTREAM] [ENTRIESREAD count]`
pub fn put(db: &mut Db<'_>, call: &Call<'_>, is_new: bool) -> Outcome {
    let (mut options, mut makes_stream, mut read) = (call.from(5), false, None);
    while !options.is_empty() {
        if is_new && options.is(0, "mkstream") {
            (makes_stream, options) = (true, options.from(1));
        } else if options.is(0, "entriesread") && options.len() > 1 {
            let count @ -1.. = options.int(1)? else {
                return Err(CommandError::new("ERR value for ENTRIESREAD must be positive or -1"));
            };
            (read, options) = (u64::try_from(count).ok(), options.from(2));
        } else {
            return Err(bad_subcommand(call.args));
        }
    }
    let mut entry = db.entry(call.key(0));
    let stream = stream_in(entry.item())?;
    match stream {
        None if !makes_stream => return Err(NO_STREAM),
        Some(stream) if !is_new => _ = named(stream, call)?,
        _ => {}
    }
    let id = match &call[4] {
        _ if call.len() > 8 => return Err(bad_subcommand(call.args)),
        b"$" => stream.map_or(Id::ZERO, |stream| stream.last_id),
        word if is_new => ids::exact(word)?,
        word => ids::bound(word, 0)?,
    };
    if is_new && stream.is_some_and(|stream| stream.groups().get(&call[3]).is_some()) {
        return Err(CommandError::new("BUSYGROUP Consumer Group name already exists"));
    }
    change(&mut entry, call.args, |stream| {
        let read = read.map(|read| read.min(stream.added));
        stream.groups_mut().put(&call[3], id, read);
    });
    entry.announce(Class::STREAM, if is_new { "xgroup-create" } else { "xgroup-setid" });
    Ok(())
}

/// `XGROUP DESTROY key group`. Returns whether it was there.
pub fn destroy(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    let litter = &db.context.store.litter;
    let mut entry = db.entry(call.key(0));
    let stream = stream_in(entry.item())?.ok_or(NO_STREAM)?;
    if stream.groups().get(&call[3]).is_none() {
        return Ok(false);
    }
    // A copy keeps the group's rows, so that they are freed in steps.
    let mut before = Stream::default();
    before.groups_mut().clone_from(stream.groups());
    change(&mut entry, call.args, |stream| stream.groups_mut().remove(&call[3]));
    litter.discard(Object::Stream(before));
    entry.announce(Class::STREAM, "xgroup-destroy");
    Ok(true)
}

/// `XGROUP CREATECONSUMER key group consumer`. Returns whether it is new.
pub fn create_consumer(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    let (clock, mut digits) = (db.clock(), [NumBuffer::new(), NumBuffer::new()]);
    let mut entry = db.entry(call.key(0));
    let stream = stream_in(entry.item())?.ok_or(NO_STREAM)?;
    let group = named(stream, call)?;
    if stream.groups().consumer(group, &call[4]).is_some() {
        return Ok(false);
    }
    // This command has no room for the clock, and claiming nothing does the same.
    let [time, lead] = clock_words(clock, &mut digits);
    let command = [b"xclaim", entry.key(), time, lead, &call[3], &call[4], b"0"];
    change(&mut entry, &command, |stream| stream.groups_mut().visit(group, &call[4], clock.shard_ms, false));
    entry.announce(Class::STREAM, "xgroup-createconsumer");
    Ok(true)
}

/// `XGROUP DELCONSUMER key group consumer` replies with how many pending entries it had.
pub fn delete_consumer(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let find = |value: Option<Value<'_>>| {
        let stream = stream_of(value)?.ok_or(NO_STREAM)?;
        let (groups, group) = (stream.groups(), named(stream, call)?);
        let consumer = groups.consumer(group, &call[4]);
        Ok((group, consumer.map(|it| (it.serial, groups.count_pending(group, Some(it.serial))))))
    };
    let found = find(db.entry(call.key(0)).into_item().map(Item::value));
    if db.is_storing()
        || db.may_run_again() && matches!(found, Ok((_, Some((_, count)))) if count > MAX_CHANGES_AT_ONCE)
    {
        return job::run(db, call, reply, 0..1, |sources| {
            find(sources[0]).map(|(group, consumer)| Dismissal {
                request: call.iter().collect(),
                group,
                consumer,
            })
        });
    }
    let (group, consumer) = found?;
    if consumer.is_some() {
        let mut entry = db.entry(call.key(0));
        change(&mut entry, call.args, |stream| stream.groups_mut().remove_consumer(group, &call[4]));
        entry.announce(Class::STREAM, DELETED_CONSUMER);
    }
    reply.count(consumer.map_or(0, |(_, count)| count));
    Ok(())
}

/// The deletion of a consumer that has too many pending entries for one step.
struct Dismissal {
    request: OwnedArgs,
    group: Group,
    /// Its serial number, and how many those are.
    consumer: Option<(u64, usize)>,
}

impl Job for Dismissal {
    const IS_EDIT: bool = true;

    fn target(&self) -> Option<Target> {
        Some(Target { key: 0, class: Class::STREAM, event: DELETED_CONSUMER })
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let Some(((serial, count), stream)) = self.consumer.zip(stream_of(sources[0])?) else {
            pace.reply(|reply| reply.count(0)).await;
            return Ok(None);
        };
        let mut rest = pace.keep(Object::Stream(stream.clone()));
        let Object::Stream(changed) = &mut *rest else { unreachable!("it began as a stream") };
        while let removed @ 1.. = changed.groups_mut().remove_owned(self.group, serial, ROWS_AT_ONCE) {
            pace.spend(2 * removed * ROW_WORK).await;
        }
        changed.groups_mut().remove_consumer(self.group, &self.request.args()[4]);
        let command = Built::is_slight(stream.footprint(), count).then(|| self.request.clone());
        Ok(Some(Built::edited(Some(rest.into_inner()), count, command)))
    }
}

/// `XACK key group id...`
pub fn acknowledge(db: &mut Db<'_>, call: &Call<'_>) -> Result<usize, CommandError> {
    let mut entry = db.entry(call.key(0));
    let Some(groups) = stream_in(entry.item())?.map(Stream::groups) else { return Ok(0) };
    let Some(group) = groups.get(&call[2]) else { return Ok(0) };
    let ids = ids::all(call.from(3))?;
    if ids.iter().all(|&id| groups.pending_entry(group, id).is_none()) {
        return Ok(0);
    }
    Ok(change(&mut entry, call.args, |stream| {
        ids.iter().filter(|&&id| stream.groups_mut().remove_pending(group, id)).count()
    }))
}
