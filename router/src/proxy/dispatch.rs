//! Decides what becomes of each request, by its row in the command table.

use bytes::Buf;
use seawall_wire::answers::{Mode, Server};
use seawall_wire::command::table::{
    AdminCommand, PubSubCommand, ServerCommand, SessionCommand, TransactionCommand,
};
use seawall_wire::command::{self, Command, Fanout, Flags, Spec};
use seawall_wire::database::{database_slot, parse_database};
use seawall_wire::error::CommandError;
use seawall_wire::time::Mono;

use super::blocking::{Blocked, Timeout};
use super::call::{Outcome, Step};
use super::feeds::Kind;
use super::gather::{self, Question};
use super::local::{Keyspace, Local, needs_a_node, needs_its_own_connection};
use super::merge::Combine;
use super::subscriber::change_of;
use super::wait::Wait;
use super::{ClientId, HOLD_LIMIT, Intake, Proxy};

/// A client's limits are checked between batches of this many requests.
pub(super) const BATCH: usize = 128;

impl Proxy {
    /// Serves as much of a client's input as may be served now.
    pub fn serve(&mut self, id: ClientId, now: Mono) -> Intake {
        if !self.renew_login(id) {
            return Intake::Finished;
        }
        self.is_paused = self.process.is_paused(now, true);
        if self.clients.get(id).has_invalidations() {
            self.release_invalidations(id);
        }
        let intake = self.serve_batches(id, now);
        if self.clients.get(id).has_invalidations() {
            self.release_invalidations(id);
        }
        let client = self.clients.get(id);
        client.end_batch();
        if !client.has_output() && !client.reply.out.is_empty() {
            self.clients.remind(id);
        }
        intake
    }

    fn serve_batches(&mut self, id: ClientId, now: Mono) -> Intake {
        loop {
            let client = self.clients.get(id);
            if client.session.quitting {
                return Intake::Finished;
            }
            if client.batch.is_empty() {
                if let Some(pause) = client.pause() {
                    return pause;
                }
                let batch = client.requests.next_batch(BATCH).map_err(CommandError::from).and_then(|count| {
                    let unfinished = || if count > 0 { 0 } else { client.requests.waiting_bytes() };
                    client
                        .session
                        .login
                        .check_buffers(|| unfinished() + client.reply.out.len())
                        .map(|()| count)
                });
                match batch {
                    Ok(0) => {
                        client.held_since = None;
                        return Intake::Read;
                    }
                    Ok(count) => client.batch = 0..count,
                    Err(error) => {
                        client.session.quitting = true;
                        self.scratch.error(&error);
                        self.answer(id);
                        continue;
                    }
                }
            }
            match if client.is_attended { self.step_attended(id, now) } else { self.step(id, now) } {
                Step::Forwarded => {}
                Step::Answered => self.answer(id),
                Step::Stalled(intake) => return intake,
                Step::Later(intake) => {
                    self.clients.remind(id);
                    return intake;
                }
            }
            self.clients.get(id).batch.start += 1;
        }
    }

