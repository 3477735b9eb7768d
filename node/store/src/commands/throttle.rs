//! `CL.THROTTLE`: a rate limiter by the generic cell rate algorithm.
//!
//! The state is the time at which the bucket will be empty. That is the key's deadline, which keeps
//! its meaning on another shard's clock. The value says by how many nanoseconds it was rounded up.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::value::{NewValue, Str};

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;
/// No span may exceed about 70 years, so that no sum of them overflows.
const MAX_NANOS: i64 = i64::MAX / 4;

/// `CL.THROTTLE key max_burst count period [quantity]`
pub fn throttle(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if call.len() > 6 {
        return Err(CommandError::arity("cl.throttle"));
    }
    let number = |at| if at < call.len() { in_range(Some(call.int(at)?)) } else { Ok(1) };
    let (limit, count, period, quantity) = (number(2)? + 1, number(3)?, number(4)?, number(5)?);
    let interval = in_range(period.checked_mul(SECOND))?.checked_div(count).filter(|nanos| *nanos > 0);
    let interval = interval.ok_or(CommandError::new("ERR zero rates are not supported"))?;
    let (tolerance, cost) =
        (in_range(interval.checked_mul(limit))?, in_range(interval.checked_mul(quantity))?);

    let mut entry = db.entry(call.key(0));
    let rounding =
        entry.string()?.map_or(Some(0), Str::to_int).filter(|nanos| (0..MILLISECOND).contains(nanos));
    let rounding = rounding.ok_or(CommandError::new("ERR the key does not hold a rate limiter"))?;
    let millis_left = entry.deadline().map_or(0, |deadline| deadline - entry.now());
    let mut backlog = (millis_left.saturating_mul(MILLISECOND) - rounding).clamp(0, MAX_NANOS);
    let excess = backlog + cost - tolerance;
    if excess <= 0 && cost > 0 {
        backlog += cost;
        let millis = rounded_up(backlog, MILLISECOND);
        let mut digits = NumBuffer::new();
        let value = NewValue::String((millis * MILLISECOND - backlog).format_into(&mut digits).as_bytes());
        entry.put(value, Some(entry.now() + millis));
        entry.announce(Class::STRING, "set");
    }
    let retry_after = if excess > 0 && cost <= tolerance { rounded_up(excess, SECOND) } else { -1 };
    let remaining = (tolerance - backlog).max(0) / interval;
    let numbers = [(excess > 0).into(), limit, remaining, retry_after, rounded_up(backlog, SECOND)];
    reply.array(numbers.len());
    numbers.into_iter().for_each(|number| reply.int(number));
    Ok(())
}

fn in_range(number: Option<i64>) -> Result<i64, CommandError> {
    number.filter(|number| (0..=MAX_NANOS).contains(number)).ok_or(CommandError::NOT_INTEGER)
}

fn rounded_up(nanos: i64, unit: i64) -> i64 {
    (nanos + unit - 1) / unit
}
