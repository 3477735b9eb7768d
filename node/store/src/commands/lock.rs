//! Locks with fencing tokens.
//!
//! A lock is the guarded string `lock:TOKEN:OWNER` with a deadline, so it is logged, moved and
//! expired like any other, and it excludes a `SET NX` of its key as that excludes it.
//!
//! In a cluster a token's upper bits are the version of the topology that its node went by. A slot
//! changes primary only in a new version, which its last primary cannot have seen while it served.
//! So tokens rise without any state that a lost shard could take with it.

use core::fmt::NumBuffer;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_wire::answers::Mode;
use seawall_wire::command::patience::parse_wait;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Reply, parse_int};

use super::{Outcome, expire};
use crate::db::{Call, Db};
use crate::entry::Entry;
use crate::events::Class;
use crate::memory::Item;
use crate::value::NewValue;

const PREFIX: &[u8] = b"lock:";
const MAX_OWNER_BYTES: usize = 1024;
/// The prefix, a token and a colon.
const MAX_HEAD_BYTES: usize = 32;
const TOKENS_PER_VERSION: i64 = 1 << 40;

/// `LOCK.ACQUIRE key owner PX ms [WAIT ms]`. Its holder gets the same token again, with the new time.
pub fn acquire(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (key, owner) = (call.key(0), call.at(2));
    let deadline = expire::lifetime(call.from(3), db.clock(), "lock.acquire")?;
    let wait_ms = match call.len() {
        5 => 0,
        7 if call.is(5, "wait") => parse_wait(&call[6])?,
        _ => return Err(CommandError::SYNTAX),
    };
    if !(1..=MAX_OWNER_BYTES).contains(&owner.len()) {
        return Err(CommandError::new("ERR a lock's owner has 1 to 1024 bytes"));
    }
    let mut entry = db.entry(key);
    let (is_taken, taken_until) = (entry.exists(), entry.deadline());
    if let Some(token) = token_of(&entry, owner)? {
        expire::set_lifetime(&mut entry, Some(deadline));
        reply.int(token);
    } else if !is_taken && db.is_next_in_turn(key) {
        let token = next_token(db)?;
        let value = [PREFIX, token.format_into(&mut NumBuffer::new()).as_bytes(), b":", owner].concat();
        let mut entry = db.entry(key);
        let usage = entry.next_usage().guarded();
        entry.put_used(NewValue::String(&value), Some(deadline), usage);
        entry.announce(Class::STRING, "set");
        entry.announce(Class::GENERIC, "expire");
        reply.int(token);
    } else if !db.block_on_holder(Duration::from_millis(wait_ms as u64), taken_until) {
        reply.null();
    }
    db.confirm();
    Ok(())
}

/// `LOCK.RENEW key owner PX ms`
pub fn renew(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let deadline = expire::lifetime(call.from(3), db.clock(), "lock.renew")?;
    let mut entry = db.entry(call.key(0));
    let is_held = token_of(&entry, &call[2])?.is_some();
    if is_held {
        expire::set_lifetime(&mut entry, Some(deadline));
    }
    reply.int(is_held.into());
    Ok(())
}

/// `LOCK.RELEASE key owner`
pub fn release(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut entry = db.entry(call.key(0));
    reply.int((token_of(&entry, &call[2])?.is_some() && entry.delete_and_announce()).into());
    Ok(())
}

pub fn is_lock(item: Item<'_>) -> bool {
    holder(item, |_| true).is_some()
}

/// The token, if `owner` holds the lock.
fn token_of(entry: &Entry<'_, '_>, owner: &[u8]) -> Result<Option<i64>, CommandError> {
    entry.string()?;
    Ok(entry.item().and_then(|item| holder(item, |found| found == owner)))
}

fn holder(item: Item<'_>, is_wanted: impl FnOnce(&[u8]) -> bool) -> Option<i64> {
    let string = item.usage().is_guarded().then(|| item.value().string().ok())??;
    let bytes = (string.len() <= MAX_HEAD_BYTES + MAX_OWNER_BYTES).then(|| string.to_bytes())?;
    let mut parts = bytes.strip_prefix(PREFIX)?.splitn(2, |&byte| byte == b':');
    parse_int(parts.next()?).filter(|_| parts.next().is_some_and(is_wanted))
}

/// A standalone node has no topology, and counts on from the wall clock's microseconds.
fn next_token(db: &Db<'_>) -> Result<i64, CommandError> {
    let store = db.context.store;
    let next = |last: i64| match store.mode {
        Mode::Standalone => Some(last.max(db.clock().unix_ms() * 1000) + 1),
        Mode::Cluster => {
            let floor = (db.context.topology_version as i64).checked_mul(TOKENS_PER_VERSION)?;
            last.max(floor).checked_add(1).filter(|token| token % TOKENS_PER_VERSION != 0)
        }
    };
    let token = store.last_token.try_update(Relaxed, Relaxed, next).ok().and_then(next);
    token.ok_or(CommandError::new("ERR this node has run out of fencing tokens; fail its shard over"))
}
