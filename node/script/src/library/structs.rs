//! `struct`: values as binary records, laid out as on a 64-bit little-endian machine.

use mlua::{MultiValue, Result, Value};

use crate::convert::until_zero;
use crate::native::{self, Call, Module};

const MAX_INTEGER_BYTES: usize = 32;

pub fn install(module: &Module<'_>) -> Result<()> {
    module.add("pack", pack)?;
    module.add("unpack", unpack)?;
    module.add("size", size)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer {
        is_signed: bool,
    },
    Float,
    Padding,
    /// With a size of 0, it takes a whole string, or the length that came before it.
    Fixed,
    Terminated,
}

struct Field {
    kind: Kind,
    size: usize,
    /// The bytes that go before it to align it.
    gap: usize,
}

struct Format<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(call: &'a Call<'a>, text: &'a [u8]) -> Self {
        Self { call, rest: until_zero(text), is_big_endian: false, alignment: 1 }
    }

    /// The next field, which starts at or after `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<Field>> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = Kind::Integer { is_signed: letter.is_ascii_lowercase() };
            let (kind, size) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => {
                        return Err(self
                            .call
                            .error(format!("integral size {size} is larger than limit of 32")));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Fixed, self.number(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(letter)?;
                    continue;
                }
            };
            let mask = if kind == Kind::Fixed { 0 } else { size.min(self.alignment).saturating_sub(1) };
            return Ok(Some(Field { kind, size, gap: (mask + 1 - (offset & mask)) & mask }));
        }
        Ok(None)
    }

    fn control(&mut self, letter: u8) -> Result<()> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => self.alignment = self.number(8)?,
            _ => {
                return Err(self
                    .call
                    .bad_argument(1, format!("invalid format option '{}'", char::from(letter))));
            }
        }
        if !self.alignment.is_power_of_two() {
            return Err(self.call.error(format!("alignment {} is not a power of 2", self.alignment)));
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..len) else { return Ok(default) };
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number.map(|number| number as usize).ok_or_else(|| self.call.error("integral size overflow"))
    }

    fn write(&self, bits: u64, size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(size));
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }
}

fn pack(call: &Call<'_>) -> Result<Value> {
    let text = call.bytes(1)?;
    let (mut format, mut out, mut position) = (Format::new(call, &text), Vec::new(), 1);
    while let Some(Field { kind, size, gap }) = format.next(out.len())? {
        call.building(&out)?;
        out.resize(out.len() + gap, 0);
        position += usize::from(kind != Kind::Padding);
        let is_text = matches!(kind, Kind::Fixed | Kind::Terminated);
        if position > call.len() {
            let expected = if is_text { "string" } else { "number" };
            return Err(call.bad_argument(position, format!("{expected} expected, got nil")));
        }
        match kind {
            Kind::Padding => out.push(0),
            Kind::Integer { .. } => {
                let number = call.number(position)?;
                let bits = if number < 0.0 { native::truncate(number) as u64 } else { number as u64 };
                format.write(bits, size, &mut out);
            }
            Kind::Float if size == 4 => {
                format.write((call.number(position)? as f32).to_bits().into(), 4, &mut out)
            }
            Kind::Float => format.write(call.number(position)?.to_bits(), 8, &mut out),
            Kind::Fixed | Kind::Terminated => {
                let text = call.bytes(position)?;
                let part = text.get(..if size == 0 { text.len() } else { size });
                out.extend(part.ok_or_else(|| call.bad_argument(position + 1, "string too short"))?);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
    }
    call.string(out)
}

fn unpack(call: &Call<'_>) -> Result<MultiValue> {
    let (text, data) = (call.bytes(1)?, call.bytes(2)?);
    let mut at = match call.int_or(3, 1)? {
        start @ 1.. => start as usize - 1,
        _ => return Err(call.bad_argument(3, "offset must be 1 or greater")),
    };
    let (mut format, mut values) = (Format::new(call, &text), MultiValue::new());
    let take = |at: usize, len: usize| {
        let bytes = data.get(at..).and_then(|rest| rest.get(..len));
        bytes.ok_or_else(|| call.bad_argument(2, "data string too short"))
    };
    while let Some(Field { kind, size, gap }) = format.next(at)? {
        call.link.work(16)?;
        at += gap;
        let mut bytes = take(at, size)?;
        match kind {
            Kind::Padding => {}
            Kind::Integer { is_signed: false } => values.push_back(Value::Number(format.read(bytes) as f64)),
            Kind::Integer { is_signed: true } => {
                let unused = 64 - 8 * size.clamp(1, 8);
                values.push_back(Value::Number(((format.read(bytes) << unused) as i64 >> unused) as f64));
            }
            Kind::Float if size == 4 => {
                values.push_back(Value::Number(f32::from_bits(format.read(bytes) as u32).into()))
            }
            Kind::Float => values.push_back(Value::Number(f64::from_bits(format.read(bytes)))),
            Kind::Fixed => {
                if size == 0 {
                    let len = call.lua.coerce_number(values.pop_back().unwrap_or_default())?;
                    let len = len.ok_or_else(|| call.error("format 'c0' needs a previous size"))?;
                    bytes = take(at, native::truncate(len) as usize)?;
                }
                values.push_back(call.string(bytes)?);
            }
            Kind::Terminated => {
                let len =
                    memchr::memchr(0, &data[at..]).ok_or_else(|| call.error("unfinished string in data"))?;
                bytes = take(at, len + 1)?;
                values.push_back(call.string(&bytes[..len])?);
            }
        }
        at += bytes.len();
    }
    values.push_back(Value::Integer(at as i64 + 1));
    Ok(values)
}

fn size(call: &Call<'_>) -> Result<usize> {
    let text = call.bytes(1)?;
    let (mut format, mut total) = (Format::new(call, &text), 0);
    while let Some(Field { kind, size, gap }) = format.next(total)? {
        match (kind, size) {
            (Kind::Terminated, _) => return Err(call.bad_argument(1, "option 's' has no fixed size")),
            (Kind::Fixed, 0) => return Err(call.bad_argument(1, "option 'c0' has no fixed size")),
            _ => total += gap + size,
        }
    }
    Ok(total)
}
