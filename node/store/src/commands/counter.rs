//! Strings as numbers.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::extended::{Extended, MAX_TEXT_BYTES};
use crate::value::{NewValue, Str};

pub fn add(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, amount: i64) -> Outcome {
    let mut entry = db.entry(call.key(0));
    let old = entry.string()?.map_or(Some(0), Str::to_int).ok_or(CommandError::NOT_INTEGER)?;
    let sum = old.checked_add(amount).ok_or(CommandError::OVERFLOW)?;
    entry.put(NewValue::String(sum.format_into(&mut NumBuffer::new()).as_bytes()), entry.deadline());
    entry.announce(Class::STRING, "incrby");
    reply.int(sum);
    Ok(())
}

pub fn subtract(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let amount = call.int(2)?.checked_neg().ok_or(CommandError::new("ERR decrement would overflow"))?;
    add(db, call, reply, amount)
}

pub fn add_float(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut entry = db.entry(call.key(0));
    let old = match entry.string()? {
        Some(string) if string.len() > MAX_TEXT_BYTES => None,
        Some(string) => Extended::parse(&string.to_bytes()),
        None => Some(Extended::default()),
    };
    let (old, amount) = old.zip(Extended::parse(&call[2])).ok_or(CommandError::NOT_FLOAT)?;
    let text = float_sum(old, amount)?;
    entry.put(NewValue::String(text.as_bytes()), entry.deadline());
    entry.announce(Class::STRING, "incrbyfloat");
    reply.bulk(text);
    Ok(())
}

pub fn float_sum(old: Extended, amount: Extended) -> Result<String, CommandError> {
    let sum =
        old.checked_add(amount).ok_or(CommandError::new("ERR increment would produce NaN or Infinity"))?;
    Ok(sum.to_text())
}
