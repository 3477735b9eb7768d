//! The `EXPIRE` and `TTL` families.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::Outcome;
use crate::clock::{Clock, Deadline};
use crate::db::{Call, Db};
use crate::entry::Entry;
use crate::events::Class;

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
        let millis = self.millis(deadline, clock);
        millis / self.unit_ms + i64::from(millis % self.unit_ms * 2 >= self.unit_ms)
    }

    pub fn amount_rounded_up(self, deadline: Deadline, clock: Clock) -> i64 {
        (self.millis(deadline, clock) + self.unit_ms - 1) / self.unit_ms
    }

    fn millis(self, deadline: Deadline, clock: Clock) -> i64 {
        if self.is_absolute { clock.to_unix(deadline) } else { deadline - clock.shard_ms }
    }
}

/// The deadline that the first two words give, which are `EX seconds` or `PX milliseconds`.
pub fn lifetime(words: Args<'_>, clock: Clock, command: &str) -> Result<Deadline, CommandError> {
    let forms = [("ex", TimeForm::SECONDS), ("px", TimeForm::MILLIS)];
    let (_, form) = forms.into_iter().find(|(name, _)| words.is(0, name)).ok_or(CommandError::SYNTAX)?;
    let amount = words.int(1)?;
    form.deadline(amount, clock)
        .filter(|_| amount > 0)
        .ok_or_else(|| CommandError::invalid_expire_time(command))
}

/// Whether `NX`, `XX`, `GT` and `LT` were given.
#[derive(Clone, Copy, Default)]
pub struct Conditions([bool; 4]);

impl Conditions {
    pub fn parse(words: Args<'_>) -> Result<Self, CommandError> {
        let mut given = [false; 4];
        for at in 0..words.len() {
            let known = ["nx", "xx", "gt", "lt"].iter().position(|name| words.is(at, name));
            given[known.ok_or_else(|| CommandError::quoting("ERR Unsupported option ", &words[at], ""))?] =
                true;
        }
        match given {
            [true, xx, gt, lt] if xx || gt || lt => {
                Err(CommandError::new("ERR NX and XX, GT or LT options at the same time are not compatible"))
            }
            [_, _, true, true] => {
                Err(CommandError::new("ERR GT and LT options at the same time are not compatible"))
            }
            _ => Ok(Self(given)),
        }
    }

    pub fn allow(self, old: Option<Deadline>, new: Deadline) -> bool {
        let [nx, xx, gt, lt] = self.0;
        !old.map_or(xx || gt, |old| nx || (gt && new <= old) || (lt && new >= old))
    }
}

/// `EXPIRE key amount [NX | XX | GT | LT]`
pub fn expire(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, name: &str, form: TimeForm) -> Outcome {
    let conditions = Conditions::parse(call.from(3))?;
    let new =
        form.deadline(call.int(2)?, db.clock()).ok_or_else(|| CommandError::invalid_expire_time(name))?;
    let mut entry = db.entry(call.key(0));
    let new = entry.jittered(new);
    let is_allowed = entry.exists() && conditions.allow(entry.deadline(), new);
    if is_allowed {
        set_lifetime(&mut entry, Some(new));
    }
    reply.int(is_allowed.into());
    Ok(())
}

/// A deadline that is not in the future deletes the key.
pub fn set_lifetime(entry: &mut Entry<'_, '_>, deadline: Option<Deadline>) {
    if deadline.is_some_and(|deadline| deadline <= entry.now()) {
        entry.delete_and_announce();
    } else if deadline.or(entry.deadline()).is_some() {
        entry.set_deadline(deadline);
        entry.announce(Class::GENERIC, if deadline.is_some() { "expire" } else { "persist" });
    }
}

pub fn persist(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut entry = db.entry(call.key(0));
    reply.int(entry.deadline().is_some().into());
    set_lifetime(&mut entry, None);
    Ok(())
}

/// `TTL key`: -2 if there is no such key, and -1 if it has no deadline.
pub fn report(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, form: TimeForm) -> Outcome {
    let clock = db.clock();
    let deadline = db.read(call.key(0)).map(|item| item.deadline());
    reply.int(deadline.map_or(-2, |deadline| deadline.map_or(-1, |deadline| form.amount(deadline, clock))));
    Ok(())
}
