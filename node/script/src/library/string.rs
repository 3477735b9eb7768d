//! The `string` functions that take patterns.

use std::ops::Range;

use mlua::{Function, MultiValue, Result, Value};

use super::pattern::Matcher;
use crate::convert::until_zero;
use crate::native::{self, Call, Module};

pub fn install(string: &Module<'_>) -> Result<()> {
    string.add("find", |call| find(call, true))?;
    string.add("match", |call| find(call, false))?;
    let pcall: Function = string.lua.globals().get("pcall")?;
    let index: Function = string.lua.load("local t, key = ... return t[key]").into_function()?;
    string.add("gsub", move |call| gsub(call, &pcall, &index))?;
    string.add("next_match", next_match)
}

fn find(call: &Call<'_>, wants_positions: bool) -> Result<MultiValue> {
    let (text, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let from = match call.int_or(3, 1)? {
        back @ ..0 => text.len().saturating_sub(back.unsigned_abs() as usize),
        from => (from as usize).saturating_sub(1).min(text.len()),
    };
    let is_plain = !matches!(call.get(4), Value::Nil | Value::Boolean(false))
        || !until_zero(&pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let mut matcher = Matcher::new(call, &text);
    let found = match until_zero(&pattern) {
        _ if wants_positions && is_plain => {
            call.link.work(text.len() / 16)?;
            memchr::memmem::find(&text[from..], &pattern).map(|at| from + at..from + at + pattern.len())
        }
        [b'^', pattern @ ..] => matcher.match_at(from, pattern)?.map(|end| from..end),
        pattern => matcher.search(from, pattern)?,
    };
    match found {
        None => call.lua.pack_multi(Value::Nil),
        Some(found) if wants_positions => {
            call.lua.pack_multi((found.start + 1, found.end, matcher.captures(None)?))
        }
        whole => matcher.captures(whole),
    }
}

/// One step of `gmatch`: the offset for the next step and then the captures, or nothing.
fn next_match(call: &Call<'_>) -> Result<MultiValue> {
    let (text, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let mut matcher = Matcher::new(call, &text);
    let Some(found) = matcher.search(call.int(3)? as usize, until_zero(&pattern))? else {
        return Ok(MultiValue::new());
    };
    call.lua.pack_multi((found.end.max(found.start + 1), matcher.captures(Some(found))?))
}

/// Lua code is called through `pcall`, because mlua would turn its errors into text.
fn gsub(call: &Call<'_>, pcall: &Function, index: &Function) -> Result<(Value, i64)> {
    let (text, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let limit = call.int_or(4, i64::MAX)?;
    let (replacement, template) = (call.get(3), native::text(call.lua, call.get(3))?);
    if template.is_none() && !replacement.is_function() && !replacement.is_table() {
        return Err(call.bad_argument(3, "string/function/table expected"));
    }
    let pattern = until_zero(&pattern);
    let anchored = pattern.strip_prefix(b"^");
    let (mut matcher, mut out, mut at, mut count) = (Matcher::new(call, &text), Vec::new(), 0, 0);
    while count < limit && at <= text.len() {
        let end = matcher.match_at(at, anchored.unwrap_or(pattern))?;
        if let Some(end) = end {
            count += 1;
            if let Some(template) = &template {
                expand(call, &matcher, template, &text, at..end, &mut out)?;
            } else {
                let (is_ok, value): (bool, Value) = match replacement {
                    Value::Table(table) => pcall.call((index, table, matcher.capture(0, at..end)?))?,
                    function => pcall.call((function, matcher.captures(Some(at..end))?))?,
                };
                substitute(call, is_ok, value, &text[at..end], &mut out)?;
            }
            call.building(&out)?;
        }
        if end.is_none_or(|end| end == at) {
            out.extend(text.get(at));
        }
        at = end.unwrap_or(at).max(at + 1);
        if anchored.is_some() {
            break;
        }
    }
    out.extend(text.get(at..).unwrap_or_default());
    Ok((call.string(out)?, count))
}

fn expand(
    call: &Call<'_>,
    matcher: &Matcher<'_>,
    template: &[u8],
    text: &[u8],
    found: Range<usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut bytes = template.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next().unwrap_or(0)) {
            Some(b'0') => out.extend(&text[found.clone()]),
            Some(digit @ b'1'..=b'9') => {
                let capture = matcher.capture(usize::from(digit - b'1'), found.clone())?;
                out.extend(native::text(call.lua, &capture)?.as_deref().unwrap_or_default());
            }
            escaped => out.push(escaped.unwrap_or(byte)),
        }
        call.building(out)?;
    }
    Ok(())
}

fn substitute(call: &Call<'_>, is_ok: bool, value: Value, found: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Error(error) => return Err(*error),
        error if !is_ok => return Err(call.link.raise(error)),
        Value::Nil | Value::Boolean(false) => out.extend(found),
        value => {
            let invalid =
                || call.error(format!("invalid replacement value (a {})", native::type_name(&value)));
            out.extend(&native::text(call.lua, &value)?.ok_or_else(invalid)?[..]);
        }
    }
    Ok(())
}
