//! What scripts see beside the language: the libraries written in Rust, and the sandbox around all.

mod base;
mod bit;
mod json;
mod msgpack;
mod pattern;
mod redis;
mod register;
mod string;
mod structs;

use std::rc::Rc;

pub use json::JsonSettings;
use mlua::{Function, Lua, Result, Table};
pub use redis::call_command;

use crate::link::Link;
use crate::native::Module;

/// The ways into the sandbox. Each returns what `xpcall` does.
pub struct Entries {
    pub script: Function,
    pub function: Function,
    pub load: Function,
}

pub fn install(lua: &Lua, link: &Rc<Link>, call: Function, pcall: Function) -> Result<Entries> {
    let globals = lua.globals();
    let fill = |table: Table, add: fn(&Module<'_>) -> Result<()>| {
        let module = Module { lua, link, table };
        add(&module).map(|()| module.table)
    };
    fill(globals.clone(), base::install)?;
    fill(globals.get("math")?, base::install_random)?;
    fill(globals.get("string")?, string::install)?;
    let new = |add| fill(lua.create_table()?, add);
    globals.set("os", new(base::install_os)?)?;
    globals.set("bit", new(bit::install)?)?;
    globals.set("cjson", new(json::install)?)?;
    globals.set("cmsgpack", new(msgpack::install)?)?;
    globals.set("struct", new(structs::install)?)?;
    let redis = new(redis::install)?;
    redis.set("call", call)?;
    redis.set("pcall", pcall)?;
    globals.set("redis", fill(redis, register::install)?)?;

    let sandbox = lua.load(include_str!("sandbox.lua")).set_name(format!("={}", base::SANDBOX));
    let (environment, script, function, load) = sandbox.call(new(base::install_helpers)?)?;
    lua.set_globals(environment)?;
    Ok(Entries { script, function, load })
}
