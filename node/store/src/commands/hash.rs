//! Hashes.

use core::fmt::NumBuffer;

use seawall_wire::command::table::HashCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Reply, parse_int};

use super::expire::TimeForm;
use super::field_expiry::{self, without_expired};
use super::{Outcome, counter, listing, scan};
use crate::collections::{Edit, Hash};
use crate::db::{Call, Db};
use crate::extended::Extended;
use crate::reply_limit::UNMEASURED_BYTES;

#[inline]
pub fn run(command: HashCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use HashCommand as C;
    let (key, now) = (call.key(0), db.clock().shard_ms);
    match command {
        C::HGet => reply.bulk_or_null(db.view::<Hash>(key)?.get(&call[2], now)),
        C::HMGet => get_many(db, call, reply)?,
        C::HLen => reply.count(db.view::<Hash>(key)?.len(now)),
        C::HStrLen => reply.count(db.view::<Hash>(key)?.get(&call[2], now).map_or(0, <[u8]>::len)),
        C::HExists => reply.int(db.view::<Hash>(key)?.get(&call[2], now).is_some().into()),
        C::HGetAll => listing::all_members::<Hash>(db, key, reply, Reply::map, |member, reply| {
            listing::name(member, reply);
            listing::detail(member, reply);
        })?,
        C::HKeys => listing::all_members::<Hash>(db, key, reply, Reply::array, listing::name)?,
        C::HVals => listing::all_members::<Hash>(db, key, reply, Reply::array, listing::detail)?,
        C::HRandField => listing::random::<Hash>(db, call, reply, Some("withvalues"))?,
        C::HScan => scan::members::<Hash>(db, call, reply)?,
        C::HSet => reply.count(set(db, call, "hset")?),
        C::HMSet => set(db, call, "hmset").map(|_| reply.ok())?,
        C::HSetNx => {
            let is_there = db.entry(key).view::<Hash>()?.get(&call[2], now).is_some();
            reply.count(if is_there { 0 } else { set(db, call, "hsetnx")? });
        }
        C::HDel => {
            let remove =
                |hash: &mut Edit<'_, Hash>| call.from(2).iter().filter(|field| hash.remove(field)).count();
            reply.count(without_expired(db, key, call.from(2).iter())?.edit("hdel", call.args, remove)?);
        }
        C::HIncrBy => add(db, call, reply)?,
        C::HIncrByFloat => add_float(db, call, reply)?,
        C::HExpire => field_expiry::expire(db, call, reply, "hexpire", TimeForm::SECONDS)?,
        C::HPExpire => field_expiry::expire(db, call, reply, "hpexpire", TimeForm::MILLIS)?,
        C::HExpireAt => field_expiry::expire(db, call, reply, "hexpireat", TimeForm::UNIX_SECONDS)?,
        C::HPExpireAt => field_expiry::expire(db, call, reply, "hpexpireat", TimeForm::UNIX_MILLIS)?,
        C::HPersist => field_expiry::persist(db, call, reply)?,
        C::HTtl => field_expiry::report(db, call, reply, TimeForm::SECONDS)?,
        C::HPTtl => field_expiry::report(db, call, reply, TimeForm::MILLIS)?,
        C::HExpireTime => field_expiry::report(db, call, reply, TimeForm::UNIX_SECONDS)?,
        C::HPExpireTime => field_expiry::report(db, call, reply, TimeForm::UNIX_MILLIS)?,
    }
    Ok(())
}

#[inline]
fn get_many(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (store, now, from) = (db.context.store, db.clock().shard_ms, reply.out.len());
    let (hash, mut measured_at) = (db.view::<Hash>(call.key(0))?, from + UNMEASURED_BYTES);
    let values = || call.from(2).iter().map(|field| hash.get(field, now));
    reply.array(call.len() - 2);
    for value in values() {
        reply.bulk_or_null(value);
        if reply.out.len() > measured_at {
            let bytes = values().flatten().map(<[u8]>::len).sum();
            store.check_reply(bytes).inspect_err(|_| reply.out.truncate(from))?;
            measured_at = usize::MAX;
        }
    }
    Ok(())
}

/// Returns how many fields are new.
fn set(db: &mut Db<'_>, call: &Call<'_>, name: &str) -> Result<usize, CommandError> {
    if !call.len().is_multiple_of(2) {
        return Err(CommandError::arity(name));
    }
    let pairs = call.from(2).pairs();
    let mut entry = without_expired(db, call.key(0), pairs.clone().map(|(field, _)| field))?;
    entry.edit("hset", call.args, |hash: &mut Edit<'_, Hash>| {
        let mut set = |(field, value): &(&[u8], &[u8])| {
            hash.set_deadline(field, None);
            hash.set(field, value)
        };
        pairs.filter(&mut set).count()
    })
}

fn add(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (field, amount) = (&call[2], call.int(3)?);
    let mut entry = without_expired(db, call.key(0), [field].into_iter())?;
    let sum = entry.edit("hincrby", call.args, |hash: &mut Edit<'_, Hash>| {
        let old = hash.view().get(field, 0).map_or(Some(0), parse_int);
        let old = old.ok_or(CommandError::new("ERR hash value is not an integer"))?;
        let sum = old.checked_add(amount).ok_or(CommandError::OVERFLOW)?;
        hash.set(field, sum.format_into(&mut NumBuffer::new()).as_bytes());
        Ok::<_, CommandError>(sum)
    })??;
    reply.int(sum);
    Ok(())
}

fn add_float(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (field, amount) = (&call[2], Extended::parse(&call[3]).ok_or(CommandError::NOT_FLOAT)?);
    if !amount.is_finite() {
        return Err(CommandError::new("ERR value is NaN or Infinity"));
    }
    let mut entry = without_expired(db, call.key(0), [field].into_iter())?;
    let old = entry.view::<Hash>()?.get(field, 0).map_or(Some(Extended::default()), Extended::parse);
    let sum = counter::float_sum(old.ok_or(CommandError::new("ERR hash value is not a float"))?, amount)?;
    entry.edit("hincrbyfloat", call.args, |hash: &mut Edit<'_, Hash>| hash.set(field, sum.as_bytes()))?;
    reply.bulk(sum);
    Ok(())
}
