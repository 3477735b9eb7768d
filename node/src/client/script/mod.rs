//! Scripts and functions on a node: `EVAL` and its kin, and the commands that manage them.

mod host;
mod manage;
mod slow;

use std::rc::Rc;

use host::Execution;
pub use manage::Registering;
use seawall_script::{Name, Progress, Script, ScriptFlags};
use seawall_wire::command::Flags;
use seawall_wire::command::table::ScriptCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, parse_int};
pub use slow::Paused;

use super::connection::Connection;
use super::dispatch::{Outcome, Request};
use super::run::{Halt, OUT_OF_MEMORY, Run};

impl<P: Platform> Connection<P> {
    pub fn call_script(
        &mut self,
        run: &mut Run<'_, '_>,
        command: ScriptCommand,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        use ScriptCommand as C;
        let args = request.args;
        let name = match command {
            C::Eval | C::EvalRo => Name::Body(args.at(1)),
            C::EvalSha | C::EvalShaRo => Name::Digest(args.at(1)),
            C::FCall | C::FCallRo => Name::Function(args.at(1)),
            _ => return self.manage_scripts(run, command, request),
        };
        match self.find_script(run, name, request) {
            Ok((script, key_count)) => self.evaluate(run, script, key_count, request),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Also returns how many keys the request has. The checks come in Redis's order.
    #[inline]
    fn find_script(
        &self,
        run: &Run<'_, '_>,
        name: Name<'_>,
        request: Request<'_>,
    ) -> Result<(Rc<Script>, usize), CommandError> {
        let shared = &*self.worker.shared;
        let key_count = match name {
            Name::Function(_) => count_keys(request.args, "ERR Bad number of keys provided"),
            Name::Digest(digest) if digest.len() != 40 => Ok(0),
            _ => Ok(count_keys(request.args, "ERR value is not an integer or out of range")?),
        };
        let script = self.worker.engine.borrow_mut().find(&shared.scripts.catalog, name)?;
        let key_count = key_count?;
        match script.flags {
            Some(flags) if flags.contains(ScriptFlags::NO_CLUSTER) && run.db.is_sharded() => {
                Err(CommandError::new("ERR Can not run script on cluster, 'no-cluster' flag is set."))
            }
            Some(flags) if !flags.contains(ScriptFlags::NO_WRITES) && request.spec.is(Flags::READONLY) => {
                Err(CommandError::new("ERR Can not execute a script with write flag using *_ro command."))
            }
            _ => Ok((script, key_count)),
        }
    }

    #[inline]
    fn evaluate(
        &mut self,
        run: &mut Run<'_, '_>,
        script: Rc<Script>,
        key_count: usize,
        Request { spec, args, keys }: Request<'_>,
    ) -> Result<Outcome, Halt> {
        let flags = script.flags.unwrap_or_default();
        let is_read_only = spec.is(Flags::READONLY) || flags.contains(ScriptFlags::NO_WRITES);
        let declares_writes = script.flags.is_some() && !is_read_only;
        // A script cannot be held half-way, so one that may write waits until a write could run.
        let may_write = declares_writes || (!is_read_only && run.router.is_primary());
        let needs = if may_write { Flags::WRITE } else { Flags::empty() };
        if may_write && !run.is_nested {
            self.admit(run, needs, keys)?;
            self.make_room(run)?;
        }
        if declares_writes && run.is_full && !flags.contains(ScriptFlags::ALLOW_OOM) {
            return Ok(Err(OUT_OF_MEMORY));
        }
        let is_confined = run.db.is_sharded() && !flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS);
        let slot = keys.first().map(|key| key.slot).filter(|_| is_confined);
        if (slot.is_none() || script.may_roam) && !run.db.is_exclusive() {
            return Err(Halt::NeedsEveryLane);
        }

        let mut execution = Execution::new(script.clone(), slot, is_read_only, self.session.database, run);
        let (names, values) = (args.from(3).first(key_count), args.from(3 + key_count));
        match self.run_slice(run, &mut execution, |engine, host| engine.start(&script, names, values, host)) {
            Progress::Done(_) if execution.wants_every_lane => Err(Halt::NeedsEveryLane),
            Progress::Done(outcome) => Ok(outcome),
            Progress::Paused => {
                self.pause_script(run, execution, needs, Request { spec, args, keys });
                Ok(Ok(()))
            }
        }
    }
}

#[inline]
fn count_keys(args: Args<'_>, if_no_number: &'static str) -> Result<usize, CommandError> {
    match parse_int(&args[2]) {
        None => Err(CommandError::new(if_no_number)),
        Some(..0) => Err(CommandError::new("ERR Number of keys can't be negative")),
        Some(count) if count as usize <= args.len() - 3 => Ok(count as usize),
        Some(_) => Err(CommandError::new("ERR Number of keys can't be greater than number of args")),
    }
}
