//! The slower path of a request: for a client that is in some mode, or a router that is paused.

use seawall_wire::answers::clients::Replies;
use seawall_wire::command::table::{ClientCommand, TransactionCommand};
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::time::Mono;

use super::call::Step;
use super::forward::is_within_a_database;
use super::{ClientId, Dialect, GroupId, Intake, Proxy, Shards};

const EXEC: Command = Command::Transaction(TransactionCommand::Exec);

impl Proxy {
    /// Call it when the client's dialect may have changed. Its next request then waits for those in flight.
    pub(super) fn rehome(&mut self, id: ClientId) {
        let client = self.clients.get(id);
        let dialect = client.dialect();
        if *self.shards.dialect(client.home) != dialect {
            if self.shards.leave(client.home) {
                client.modes.tracking.iter_mut().for_each(|tracking| tracking.invalidate_all());
            }
            (client.home, client.is_attended) = (self.shards.group(dialect), true);
        }
    }

    /// [`Proxy::step`], with `CLIENT REPLY` and `CLIENT CACHING`.
    #[inline(never)]
    pub(super) fn step_attended(&mut self, id: ClientId, now: Mono) -> Step {
        let client = self.clients.get(id);
        let command = command::resolve(client.requests.get(client.batch.start)).ok().map(|spec| spec.command);
        let (places, was_silent) = (client.order.len(), client.modes.replies != Replies::On);
        let step = self.step(id, now);
        if matches!(step, Step::Stalled(_) | Step::Later(_)) {
            return step;
        }
        let client = self.clients.get(id);
        let modes = &mut client.modes;
        // To Redis the confirmations of subscriptions are pushes, which are never silenced.
        let is_silent = was_silent && modes.replies != Replies::On && modes.subscriber.is_none();
        if command != Some(Command::Client(ClientCommand::Reply)) {
            modes.replies = modes.replies.after_a_request();
        }
        if let Some(tracking) = &mut modes.tracking {
            tracking.mode.is_excepted &=
                modes.transaction.is_open() || matches!(command, Some(Command::Client(_)));
            if std::mem::take(&mut modes.has_read_aside) {
                tracking.invalidate_all();
            }
        }
        client.is_attended = modes.replies != Replies::On
            || modes.tracking.is_some()
            || client.session.database != 0
            || client.group != client.home;
        if !is_silent {
            return step;
        }
        client.order.mute_after(places);
        self.scratch.out.truncate(0);
        Step::Forwarded
    }

    /// Puts the client into the group that a request for the nodes needs, unless that has to wait.
    #[inline(never)]
    pub(super) fn regroup(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Option<Step> {
        let client = self.clients.get(id);
        let is_write = spec.is(Flags::WRITE | Flags::MAY_WRITE | Flags::PUBSUB)
            || spec.command == EXEC && client.modes.transaction.is_write();
        if self.process.is_paused(now, is_write)
            && !matches!(spec.command, Command::Transaction(TransactionCommand::Multi))
        {
            return Some(Step::Later(Intake::SetAside));
        }
        let group = self.group_for(id, spec, is_write);
        let client = self.clients.get(id);
        // Parts in different lanes could overtake each other.
        if group != client.group && !client.is_idle() {
            return Some(Step::Stalled(Intake::Wait));
        }
        client.group = group;
        None
    }

    fn group_for(&mut self, id: ClientId, spec: &Spec, is_write: bool) -> GroupId {
        let client = self.clients.get(id);
        if client.session.database != 0 && !is_within_a_database(spec) {
            return Shards::plain_group(client.reply.protocol);
        }
        let is_opted_out = (client.modes.tracking.as_ref()).is_some_and(|it| {
            !it.mode.is_broadcast() && !it.mode.remembers() && !is_write && spec.uses_data()
        });
        if is_opted_out {
            self.shards.group(Dialect { tracker: None, ..client.dialect() })
        } else {
            client.home
        }
    }
}
