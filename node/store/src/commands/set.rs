//! `SET` and its relatives.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply, parse_int};

use super::Outcome;
use super::expire::TimeForm;
use crate::clock::{Clock, Deadline};
use crate::db::{Call, Db};
use crate::value::{NewValue, Str};

const TIME_OPTIONS: [(&str, TimeForm); 4] = [
    ("ex", TimeForm::SECONDS),
    ("px", TimeForm::MILLIS),
    ("exat", TimeForm::UNIX_SECONDS),
    ("pxat", TimeForm::UNIX_MILLIS),
];

#[derive(Default)]
struct Options<'a> {
    /// `XX` or `NX`.
    must_exist: Option<bool>,
    get: bool,
    /// `KEEPTTL` for `SET`, `PERSIST` for `GETEX`.
    other_lifetime: bool,
    time: Option<(TimeForm, &'a [u8])>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, but not contradicted.
    #[inline]
    fn parse(words: Args<'a>, is_set: bool) -> Result<Self, CommandError> {
        let (mut options, mut at) = (Self::default(), 0);
        while at < words.len() {
            let time = TIME_OPTIONS.iter().find(|(name, _)| words.is(at, name)).zip(words.get(at + 1));
            let agrees = if let Some((&(_, form), amount)) = time {
                at += 1;
                options.time.replace((form, amount)).is_none_or(|(earlier, _)| earlier == form)
            } else if words.is(at, if is_set { "keepttl" } else { "persist" }) {
                options.other_lifetime = true;
                true
            } else if words.is(at, "nx") || words.is(at, "xx") {
                let must_exist = words.is(at, "xx");
                is_set && options.must_exist.replace(must_exist).is_none_or(|earlier| earlier == must_exist)
            } else {
                options.get = true;
                is_set && words.is(at, "get")
            };
            if !agrees || (options.other_lifetime && options.time.is_some()) {
                return Err(CommandError::SYNTAX);
            }
            at += 1;
        }
        Ok(options)
    }

    #[inline]
    fn deadline(&self, clock: Clock, command: &str) -> Result<Option<Deadline>, CommandError> {
        let Some((form, amount)) = self.time else { return Ok(None) };
        let amount = parse_int(amount).ok_or(CommandError::NOT_INTEGER)?;
        let deadline = form.deadline(amount, clock).filter(|_| amount > 0);
        deadline.map(Some).ok_or_else(|| CommandError::invalid_expire_time(command))
    }
}

/// `SET key value [NX | XX] [GET] [EX s | PX ms | EXAT s | PXAT ms | KEEPTTL]`
#[inline]
pub fn set(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    set_with(db, call, reply, "set", &call[2], Options::parse(call.from(3), true)?)
}

/// `SETEX key amount value`
pub fn set_expiring(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    name: &str,
    form: TimeForm,
) -> Outcome {
    set_with(db, call, reply, name, &call[3], Options { time: Some((form, &call[2])), ..Options::default() })
}

pub fn get_and_set(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    set_with(db, call, reply, "getset", &call[2], Options { get: true, ..Options::default() })
}

fn set_with(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    name: &str,
    value: &[u8],
    options: Options<'_>,
) -> Outcome {
    let deadline = options.deadline(db.clock(), name)?;
    let deletes = deadline.is_some_and(|deadline| deadline <= db.clock().shard_ms);
    if deletes || options.must_exist == Some(false) {
        db.confirm();
    }
    let mut entry = db.entry(call.key(0));
    let allowed = options.must_exist.is_none_or(|must_exist| must_exist == entry.exists());
    match (options.get, allowed) {
        (true, _) => Str::reply(entry.count_read().string()?, reply),
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    if allowed && deletes {
        entry.delete();
    } else if allowed {
        entry.put(NewValue::String(value), if options.other_lifetime { entry.deadline() } else { deadline });
    }
    Ok(())
}

/// `GETEX key [EX s | PX ms | EXAT s | PXAT ms | PERSIST]`
pub fn get_and_expire(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (options, clock) = (Options::parse(call.from(2), false)?, db.clock());
    let changes_lifetime = call.len() > 2;
    if changes_lifetime {
        db.confirm();
    }
    let mut entry = db.entry(call.key(0));
    let string = entry.count_read().string()?;
    let deadline = if string.is_some() { options.deadline(clock, "getex")? } else { None };
    Str::reply(string, reply);
    if changes_lifetime {
        super::expire::set_or_delete(&mut entry, deadline, clock);
    }
    Ok(())
}

/// `MSET key value [key value ...]`
pub fn set_all(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    check_pairs(call, "mset")?;
    put_pairs(db, call);
    reply.ok();
    Ok(())
}

pub fn set_all_if_none_exists(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    check_pairs(call, "msetnx")?;
    let none_exists = call.keys().all(|key| !db.entry(key).exists());
    if none_exists {
        put_pairs(db, call);
    }
    reply.int(none_exists.into());
    Ok(())
}

fn check_pairs(call: &Call<'_>, name: &str) -> Outcome {
    if call.len().is_multiple_of(2) { Err(CommandError::arity(name)) } else { Ok(()) }
}

fn put_pairs(db: &mut Db<'_>, call: &Call<'_>) {
    for (index, key) in call.keys().enumerate() {
        db.entry(key).put(NewValue::String(&call[2 * index + 2]), None);
    }
}
