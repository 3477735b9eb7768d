//! The `redis` table.

use bytes::Buf;
use mlua::{Result, Value};
use seawall_wire::REDIS_VERSION;
use seawall_wire::command;
use seawall_wire::resp::{OwnedArgs, Protocol, format_double};

use crate::MAX_MEMORY_BYTES;
use crate::convert::{self, Markers};
use crate::link::Settings;
use crate::native::{self, Call, Module, OUT_OF_MEMORY};
use crate::source::sha1;

const MAX_LOG_BYTES: usize = 1024;
/// Buffers that a larger command has stretched are not kept.
const MAX_IDLE_BYTES: usize = 64 << 10;

const CONSTANTS: [(&str, u8); 9] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
];

/// `redis.call` if it `raises`, or else `redis.pcall`. `run` has the host answer the link's words.
#[inline]
pub fn call_command(call: &Call<'_>, markers: &Markers, raises: bool, run: impl FnOnce()) -> Result<Value> {
    let link = call.link;
    link.fail_if_stopped()?;
    let mut exchange = link.exchange.take().unwrap_or_default();
    let bytes = match collect_words(call, &mut exchange.words) {
        Ok(bytes) => bytes,
        Err(why) if raises => return Err(call.refuse(why)),
        Err(why) => return call.table_of("err", why),
    };
    exchange.reply.protocol = link.settings.get().protocol;
    link.exchange.set(Some(exchange));
    run();
    link.fail_if_stopped()?;

    let mut exchange = link.exchange.take().expect("the host puts it back");
    let out = &mut exchange.reply.out;
    let (len, has_failed) = (out.len(), out.chunk().starts_with(b"-"));
    let value = if out.chunk().len() == len {
        let value = convert::read_reply(call.lua, markers, &mut out.chunk());
        out.advance(len);
        value
    } else {
        convert::read_reply(call.lua, markers, &mut &out.take_pieces().concat()[..])
    }?;
    link.exchange.set((bytes <= MAX_IDLE_BYTES).then_some(exchange));
    link.work(bytes + len)?;
    if has_failed && raises { Err(link.raise(value)) } else { Ok(value) }
}

/// Returns their size, or the error for them.
#[inline]
fn collect_words(call: &Call<'_>, words: &mut OwnedArgs) -> std::result::Result<usize, String> {
    if call.args.is_empty() {
        return Err("ERR Please specify at least one argument for this redis lib call".into());
    }
    words.clear();
    let mut bytes = 0;
    for value in &call.args {
        match (value, native::number(value)) {
            (Value::String(word), _) => {
                let word = word.as_bytes();
                bytes += word.len();
                if bytes > 2 * MAX_MEMORY_BYTES {
                    return Err(format!("ERR {OUT_OF_MEMORY}"));
                }
                words.push(&word);
            }
            // The sum turns -0 into 0.
            (_, Some(number)) => words.push(&format_double(number + 0.0)),
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers".into()),
        }
    }
    Ok(bytes)
}

pub fn install(redis: &Module<'_>) -> Result<()> {
    CONSTANTS.into_iter().try_for_each(|(name, value)| redis.table.set(name, value))?;
    let parts = REDIS_VERSION.split('.').filter_map(|part| part.parse::<u32>().ok());
    redis.table.set("REDIS_VERSION", REDIS_VERSION)?;
    redis.table.set("REDIS_VERSION_NUM", parts.fold(0, |number, part| number << 8 | part))?;
    redis.add("error_reply", |call| reply_table(call, "err", with_code))?;
    redis.add("status_reply", |call| reply_table(call, "ok", <[u8]>::to_vec))?;
    redis.add("log", log)?;
    redis.add("acl_check_cmd", acl_check_cmd)?;
    redis.add("replicate_commands", |_| Ok(true))?;
    // Outside a debugging session, which a node never has, these two do nothing in Redis either.
    redis.add("breakpoint", |_| Ok(false))?;
    redis.add("debug", |_| Ok(()))?;
    redis.add("sha1hex", |call| {
        if call.len() != 1 {
            return Err(call.refuse("ERR wrong number of arguments"));
        }
        let text = native::text(call.lua, call.get(1))?;
        let text = text.as_deref().unwrap_or_default();
        call.link.work(text.len()).map(|()| sha1(text))
    })?;
    redis.add("setresp", |call| {
        let protocol = match only_number(call, "setresp")? {
            2 => Protocol::Resp2,
            3 => Protocol::Resp3,
            _ => return Err(call.refuse("ERR RESP version must be 2 or 3.")),
        };
        call.link.settings.update(|settings| Settings { protocol, ..settings });
        Ok(())
    })?;
    // Every write is replicated whatever this says, because a replica must equal its primary.
    redis.add("set_repl", |call| match only_number(call, "set_repl")? {
        0..=3 => Ok(()),
        _ => {
            Err(call
                .refuse("ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE."))
        }
    })
}

fn only_number(call: &Call<'_>, function: &str) -> Result<i64> {
    if call.len() != 1 {
        return Err(call.refuse(format!("ERR redis.{function}() requires one argument.")));
    }
    Ok(call.lua.coerce_number(call.get(1).clone())?.unwrap_or(0.0) as i64)
}

fn reply_table(call: &Call<'_>, field: &str, prepare: fn(&[u8]) -> Vec<u8>) -> Result<Value> {
    match call.get(1) {
        Value::String(text) if call.len() == 1 => call.table_of(field, prepare(&text.as_bytes())),
        _ => call.table_of("err", "ERR wrong number or type of arguments"),
    }
}

/// The first of several words is taken for the error's code.
fn with_code(text: &[u8]) -> Vec<u8> {
    let text = convert::until_zero(text.strip_prefix(b"-").unwrap_or(text));
    let (code, message) =
        memchr::memchr(b' ', text).map_or((&b"ERR"[..], text), |at| (&text[..at], &text[at + 1..]));
    [code, b" ", convert::without_outer_breaks(message)].concat()
}

fn log(call: &Call<'_>) -> Result<()> {
    if call.len() < 2 {
        return Err(call.refuse("ERR redis.log() requires two arguments or more."));
    }
    let Some(level) = call.lua.coerce_number(call.get(1).clone())? else {
        return Err(call.refuse("ERR First argument must be a number (log level)."));
    };
    let mut line = Vec::new();
    for (index, value) in call.args.iter().skip(1).enumerate() {
        if let Some(word) = native::text(call.lua, value)? {
            line.extend((index > 0).then_some(b' '));
            line.extend(word.iter().take(MAX_LOG_BYTES.saturating_sub(line.len())));
        }
    }
    let text = String::from_utf8_lossy(&line);
    match level as i64 {
        0 => tracing::trace!(?text, "a script logged"),
        1 => tracing::debug!(?text, "a script logged"),
        2 => tracing::info!(?text, "a script logged"),
        3 => tracing::warn!(?text, "a script logged"),
        _ => return Err(call.refuse("ERR Invalid log level.")),
    }
    Ok(())
}

fn acl_check_cmd(call: &Call<'_>) -> Result<bool> {
    let mut words = OwnedArgs::default();
    collect_words(call, &mut words).map_err(|why| call.refuse(why))?;
    match command::resolve(words.args()) {
        Ok(_) => {
            call.link.question.set(Some(words));
            call.link.check().map(|()| !call.link.is_denied.take())
        }
        Err(error) if error.is_arity() => {
            Err(call.refuse("ERR Wrong number of args for redis.acl_check_cmd()"))
        }
        Err(_) => Err(call.refuse("ERR Invalid command passed to redis.acl_check_cmd()")),
    }
}
