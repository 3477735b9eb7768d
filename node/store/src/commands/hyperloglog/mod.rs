//! HyperLogLogs, which are strings in Redis's format.

mod estimate;
mod format;

use std::borrow::Cow;

use format::{COUNT_AT, HEADER_BYTES, Registers, STALE, ZEROS};
use seawall_wire::command::table::HyperLogLogCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::Outcome;
use crate::db::{Authority, Call, Db};
use crate::entry::Entry;
use crate::events::Class;
use crate::value::NewValue;

/// With more elements than this, copying a dense value costs less than changing it in place.
const MAX_ELEMENTS_IN_PLACE: usize = 16;

pub fn run(command: HyperLogLogCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    match command {
        HyperLogLogCommand::Add => reply.int(add(db, call)?.into()),
        HyperLogLogCommand::Count => reply.int(count(db, call)?),
        HyperLogLogCommand::Merge => {
            let (registers, has_dense) = union(db, call)?;
            let mut entry = db.entry(call.key(0));
            entry.put(NewValue::String(&format::encode(&registers, !has_dense)), entry.deadline());
            entry.announce(Class::STRING, "pfadd");
            reply.ok();
        }
    }
    Ok(())
}

/// The key's bytes, and whether they are dense. An absent key is an empty HyperLogLog.
#[inline]
fn read<'a>(entry: &'a Entry<'_, '_>) -> Result<(Cow<'a, [u8]>, bool), CommandError> {
    let bytes = match entry.string()? {
        Some(string) if string.len() > format::MAX_BYTES => return Err(format::NOT_ONE),
        Some(string) => string.to_bytes(),
        None => format::EMPTY.into(),
    };
    format::is_dense(&bytes).map(|is_dense| (bytes, is_dense))
}

/// `PFADD key [element...]`. Returns whether the value changed.
fn add(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    let mut entry = db.entry(call.key(0));
    let (places, (bytes, is_dense)) = (call.from(2).iter().map(estimate::place), read(&entry)?);
    let (mut is_changed, mark) = (!entry.exists(), bytes[HEADER_BYTES - 1]);
    if is_dense && places.len() <= MAX_ELEMENTS_IN_PLACE {
        for (index, value) in places {
            if let Some((at, new)) = format::raise_dense(&read(&entry)?.0, index, value) {
                entry.write_at(at, &new);
                is_changed = true;
            }
        }
        if is_changed && mark & STALE == 0 {
            entry.write_at(HEADER_BYTES - 1, &[mark | STALE]);
        }
    } else {
        let mut bytes = bytes.into_owned();
        for (index, value) in places {
            is_changed |= format::raise(&mut bytes, index, value)?;
        }
        if is_changed {
            bytes[HEADER_BYTES - 1] |= STALE;
            entry.rewrite(NewValue::String(&bytes), call.args.into());
        }
    }
    if is_changed {
        entry.announce(Class::STRING, "pfadd");
    }
    Ok(is_changed)
}

/// `PFCOUNT key...`. A primary leaves the count of a single key in its header.
fn count(db: &mut Db<'_>, call: &Call<'_>) -> Result<i64, CommandError> {
    if call.keys.len() > 1 {
        return Ok(estimate::count(&union(db, call)?.0));
    }
    let may_write = db.context.authority != Authority::Replica;
    let mut entry = db.entry(call.key(0));
    let (bytes, _) = read(entry.count_read())?;
    if let Some(count) = format::cached_count(&bytes) {
        return Ok(count);
    }
    let mut registers = ZEROS;
    format::merge(&bytes, &mut registers)?;
    let count = estimate::count(&registers);
    if may_write {
        entry.write_at(COUNT_AT, &count.to_le_bytes());
    }
    Ok(count)
}

/// The highest registers of all the request's keys, and whether any of those is dense.
fn union(db: &mut Db<'_>, call: &Call<'_>) -> Result<(Registers, bool), CommandError> {
    let (mut registers, mut has_dense) = (ZEROS, false);
    for key in call.keys() {
        let mut entry = db.entry(key);
        let (bytes, is_dense) = read(entry.count_read())?;
        format::merge(&bytes, &mut registers)?;
        has_dense |= is_dense;
    }
    Ok((registers, has_dense))
}
