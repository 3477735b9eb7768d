//! Executes a prepared batch: checks each request, and passes it to its family.

use seawall_store::KeyRef;
use seawall_wire::answers::Server;
use seawall_wire::command::table::SessionCommand;
use seawall_wire::command::{self, Command, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Requests};

use super::batch::Batch;
use super::cluster;
use super::connection::Connection;
use super::run::{Halt, Run};
use crate::failover::Access;

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'static Spec,
    pub args: Args<'a>,
    pub keys: &'a [KeyRef],
}

pub type Outcome = Result<(), CommandError>;

impl<P: Platform> Connection<P> {
    /// Runs until the batch ends or a command is suspended. Returns false if one is held.
    #[inline]
    pub fn execute(&mut self, batch: &mut Batch, requests: &Requests) -> bool {
        let mut is_exclusive = false;
        while self.may_go_on(batch) {
            let first = batch.next;
            let (halt, nanos) = self.run(is_exclusive, |this, run| this.execute_some(run, batch, requests));
            if batch.next > first
                && let Some(timed) = batch.spec(first + nanos as usize / 8 % (batch.next - first))
            {
                self.worker.stats().commands[timed.id].nanos.add(nanos);
            }
            match halt {
                Err(Halt::Held) => return false,
                _ => is_exclusive = matches!(halt, Err(Halt::NeedsEveryLane)),
            }
        }
        true
    }

    #[inline]
    fn may_go_on(&self, batch: &Batch) -> bool {
        !batch.is_done() && !self.session.quitting && self.suspended.is_none()
    }

    #[inline]
    fn execute_some(
        &mut self,
        run: &mut Run<'_, '_>,
        batch: &mut Batch,
        requests: &Requests,
    ) -> Result<(), Halt> {
        while self.may_go_on(batch) {
            let args = requests.get(batch.next);
            match batch.peek() {
                Some((spec, keys)) => match self.dispatch(run, Request { spec, args, keys }) {
                    Err(Halt::Refused(error)) => {
                        self.worker.stats().commands[spec.id].rejected.add(1);
                        self.refuse(run, args, error);
                    }
                    other => other?,
                },
                None => self.refuse(run, args, command::resolve(args).expect_err("it had no row")),
            }
            batch.next += 1;
        }
        Ok(())
    }

    /// Runs or queues a request that came from the client itself.
    #[inline]
    fn dispatch(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<(), Halt> {
        let Request { spec, keys, .. } = request;
        if spec.uses_data() {
            self.admit(run, spec.flags, keys)?;
        }
        if self.transaction.queues(spec) {
            return self.queue(request);
        }
        if !run.db.can_run(spec, keys) {
            return Err(Halt::NeedsEveryLane);
        }
        if let Err(error) = self.call(run, request)? {
            self.reply.error(&error);
        }
        Ok(())
    }

    /// Runs a request that has been admitted, and counts it. In a nested run nothing halts.
    #[inline]
    pub fn call(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<Outcome, Halt> {
        let Request { spec, args, keys } = request;
        let outcome = if let Command::Data(command) = spec.command {
            run.touch(self.reply.out.len(), spec.flags);
            let outcome = run.db.execute(command, args, keys, &mut self.reply);
            if let Some(suspension) = run.db.suspension() {
                self.suspend(suspension, run.now);
            }
            outcome
        } else {
            self.call_other(run, request)?
        };
        let stats = &self.worker.stats().commands[spec.id];
        stats.calls.add(1);
        if outcome.is_err() {
            stats.failed.add(1);
        }
        Ok(outcome)
    }

    fn call_other(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<Outcome, Halt> {
        let args = request.args;
        Ok(match request.spec.command {
            Command::Data(_) => unreachable!("the store runs these"),
            Command::Session(command) => self.call_session(run, command, args),
            Command::Admin(command) => self.call_admin(command, args),
            Command::Cluster(command) => {
                cluster::execute(command, args, &self.worker.shared, run, &mut self.reply)
            }
            Command::Server(command) => self.call_server(run, command, args)?,
            Command::Transaction(command) => self.call_transaction(run, command, request)?,
        })
    }

    fn call_session(&mut self, run: &mut Run<'_, '_>, command: SessionCommand, args: Args<'_>) -> Outcome {
        if command == SessionCommand::Reset {
            self.transaction.discard(&mut run.db);
        }
        let shared = &*self.worker.shared;
        let server = Server {
            mode: shared.mode(),
            is_replica: matches!(run.view.gate.access, Access::Replica { .. }),
            has_databases: true,
            unix_time: shared.platform.unix_time(),
        };
        self.session.execute(command, args, server, &mut self.reply)?;
        run.db.select(self.session.database);
        Ok(())
    }
}
