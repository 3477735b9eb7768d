//! The lifetimes of hash fields.
//!
//! Replicas repeat a write at time zero, when no field has expired. So a write first removes the
//! expired ones among the fields that it names.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, OwnedArgs, Reply, parse_int};

use super::Outcome;
use super::expire::{Conditions, TimeForm};
use crate::clock::Deadline;
use crate::collections::{Edit, Hash, View};
use crate::db::{Call, Db};
use crate::entry::Entry;
use crate::key::Key;
use crate::log::Words;

/// Redis's limit, which also keeps a deadline exact as a score.
pub const MAX_UNIX_MS: i64 = (1 << 46) - 1;
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

/// The entry of a hash to write to, in which none of `fields` has expired.
#[inline]
pub fn without_expired<'a, 's, 'f>(
    db: &'a mut Db<'s>,
    key: Key<'a>,
    fields: impl Iterator<Item = &'f [u8]>,
) -> Result<Entry<'a, 's>, CommandError> {
    let mut entry = db.entry(key);
    if let view @ View::Large(hash) = entry.view::<Hash>()?
        && hash.due() < entry.now()
    {
        let expired: OwnedArgs = fields.filter(|field| view.has_expired(field, entry.now())).collect();
        entry.count_expired_fields(expired.args().len());
        remove(&mut entry, "hexpired", expired.args());
    }
    Ok(entry)
}

/// Removes up to `limit` fields whose deadline is before `now`, and returns how many.
pub fn expire_fields(entry: &mut Entry<'_, '_>, now: Deadline, limit: usize) -> usize {
    let Ok(View::Large(hash)) = entry.view::<Hash>() else { return 0 };
    let expired: OwnedArgs = hash.expired(now).take(limit).collect();
    entry.count_expired_fields(expired.args().len());
    remove(entry, "hexpired", expired.args());
    expired.args().len()
}

fn remove(entry: &mut Entry<'_, '_>, event: &str, fields: Args<'_>) {
    let remove_all = |hash: &mut Edit<'_, Hash>| fields.iter().for_each(|field| _ = hash.remove(field));
    entry.edit(event, Words(&[b"hdel", entry.key()], fields), remove_all).expect("it holds a hash");
}

/// `HEXPIRE key amount [NX | XX | GT | LT] FIELDS count field...`, with the options in any order.
pub fn expire(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, name: &str, form: TimeForm) -> Outcome {
    let clock = db.clock();
    db.entry(call.key(0)).view::<Hash>()?;
    let amount = call.int(2)?;
    if amount < 0 {
        return Err(CommandError::new("ERR invalid expire time, must be >= 0"));
    }
    let new = form.deadline(amount, clock).filter(|&deadline| clock.to_unix(deadline) <= MAX_UNIX_MS);
    // A replica repeats it at time zero with the deadline on the shard's clock, which may be a little further.
    let new = new
        .or((clock.shard_ms == 0).then_some(amount))
        .ok_or_else(|| CommandError::invalid_expire_time(name))?;
    let (conditions, fields) = parse_options(call.from(3))?;
    let mut entry = without_expired(db, call.key(0), fields.iter())?;
    let (hash, is_past) = (entry.view::<Hash>()?, new <= clock.shard_ms);
    // Nothing is allocated for one field that is chosen. `some` is made at the first that is not.
    let (mut some, mut seen) = (None::<OwnedArgs>, std::collections::BTreeSet::new());
    reply.array(fields.len());
    for (index, field) in fields.iter().enumerate() {
        let is_repeated = seen.contains(field);
        let outcome = if hash.get(field, 0).is_none() || (is_repeated && is_past) {
            NO_FIELD
        } else if conditions.allow(if is_repeated { Some(new) } else { hash.deadline(field) }, new) {
            1 + i64::from(is_past)
        } else {
            0
        };
        reply.int(outcome);
        if outcome > 0 {
            some.iter_mut().for_each(|some| some.push(field));
            seen.extend((index + 1 < fields.len()).then_some(field));
        } else {
            some.get_or_insert_with(|| fields.first(index).iter().collect());
        }
    }
    let chosen = some.as_ref().map_or(fields, OwnedArgs::args);
    if is_past {
        remove(&mut entry, "hdel", chosen);
        return Ok(());
    }
    let (mut at, mut count) = (NumBuffer::new(), NumBuffer::new());
    let (at, count) = (new.format_into(&mut at), chosen.len().format_into(&mut count));
    let command = [b"hpexpireat", entry.key(), at.as_bytes(), b"fields", count.as_bytes()];
    entry.edit("hexpire", Words(&command, chosen), |hash: &mut Edit<'_, Hash>| {
        chosen.iter().for_each(|field| hash.set_deadline(field, Some(new)));
    })
}

