//! `cjson.encode`.

use mlua::{Error, Result, Table, Value};

use super::{ARRAY_MARK, JsonSettings, Setting};
use crate::MAX_DEPTH;
use crate::native::{self, Call};

pub fn encode(call: &Call<'_>, settings: JsonSettings) -> Result<Value> {
    let mut encoder = Encoder { call, settings, out: Vec::new() };
    encoder.value(call.get(1), 0)?;
    call.string(encoder.out)
}

struct Encoder<'a> {
    call: &'a Call<'a>,
    settings: JsonSettings,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.call.building(&self.out)?;
        match value {
            Value::String(text) => self.string(&text.as_bytes()),
            Value::Boolean(truth) => self.out.extend(if *truth { &b"true"[..] } else { b"false" }),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            _ => {
                self.number(native::number(value).ok_or_else(|| self.cannot(value, "type not supported"))?)?
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        if depth > self.settings.get(Setting::EncodeDepth).min(MAX_DEPTH) {
            return Err(self.call.error(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let array_len = self.array_len(table)?;
        self.out.push(if array_len.is_some() { b'[' } else { b'{' });
        match array_len {
            Some(len) => (1..=len).try_for_each(|index| self.element(&table.raw_get(index)?, depth))?,
            None => {
                native::each(table, |key, value| self.key(&key).and_then(|()| self.element(&value, depth)))?
            }
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(if array_len.is_some() { b']' } else { b'}' });
        Ok(())
    }

    fn element(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.value(value, depth).map(|()| self.out.push(b','))
    }

    fn key(&mut self, key: &Value) -> Result<()> {
        if let Value::String(text) = key {
            self.string(&text.as_bytes());
        } else {
            let number = native::number(key)
                .ok_or_else(|| self.cannot(key, "table key must be a number or string"))?;
            self.out.push(b'"');
            self.number(number)?;
            self.out.push(b'"');
        }
        self.out.push(b':');
        Ok(())
    }

    /// `None` for an object.
    fn array_len(&self, table: &Table) -> Result<Option<usize>> {
        if let Some(metatable) = table.metatable()
            && metatable.raw_get(ARRAY_MARK)?
        {
            return Ok(Some(table.raw_len()));
        }
        let (mut len, mut count) = (0, 0);
        for entry in table.pairs::<Value, Value>() {
            let Value::Integer(index @ 1..) = entry?.0 else { return Ok(None) };
            (len, count) = (len.max(index as usize), count + 1);
        }
        let ratio = self.settings.get(Setting::SparseRatio);
        let is_sparse = ratio > 0 && len > count * ratio && len > self.settings.get(Setting::SparseSafe);
        if is_sparse && self.settings.get(Setting::SparseConvert) == 0 {
            return Err(self.call.error("Cannot serialise table: excessively sparse array"));
        }
        Ok((len > 0 && !is_sparse).then_some(len))
    }

    fn number(&mut self, number: f64) -> Result<()> {
        let text = match self.settings.get(Setting::EncodeInvalid) {
            _ if number.is_finite() => general(number, self.settings.get(Setting::Precision)),
            0 => return Err(self.call.error("Cannot serialise number: must not be NaN or Inf")),
            1 => number.to_string().to_lowercase(),
            _ => "null".into(),
        };
        self.out.extend(text.as_bytes());
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.out.extend([b'\\', byte]),
                8..=10 | 12 | 13 => self.out.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
                ..0x20 | 0x7f => self.out.extend(format!("\\u{byte:04x}").as_bytes()),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    fn cannot(&self, value: &Value, why: &str) -> Error {
        self.call.error(format!("Cannot serialise {}: {why}", native::type_name(value)))
    }
}

/// C's `%g` with this many significant digits.
fn general(number: f64, digits: usize) -> String {
    if number.fract() == 0.0 && number != 0.0 && number.abs() < 10_f64.powi(digits as i32) {
        return (number as i64).to_string();
    }
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("it was just printed");
    match exponent.parse::<i32>().expect("it was just printed") {
        exponent if (-4..digits as i32).contains(&exponent) => {
            trim(&format!("{number:.*}", (digits as i32 - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}
