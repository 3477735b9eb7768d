//! Whole values in and out: `DUMP` and `RESTORE` in Redis's format, and the `BACKUP` commands in
//! Seawall's records.

mod build;
mod walk;

use core::fmt::NumBuffer;
use std::convert::identity;

use seawall_rdb::payload::{Payload, seal};
use seawall_rdb::record::{Elements, Head, PART_BYTES, Recorder};
use seawall_rdb::write::Writer;
use seawall_rdb::{Dialect, Element, Kind, damaged};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, Reply};

use super::expire::TimeForm;
use super::{Outcome, filter, listing, scan};
use crate::clock::Clock;
use crate::db::{Call, Db};
use crate::eviction::Rule;
use crate::usage::Usage;
use crate::value::Value;

const BAD_DATA: CommandError = CommandError::new("ERR Bad data format");
const BUSY_KEY: CommandError = CommandError::new("BUSYKEY Target key name already exists.");
const PAGE_BYTES: usize = 256 << 10;
const MAX_PAGE_KEYS: usize = 2000;
const MAX_UNPACKED_BYTES: usize = 1 << 30;

/// `DUMP key`. A large value is written in steps, from a frozen copy.
pub fn dump(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (clock, mut payload) = (db.clock(), Vec::new());
    let Some(item) = db.read(call.key(0)) else {
        reply.null();
        return Ok(());
    };
    let mut writer = Writer::begin(None, walk::head(item, clock), Dialect::Redis, &mut payload)
        .ok_or(CommandError::new("ERR Redis's format has no place for this filter; use SCANDUMP"))?;
    let mut cursor = Some(0);
    let mut step = move |value: Value<'_>, reply: &mut Reply| {
        let enough = payload.len() + PART_BYTES;
        while let Some(at) = cursor.filter(|_| payload.len() < enough) {
            cursor = walk::step(value, at, clock, &mut |element| writer.push(element, &mut payload));
        }
        if cursor.is_none() {
            seal(&mut payload, writer.version);
            let whole = std::mem::take(&mut payload).into();
            reply.bulk_with(bytes::Bytes::len(&whole), |out| out.push_shared(&whole));
        }
        cursor.is_some()
    };
    match item.value() {
        value @ Value::Object(object) if step(value, reply) => {
            let steps = listing::in_steps_of(object.clone(), identity, move |it, reply| {
                step(Value::Object(it), reply)
            });
            db.finish(Some(steps), reply.out.len(), reply)
        }
        Value::Object(_) => Ok(()),
        value => {
            while step(value, reply) {}
            Ok(())
        }
    }
}

/// `RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ count]`
pub fn restore(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut replaces, mut form, mut idle, mut frequency) = (false, TimeForm::MILLIS, None, None);
    let mut at = 4;
    while at < call.len() {
        let within = |max, error| match call.int(at + 1)? {
            number if (0..=max).contains(&number) => Ok(Some(number)),
            _ => Err(CommandError::new(error)),
        };
        let has_value = at + 1 < call.len();
        if call.is(at, "replace") {
            replaces = true;
        } else if call.is(at, "absttl") {
            form = TimeForm::UNIX_MILLIS;
        } else if call.is(at, "idletime") && has_value && frequency.is_none() {
            (idle, at) = (within(i64::MAX, "ERR Invalid IDLETIME value, must be >= 0")?, at + 1);
        } else if call.is(at, "freq") && has_value && idle.is_none() {
            (frequency, at) = (within(255, "ERR Invalid FREQ value, must be >= 0 and <= 255")?, at + 1);
        } else {
            return Err(CommandError::SYNTAX);
        }
        at += 1;
    }
    if !replaces && db.entry(call.key(0)).exists() {
        return Err(BUSY_KEY);
    }
    let ttl = call.int(2)?;
    if ttl < 0 {
        return Err(CommandError::new("ERR Invalid TTL value, must be >= 0"));
    }
    let payload = Payload::open(&call[3]).ok_or(CommandError::BAD_PAYLOAD)?;
    let (mut elements, limit) = (Vec::new(), filter::max_bytes(db).min(MAX_UNPACKED_BYTES));
    let kind = payload.value(&mut |element: Element<'_>| {
        element.encode(&mut elements);
        if elements.len() > limit { Err(damaged("it is too large")) } else { Ok(()) }
    });
    if elements.len() > limit {
        return Err(CommandError::new(
            "ERR the value exceeds 1 GiB or this node's memory; use seawall import",
        ));
    }
    let kind = kind.ok().filter(|kind| *kind == Kind::String || !elements.is_empty()).ok_or(BAD_DATA)?;
    let deadline =
        form.deadline(ttl, db.clock()).ok_or_else(|| CommandError::invalid_expire_time("restore"))?;
    let head = Head { kind, deadline: (ttl > 0).then(|| db.clock().to_unix(deadline)), ..Head::default() };
    let count = frequency.filter(|_| matches!(db.context.policy.rule, Rule::Lfu | Rule::Adaptive));
    let count = count.map(|count| (count as u8).min(Usage::MAX_COUNT));
    build::put(db, call.key(0), head, Elements(&elements), count)?;
    reply.ok();
    Ok(())
}

