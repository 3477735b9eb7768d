//! `cjson`. It is not built on a JSON crate, because its strings are bytes, it takes numbers that
//! JSON forbids, and its errors are part of a script's replies.

mod decode;
mod encode;

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use mlua::{IntoLua, MultiValue, Result, Value};

use crate::link::Settings;
use crate::native::{Call, Module};

/// A table whose metatable has this field is an array, even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
enum Setting {
    SparseConvert,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepBuffer,
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

#[derive(Clone, Copy)]
pub struct JsonSettings([i32; 10]);

impl Default for JsonSettings {
    fn default() -> Self {
        Self([0, 2, 10, 1000, 1000, 14, 1, 0, 1, 0])
    }
}

impl JsonSettings {
    fn get(&self, setting: Setting) -> usize {
        self.0[setting as usize] as usize
    }
}

type Conversion = fn(&Call<'_>, JsonSettings) -> Result<Value>;

enum Kind {
    Number(RangeInclusive<i32>),
    /// The first two are also `false` and `true`.
    Choice(&'static [&'static str]),
}

const SWITCH: Kind = Kind::Choice(&["off", "on"]);
const COUNT: Kind = Kind::Number(0..=i32::MAX);
const DEPTH: Kind = Kind::Number(1..=i32::MAX);

const OPTIONS: [(&str, &[(Setting, Kind)]); 8] = [
    (
        "encode_sparse_array",
        &[(Setting::SparseConvert, SWITCH), (Setting::SparseRatio, COUNT), (Setting::SparseSafe, COUNT)],
    ),
    ("encode_max_depth", &[(Setting::EncodeDepth, DEPTH)]),
    ("decode_max_depth", &[(Setting::DecodeDepth, DEPTH)]),
    ("encode_number_precision", &[(Setting::Precision, Kind::Number(1..=14))]),
    ("encode_keep_buffer", &[(Setting::KeepBuffer, SWITCH)]),
    ("encode_invalid_numbers", &[(Setting::EncodeInvalid, Kind::Choice(&["off", "on", "null"]))]),
    ("decode_invalid_numbers", &[(Setting::DecodeInvalid, SWITCH)]),
    ("decode_array_with_array_mt", &[(Setting::MarkArrays, SWITCH)]),
];

/// Where a module keeps its settings: `cjson` itself in the link, and one from `cjson.new` apart.
#[derive(Clone)]
struct Home(Option<Rc<Cell<JsonSettings>>>);

impl Home {
    fn get(&self, call: &Call<'_>) -> JsonSettings {
        self.0.as_ref().map_or(call.link.settings.get().json, |own| own.get())
    }

    fn set(&self, call: &Call<'_>, json: JsonSettings) {
        match &self.0 {
            Some(own) => own.set(json),
            None => call.link.settings.update(|settings| Settings { json, ..settings }),
        }
    }
}

pub fn install(cjson: &Module<'_>) -> Result<()> {
    fill(cjson, &Home(None))
}

fn fill(cjson: &Module<'_>, home: &Home) -> Result<()> {
    cjson.table.set("null", Value::NULL)?;
    cjson.table.set("_NAME", "cjson")?;
    cjson.table.set("_VERSION", "2.1.0")?;
    let conversions: [(_, Conversion); 2] = [("encode", encode::encode), ("decode", decode::decode)];
    for (name, convert) in conversions {
        let home = home.clone();
        cjson.add(name, move |call| match call.len() {
            1 => convert(call, home.get(call)),
            _ => Err(call.bad_argument(1, "expected 1 argument")),
        })?;
    }
    for (name, options) in OPTIONS {
        let home = home.clone();
        cjson.add(name, move |call| configure(call, &home, options))?;
    }
    let link = cjson.link.clone();
    cjson.add("new", move |call| {
        let module = Module { lua: call.lua, link: &link, table: call.lua.create_table()? };
        fill(&module, &Home(Some(Rc::default()))).map(|()| module.table)
    })
}

/// Sets the options that are given, and returns them all.
fn configure(call: &Call<'_>, home: &Home, options: &[(Setting, Kind)]) -> Result<MultiValue> {
    if call.len() > options.len() {
        return Err(call.bad_argument(options.len() + 1, "found too many arguments"));
    }
    let (mut settings, mut shown) = (home.get(call), MultiValue::new());
    for (position, (setting, kind)) in (1..).zip(options) {
        let value = &mut settings.0[*setting as usize];
        *value = match (call.get(position), kind) {
            (Value::Nil, _) => *value,
            (Value::Boolean(is_on), Kind::Choice(_)) => (*is_on).into(),
            (_, Kind::Choice(names)) => {
                let word = call.bytes(position)?;
                let unknown =
                    || call.bad_argument(position, format!("invalid option '{}'", word.escape_ascii()));
                names.iter().position(|name| name.as_bytes() == &word[..]).ok_or_else(unknown)? as i32
            }
            (_, Kind::Number(range)) => {
                Some(call.int(position)? as i32).filter(|n| range.contains(n)).ok_or_else(|| {
                    call.bad_argument(
                        1,
                        format!("expected integer between {} and {}", range.start(), range.end()),
                    )
                })?
            }
        };
        shown.push_back(match kind {
            Kind::Number(_) => Value::Integer((*value).into()),
            Kind::Choice(_) if *value < 2 => Value::Boolean(*value == 1),
            Kind::Choice(names) => names[*value as usize].into_lua(call.lua)?,
        });
        home.set(call, settings);
    }
    Ok(shown)
}
