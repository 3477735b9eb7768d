//! A private lane while one client holds it, because the link has that client's state.
//!
//! Such a lane never carries a part over from one open link to the next. What it would have
//! repeated gets [`NOT_RUN`], and the holder decides what that means.

use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::resp::MalformedReply;
use seawall_wire::time::Mono;

use super::{Answer, Lane, Link, fail};
use crate::proxy::ClientId;

/// No client sees it.
const NOT_RUN: CommandError = CommandError::new("NOTRUN");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A client that is blocked or watches keys.
    Caller,
    Subscriber(ClientId),
}

pub fn has_not_run(reply: &[u8]) -> bool {
    reply.trim_ascii_end().strip_prefix(b"-") == Some(NOT_RUN.as_bytes())
}

impl Lane {
    /// A held lane whose link has ended stays down until it is given a part.
    pub fn is_open(&self) -> bool {
        self.link == Link::Open
    }

    pub fn is_held(&self) -> bool {
        self.holder.is_some()
    }

    pub fn is_free(&self) -> bool {
        self.holder.is_none() && self.queue.is_empty()
    }

    pub fn has_idled(&self, span: Duration, now: Mono) -> bool {
        self.is_open() && self.queue.is_empty() && now.since(self.last_progress) >= span
    }

    /// Ends the link, which makes the node forget its state, and gives up every part.
    pub fn close(&mut self, deliver: &mut impl FnMut(Answer<'_>)) {
        self.give_up(deliver);
        let redial_at = if let Link::Down { redial_at } = self.link { redial_at } else { Mono::PAST };
        self.sent = 0;
        self.restart(Link::Down { redial_at }, deliver);
    }

    pub(super) fn give_up(&mut self, deliver: &mut impl FnMut(Answer<'_>)) {
        self.queue.drain(..).for_each(|queued| fail(&queued, &NOT_RUN, deliver));
        self.requests = Default::default();
    }

    /// Like [`Lane::on_replies`] for a subscriber's link, whose parts each end in a `PING`.
    pub fn on_pushes(
        &mut self,
        bytes: &[u8],
        now: Mono,
        hear: &mut impl FnMut(&[u8]),
    ) -> Result<usize, MalformedReply> {
        self.cut(bytes, now, |lane, reply| {
            match reply[0] {
                b'>' => hear(reply),
                // The node and the map disagree, so the link starts afresh.
                b'-' => lane.on_link_lost(now, &mut |_| {}),
                _ => lane.on_reply(reply, now, &mut |_| {})?,
            }
            Ok(())
        })
    }
}
