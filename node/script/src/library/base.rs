//! The parts of Lua's own library that are replaced, and the sandbox's helpers.

use mlua::chunk::ChunkMode;
use mlua::{Result, Value};

use crate::link::{Raised, Settings};
use crate::native::{self, Call, Module};

/// The chunk name of `sandbox.lua`, whose lines mean nothing to a script's author.
pub const SANDBOX: &str = "seawall_sandbox";

pub fn install(globals: &Module<'_>) -> Result<()> {
    globals.add("loadstring", |call| {
        let code = call.bytes(1)?;
        let name = if call.get(2).is_nil() { call.bytes(1)? } else { call.bytes(2)? };
        let name = String::from_utf8_lossy(crate::convert::until_zero(&name)).into_owned();
        call.link.work(code.len())?;
        match call.lua.load(&code[..]).set_name(name).set_mode(ChunkMode::Text).into_function() {
            Ok(function) => call.lua.pack_multi(function),
            Err(error) => call.lua.pack_multi((Value::Nil, native::describe(&error))),
        }
    })
}

pub fn install_os(os: &Module<'_>) -> Result<()> {
    os.add("clock", |call| call.link.check().map(|()| call.link.elapsed.get().as_secs_f64()))
}

/// The generator is `lrand48`, so that a seed gives the numbers that it gives in Redis.
pub fn install_random(math: &Module<'_>) -> Result<()> {
    math.add("randomseed", |call| {
        let seeded = Some(u64::from(call.int(1)? as u32) << 16 | 0x330e);
        call.link.settings.update(|settings| Settings { seeded, ..settings });
        Ok(())
    })?;
    math.add("random", |call| {
        let (link, settings) = (call.link, call.link.settings.get());
        let state = settings.seeded.unwrap_or(link.random.get());
        let state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) % (1 << 48);
        match settings.seeded {
            Some(_) => link.settings.set(Settings { seeded: Some(state), ..settings }),
            None => link.random.set(state),
        }
        let fraction = f64::from((state >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
        let bound = |position| call.int(position).map(|bound| f64::from(bound as i32));
        let (low, high) = match call.len() {
            0 => return Ok(fraction),
            1 => (1.0, bound(1)?),
            2 => (bound(1)?, bound(2)?),
            _ => return Err(call.error("wrong number of arguments")),
        };
        if low > high {
            return Err(call.bad_argument(call.len(), "interval is empty"));
        }
        Ok((fraction * (high - low + 1.0)).floor() + low)
    })
}

pub fn install_helpers(helpers: &Module<'_>) -> Result<()> {
    helpers.add("check", |call| call.link.work(1024))?;
    helpers.add("caught", |call| {
        call.link.work(1024)?;
        call.link.fail_if_stopped()?;
        plain_error(call, "")
    })?;
    helpers.add("locate", |call| {
        let frames = (1..).map_while(|level| {
            call.lua.inspect_stack(level, |frame| {
                let source = frame.source();
                let shown = source.short_src.filter(|shown| shown != SANDBOX)?;
                let line = frame.current_line()?;
                Some((format!("{}:{line}", source.source?), format!("{shown}:{line}: ")))
            })
        });
        let (place, prefix) = frames.take(16).flatten().next().unzip();
        call.link.place.set(place);
        plain_error(call, &prefix.unwrap_or_default())
    })
}

/// The error in the first argument as Lua itself would have raised it. A place inside the sandbox
/// gives way to `prefix`.
fn plain_error(call: &Call<'_>, prefix: &str) -> Result<Value> {
    let error = match call.get(1) {
        Value::Error(error) if error.downcast_ref::<Raised>().is_some() => {
            call.link.raised.take().unwrap_or_default()
        }
        Value::Error(error) => call.string(native::describe(error))?,
        other => other.clone(),
    };
    if let Some(text) = error.as_string().map(|text| text.as_bytes())
        && text.starts_with(SANDBOX.as_bytes())
        && let Some(space) = memchr::memchr(b' ', &text)
    {
        return call.string([prefix.as_bytes(), &text[space + 1..]].concat());
    }
    Ok(error)
}