/// A Unix time that lies well within what a field's deadline may be, on any shard's clock.
const LANDMARK_MS: i64 = 1 << 41;

/// `BACKUP.LOAD key [REPLACE] body` stores a record, or adds it to the value that it continues.
///
/// In the log the middle word is [`LANDMARK_MS`] on the shard's clock, by which a replica, which
/// has no clock, converts the record's times.
pub fn load(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (key, body, replaces) =
        (call.key(0), call.at(call.len() - 1), call.len() == 4 && call.is(2, "replace"));
    let (head, elements) = Head::decode(body).ok_or(BAD_DATA)?;
    let is_repeated = db.context.authority == crate::db::Authority::Replica;
    if call.len() != 3 + usize::from(replaces || is_repeated) {
        return Err(CommandError::SYNTAX);
    }
    if head.continues {
        let landmark = if is_repeated { call.int(2)? } else { db.clock().to_deadline(LANDMARK_MS) };
        let clock = Clock { wall_lead_ms: LANDMARK_MS.saturating_sub(landmark), ..db.clock() };
        let mut digits = NumBuffer::new();
        let words = [b"backup.load", key.bytes, landmark.format_into(&mut digits).as_bytes(), body];
        // What a bad record did before its fault is in the log, and a replica stops where the primary did.
        build::extend(db, key, head, elements, clock, &words)
            .or_else(|it| is_repeated.then_some(()).ok_or(it))?;
    } else if replaces || !db.entry(key).exists() {
        build::put(db, key, head, elements, None)?;
    } else {
        return Err(BUSY_KEY);
    }
    reply.ok();
    Ok(())
}

/// `BACKUP.SCAN cursor`: the next cursor, then some keys' records and the names of those too large for that.
pub fn scan(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (clock, mut recorder, mut large) = (db.clock(), Recorder::default(), OwnedArgs::default());
    let count = (PAGE_BYTES / db.context.store.totals().typical_item_bytes().max(1)).clamp(1, MAX_PAGE_KEYS);
    let next = scan::items(db, &call[1], count, |item| match item.value() {
        Value::Object(object) if recorder.out.len() + walk::weight(object) > 4 * PAGE_BYTES => {
            large.push(item.key())
        }
        value => {
            recorder.begin(item.key(), walk::head(item, clock));
            walk::whole(value, clock, &mut |element| recorder.push(element));
            recorder.end();
        }
    })?;
    reply.array(2);
    reply.bulk(next.format_into(&mut NumBuffer::new()));
    reply.array(1 + large.args().len());
    let records = bytes::Bytes::from(recorder.out);
    reply.bulk_with(records.len(), |out| out.push_shared(&records));
    large.args().iter().for_each(|key| reply.bulk(key));
    Ok(())
}

/// `BACKUP.READ key`: its records, in strings that are written in steps from a frozen copy. Their
/// number must be given first, so it is a generous guess, and the last ones are empty.
pub fn read(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (clock, from, mut recorder) = (db.clock(), reply.out.len(), Recorder::default());
    let Some(item) = db.entry(call.key(0)).into_item() else {
        reply.array(0);
        return Ok(());
    };
    recorder.begin(item.key(), walk::head(item, clock));
    let Value::Object(object) = item.value() else {
        walk::whole(item.value(), clock, &mut |element| recorder.push(element));
        recorder.end();
        reply.bulks([recorder.out]);
        return Ok(());
    };
    let (mut left, mut cursor) = (1 + 4 * walk::weight(object) / PART_BYTES, Some(0));
    reply.array(left);
    let steps = listing::in_steps_of(object.clone(), identity, move |object, reply| {
        left -= 1;
        while let Some(at) = cursor.filter(|_| recorder.out.is_empty() || left == 0) {
            cursor = walk::step(Value::Object(object), at, clock, &mut |element| recorder.push(element));
            if cursor.is_none() {
                recorder.end();
            }
        }
        reply.bulk(std::mem::take(&mut recorder.out));
        left > 0
    });
    db.finish(Some(steps), from, reply)
}
