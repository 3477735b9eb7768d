//! The arguments of a function written in Rust, checked and complained about as Lua's own are.

use std::rc::Rc;

use mlua::{BorrowedBytes, Error, Function, IntoLuaMulti, Lua, MultiValue, Result, Table, Value};

use crate::MAX_MEMORY_BYTES;
use crate::link::Link;

pub const OUT_OF_MEMORY: &str = "not enough memory";

/// Positions count from 1, as in Lua.
pub struct Call<'a> {
    pub lua: &'a Lua,
    pub link: &'a Link,
    pub args: MultiValue,
}

impl Call<'_> {
    pub fn len(&self) -> usize {
        self.args.len()
    }

    pub fn get(&self, position: usize) -> &Value {
        self.args.get(position - 1).unwrap_or(&Value::Nil)
    }

    pub fn number(&self, position: usize) -> Result<f64> {
        let number = match self.get(position) {
            text @ Value::String(_) => self.lua.coerce_number(text.clone())?,
            other => number(other),
        };
        number.ok_or_else(|| self.wrong_type(position, "number"))
    }

    pub fn int(&self, position: usize) -> Result<i64> {
        self.number(position).map(truncate)
    }

    pub fn int_or(&self, position: usize, default: i64) -> Result<i64> {
        if self.get(position).is_nil() { Ok(default) } else { self.int(position) }
    }

    #[inline]
    pub fn bytes(&self, position: usize) -> Result<BorrowedBytes> {
        text(self.lua, self.get(position))?.ok_or_else(|| self.wrong_type(position, "string"))
    }

    pub fn string(&self, bytes: impl AsRef<[u8]>) -> Result<Value> {
        self.lua.create_string(bytes).map(Value::String)
    }

    /// Call it as `built` grows, which Lua's memory limit does not see.
    #[inline]
    pub fn building(&self, built: &[u8]) -> Result<()> {
        if built.len() > MAX_MEMORY_BYTES { Err(self.raise(OUT_OF_MEMORY)) } else { self.link.work(16) }
    }

    /// An error with exactly this text.
    pub fn raise(&self, text: impl AsRef<[u8]>) -> Error {
        self.string(text).map_or_else(|error| error, |text| self.link.raise(text))
    }

    /// An error that starts with the caller's place.
    pub fn error(&self, text: impl AsRef<[u8]>) -> Error {
        let place = self.lua.inspect_stack(1, |frame| {
            Some(format!("{}:{}: ", frame.source().short_src?, frame.current_line()?))
        });
        self.raise([place.flatten().unwrap_or_default().as_bytes(), text.as_ref()].concat())
    }

    /// An error in the form that a failed command has.
    pub fn refuse(&self, text: impl AsRef<[u8]>) -> Error {
        self.table_of("err", text).map_or_else(|error| error, |table| self.link.raise(table))
    }

    pub fn table_of(&self, field: &str, text: impl AsRef<[u8]>) -> Result<Value> {
        self.lua.create_table_from([(field, self.string(text)?)]).map(Value::Table)
    }

    pub fn bad_argument(&self, position: usize, why: impl AsRef<str>) -> Error {
        let names = self.lua.inspect_stack(0, |frame| {
            let names = frame.names();
            Some((names.name?.into_owned(), names.name_what == Some("method")))
        });
        let (name, is_method) = names.flatten().unwrap_or(("?".into(), false));
        let position = position.saturating_sub(is_method.into());
        self.error(format!("bad argument #{position} to '{name}' ({})", why.as_ref()))
    }

    pub fn wrong_type(&self, position: usize, expected: &str) -> Error {
        let found = self.args.get(position - 1).map_or("no value", type_name);
        self.bad_argument(position, format!("{expected} expected, got {found}"))
    }
}

/// A table that is being filled with functions.
pub struct Module<'a> {
    pub lua: &'a Lua,
    pub link: &'a Rc<Link>,
    pub table: Table,
}

impl Module<'_> {
    pub fn add<R: IntoLuaMulti>(
        &self,
        name: &str,
        body: impl Fn(&Call<'_>) -> Result<R> + 'static,
    ) -> Result<()> {
        let link = self.link.clone();
        let function: Function =
            self.lua.create_function(move |lua, args| body(&Call { lua, link: &link, args }))?;
        self.table.raw_set(name, function)
    }
}

/// `Table::for_each` would add a frame to Lua's stack, which limits nesting and hides the caller.
pub fn each(table: &Table, mut visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
    table.pairs().try_for_each(|entry| entry.and_then(|(key, value)| visit(key, value)))
}

/// Lua 5.1 has only doubles. mlua shows the whole ones as integers.
#[inline]
pub fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(whole) => Some(*whole as f64),
        Value::Number(number) => Some(*number),
        _ => None,
    }
}

/// A string, or a number as Lua prints it.
#[inline]
pub fn text(lua: &Lua, value: &Value) -> Result<Option<BorrowedBytes>> {
    match value {
        Value::String(text) => Ok(Some(text.as_bytes())),
        other => Ok(lua.coerce_string(other.clone())?.map(|text| text.as_bytes())),
    }
}

/// As Redis converts on x86-64, where whatever does not fit becomes the lowest integer.
pub fn truncate(number: f64) -> i64 {
    if number.abs() < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) => "userdata",
        other => other.type_name(),
    }
}

/// Lua's own words for an error, without what mlua has added.
pub fn describe(error: &Error) -> String {
    match error {
        Error::CallbackError { cause, .. } => describe(cause),
        Error::MemoryError(_) => OUT_OF_MEMORY.into(),
        Error::StackError => "stack overflow".into(),
        Error::RuntimeError(text) | Error::SyntaxError { message: text, .. } => {
            text.split("\nstack traceback:").next().unwrap_or_default().into()
        }
        other => other.to_string(),
    }
}
