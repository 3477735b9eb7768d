//! Commands on keys of any type, and on the keyspace as a whole.

use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::resp::{OwnedArgs, Reply};
use seawall_wire::slot::{SLOT_COUNT, Slot};

use super::Outcome;
use crate::db::{Call, Db};
use crate::store::Cursor;

/// A larger `COUNT` is taken as this, so that one call stays short.
const MAX_SCAN_COUNT: i64 = 10_000;

pub fn delete(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.count(call.keys().filter(|key| db.entry(*key).delete()).count());
    Ok(())
}

pub fn count_existing(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.count(call.keys().filter(|key| db.read(*key).is_some()).count());
    Ok(())
}

pub fn type_of(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.status(db.read(call.key(0)).map_or("none", |item| item.value().type_name()));
    Ok(())
}

pub fn size(db: &mut Db<'_>, reply: &mut Reply) -> Outcome {
    reply.int(db.totals().keys.max(0));
    Ok(())
}

/// `FLUSHALL [SYNC | ASYNC]`. Either way the keys go at once and their memory in the background.
pub fn flush(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if !(call.len() == 1 || call.len() == 2 && (call.is(1, "sync") || call.is(1, "async"))) {
        return Err(CommandError::SYNTAX);
    }
    db.drop_slots(0..SLOT_COUNT as Slot);
    reply.ok();
    Ok(())
}

/// `SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]`. A cursor is a slot and a position in it.
pub fn scan(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let start = str::from_utf8(&call[1]).ok().and_then(|text| text.parse::<u64>().ok());
    let start = start.ok_or(CommandError::INVALID_CURSOR)?;
    let (mut pattern, mut type_name, mut count) = (None, None, 10);
    for at in (2..call.len()).step_by(2) {
        let value = call.get(at + 1).ok_or(CommandError::SYNTAX)?;
        if call.is(at, "match") {
            pattern = Some(value);
        } else if call.is(at, "type") {
            type_name = Some(value);
        } else if call.is(at, "count") && call.int(at + 1)? > 0 {
            count = call.int(at + 1)?.min(MAX_SCAN_COUNT) as usize;
        } else {
            return Err(CommandError::SYNTAX);
        }
    }
    let clock = db.clock();
    let mut cursor = (start >> 32 < SLOT_COUNT as u64)
        .then_some(Cursor { slot: (start >> 32) as Slot, position: start as u32 });
    let (mut keys, mut seen) = (OwnedArgs::default(), 0);
    while let Some(at) = cursor.filter(|_| seen < count) {
        cursor = db.context.store.walk(at, count - seen, |item, _| {
            seen += 1;
            if !clock.has_passed(item.deadline())
                && type_name.is_none_or(|name| name.eq_ignore_ascii_case(item.value().type_name().as_bytes()))
                && pattern.is_none_or(|pattern| glob::matches(pattern, item.key()))
            {
                keys.push(item.key());
            }
        });
    }
    reply.array(2);
    reply.bulk(cursor.map_or(0, |at| u64::from(at.slot) << 32 | u64::from(at.position)).to_string());
    reply.bulks(keys.args().iter());
    Ok(())
}
