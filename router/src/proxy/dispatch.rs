//! Decides what becomes of each request, by its row in the command table.

use bytes::Buf;
use seawall_wire::answers::{Mode, Server};
use seawall_wire::command::table::{ClientCommand, PubSubCommand, ServerCommand};
use seawall_wire::command::{self, Command, Fanout, Flags, Merge, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use super::lane::{Part, Ticket};
use super::local::{Local, needs_a_node, needs_its_own_connection};
use super::merge::Combine;
use super::order::Place;
use super::split::{Cursor, write_with};
use super::wait::Wait;
use super::{ClientId, HOLD_LIMIT, Intake, Proxy};

/// A client's limits are checked between batches of this many requests.
pub(super) const BATCH: usize = 128;

enum Step {
    Forwarded,
    /// The reply is in the scratch buffer.
    Answered,
    /// The request is to be looked at again when the client is next signalled.
    Stalled(Intake),
}

impl Proxy {
    /// Serves as much of a client's input as may be served now.
    pub fn serve(&mut self, id: ClientId, now: Mono) -> Intake {
        let intake = self.serve_batches(id, now);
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
                match client.requests.next_batch(BATCH) {
                    Ok(0) => {
                        client.held_since = None;
                        return Intake::Read;
                    }
                    Ok(count) => client.batch = 0..count,
                    Err(error) => {
                        client.session.quitting = true;
                        self.scratch.error(&error.into());
                        self.answer(id);
                        continue;
                    }
                }
            }
            match self.step(id, now) {
                Ok(Step::Forwarded) => {}
                Ok(Step::Answered) => self.answer(id),
                Ok(Step::Stalled(intake)) => return intake,
                Err(error) => {
                    self.scratch.error(&error);
                    self.answer(id);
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

    #[inline]
    fn step(&mut self, id: ClientId, now: Mono) -> Result<Step, CommandError> {
        let client = self.clients.get(id);
        let args = client.requests.get(client.batch.start);
        let spec = command::resolve(args)?;
        let (mode, reply) = (client.mode, &mut self.scratch);
        let local = Local { process: &self.process, map: self.shards.map(), mode };
        reply.protocol = client.reply.protocol;
        match spec.command {
            // Cluster clients prepare a seed like any node. It serves no key, so these have nothing to do.
            Command::Client(ClientCommand::Tracking | ClientCommand::NoEvict | ClientCommand::NoTouch)
                if mode == Mode::Cluster =>
            {
                reply.ok()
            }
            Command::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish) => {
                return self.route(id, spec, now);
            }
            Command::Transaction(_) | Command::Admin(_) | Command::Client(_) | Command::PubSub(_) => {
                return Err(needs_its_own_connection(spec));
            }
            Command::Data(_) if spec.is(Flags::BLOCKING) && mode == Mode::Standalone => {
                return Err(needs_its_own_connection(spec));
            }
            Command::Data(_)
            | Command::Script(_)
            | Command::Server(ServerCommand::Wait | ServerCommand::WaitAof) => {
                return self.route(id, spec, now);
            }
            Command::Session(command) => {
                let server =
                    Server { mode, is_replica: false, has_databases: false, unix_time: (self.unix_time)() };
                client.session.execute(command, args, server, reply)?;
                client.reply.protocol = reply.protocol;
            }
            Command::Server(ServerCommand::Info) => local.info(args, now, reply),
            Command::Server(ServerCommand::Role) => local.role(reply),
            Command::Server(ServerCommand::ConfigGet) => local.config(args, reply),
            Command::Cluster(command) => local.cluster(command, spec, args, reply)?,
        }
        Ok(Step::Answered)
    }

    #[inline]
    fn route(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Result<Step, CommandError> {
        let client = self.clients.get(id);
        if self.shards.count() == 0 {
            if now.since(*client.held_since.get_or_insert(now)) >= HOLD_LIMIT {
                return Err(CommandError::CLUSTER_DOWN);
            }
            self.clients.remind(id);
            return Ok(Step::Stalled(Intake::Wait));
        }
        if client.mode == Mode::Cluster {
            return Err(self.redirect(id, spec));
        }
        // Parts in different lanes could overtake each other.
        if client.lane_protocol != client.reply.protocol {
            if !client.is_idle() {
                return Ok(Step::Stalled(Intake::Wait));
            }
            client.lane_protocol = client.reply.protocol;
        }
        match spec.fanout {
            Fanout::Shards(Merge::Min) if spec.is(Flags::BLOCKING) => self.wait(id, now),
            _ => self.forward(id, spec, now).map(|()| Step::Forwarded),
        }
    }

    fn redirect(&mut self, id: ClientId, spec: &Spec) -> CommandError {
        if spec.keys.is_empty() {
            return needs_a_node(spec);
        }
        let client = self.clients.get(id);
        let slot = self.splitter.common_slot(spec, client.requests.get(client.batch.start));
        slot.zip(self.shards.map()).map_or(CommandError::CROSS_SLOT, |(slot, map)| map.redirect(slot))
    }

    #[inline]
    fn forward(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Result<(), CommandError> {
        let (client, shards) = (self.clients.get(id), &mut self.shards);
        let (requests, order, protocol) = (&client.requests, &mut client.order, client.lane_protocol);
        let (args, is_write) =
            (requests.get(client.batch.start), spec.is(Flags::WRITE | Flags::MAY_WRITE | Flags::PUBSUB));
        let whole = |out: &mut Reply| match requests.raw(client.batch.start) {
            Some(raw) => out.out.push(raw),
            None => out.bulks(args.iter()),
        };
        let part = |place: Place, slot: Option<Slot>| Part {
            ticket: Ticket { client: id as u32, place },
            slot,
            is_write,
            since: now,
        };
        let queued = &mut client.bytes_in_flight;
        match spec.fanout {
            Fanout::None | Fanout::Keys(_) if let Some(slot) = self.splitter.common_slot(spec, args) => {
                let lane = shards.shared_lane(shards.owner(slot), protocol);
                *queued += lane.push(part(order.reserve(1, Combine::Whole), Some(slot)), whole);
            }
            Fanout::None => return Err(CommandError::CROSS_SLOT),
            Fanout::Keys(how) => {
                let split = self.splitter.split(spec, args)?;
                let first = match how {
                    Merge::Join => order.reserve(split.key_count(), Combine::Elements),
                    _ => order.reserve(split.parts().count(), Combine::Merged { how, is_write }),
                };
                for (mut offset, keys) in (0..).zip(split.parts()) {
                    if how == Merge::Join {
                        offset = keys[0].rank;
                        for pair in keys.windows(2) {
                            order.chain(first.wrapping_add(pair[0].rank), first.wrapping_add(pair[1].rank));
                        }
                    }
                    let (place, slot) = (first.wrapping_add(offset), keys[0].slot);
                    let lane = shards.shared_lane(shards.owner(slot), protocol);
                    *queued += lane.push(part(place, Some(slot)), |out| split.write(keys, out));
                }
            }
            Fanout::Shards(how) => {
                let first = order.reserve(shards.count().into(), Combine::Merged { how, is_write });
                for shard in 0..shards.count() {
                    let place = first.wrapping_add(shard.into());
                    *queued += shards.shared_lane(shard, protocol).push(part(place, None), whole);
                }
            }
            Fanout::Cursor => {
                let last = shards.count() - 1;
                let Cursor { shard, within } = Cursor::parse(&args[1], last)?;
                let place = order.reserve(1, Combine::Step { shard, is_last_shard: shard == last });
                let step = |out: &mut Reply| write_with(args, 1, within.to_string().as_bytes(), out);
                *queued += shards.shared_lane(shard, protocol).push(part(place, None), step);
            }
        }
        Ok(())
    }

    fn wait(&mut self, id: ClientId, now: Mono) -> Result<Step, CommandError> {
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
        client.bytes_in_flight += wait.ask(args, id as u32, &mut client.order, shards, now)?;
        client.wait = Some(wait);
        Ok(Step::Stalled(Intake::SetAside))
    }
}
