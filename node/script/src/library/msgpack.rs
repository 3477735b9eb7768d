//! `cmsgpack`: MessagePack without its binary and extension types.

use mlua::{MultiValue, Result, Table, Value};
use rmp::{Marker, encode};

use crate::MAX_DEPTH;
use crate::native::{self, Call, Module};

/// A table that lies deeper is packed as nil, which also ends cycles.
const MAX_PACKED_DEPTH: usize = 16;
/// What Lua lets a function return.
const MAX_VALUES: usize = 7900;

pub fn install(cmsgpack: &Module<'_>) -> Result<()> {
    cmsgpack.table.set("_NAME", "cmsgpack")?;
    cmsgpack.add("pack", |call| {
        if call.args.is_empty() {
            return Err(call.bad_argument(0, "MessagePack pack needs input."));
        }
        let mut out = Vec::new();
        call.args.iter().try_for_each(|value| pack(call, value, 0, &mut out))?;
        call.string(out)
    })?;
    cmsgpack.add("unpack", |call| unpack_some(call, 0, 0))?;
    cmsgpack.add("unpack_one", |call| unpack_some(call, 1, call.int_or(2, 0)?))?;
    cmsgpack.add("unpack_limit", |call| unpack_some(call, call.int(2)?, call.int_or(3, 0)?))
}

fn pack(call: &Call<'_>, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    call.building(out)?;
    let is_written = match value {
        Value::Boolean(truth) => encode::write_bool(out, *truth).is_ok(),
        Value::Integer(whole) => encode::write_sint(out, *whole).is_ok(),
        Value::Number(number) if *number == 0.0 => encode::write_sint(out, 0).is_ok(),
        Value::Number(number) if f64::from(*number as f32) == *number => {
            encode::write_f32(out, *number as f32).is_ok()
        }
        Value::Number(number) => encode::write_f64(out, *number).is_ok(),
        Value::String(text) => {
            let text = text.as_bytes();
            encode::write_str_len(out, text.len() as u32).map(|_| out.extend(&text[..])).is_ok()
        }
        Value::Table(table) if depth < MAX_PACKED_DEPTH => return pack_table(call, table, depth + 1, out),
        _ => encode::write_nil(out).is_ok(),
    };
    assert!(is_written, "a vector takes any write");
    Ok(())
}

fn pack_table(call: &Call<'_>, table: &Table, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    let (mut count, mut highest) = (0_u32, 0);
    native::each(table, |key, _| {
        count += 1;
        highest = highest.max(key.as_integer().filter(|index| *index > 0).unwrap_or(i64::MAX));
        Ok(())
    })?;
    if highest == i64::from(count) {
        encode::write_array_len(out, count).expect("a vector takes any write");
        (1..=count).try_for_each(|index| pack(call, &table.raw_get(index)?, depth, out))
    } else {
        encode::write_map_len(out, count).expect("a vector takes any write");
        native::each(table, |key, value| {
            pack(call, &key, depth, out).and_then(|()| pack(call, &value, depth, out))
        })
    }
}

/// With neither a limit nor an offset it returns all values. Otherwise the next offset comes first.
fn unpack_some(call: &Call<'_>, limit: i64, offset: i64) -> Result<MultiValue> {
    let input = call.bytes(1)?;
    let (len, wants_all) = (input.len(), limit == 0 && offset == 0);
    if offset < 0 || limit < 0 {
        return Err(
            call.error(format!("Invalid request to unpack with offset of {offset} and limit of {len}."))
        );
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(call.error(format!("Start offset {offset} greater than input length {len}.")));
    };
    let (mut reader, mut values) = (Reader { call, rest }, MultiValue::new());
    while !reader.rest.is_empty() && (wants_all || values.len() < limit as usize) {
        if values.len() == MAX_VALUES {
            return Err(call.error("too many return values at once; use unpack_one or unpack_limit instead."));
        }
        values.push_back(reader.value(0)?);
    }
    if !wants_all {
        values.push_front(Value::Integer(if reader.rest.is_empty() {
            -1
        } else {
            (len - reader.rest.len()) as i64
        }));
    }
    Ok(values)
}

struct Reader<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Result<Value> {
        self.call.link.work(16)?;
        let marker = Marker::from_u8(self.take(1)?[0]);
        let number = match marker {
            Marker::FixPos(short)
            | Marker::FixStr(short)
            | Marker::FixArray(short)
            | Marker::FixMap(short) => short.into(),
            Marker::U8 | Marker::I8 | Marker::Str8 => self.number(1)?,
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => self.number(2)?,
            Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 | Marker::Array32 | Marker::Map32 => {
                self.number(4)?
            }
            Marker::U64 | Marker::I64 | Marker::F64 => self.number(8)?,
            _ => 0,
        };
        Ok(match marker {
            Marker::Null => Value::Nil,
            Marker::True | Marker::False => Value::Boolean(marker == Marker::True),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
                Value::Number(number as f64)
            }
            Marker::FixNeg(negative) => Value::Number(negative.into()),
            Marker::I8 => Value::Number((number as i8).into()),
            Marker::I16 => Value::Number((number as i16).into()),
            Marker::I32 => Value::Number((number as i32).into()),
            Marker::I64 => Value::Number(number as i64 as f64),
            Marker::F32 => Value::Number(f32::from_bits(number as u32).into()),
            Marker::F64 => Value::Number(f64::from_bits(number)),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                self.call.string(self.take(number as usize)?)?
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                self.table(number, false, depth + 1)?
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => self.table(number, true, depth + 1)?,
            _ => return Err(self.call.error("Bad data format in input.")),
        })
    }

    fn table(&mut self, len: u64, has_keys: bool, depth: usize) -> Result<Value> {
        if depth > MAX_DEPTH {
            return Err(self.call.error(format!("MessagePack cannot nest deeper than {MAX_DEPTH}")));
        }
        let table = self.call.lua.create_table()?;
        for index in 1..=len {
            let key = if has_keys { self.value(depth)? } else { Value::Integer(index as i64) };
            table.raw_set(key, self.value(depth)?)?;
        }
        Ok(Value::Table(table))
    }

    fn number(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.call.error("Missing bytes in input."))
    }
}
