//! Writes what other connections have posted. That happens only between two whole replies.

use std::collections::BTreeSet;

use bytes::Bytes;
use seawall_wire::answers::{invalidation, redirect_broken};
use seawall_wire::io::Platform;
use seawall_wire::resp::Protocol;

use super::connection::Connection;
use crate::roster::Push;

/// How much is written in one turn.
const STEP_BYTES: usize = 256 << 10;

impl<P: Platform> Connection<P> {
    /// Returns whether it took any mail. It must not be called inside a command.
    #[inline]
    pub fn deliver(&mut self) -> bool {
        self.card.has_mail() && self.deliver_step()
    }

    #[cold]
    fn deliver_step(&mut self) -> bool {
        let may_write = !(self.is_replying() || self.is_backed_up() || self.session.quitting);
        if may_write {
            let from = self.reply.out.len();
            self.write_mail(STEP_BYTES);
            self.await_all_recalls(from);
        }
        may_write
    }

    pub(super) fn write_mail(&mut self, room: usize) {
        // A router tells pushes from replies by their first byte, in either protocol.
        let protocol = self.reply.protocol;
        if self.session.is_router {
            self.reply.protocol = Protocol::Resp3;
        }
        self.renew_login();
        let mut pushes = self.card.take_mail(room).into_iter().peekable();
        while let Some(push) = pushes.next().filter(|_| !self.session.login.is_stranger()) {
            let (is_resp3, is_subscriber, is_monitor) =
                (self.reply.is_resp3(), self.is_subscriber(), self.is_monitor());
            let reply = &mut self.reply;
            match push {
                Push::Seen(line) if is_monitor => reply.out.push_shared(&line),
                Push::RedirectBroken(id) => redirect_broken(id, reply),
                Push::Seen(_) | Push::NewUsers => {}
                // It would be taken for a reply.
                _ if !is_resp3 && !is_subscriber => {}
                Push::Message(message, pattern) => {
                    reply.push(3 + usize::from(pattern.is_some()));
                    reply.bulk(match pattern {
                        Some(_) => "pmessage",
                        None if message.is_sharded => "smessage",
                        None => "message",
                    });
                    for part in pattern.iter().chain([&message.channel, &message.payload]) {
                        reply.bulk_with(part.len(), |out| out.push_shared(part));
                    }
                }
                Push::Invalidate { key, is_broadcast } => {
                    let mut keys = BTreeSet::<Bytes>::from([key]);
                    let joins = |next: &Push| {
                        is_broadcast && matches!(next, Push::Invalidate { is_broadcast: true, .. })
                    };
                    while let Some(Push::Invalidate { key, .. }) = pushes.next_if(joins) {
                        keys.insert(key);
                    }
                    invalidation(reply).bulks(keys);
                }
                Push::InvalidateAll => invalidation(reply).null(),
                Push::NewMap => self.end_lost_subscriptions(),
            }
        }
        self.reply.protocol = protocol;
    }
}
