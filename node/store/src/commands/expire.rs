//! The `EXPIRE` and `TTL` families.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::Outcome;
use crate::clock::{Clock, Deadline};
use crate::db::{Call, Db};
use crate::entry::Entry;

/// How a command states a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeForm {
    unit_ms: i64,
    is_absolute: bool,
}

impl TimeForm {
    pub const SECONDS: Self = Self { unit_ms: 1000, is_absolute: false };
    pub const MILLIS: Self = Self { unit_ms: 1, is_absolute: false };
    pub const UNIX_SECONDS: Self = Self { unit_ms: 1000, is_absolute: true };
    pub const UNIX_MILLIS: Self = Self { unit_ms: 1, is_absolute: true };

    /// `None` if it is out of range.
    #[inline]
    pub fn deadline(self, amount: i64, clock: Clock) -> Option<Deadline> {
        let base = if self.is_absolute { 0 } else { clock.unix_ms() };
        Some(clock.to_deadline(amount.checked_mul(self.unit_ms)?.checked_add(base)?))
    }

    fn amount(self, deadline: Deadline, clock: Clock) -> i64 {
        let millis = if self.is_absolute { clock.to_unix(deadline) } else { deadline - clock.shard_ms };
        millis / self.unit_ms + i64::from(millis % self.unit_ms * 2 >= self.unit_ms)
    }
}

/// `EXPIRE key amount [NX | XX | GT | LT]`
pub fn expire(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, name: &str, form: TimeForm) -> Outcome {
    let ([nx, xx, gt, lt], clock) = (conditions(call.from(3))?, db.clock());
    let new = form.deadline(call.int(2)?, clock).ok_or_else(|| CommandError::invalid_expire_time(name))?;
    let mut entry = db.entry(call.key(0));
    let refused = match entry.deadline() {
        Some(old) => nx || (gt && new <= old) || (lt && new >= old),
        None => xx || gt || !entry.exists(),
    };
    if !refused {
        set_or_delete(&mut entry, Some(new), clock);
    }
    reply.int((!refused).into());
    Ok(())
}

/// A deadline that is not in the future deletes the key.
pub fn set_or_delete(entry: &mut Entry<'_, '_>, deadline: Option<Deadline>, clock: Clock) {
    if deadline.is_some_and(|deadline| deadline <= clock.shard_ms) {
        entry.delete();
    } else {
        entry.set_deadline(deadline);
    }
}

fn conditions(words: Args<'_>) -> Result<[bool; 4], CommandError> {
    let mut given = [false; 4];
    for at in 0..words.len() {
        let known = ["nx", "xx", "gt", "lt"].iter().position(|name| words.is(at, name));
        given[known.ok_or_else(|| CommandError::quoting("ERR Unsupported option ", &words[at], ""))?] = true;
    }
    match given {
        [true, xx, gt, lt] if xx || gt || lt => {
            Err(CommandError::new("ERR NX and XX, GT or LT options at the same time are not compatible"))
        }
        [_, _, true, true] => {
            Err(CommandError::new("ERR GT and LT options at the same time are not compatible"))
        }
        _ => Ok(given),
    }
}

pub fn persist(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut entry = db.entry(call.key(0));
    reply.int(entry.deadline().is_some().into());
    entry.set_deadline(None);
    Ok(())
}

/// `TTL key`: -2 if there is no such key, and -1 if it has no deadline.
pub fn report(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, form: TimeForm) -> Outcome {
    let clock = db.clock();
    let deadline = db.read(call.key(0)).map(|item| item.deadline());
    reply.int(deadline.map_or(-2, |deadline| deadline.map_or(-1, |deadline| form.amount(deadline, clock))));
    Ok(())
}
