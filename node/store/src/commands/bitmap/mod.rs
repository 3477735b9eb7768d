//! Strings as arrays of bits. Bit 0 is the highest of the first byte.

mod combine;
mod field;
mod search;

use seawall_wire::command::table::BitmapCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{MAX_BULK_BYTES, Reply, parse_int};

use super::{Outcome, string, words};
use crate::db::{Call, Db};
use crate::events::Class;
use crate::value::{Str, Value};

const MAX_BITS: u64 = 8 * MAX_BULK_BYTES as u64;
const BAD_OFFSET: CommandError = CommandError::new("ERR bit offset is not an integer or out of range");

pub fn run(command: BitmapCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use BitmapCommand as C;
    match command {
        C::GetBit => {
            let at = offset(&call[2], 1)?;
            reply.int(bit_at(string::read(db, call, 0)?.unwrap_or(Str::EMPTY), at).into());
        }
        C::SetBit => reply.int(set_bit(db, call)?.into()),
        C::BitCount => search::count(db, call, reply)?,
        C::BitPos => search::position(db, call, reply)?,
        C::BitOp => combine::run(db, call, reply)?,
        C::BitField => field::run(db, call, reply, true)?,
        C::BitFieldRo => field::run(db, call, reply, false)?,
    }
    Ok(())
}

/// An offset that is given in units of some bits.
fn offset(word: &[u8], unit: u64) -> Result<usize, CommandError> {
    let bits = parse_int(word).and_then(|number| u64::try_from(number).ok()?.checked_mul(unit));
    bits.filter(|&bits| bits < MAX_BITS).map(|bits| bits as usize).ok_or(BAD_OFFSET)
}

/// An absent key is an empty string.
fn string_in(value: Option<Value<'_>>) -> Result<Str<'_>, CommandError> {
    value.map_or(Ok(Str::EMPTY), Value::string)
}

/// Zero past the end.
fn byte_at(string: Str<'_>, index: usize) -> u8 {
    if index < string.len() { string.slices(index..index + 1).next().map_or(0, |part| part[0]) } else { 0 }
}

fn bit_at(string: Str<'_>, at: usize) -> bool {
    byte_at(string, at / 8) & 0x80 >> (at % 8) != 0
}

/// `SETBIT key offset bit`. Returns the old bit.
fn set_bit(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    let at = offset(&call[2], 1)?;
    let bit = words::int_in(&call[3], 0..=1, "ERR bit is not an integer or out of range")?;
    let mut entry = db.entry(call.key(0));
    let string = entry.string()?.unwrap_or(Str::EMPTY);
    let (old, mask) = (byte_at(string, at / 8), 0x80 >> (at % 8));
    let new = if bit == 1 { old | mask } else { old & !mask };
    if new != old || at / 8 >= string.len() {
        entry.write_at(at / 8, &[new]);
        entry.announce(Class::STRING, "setbit");
    }
    Ok(old & mask != 0)
}
