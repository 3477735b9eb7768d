//! A Lua state on a stack of its own.
//!
//! A script's commands and checks switch back to the caller's stack. So the host is borrowed only
//! there, and a script can be paused anywhere, even inside `pcall`, which Lua 5.1 cannot yield across.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Buf;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, RegistryKey, StdLib, Table, Value, VmState};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Protocol, Reply};
use seawall_wire::topology::scripts::FunctionInfo;

use crate::MAX_MEMORY_BYTES;
use crate::convert::{self, Markers};
use crate::engine::Script;
use crate::library::{self, Entries};
use crate::link::{Link, Settings};
use crate::native::{self, Call};

/// Room for the deepest nesting that the limits allow. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 16 << 20;
const INSTRUCTIONS_PER_CHECK: u32 = 4000;
/// Counted and not timed, so that a library that loads on one node loads on all.
const MAX_LOAD_CHECKS: usize = 2500;
/// A script that leaves this much more memory in use than it found is followed by a collection.
const LITTER_BYTES: usize = 16 << 20;
/// A state that keeps more than this is replaced.
const MAX_KEPT_BYTES: usize = 128 << 20;

pub enum Verdict {
    Go,
    Pause,
    /// The script ends with this error, which it cannot catch.
    Stop(CommandError),
}

pub trait Host {
    /// Runs a command. Its reply, which may be an error, goes into `reply`.
    fn call(&mut self, args: Args<'_>, reply: &mut Reply) -> Verdict;
    /// Whether the script's user may send this request.
    fn permits(&self, _args: Args<'_>) -> bool {
        true
    }
    /// Asked every few thousand instructions.
    fn check(&mut self) -> Verdict;
    /// How long the script has been running, as of the last check.
    fn elapsed(&self) -> Duration;
    /// Where the script's own reply goes.
    fn reply(&mut self) -> &mut Reply;
}

#[derive(Debug)]
#[must_use]
pub enum Progress {
    /// It has replied, or failed with an error that is still to be sent.
    Done(Result<(), CommandError>),
    Paused,
}

enum Order {
    Run { script: Rc<Script>, keys: Table, argv: Table, protocol: Protocol },
    Load(Function),
    GoOn,
    Quit,
}

enum Ask {
    Call,
    Check,
    Done(Result<(), CommandError>),
}

pub struct Vm {
    stack: Coroutine<Order, Ask, ()>,
    link: Rc<Link>,
    lua: Lua,
    is_running: bool,
    is_spent: Rc<Cell<bool>>,
}

impl Vm {
    pub fn new(seed: u64) -> Self {
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH;
        let lua = Lua::new_with(libraries, LuaOptions::new()).expect("these libraries are safe");
        let (link, is_spent) = (Rc::<Link>::default(), Rc::<Cell<bool>>::default());
        link.random.set(seed);
        let inside = Inside { lua: lua.clone(), link: link.clone(), is_spent: is_spent.clone() };
        let stack = DefaultStack::new(STACK_BYTES).expect("the system has address space for a stack");
        let mut stack = Coroutine::with_stack(stack, move |yielder, _| {
            inside.serve(yielder).expect("the sandbox can be set up");
        });
        stack.resume(Order::GoOn);
        Self { stack, link, lua, is_running: false, is_spent }
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    pub fn compile_script(&self, code: &[u8]) -> Result<RegistryKey, CommandError> {
        self.lua.expire_registry_values();
        let compiled =
            self.compile(code, "@user_script").and_then(|script| self.lua.create_registry_value(script));
        compiled.map_err(|error| refusal("ERR Error compiling script (new function): ", &error))
    }

    pub fn load_library(&mut self, code: &[u8]) -> Result<Vec<(FunctionInfo, RegistryKey)>, CommandError> {
        self.lua.expire_registry_values();
        let library = self.compile(code, "@user_function");
        let mut order =
            Order::Load(library.map_err(|error| refusal("ERR Error compiling function: ", &error))?);
        self.link.registered.replace(Some(Vec::new()));
        let mut checks = 0;
        let outcome = loop {
            match self.switch(std::mem::replace(&mut order, Order::GoOn)) {
                Ask::Done(outcome) => break outcome,
                _ if checks == MAX_LOAD_CHECKS => self.stop(CommandError::new("ERR FUNCTION LOAD timeout")),
                _ => checks += 1,
            }
        };
        match (outcome, self.link.registered.take().unwrap_or_default()) {
            (Err(error), _) => Err([b"ERR Error registering functions: ", error.as_bytes()].concat().into()),
            (Ok(()), functions) if functions.is_empty() => {
                Err(CommandError::new("ERR No functions registered"))
            }
            (Ok(()), functions) => Ok(functions),
        }
    }

    #[inline]
    pub fn start(
        &mut self,
        script: &Rc<Script>,
        keys: Args<'_>,
        argv: Args<'_>,
        host: &mut dyn Host,
    ) -> Progress {
        let table = |words: Args<'_>| {
            let words = words.iter().map(bstr::BStr::new);
            self.lua.create_sequence_from(words).expect("no memory limit is set between scripts")
        };
        let (keys, argv, protocol) = (table(keys), table(argv), host.reply().protocol);
        self.drive(Order::Run { script: script.clone(), keys, argv, protocol }, host)
    }

