//! The pub/sub commands.

use std::collections::BTreeSet;

use bytes::Bytes;
use seawall_wire::command::table::PubSubCommand;
use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::connection::Connection;
use super::dispatch::{Outcome, Request};
use super::run::{Halt, Run};
use super::transaction::weigh;
use crate::pubsub::{Kind, Message};
use crate::roster::Push;

const MAX_BYTES: usize = 256 << 20;
const NAME_OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
pub struct Subscriptions {
    /// By kind.
    names: [BTreeSet<Bytes>; 3],
    bytes: usize,
}

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.counts() == [0; 3]
    }

    pub fn counts(&self) -> [usize; 3] {
        self.names.each_ref().map(BTreeSet::len)
    }
}

impl<P: Platform> Connection<P> {
    pub fn call_pubsub(
        &mut self,
        run: &Run<'_, '_>,
        command: PubSubCommand,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        use PubSubCommand as C;
        let args = request.args;
        let kind = match command {
            C::Subscribe | C::Unsubscribe | C::Publish | C::Channels | C::NumSub => Kind::Plain,
            C::PSubscribe | C::PUnsubscribe | C::NumPat => Kind::Pattern,
            C::SSubscribe | C::SUnsubscribe | C::SPublish | C::ShardChannels | C::ShardNumSub => {
                Kind::Sharded
            }
        };
        let (channels, reply) = (&self.worker.shared.audience.channels, &mut self.reply);
        match command {
            C::SSubscribe if run.is_nested => {
                return Ok(Err(CommandError::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")));
            }
            C::Subscribe | C::PSubscribe | C::SSubscribe => return Ok(self.subscribe(kind, args.from(1))),
            C::Unsubscribe | C::PUnsubscribe | C::SUnsubscribe => {
                let mut names: Vec<_> = args.from(1).iter().map(Bytes::copy_from_slice).collect();
                if names.is_empty() {
                    names.extend(self.modes_mut().subscriptions.names[kind as usize].iter().cloned());
                }
                self.unsubscribe(kind, &names, !run.is_nested);
            }
            C::Publish | C::SPublish => self.publish(run, request)?,
            C::Channels | C::ShardChannels if args.len() > 3 => {
                return Ok(Err(CommandError::subcommand_syntax(args)));
            }
            C::Channels | C::ShardChannels => {
                if let Some(Err(error)) = args.get(2).map(glob::check) {
                    return Ok(Err(error));
                }
                let mut names = channels.names(kind);
                names.retain(|name| args.get(2).is_none_or(|pattern| glob::matches(pattern, name)));
                reply.bulks(names);
            }
            C::NumSub | C::ShardNumSub => {
                reply.array(2 * (args.len() - 2));
                for name in args.from(2).iter() {
                    reply.bulk(name);
                    reply.count(channels.subscribers(kind, name));
                }
            }
            C::NumPat => reply.count(channels.count(kind)),
        }
        Ok(Ok(()))
    }

    /// Replies with the number of subscribers on this node, as a node of Redis Cluster does.
    fn publish(&mut self, run: &Run<'_, '_>, Request { args, keys, .. }: Request<'_>) -> Result<(), Halt> {
        let may_wait = run.view.map.is_some() && !run.is_nested;
        if may_wait && self.worker.shared.outbox.is_crowded() && !self.has_waited_out(run.now) {
            return Err(Halt::Held);
        }
        self.held_since = None;
        let (shared, message) = (&*self.worker.shared, Message::new(!keys.is_empty(), &args[1], &args[2]));
        if let Some(map) = &run.view.map {
            let shard = keys.first().map(|key| map.owner(key.slot));
            let others = map.topology().members.iter().filter(|(name, member)| {
                **name != shared.identity.name && shard.is_none_or(|shard| member.shard == shard)
            });
            shared.outbox.send(&message, others.map(|(name, _)| name));
        }
        self.reply.count(shared.audience.channels.deliver(&message));
        Ok(())
    }

    fn subscribe(&mut self, kind: Kind, names: Args<'_>) -> Outcome {
        if kind == Kind::Pattern {
            names.iter().try_for_each(glob::check)?;
        }
        if self.modes_mut().subscriptions.bytes + weigh(names) + names.len() * NAME_OVERHEAD_BYTES > MAX_BYTES
        {
            return Err(CommandError::new("ERR a connection's subscriptions cannot exceed 256 MiB"));
        }
        for name in names.iter().map(Bytes::copy_from_slice) {
            let subscriptions = &mut self.modes_mut().subscriptions;
            if subscriptions.names[kind as usize].insert(name.clone()) {
                subscriptions.bytes += name.len() + NAME_OVERHEAD_BYTES;
                self.worker.shared.audience.channels.subscribe(kind, name.clone(), &self.card);
            }
            self.confirm(kind, "subscribe", Some(&name));
        }
        // A map that came after the command was admitted may have been announced before it subscribed.
        if kind == Kind::Sharded && self.worker.shared.view.borrow().has_lost(&names[0]) {
            self.card.post(Push::NewMap);
        }
        self.show_profile();
        Ok(())
    }

    /// With `may_deliver`, the messages that were published in time still come, before the confirmation.
    fn unsubscribe(&mut self, kind: Kind, names: &[Bytes], may_deliver: bool) {
        names
            .iter()
            .for_each(|name| self.worker.shared.audience.channels.unsubscribe(kind, name, self.card.id));
        if may_deliver {
            self.write_mail(usize::MAX);
        }
        for name in names {
            let subscriptions = &mut self.modes_mut().subscriptions;
            if subscriptions.names[kind as usize].remove(name) {
                subscriptions.bytes -= name.len() + NAME_OVERHEAD_BYTES;
            }
            self.confirm(kind, "unsubscribe", Some(name));
        }
        if names.is_empty() {
            self.confirm(kind, "unsubscribe", None);
        }
        self.show_profile();
    }

    fn confirm(&mut self, kind: Kind, verb: &str, name: Option<&Bytes>) {
        let [plain, patterns, sharded] = self.modes_mut().subscriptions.counts();
        self.reply.push(3);
        self.reply.bulk([["", "p", "s"][kind as usize], verb].concat());
        self.reply.bulk_or_null(name);
        self.reply.count(if kind == Kind::Sharded { sharded } else { plain + patterns });
    }

    pub(super) fn end_lost_subscriptions(&mut self) {
        let view = self.worker.shared.view.borrow().clone();
        let sharded = self.modes.iter().flat_map(|modes| &modes.subscriptions.names[Kind::Sharded as usize]);
        let lost: Vec<_> = sharded.filter(|name| view.has_lost(name)).cloned().collect();
        if !lost.is_empty() {
            self.unsubscribe(Kind::Sharded, &lost, false);
        }
    }

    /// Without confirmations.
    pub(super) fn end_subscriptions(&mut self) {
        let subscriptions = std::mem::take(&mut self.modes_mut().subscriptions);
        for (kind, names) in Kind::ALL.into_iter().zip(subscriptions.names) {
            names
                .iter()
                .for_each(|name| self.worker.shared.audience.channels.unsubscribe(kind, name, self.card.id));
        }
    }
}
