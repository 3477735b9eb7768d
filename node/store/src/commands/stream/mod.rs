//! Streams and their consumer groups.
//!
//! A command that depends on the time is repeated by replicas with the primary's clock as two more
//! words, which only a command that runs at time zero takes.

mod add;
mod claim;
mod group;
mod ids;
mod info;
mod pager;
mod pending;
mod read;

use core::fmt::NumBuffer;

use pager::Pager;
use seawall_wire::command::table::StreamCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::Outcome;
use crate::clock::Clock;
use crate::collections::End;
use crate::collections::stream::{Group, Stream};
use crate::db::{Call, Db};
use crate::entry::Entry;
use crate::log::Words;
use crate::memory::Item;
use crate::value::{NewValue, Object, Value};

#[inline]
pub fn run(command: StreamCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use StreamCommand as C;
    match command {
        C::Len => reply.count(stream_in(db.read(call.key(0)))?.map_or(0, Stream::len)),
        C::Range => paged(db, reply, |db, pager| read::range(db, call, pager, End::Front))?,
        C::RevRange => paged(db, reply, |db, pager| read::range(db, call, pager, End::Back))?,
        C::Read => paged(db, reply, |db, pager| read::read(db, call, pager, false))?,
        C::ReadGroup => paged(db, reply, |db, pager| read::read(db, call, pager, true))?,
        C::Add => add::add(db, call, reply)?,
        C::Del => reply.count(add::delete(db, call)?),
        C::Trim => reply.count(add::trim(db, call)?),
        C::SetId => add::set_id(db, call).map(|()| reply.ok())?,
        C::Ack => reply.count(group::acknowledge(db, call)?),
        C::Pending => pending::run(db, call, reply)?,
        C::Claim => paged(db, reply, |db, pager| claim::claim(db, call, pager))?,
        C::AutoClaim => paged(db, reply, |db, pager| claim::claim_idle(db, call, pager))?,
        C::CreateGroup => group::put(db, call, true).map(|()| reply.ok())?,
        C::SetGroupId => group::put(db, call, false).map(|()| reply.ok())?,
        C::DestroyGroup => reply.int(group::destroy(db, call)?.into()),
        C::CreateConsumer => reply.int(group::create_consumer(db, call)?.into()),
        C::DelConsumer => group::delete_consumer(db, call, reply)?,
        C::InfoStream => paged(db, reply, |db, pager| info::stream(db, call, pager))?,
        C::InfoGroups => info::groups(db, call, reply)?,
        C::InfoConsumers => info::consumers(db, call, reply)?,
    }
    Ok(())
}

fn paged(
    db: &mut Db<'_>,
    reply: &mut Reply,
    write: impl FnOnce(&mut Db<'_>, &mut Pager<'_>) -> Outcome,
) -> Outcome {
    let from = reply.out.len();
    let mut pager = Pager::new(reply);
    write(db, &mut pager)?;
    let steps = pager.into_steps();
    db.finish(steps, from, reply)
}

#[inline]
fn stream_in(item: Option<Item<'_>>) -> Result<Option<&Stream>, CommandError> {
    stream_of(item.map(Item::value))
}

#[inline]
fn stream_of(value: Option<Value<'_>>) -> Result<Option<&Stream>, CommandError> {
    match value {
        Some(Value::Object(Object::Stream(stream))) => Ok(Some(stream)),
        Some(_) => Err(CommandError::WRONG_TYPE),
        None => Ok(None),
    }
}

fn group_in<'a>(
    item: Option<Item<'a>>,
    names: [&[u8]; 2],
    context: &str,
) -> Result<(&'a Stream, Group), CommandError> {
    group_of(item.map(Item::value), names, context)
}

/// The stream at `key` and one of its groups. `context` ends the error if either is missing.
fn group_of<'a>(
    value: Option<Value<'a>>,
    [key, name]: [&[u8]; 2],
    context: &str,
) -> Result<(&'a Stream, Group), CommandError> {
    let found = stream_of(value)?.and_then(|stream| Some((stream, stream.groups().get(name)?)));
    found.ok_or_else(|| no_group(["No such key", "or consumer group"], [key, name], context))
}

fn no_group(texts: [&str; 2], words: [&[u8]; 2], context: &str) -> CommandError {
    let first = CommandError::quoting(&format!("NOGROUP {} '", texts[0]), words[0], "' ");
    let second = CommandError::quoting(&format!("{} '", texts[1]), words[1], &format!("'{context}"));
    [first.as_bytes(), second.as_bytes()].concat().into()
}

fn bad_subcommand(args: Args<'_>) -> CommandError {
    let advice = format!("'. Try {} HELP.", args[0].to_ascii_uppercase().escape_ascii());
    CommandError::quoting("ERR unknown subcommand or wrong number of arguments for '", &args[1], &advice)
}

/// Changes the stream at a key, whose type has been checked, or else a new one.
#[inline]
fn change<'w, T>(
    entry: &mut Entry<'_, '_>,
    command: impl Into<Words<'w>>,
    edit: impl FnOnce(&mut Stream) -> T,
) -> T {
    if !entry.exists() {
        let mut stream = Stream::default();
        let outcome = edit(&mut stream);
        entry.put(NewValue::Object(Object::Stream(stream)), None);
        return outcome;
    }
    let outcome = entry
        .patch(command, |object| if let Object::Stream(stream) = object { Some(edit(stream)) } else { None });
    outcome.flatten().expect("the caller has checked the type")
}

fn is_repeating(db: &Db<'_>) -> bool {
    db.clock().shard_ms == 0
}

/// The clock that a command goes by, and its words after that.
fn timed<'a>(db: &Db<'_>, words: Args<'a>) -> Result<(Clock, Args<'a>), CommandError> {
    if !is_repeating(db) {
        return Ok((db.clock(), words));
    }
    Ok((Clock { shard_ms: words.int(0)?, wall_lead_ms: words.int(1)?, ..db.clock() }, words.from(2)))
}

/// The words that [`timed`] reads.
fn clock_words(clock: Clock, [time, lead]: &mut [NumBuffer<i64>; 2]) -> [&[u8]; 2] {
    [clock.shard_ms.format_into(time).as_bytes(), clock.wall_lead_ms.format_into(lead).as_bytes()]
}
