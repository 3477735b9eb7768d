//! What the functions inside a Lua state share with the code that drives it.
//!
//! Values are taken out of their cells and put back, because a borrow would have to last across a
//! switch of stacks.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use mlua::{Error, Function, RegistryKey, Result, Value};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, Protocol, Reply};
use seawall_wire::topology::scripts::FunctionInfo;

use crate::library::JsonSettings;

/// How many small steps of native work pass between two checks.
const STEPS_PER_CHECK: usize = 1 << 14;

/// The only error that native functions raise on purpose. mlua cannot raise a plain Lua value, so
/// that waits in the link, for whoever catches this.
#[derive(Debug, thiserror::Error)]
#[error("a script raised an error")]
pub struct Raised;

#[derive(Default)]
pub struct Exchange {
    pub words: OwnedArgs,
    pub reply: Reply,
}

/// What a script can set, and the next must not see.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub protocol: Protocol,
    pub json: JsonSettings,
    /// The state of its own generator, once it has called `math.randomseed`.
    pub seeded: Option<u64>,
}

#[derive(Default)]
pub struct Link {
    pub exchange: Cell<Option<Box<Exchange>>>,
    pub settings: Cell<Settings>,
    pub random: Cell<u64>,
    /// As of the last check.
    pub elapsed: Cell<Duration>,
    /// Once this is set, nothing can catch an error.
    pub stop: RefCell<Option<CommandError>>,
    pub raised: Cell<Option<Value>>,
    /// The source and line of an error that nothing caught.
    pub place: Cell<Option<String>>,
    /// `None` unless a library is being loaded.
    pub registered: RefCell<Option<Vec<(FunctionInfo, RegistryKey)>>>,
    /// Switches to the host's stack for its verdict.
    pub ask_host: OnceCell<Function>,
    /// A request for the next check to ask the host about, and its answer.
    pub question: Cell<Option<OwnedArgs>>,
    pub is_denied: Cell<bool>,
    steps: Cell<usize>,
}

impl Link {
    pub fn raise(&self, value: Value) -> Error {
        self.raised.set(Some(value));
        Error::external(Raised)
    }

    #[inline]
    pub fn fail_if_stopped(&self) -> Result<()> {
        if self.stop.borrow().is_some() { Err(Error::external(Raised)) } else { Ok(()) }
    }

    /// Lets the host pause or stop the script.
    pub fn check(&self) -> Result<()> {
        self.fail_if_stopped()?;
        self.ask_host.get().expect("it is set before any script runs").call::<()>(())?;
        self.fail_if_stopped()
    }

    /// Counts work that Lua's instruction hook does not see.
    #[inline]
    pub fn work(&self, steps: usize) -> Result<()> {
        let steps = self.steps.get() + steps;
        self.steps.set(if steps < STEPS_PER_CHECK { steps } else { 0 });
        if steps < STEPS_PER_CHECK { Ok(()) } else { self.check() }
    }
}
