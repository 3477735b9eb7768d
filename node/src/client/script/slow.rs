//! The slow script: its slices, what other commands get meanwhile, and killing it.

use seawall_script::Progress;
use seawall_store::{Authority, Clock, KeyRef};
use seawall_wire::command::{Command, Flags, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::topology::Epoch;

use super::host::Execution;
use crate::client::Pause;
use crate::client::connection::Connection;
use crate::client::dispatch::{Outcome, Request};
use crate::client::run::{Halt, Run};
use crate::client::suspended::Suspended;
use crate::scripts::Slow;

const KILLED: CommandError = CommandError::new("ERR Script killed by user with SCRIPT KILL...");
const ROLE_CHANGED: CommandError =
    CommandError::new("TRYAGAIN the node's role changed while the script ran; it has written nothing");

pub struct Paused {
    execution: Execution,
    /// What each slice must be admitted for.
    needs: Flags,
    keys: Vec<KeyRef>,
    /// `None` on a replica.
    epoch: Option<Epoch>,
    /// Time stands still for a script, so that no key expires under it.
    clock: Clock,
}

impl<P: Platform> Connection<P> {
    /// The run must have every lane.
    pub fn pause_script(
        &mut self,
        run: &Run<'_, '_>,
        execution: Execution,
        needs: Flags,
        request: Request<'_>,
    ) {
        let script = &execution.script;
        let function = script.is_function().then(|| (script.name.clone(), request.args.iter().collect()));
        self.worker.shared.scripts.set_slow(Some(Slow {
            since: execution.started,
            function,
            is_killed: false,
        }));
        let paused = Paused {
            execution,
            needs,
            keys: request.keys.to_vec(),
            epoch: epoch(run),
            clock: run.db.clock(),
        };
        self.suspended = Some(Box::new(Suspended::Script(paused)));
    }

    /// Runs the next slice, and times it. Returns `None` once the script has replied.
    pub(in crate::client) fn resume_script(&mut self, paused: &mut Paused) -> (Option<Pause>, u64) {
        let mut slice = |this: &mut Self, run: &mut Run<'_, '_>| match this.next_slice(run, paused) {
            Err(Halt::Refused(error)) | Ok(Progress::Done(Err(error))) => {
                this.reply.error(&error);
                None
            }
            Ok(Progress::Done(Ok(()))) => None,
            Ok(Progress::Paused) => Some(Pause::Turn),
            Err(_) => Some(Pause::Role),
        };
        // It ends under the lanes, so that no `SCRIPT KILL` is told that it stopped a script that wrote.
        self.run(true, |this, run| slice(this, run).or_else(|| (this.end_slow_script(), None).1))
    }

    pub fn end_slow_script(&mut self) {
        self.worker.engine.borrow_mut().abandon();
        self.worker.shared.scripts.set_slow(None);
        self.worker.shared.wake_held();
    }

    fn next_slice(&mut self, run: &mut Run<'_, '_>, paused: &mut Paused) -> Result<Progress, Halt> {
        if self.worker.shared.scripts.slow.lock().as_ref().is_some_and(|slow| slow.is_killed) {
            return Ok(self.run_slice(run, &mut paused.execution, |engine, host| engine.stop(KILLED, host)));
        }
        self.admit(run, paused.needs, &paused.keys)?;
        if epoch(run) != paused.epoch {
            return Err(Halt::Refused(ROLE_CHANGED));
        }
        let authority = paused.epoch.filter(|_| run.router.is_primary());
        run.db.act_as(authority.map_or(Authority::Replica, Authority::Primary), paused.clock);
        Ok(self.run_slice(run, &mut paused.execution, |engine, host| engine.resume(host)))
    }

    /// While there is a slow script, commands wait for it, and from the threshold on are refused.
    pub fn admit_while_busy(&self, run: &Run<'_, '_>, spec: &Spec) -> Result<(), Halt> {
        let shared = &*self.worker.shared;
        if !shared.scripts.is_busy() {
            return Ok(());
        }
        let threshold = shared.settings.busy_millis.get() as u128;
        match &*shared.scripts.slow.lock() {
            Some(_) if spec.is(Flags::ALLOW_BUSY) => Ok(()),
            // A router must be able to set up the link on which it sends `SCRIPT KILL`.
            Some(_)
                if self.session.is_router
                    && matches!(spec.command, Command::Session(_) | Command::Client(_)) =>
            {
                Ok(())
            }
            Some(slow)
                if threshold > 0 && !slow.is_killed && run.now.since(slow.since).as_millis() >= threshold =>
            {
                Err(Halt::Refused(busy(slow)))
            }
            Some(_) => Err(Halt::Held),
            None => Ok(()),
        }
    }

    pub fn kill_script(&mut self, is_function: bool) -> Outcome {
        match &mut *self.worker.shared.scripts.slow.lock() {
            None => return Err(CommandError::new("NOTBUSY No scripts in execution right now.")),
            Some(slow) if slow.function.is_some() != is_function => return Err(busy(slow)),
            Some(slow) => slow.is_killed = true,
        }
        self.reply.ok();
        Ok(())
    }
}

fn epoch(run: &Run<'_, '_>) -> Option<Epoch> {
    run.view.gate.lease().map(|lease| lease.epoch)
}

fn busy(slow: &Slow) -> CommandError {
    let kind = if slow.function.is_some() { "FUNCTION" } else { "SCRIPT" };
    format!("BUSY Redis is busy running a script. You can only call {kind} KILL or SHUTDOWN NOSAVE.").into()
}
