//! `OBJECT` and `MEMORY USAGE`.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Reply, parse_int};

use super::Outcome;
use crate::collections::Pack;
use crate::db::{Call, Db};
use crate::memory::Item;
use crate::value::{Type, Value};

/// Up to this length Redis calls a string `embstr`.
const MAX_EMBEDDED_BYTES: usize = 44;

/// Replies with something about the key, without counting that as a use of it.
pub fn describe(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    write: impl FnOnce(Item<'_>, &mut Reply) -> Outcome,
) -> Outcome {
    match db.entry(call.key(0)).into_item() {
        Some(item) => return write(item, reply),
        None => reply.null(),
    }
    Ok(())
}

/// Redis's name for its nearest encoding.
pub fn encoding(item: Item<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk(match item.value() {
        Value::String(bytes) if parse_int(bytes).is_some() => "int",
        Value::String(bytes) if bytes.len() <= MAX_EMBEDDED_BYTES => "embstr",
        Value::Packed(Type::Set, pack) if Pack(pack).all(|member| parse_int(member).is_some()) => "intset",
        Value::Packed(..) => "listpack",
        other => match other.kind() {
            Type::Hash | Type::Set => "hashtable",
            Type::List => "quicklist",
            Type::SortedSet => "skiplist",
            Type::String => "raw",
            Type::Stream => "stream",
        },
    });
    Ok(())
}

pub fn reference_count(_: Item<'_>, reply: &mut Reply) -> Outcome {
    reply.int(1);
    Ok(())
}

pub fn idle_time(_: Item<'_>, _: &mut Reply) -> Outcome {
    Err(CommandError::new("ERR idle time is not tracked"))
}

pub fn frequency(_: Item<'_>, _: &mut Reply) -> Outcome {
    Err(CommandError::new(
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that when \
         switching between policies at runtime LRU and LFU data will take some time to adjust.",
    ))
}

/// `MEMORY USAGE key [SAMPLES count]`. Sizes are kept as values change, so nothing is sampled.
pub fn memory_usage(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    for at in (3..call.len()).step_by(2) {
        if !call.is(at, "samples") || at + 1 == call.len() || call.int(at + 1)? < 0 {
            return Err(CommandError::SYNTAX);
        }
    }
    describe(db, call, reply, |item, reply| {
        reply.count(item.footprint());
        Ok(())
    })
}