    /// Gives the reply in the scratch buffer its turn.
    fn answer(&mut self, id: ClientId) {
        let (client, written) = (self.clients.get(id), &mut self.scratch.out);
        let place = client.order.reserve(1, Combine::Whole);
        if written.chunk().len() == written.len() {
            client.order.fill(place, written.chunk(), &mut client.reply);
            written.advance(written.len());
        } else {
            client.order.fill(place, &written.take_pieces().concat(), &mut client.reply);
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, id: ClientId, now: Mono) -> Step {
        self.try_step(id, now).unwrap_or_else(|error| {
            let (mut call, modes) = self.call(id, now);
            modes.transaction.refuse(&error, &mut call);
            Step::Answered
        })
    }

    #[inline(always)]
    fn try_step(&mut self, id: ClientId, now: Mono) -> Outcome {
        let client = self.clients.get(id);
        let args = client.requests.get(client.batch.start);
        let spec = command::resolve(args)?;
        self.scratch.protocol = client.reply.protocol;
        if !client.session.login.permits(spec, args) {
            return Err(self.refusal(id, spec));
        }
        if client.modes.subscriber.is_some() || client.modes.transaction.queues(spec) {
            let (mut call, modes) = self.call(id, now);
            if let Some(outcome) = modes.subscriber.as_ref().and_then(|it| it.intercept(spec, &mut call)) {
                return outcome;
            }
            if modes.transaction.queues(spec) {
                return modes.transaction.queue(spec, &mut call);
            }
        }
        match spec.command {
            Command::Data(_) => self.route(id, spec, now),
            _ => self.step_other(id, spec, now),
        }
    }

    #[inline(never)]
    fn step_other(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Outcome {
        let client = self.clients.get(id);
        let (args, mode, reply) = (client.requests.get(client.batch.start), client.mode, &mut self.scratch);
        let local = Local { process: &self.process, map: self.shards.map(), mode };
        let is_proxy = mode == Mode::Standalone;
        let server = || Server {
            guard: &self.process.guard,
            mode,
            is_replica: false,
            has_databases: is_proxy,
            unix_time: (self.unix_time)(),
        };
        match spec.command {
            Command::Acl(command) => client.session.execute_acl(command, args, server(), reply)?,
            Command::Client(command) => return self.manage(id, command, now),
            // It is not held, because if it failed the commands after it would run one by one.
            Command::Transaction(TransactionCommand::Multi) if is_proxy => {
                return self.route_other(id, spec, now);
            }
            Command::Data(_)
            | Command::Script(_)
            | Command::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish)
            | Command::Server(ServerCommand::Wait | ServerCommand::WaitAof) => {
                return self.route(id, spec, now);
            }
            Command::Transaction(_)
            | Command::PubSub(_)
            | Command::Admin(AdminCommand::ConfigSet | AdminCommand::MemoryHotKeys)
                if is_proxy =>
            {
                return self.route(id, spec, now);
            }
            Command::Admin(_) if is_proxy && spec.fanout != Fanout::None => return self.route(id, spec, now),
            Command::Transaction(_) | Command::Admin(_) | Command::PubSub(_) => {
                return Err(needs_its_own_connection(spec));
            }
            Command::Server(ServerCommand::Info | ServerCommand::ConfigGet)
                if is_proxy && self.shards.count() > 0 =>
            {
                return self.route(id, spec, now);
            }
            // Cluster clients send these to every node, and the proxy port says that it is one.
            Command::Session(
                SessionCommand::ReadOnly | SessionCommand::ReadWrite | SessionCommand::Asking,
            ) => reply.ok(),
            Command::Session(SessionCommand::Select)
                if let (Ok(database @ 1..), Some(map), false) =
                    (parse_database(&args[1]), local.map, is_proxy) =>
            {
                return Err(map.redirect(database_slot(database), false));
            }
            Command::Session(command) => {
                client.session.execute(command, args, server(), reply)?;
                client.reply.protocol = reply.protocol;
                if command == SessionCommand::Reset {
                    self.leave_modes(id);
                }
                if command != SessionCommand::Ping {
                    self.rehome(id);
                    self.show(id);
                }
            }
            Command::Server(ServerCommand::Info) => local.info(args, Keyspace::default(), now, reply),
            Command::Server(ServerCommand::Role) => local.role(reply),
            Command::Server(ServerCommand::ConfigGet) => local.config(args, [].into_iter(), reply),
            Command::Cluster(command) => local.cluster(command, spec, args, reply)?,
        }
        Ok(Step::Answered)
    }

    #[inline]
    fn route(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Outcome {
        let client = self.clients.get(id);
        if self.shards.count() == 0 {
            if now.since(*client.held_since.get_or_insert(now)) >= HOLD_LIMIT {
                return Err(CommandError::CLUSTER_DOWN);
            }
            self.clients.remind(id);
            return Ok(Step::Stalled(Intake::Wait));
        }
        if client.mode == Mode::Cluster {
            return Err(self.redirect(id, spec, now));
        }
        if (client.is_attended | self.is_paused)
            && let Some(step) = self.regroup(id, spec, now)
        {
            return Ok(step);
        }
        if self.copies.concern(&self.clients.get(id).ways)
            && let Some(step) = self.steer(id, spec, now)
        {
            return Ok(step);
        }
        let client = self.clients.get(id);
        let args = || client.requests.get(client.batch.start);
        let patience = self.flights.1.patience(spec, client.session.database, args);
        if patience.is_some() | client.modes.loading.is_some() {
            return self.load(id, spec, patience, now);
        }
        let flight = self.flights.timeout(spec, || client.requests.get(client.batch.start));
        match spec.command {
            Command::Data(_) if flight.is_some() || client.modes.blocked.is_some() => {
                self.block(id, spec, flight, now)
            }
            Command::Data(_) if !spec.is(Flags::BLOCKING) => {
                self.forward(id, spec, now).map(|()| Step::Forwarded)
            }
            _ => self.route_other(id, spec, now),
        }
    }

    /// A `GET` that has begun to wait goes on, even if its rule has gone meanwhile.
    #[cold]
    fn block(&mut self, id: ClientId, spec: &Spec, timeout: Option<Timeout>, now: Mono) -> Outcome {
        let (mut call, modes) = self.call(id, now);
        let timeout = timeout.or(modes.blocked.as_ref().map(|blocked| blocked.timeout));
        let was_blocked = modes.waits_aside();
        let outcome =
            Blocked::step(&mut modes.blocked, spec, timeout.expect("it waits or is about to"), &mut call);
        let is_blocked = modes.waits_aside();
        if was_blocked != is_blocked {
            modes.has_read_aside = !is_blocked && spec.is(Flags::READONLY);
            self.process.roster.set_blocked(self.clients.get(id).session.id, is_blocked);
        }
        outcome
    }

    #[inline(never)]
    fn route_other(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Outcome {
        let (mut call, modes) = self.call(id, now);
        let mut gather = |question, call| gather::step(&mut modes.is_gathering, question, call);
        match spec.command {
            Command::Data(_) if let Some(timeout) = Timeout::find(spec, call.args) => {
                self.block(id, spec, Some(timeout), now)
            }
            Command::Transaction(command) => {
                modes.has_read_aside |=
                    command == TransactionCommand::Exec && modes.transaction.reads_aside();
                let outcome = modes.transaction.execute(command, spec, &mut call);
                if let Some(database) = modes.transaction.take_selected() {
                    self.clients.get(id).session.database = database;
                    self.rehome(id);
                    self.show(id);
                }
                outcome
            }
            Command::PubSub(command) if let Some((kind, is_joining)) = change_of(command) => {
                self.subscribe(id, kind, is_joining, now)
            }
            Command::Server(ServerCommand::Info) => gather(Question::Info, &mut call),
            Command::Server(ServerCommand::ConfigGet) => gather(Question::ConfigGet, &mut call),
            Command::Admin(AdminCommand::ConfigSet) => gather(Question::ConfigSet, &mut call),
            Command::Server(ServerCommand::Wait | ServerCommand::WaitAof) => self.wait(id, now),
            _ => self.forward(id, spec, now).map(|()| Step::Forwarded),
        }
    }

    fn subscribe(&mut self, id: ClientId, kind: Kind, is_joining: bool, now: Mono) -> Outcome {
        self.subscribers.insert(id);
        let (mut call, modes) = self.call(id, now);
        let subscriber = modes.subscriber.get_or_insert_default();
        let outcome = subscriber.step(kind, is_joining, &mut call);
        if !subscriber.is_waiting() {
            if subscriber.counts() == [0; 3] && subscriber.lanes().next().is_none() {
                modes.subscriber = None;
                self.subscribers.remove(&id);
            }
            self.show(id);
        }
        outcome
    }

    fn redirect(&mut self, id: ClientId, spec: &Spec, now: Mono) -> CommandError {
        if spec.keys.is_empty() {
            return needs_a_node(spec);
        }
        let client = self.clients.get(id);
        let slot = self.splitter.common_slot(spec, client.requests.get(client.batch.start));
        let may_ask = !client.session.needs_moved;
        if may_ask && let Some((slot, holder)) = slot.zip(self.holder_for(id, spec, now)) {
            return CommandError::ask(slot, holder);
        }
        slot.zip(self.shards.map())
            .map_or(CommandError::CROSS_SLOT, |(slot, map)| map.redirect(slot, may_ask))
    }

    fn wait(&mut self, id: ClientId, now: Mono) -> Outcome {
        let (client, shards) = (self.clients.get(id), &mut self.shards);
        let args = client.requests.get(client.batch.start);
        let wait = match client.wait.take() {
            None if client.is_idle() => Wait::new(args, &client.writes, shards, now),
            None => return Ok(Step::Stalled(Intake::Wait)),
            Some(wait) => {
                let Some(replies) = client.order.take_kept() else {
                    client.wait = Some(wait);
                    return Ok(Step::Stalled(Intake::SetAside));
                };
                if wait.conclude(args, &replies, &mut client.writes, shards, now, &mut self.scratch) {
                    return Ok(Step::Answered);
                }
                wait
            }
        };
        client.bytes_in_flight += wait.ask(args, id, &mut client.order, shards, now)?;
        client.wait = Some(wait);
        Ok(Step::Stalled(Intake::SetAside))
    }
}
