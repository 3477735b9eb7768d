//! Replies as Lua values, and Lua values as replies.

use mlua::{Error, IntoLua, Lua, LuaString, Result, Table, Value};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Protocol, Reply, first_line, parse_int};

use crate::link::Link;
use crate::native::{self, OUT_OF_MEMORY, truncate};
use crate::{MAX_DEPTH, MAX_MEMORY_BYTES};

/// The fields that make a table stand for something other than an array.
pub struct Markers {
    err: LuaString,
    ok: LuaString,
    double: LuaString,
    big_number: LuaString,
    verbatim_string: LuaString,
    map: LuaString,
    set: LuaString,
}

impl Markers {
    pub fn new(lua: &Lua) -> Result<Self> {
        Ok(Self {
            err: lua.create_string("err")?,
            ok: lua.create_string("ok")?,
            double: lua.create_string("double")?,
            big_number: lua.create_string("big_number")?,
            verbatim_string: lua.create_string("verbatim_string")?,
            map: lua.create_string("map")?,
            set: lua.create_string("set")?,
        })
    }
}

/// Takes one value off a reply that this node wrote.
pub fn read_reply(lua: &Lua, markers: &Markers, rest: &mut &[u8]) -> Result<Value> {
    let (kind, line, after) = first_line(rest).expect("the reply is whole");
    *rest = after;
    let marked =
        |marker: &LuaString, value: Value| lua.create_table_from([(marker, value)]).map(Value::Table);
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    let number = parse_int(line).unwrap_or_default();
    let len = number as usize;
    let mut body = || &rest.split_off(..len + 2).expect("the reply is whole")[..len];
    match kind {
        b':' => Ok(Value::Number(number as f64)),
        b'$' | b'*' if number < 0 => Ok(Value::Boolean(false)),
        b'$' => string(body()),
        b'+' => marked(&markers.ok, string(line)?),
        b'-' => marked(&markers.err, string(line)?),
        b'#' => Ok(Value::Boolean(line == b"t")),
        b',' => {
            let double = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            marked(&markers.double, Value::Number(double.unwrap_or(f64::NAN)))
        }
        b'(' => marked(&markers.big_number, string(line)?),
        b'=' => {
            let body = body();
            let fields = [("string", string(&body[4..])?), ("format", string(&body[..3])?)];
            marked(&markers.verbatim_string, lua.create_table_from(fields)?.into_lua(lua)?)
        }
        b'*' => {
            let array = lua.create_table_with_capacity(len, 0)?;
            (1..=len).try_for_each(|index| array.raw_seti(index, read_reply(lua, markers, rest)?))?;
            Ok(Value::Table(array))
        }
        b'%' | b'~' => {
            let table = lua.create_table()?;
            for _ in 0..len {
                let key = read_reply(lua, markers, rest)?;
                let value = if kind == b'%' { read_reply(lua, markers, rest)? } else { Value::Boolean(true) };
                table.raw_set(key, value)?;
            }
            marked(if kind == b'%' { &markers.map } else { &markers.set }, Value::Table(table))
        }
        _ => Ok(Value::Nil),
    }
}

#[inline]
pub fn write_reply(link: &Link, markers: &Markers, value: &Value, reply: &mut Reply) -> Result<()> {
    Writer { link, markers, reply }.value(value, 0)
}

/// The reply for an error that a script did not catch.
pub fn uncaught(lua: &Lua, error: Value) -> CommandError {
    let text = match &error {
        Value::Table(table) => {
            let text = table.raw_get("err").ok().and_then(|text| native::text(lua, &text).ok()?);
            return text.map_or(CommandError::new("ERR unknown error"), |text| text.to_vec().into());
        }
        Value::Error(error) => native::describe(error).into_bytes(),
        other => match native::text(lua, other) {
            Ok(Some(text)) => text.to_vec(),
            _ => other.to_string().unwrap_or_default().into_bytes(),
        },
    };
    [b"ERR ", &text[..]].concat().into()
}

struct Writer<'a> {
    link: &'a Link,
    markers: &'a Markers,
    reply: &'a mut Reply,
}

impl Writer<'_> {
    #[inline]
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        let reply = &mut *self.reply;
        match value {
            Value::Integer(whole) => reply.int(*whole),
            Value::Number(number) => reply.int(truncate(*number)),
            Value::String(text) => reply.bulk(text.as_bytes()),
            Value::Boolean(truth) => match (self.link.settings.get().protocol, reply.is_resp3()) {
                (Protocol::Resp2, _) if !truth => reply.null(),
                (Protocol::Resp3, true) => reply.out.push(if *truth { b"#t\r\n" } else { b"#f\r\n" }),
                _ => reply.int((*truth).into()),
            },
            Value::Table(_) if depth == MAX_DEPTH => {
                reply.error(&CommandError::new("ERR reached lua stack limit"))
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => reply.null(),
        }
        Ok(())
    }

    /// A table that holds another many times over has a reply far larger than itself.
    fn element(&mut self, value: &Value, depth: usize) -> Result<()> {
        if self.reply.out.len() > MAX_MEMORY_BYTES {
            return Err(Error::runtime(OUT_OF_MEMORY));
        }
        self.link.work(16)?;
        self.value(value, depth)
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let (markers, reply) = (self.markers, &mut *self.reply);
        if let Value::String(text) = table.raw_get(&markers.err)? {
            reply.error(&without_outer_breaks(until_zero(&text.as_bytes())).to_vec().into());
        } else if let Value::String(text) = table.raw_get(&markers.ok)? {
            reply.status(until_zero(&text.as_bytes()));
        } else if let Some(number) = native::number(&table.raw_get(&markers.double)?) {
            reply.double(number);
        } else if let Value::String(digits) = table.raw_get(&markers.big_number)? {
            big_number(&digits.as_bytes(), reply);
        } else if let Value::Table(verbatim) = table.raw_get(&markers.verbatim_string)?
            && let (Value::String(format), Value::String(text)) =
                (verbatim.raw_get("format")?, verbatim.raw_get("string")?)
        {
            verbatim_string(until_zero(&format.as_bytes()), &text.as_bytes(), reply);
        } else if let Value::Table(map) = table.raw_get(&markers.map)? {
            reply.map(map.pairs::<Value, Value>().count());
            native::each(&map, |key, value| {
                self.element(&key, depth).and_then(|()| self.element(&value, depth))
            })?;
        } else if let Value::Table(set) = table.raw_get(&markers.set)? {
            reply.set(set.pairs::<Value, Value>().count());
            native::each(&set, |key, _| self.element(&key, depth))?;
        } else {
            let elements = || table.sequence_values::<Value>();
            reply.array(elements().count());
            elements().try_for_each(|element| self.element(&element?, depth))?;
        }
        Ok(())
    }
}

/// Redis treats some texts as C strings.
pub fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

pub fn without_outer_breaks(mut text: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

fn big_number(digits: &[u8], reply: &mut Reply) {
    let line: Vec<u8> =
        digits.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
    if reply.is_resp3() { reply.out.push(&[b"(", &line[..], b"\r\n"].concat()) } else { reply.bulk(line) }
}

fn verbatim_string(format: &[u8], text: &[u8], reply: &mut Reply) {
    if !reply.is_resp3() {
        return reply.bulk(text);
    }
    let (head, format) = (format!("={}\r\n", text.len() + 4), [format, b"   "].concat());
    [head.as_bytes(), &format[..3], b":", text, b"\r\n"].iter().for_each(|part| reply.out.push(part));
}