    pub fn resume(&mut self, host: &mut dyn Host) -> Progress {
        self.drive(Order::GoOn, host)
    }

    /// Ends the script that is paused, if there is one.
    pub fn abandon(&mut self) {
        while self.is_running {
            self.stop(CommandError::new("ERR the script was abandoned"));
            self.switch(Order::GoOn);
        }
    }

    fn compile(&self, code: &[u8], name: &str) -> mlua::Result<Function> {
        self.lua.load(code).set_name(name).set_mode(ChunkMode::Text).into_function()
    }

    pub fn stop(&self, error: CommandError) {
        self.link.stop.borrow_mut().get_or_insert(error);
    }

    #[inline]
    fn switch(&mut self, order: Order) -> Ask {
        let ask = self.stack.resume(order).as_yield().expect("it ends only when told to");
        self.is_running = !matches!(ask, Ask::Done(_));
        ask
    }

    #[inline]
    fn drive(&mut self, mut order: Order, host: &mut dyn Host) -> Progress {
        loop {
            let ask = self.switch(std::mem::replace(&mut order, Order::GoOn));
            let mut exchange = self.link.exchange.take();
            let verdict = match (ask, &mut exchange) {
                (Ask::Call, Some(exchange)) => host.call(exchange.words.args(), &mut exchange.reply),
                (Ask::Call | Ask::Check, _) => {
                    if let Some(words) = self.link.question.take() {
                        self.link.is_denied.set(!host.permits(words.args()));
                    }
                    let verdict = host.check();
                    self.link.elapsed.set(host.elapsed());
                    verdict
                }
                (Ask::Done(outcome), answer) => {
                    if let Some(answer) = answer.as_mut().filter(|_| outcome.is_ok()) {
                        host.reply().out.append(&mut answer.reply.out);
                    }
                    self.link.exchange.set(exchange.filter(|_| outcome.is_ok()));
                    return Progress::Done(outcome);
                }
            };
            self.link.exchange.set(exchange);
            match verdict {
                Verdict::Go => {}
                Verdict::Pause => return Progress::Paused,
                Verdict::Stop(error) => self.stop(error),
            }
        }
    }
}

/// The stack must be empty before it goes, because it cannot be unwound through Lua's frames.
impl Drop for Vm {
    fn drop(&mut self) {
        if !self.stack.done() {
            self.abandon();
            self.stack.resume(Order::Quit);
        }
    }
}

fn refusal(before: &str, error: &mlua::Error) -> CommandError {
    format!("{before}{}", native::describe(error)).into()
}

/// The code that runs on the state's own stack.
struct Inside {
    lua: Lua,
    link: Rc<Link>,
    is_spent: Rc<Cell<bool>>,
}

impl Inside {
    fn serve(&self, yielder: &Yielder<Order, Ask>) -> mlua::Result<()> {
        let (lua, link, markers) = (&self.lua, &*self.link, &Markers::new(&self.lua)?);
        lua.scope(|scope| {
            let command = |raises: bool| {
                scope.create_function(move |lua, args: MultiValue| {
                    let run = || drop(yielder.suspend(Ask::Call));
                    library::call_command(&Call { lua, link, args }, markers, raises, run)
                })
            };
            let ask_host = scope.create_function(|_, ()| {
                yielder.suspend(Ask::Check);
                Ok(())
            })?;
            link.ask_host.get_or_init(|| ask_host);
            let entries = library::install(lua, &self.link, command(true)?, command(false)?)?;
            let hooked = self.link.clone();
            let often = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
            lua.set_global_hook(often, move |_, _| hooked.check().map(|()| VmState::Continue))?;

            let mut outcome = Ok(());
            loop {
                let order = yielder.suspend(Ask::Done(outcome));
                let before = lua.used_memory();
                link.settings.set(Settings::default());
                outcome = match order {
                    Order::Run { script, keys, argv, protocol } => {
                        self.run(&entries, markers, &script, (keys, argv), protocol)
                    }
                    Order::Load(library) => {
                        self.limited(|| entries.load.call(library)).map(drop).map_err(|(error, _)| error)
                    }
                    Order::GoOn | Order::Quit => return Ok(()),
                };
                if lua.used_memory() > MAX_KEPT_BYTES.min(before + LITTER_BYTES) || before > MAX_KEPT_BYTES {
                    // One that came near its limit may have been refused memory inside mlua.
                    let came_close = lua.used_memory() > MAX_MEMORY_BYTES;
                    self.is_spent
                        .set(came_close || lua.gc_collect().is_err() || lua.used_memory() > MAX_KEPT_BYTES);
                }
            }
        })
    }

