//! `redis.register_function`, which a library calls while it is loaded.

use bytes::Bytes;
use mlua::{Function, Result, Table, Value};
use seawall_wire::topology::scripts::FunctionInfo;

use crate::native::{self, Call, Module};
use crate::source::{MAX_SOURCE_BYTES, ScriptFlags, valid_name};

const MAX_FUNCTIONS: usize = 1000;
const MAX_DESCRIPTION_BYTES: usize = MAX_SOURCE_BYTES / 16;

#[derive(Default)]
struct Registration {
    name: Option<Bytes>,
    callback: Option<Function>,
    description: Option<Bytes>,
    flags: ScriptFlags,
}

pub fn install(redis: &Module<'_>) -> Result<()> {
    redis.add("register_function", register)
}

fn register(call: &Call<'_>) -> Result<()> {
    let refuse = |why: &str| call.refuse(format!("ERR {why}"));
    if call.link.registered.borrow().is_none() {
        return Err(refuse("redis.register_function can only be called on FUNCTION LOAD command"));
    }
    let Registration { name, callback, description, flags } = match (call.len(), call.get(1)) {
        (1, Value::Table(fields)) => named(call, fields)?,
        (1, _) => {
            return Err(refuse(
                "calling redis.register_function with a single argument is only applicable to Lua table \
                 (representing named arguments).",
            ));
        }
        (2, name) => Registration {
            name: Some(string(call, name, "first argument")?),
            callback: Some(function(call, call.get(2), "second argument")?),
            ..Registration::default()
        },
        _ => return Err(refuse("wrong number of arguments to redis.register_function")),
    };
    let name = name.ok_or_else(|| refuse("redis.register_function must get a function name argument"))?;
    let callback = callback.ok_or_else(|| refuse("redis.register_function must get a callback argument"))?;
    let name = valid_name(&name).map_err(|error| call.refuse(error.as_bytes()))?;
    if description.as_ref().is_some_and(|text| text.len() > MAX_DESCRIPTION_BYTES) {
        return Err(refuse("the description of a function cannot exceed 64 KiB"));
    }
    let callback = call.lua.create_registry_value(callback)?;
    let problem = match call.link.registered.borrow_mut().get_or_insert_default() {
        all if all.iter().any(|(other, _)| other.name == name) => "Function already exists in the library",
        all if all.len() == MAX_FUNCTIONS => "a library cannot have more than 1000 functions",
        all => {
            all.push((FunctionInfo { name, description, flags: flags.bits() }, callback));
            return Ok(());
        }
    };
    Err(refuse(problem))
}

fn named(call: &Call<'_>, fields: &Table) -> Result<Registration> {
    let mut found = Registration::default();
    for field in fields.pairs::<Value, Value>() {
        let (key, value) = field?;
        match &string(call, &key, "named argument key given")?.to_ascii_lowercase()[..] {
            b"function_name" => found.name = Some(string(call, &value, "function_name argument given")?),
            b"description" => found.description = Some(string(call, &value, "description argument given")?),
            b"callback" => found.callback = Some(function(call, &value, "callback argument given")?),
            b"flags" => found.flags = flags(call, &value)?,
            _ => return Err(call.refuse("ERR unknown argument given to redis.register_function")),
        }
    }
    Ok(found)
}

fn string(call: &Call<'_>, value: &Value, what: &str) -> Result<Bytes> {
    let text = native::text(call.lua, value)?.map(|text| Bytes::copy_from_slice(&text));
    text.ok_or_else(|| call.refuse(format!("ERR {what} to redis.register_function must be a string")))
}

fn function(call: &Call<'_>, value: &Value, what: &str) -> Result<Function> {
    let function = value.as_function().cloned();
    function.ok_or_else(|| call.refuse(format!("ERR {what} to redis.register_function must be a function")))
}

fn flags(call: &Call<'_>, names: &Value) -> Result<ScriptFlags> {
    let Value::Table(names) = names else {
        return Err(call.refuse(
            "ERR flags argument to redis.register_function must be a table representing function flags",
        ));
    };
    let flag = |name: Result<Value>| {
        let flag =
            name?.as_string().and_then(|name| ScriptFlags::named(&name.as_bytes().to_ascii_lowercase()));
        flag.ok_or_else(|| call.refuse("ERR unknown flag given"))
    };
    names.sequence_values().map(flag).collect()
}