fn parse_options(mut words: Args<'_>) -> Result<(Conditions, Args<'_>), CommandError> {
    let (mut conditions, mut fields) = (None, None);
    while !words.is_empty() {
        if words.is(0, "fields") {
            if fields.is_some() {
                return Err(CommandError::new("ERR FIELDS keyword specified multiple times"));
            }
            if words.len() < 3 {
                return Err(CommandError::new(
                    "ERR FIELDS requires at least numfields and one field argument",
                ));
            }
            let count = super::words::int_in(
                &words[1],
                1..=i32::MAX.into(),
                "ERR Parameter `numFields` should be greater than 0",
            )? as usize;
            if count > words.len() - 2 {
                return Err(CommandError::new("ERR wrong number of arguments"));
            }
            (fields, words) = (Some(words.from(2).first(count)), words.from(2 + count));
            continue;
        }
        let condition = Conditions::parse(words.first(1))
            .map_err(|_| CommandError::quoting("ERR unknown argument: ", &words[0], ""))?;
        if conditions.replace(condition).is_some() {
            return Err(CommandError::new("ERR Multiple condition flags specified"));
        }
        words = words.from(1);
    }
    Ok((conditions.unwrap_or_default(), fields.ok_or(CommandError::new("ERR missing FIELDS argument"))?))
}

/// `FIELDS count field...`
fn parse_fields(words: Args<'_>) -> Result<Args<'_>, CommandError> {
    if !words.is(0, "fields") {
        return Err(CommandError::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    match parse_int(&words[1]) {
        None | Some(..1) => Err(CommandError::new("ERR Number of fields must be a positive integer")),
        Some(count) if count as usize == words.len() - 2 => Ok(words.from(2)),
        Some(_) => Err(CommandError::new("ERR The `numfields` parameter must match the number of arguments")),
    }
}

/// `HPERSIST key FIELDS count field...`
pub fn persist(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    db.entry(call.key(0)).view::<Hash>()?;
    let fields = parse_fields(call.from(2))?;
    reply.array(fields.len());
    without_expired(db, call.key(0), fields.iter())?.edit(
        "hpersist",
        call.args,
        |hash: &mut Edit<'_, Hash>| {
            for field in fields.iter() {
                let deadline = hash.view().get(field, 0).map(|_| hash.view().deadline(field));
                reply.int(deadline.map_or(NO_FIELD, |deadline| deadline.map_or(NO_DEADLINE, |_| 1)));
                hash.set_deadline(field, None);
            }
        },
    )
}

/// `HTTL key FIELDS count field...`
pub fn report(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, form: TimeForm) -> Outcome {
    let clock = db.clock();
    let (hash, fields) = (db.view::<Hash>(call.key(0))?, parse_fields(call.from(2))?);
    reply.array(fields.len());
    for field in fields.iter() {
        let deadline = hash.get(field, clock.shard_ms).map(|_| hash.deadline(field));
        let amount =
            |deadline: Option<Deadline>| deadline.map_or(NO_DEADLINE, |at| form.amount_rounded_up(at, clock));
        reply.int(deadline.map_or(NO_FIELD, amount));
    }
    Ok(())
}