    #[inline]
    fn run(
        &self,
        entries: &Entries,
        markers: &Markers,
        script: &Script,
        (keys, argv): (Table, Table),
        protocol: Protocol,
    ) -> Result<(), CommandError> {
        let entry = if script.is_function() { &entries.function } else { &entries.script };
        let value =
            self.limited(|| entry.call((&script.compiled, keys, argv))).map_err(|(error, place)| {
                let Some(place) = place else { return error };
                [error.as_bytes(), format!(" script: {}, on {place}.", script.name).as_bytes()]
                    .concat()
                    .into()
            })?;
        let mut exchange = self.link.exchange.take().unwrap_or_default();
        exchange.reply.protocol = protocol;
        exchange.reply.out.advance(exchange.reply.out.len());
        let written = convert::write_reply(&self.link, markers, &value, &mut exchange.reply);
        self.link.exchange.set(Some(exchange));
        written.map_err(|error| self.link.stop.take().unwrap_or_else(|| refusal("ERR ", &error)))
    }

    /// Runs Lua code under the memory limit, which is off at other times because mlua is much
    /// quicker without one. An error comes with the place where it arose.
    #[inline]
    fn limited(
        &self,
        enter: impl FnOnce() -> mlua::Result<(bool, Value)>,
    ) -> Result<Value, (CommandError, Option<String>)> {
        let limit = |bytes| self.lua.set_memory_limit(bytes).expect("the state uses mlua's allocator");
        limit(self.lua.used_memory() + MAX_MEMORY_BYTES);
        let outcome = enter();
        limit(0);
        let error = match (self.link.stop.take(), outcome) {
            (None, Ok((true, value))) => return Ok(value),
            (Some(stop), _) => stop,
            (None, Ok((false, error))) => convert::uncaught(&self.lua, error),
            (None, Err(error)) => refusal("ERR ", &error),
        };
        Err((error, self.link.place.take()))
    }
}
