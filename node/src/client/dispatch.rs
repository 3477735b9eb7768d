//! Checks one request, and passes it to its family.

use std::sync::Arc;

use seawall_store::{KeyRef, Listener, NOT_ON_REPLICA};
use seawall_wire::answers::{Mode, Server};
use seawall_wire::command::table::SessionCommand;
use seawall_wire::command::{Command, Flags, Spec};
use seawall_wire::database::{Database, parse_database};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::cluster;
use super::connection::Connection;
use super::run::{Halt, Run};
use crate::failover::Access;
use crate::shared::Shared;

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'static Spec,
    pub args: Args<'a>,
    pub keys: &'a [KeyRef],
}

impl<'a> Request<'a> {
    /// See [`Args::apart`].
    #[inline(always)]
    fn apart<T>(self, work: impl FnOnce(Self) -> T) -> T {
        let Self { spec, args, keys } = self;
        args.apart(move |args| work(Self { spec, args, keys }))
    }

    pub fn key_names(self) -> impl Iterator<Item = &'a [u8]> {
        self.spec
            .keys
            .iter()
            .flat_map(move |keys| keys.find.positions(self.args))
            .map(move |at| self.args.at(at))
    }
}

pub type Outcome = Result<(), CommandError>;

pub fn selected_by(command: SessionCommand, args: Args<'_>) -> Option<Database> {
    (command == SessionCommand::Select).then(|| parse_database(&args[1]).ok())?
}

impl<P: Platform> Connection<P> {
    /// Answers a request that was refused, and passes on any other halt.
    #[inline(always)]
    pub(super) fn settle(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
        dispatched: Result<(), Halt>,
    ) -> Result<(), Halt> {
        let Err(Halt::Refused(error)) = dispatched else { return dispatched };
        if let Some(progress) = self.progress.take() {
            run.db.abandon(progress);
        }
        request.apart(|request| {
            if !std::mem::take(&mut self.session.is_asking) || self.read_copy(run, request).is_none() {
                self.worker.stats().commands[request.spec.id].rejected.add(1);
                self.refuse(run, request.args, error);
            }
        });
        Ok(())
    }

    /// Runs or queues a request that came from the client itself.
    #[inline(always)]
    pub(super) fn dispatch(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
        is_attended: bool,
    ) -> Result<(), Halt> {
        let Request { spec, args, keys } = request;
        if !self.session.login.permits(spec, args) {
            return Err(Halt::Refused(request.apart(|request| self.refusal(&self.session.login, request))));
        }
        if spec.uses_data() {
            self.admit(run, spec.flags, keys)?;
        }
        if self.transaction.queues(spec) {
            return request.apart(|request| self.queue(request));
        }
        if spec.is(Flags::WRITE | Flags::MAY_WRITE) && run.db.is_held_back(keys, self.progress.as_ref()) {
            return Err(Halt::Held);
        }
        // A command that goes in steps uses no keys but its own.
        if !run.db.can_run(spec, keys) && self.progress.is_none() {
            return Err(Halt::NeedsEveryLane);
        }
        let outcome =
            if is_attended { self.call_again(run, request)? } else { self.call_for(None, run, request)? };
        if let Err(error) = outcome {
            let error = if error == NOT_ON_REPLICA { run.router.give_up(keys, spec.flags) } else { error };
            self.reply.error(&error);
        }
        Ok(())
    }

    /// Like [`Connection::call`], for a request that may have done some of its steps.
    fn call_again(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<Outcome, Halt> {
        run.db.go_on_from(self.progress.take());
        let outcome = self.call(run, request);
        run.db.go_on_from(None);
        outcome
    }

    /// Runs a request that has been admitted, and counts it. In a nested run nothing halts.
    #[inline]
    pub fn call(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<Outcome, Halt> {
        if self.unattended.is_empty() {
            self.call_attended(run, request)
        } else {
            self.call_for(None, run, request)
        }
    }

    /// In the same step, `listener` starts to listen to the request's keys.
    #[inline(always)]
    pub(super) fn call_for(
        &mut self,
        listener: Option<&Arc<dyn Listener>>,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        let Request { spec, args, keys } = request;
        let outcome = if let Command::Data(command) = spec.command {
            let from = self.reply.out.len();
            let outcome = run.db.execute_for(listener, command, args, keys, &mut self.reply);
            let flags = spec.flags - run.db.take_waived();
            run.touch(from, flags);
            if run.db.is_suspended()
                && let Some(suspension) = run.db.suspension()
            {
                self.suspend(suspension, run.now)?;
            }
            outcome
        } else {
            request.apart(|request| self.call_other(run, request))?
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
            // Scripts wait for a server with `PING`.
            Command::Session(SessionCommand::Ping) if run.view.gate.storage.is_loading => {
                self.admit(run, Flags::empty(), &[]).map(Ok)?
            }
            Command::Session(command) => self.call_session(run, command, args),
            Command::Acl(command) => {
                let server = self.server(&self.worker.shared, run);
                let outcome = self.session.execute_acl(command, args, server, &mut self.reply);
                self.renew_login();
                outcome
            }
            Command::Admin(command) => self.call_admin(run, command, args),
            Command::Client(command) => self.call_client(run, command, args),
            Command::PubSub(command) => self.call_pubsub(run, command, request)?,
            Command::Cluster(command) => {
                cluster::execute(command, args, &self.worker.shared, run, &mut self.reply)
            }
            Command::Server(command) => self.call_server(run, command, args)?,
            Command::Script(command) => self.call_script(run, command, request)?,
            Command::Transaction(command) => {
                let outcome = self.call_transaction(run, command, request)?;
                self.show_transaction();
                outcome
            }
        })
    }

    fn server<'a>(&self, shared: &'a Shared<P>, run: &Run<'_, '_>) -> Server<'a> {
        Server {
            guard: &shared.guard,
            mode: if self.session.is_router { Mode::Cluster } else { run.view.mode },
            is_replica: matches!(run.view.gate.access, Access::Replica { .. }),
            has_databases: true,
            unix_time: shared.platform.unix_time(),
        }
    }

    fn call_session(&mut self, run: &mut Run<'_, '_>, command: SessionCommand, args: Args<'_>) -> Outcome {
        if command == SessionCommand::Reset {
            self.transaction.discard(&mut run.db);
            self.show_transaction();
            self.leave_modes();
            // What was posted meanwhile belongs to the modes that have ended.
            self.card.take_mail(usize::MAX);
        }
        if let Some(database) = selected_by(command, args) {
            if run.is_nested {
                run.db.check_within_reach(database)?;
            } else if !self.session.is_router {
                // A router has sent more behind this, which must be redirected and not run in the old database.
                run.router.elsewhere(database).map_or(Ok(()), Err)?;
            }
        }
        let server = self.server(&self.worker.shared, run);
        self.session.execute(command, args, server, &mut self.reply)?;
        run.select(self.session.database);
        if command != SessionCommand::Ping {
            self.show_profile();
        }
        Ok(())
    }
}
