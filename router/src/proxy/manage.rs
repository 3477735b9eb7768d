//! The subcommands of `CLIENT`. They concern this router's clients, and no others.

use std::task::{Context, Poll};

use seawall_wire::answers::clients::{
    Replies, Selection, parse_pause, parse_switch, parse_unblock, report_killed,
};
use seawall_wire::answers::{Mode, TrackingMode};
use seawall_wire::command::table::ClientCommand;
use seawall_wire::time::Mono;

use super::call::{Outcome, Step};
use super::{ClientId, Proxy};
use crate::roster::{Letter, Profile};

impl Proxy {
    pub fn admit(&mut self, session_id: u64, mode: Mode) -> ClientId {
        let id = self.clients.add(session_id, mode);
        self.clients.get(id).session.address =
            self.process.roster.settle(session_id, self.mailbox.clone(), id);
        id
    }

    /// Acts on what other clients have done to this worker's. It is never ready.
    pub fn poll_letters(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Poll::Ready(Some((id, session_id, letter))) = self.letters.poll_recv(cx) {
            let client =
                self.clients.all.get_mut(id).filter(|it| it.session.id == session_id && !it.is_gone());
            let Some(client) = client else { continue };
            match letter {
                Letter::Kill => self.hang_up(id),
                Letter::Unblock { times_out } => {
                    client.modes.blocked.iter_mut().for_each(|blocked| blocked.interrupt(times_out));
                    client.flush();
                }
                Letter::Invalidate(keys) => self.invalidate(id, keys.as_deref()),
            }
        }
        Poll::Pending
    }

    pub(super) fn manage(&mut self, id: ClientId, command: ClientCommand, now: Mono) -> Outcome {
        use ClientCommand as C;
        let (client, process, reply) = (self.clients.get(id), &self.process, &mut self.scratch);
        let (args, roster, own_id) =
            (client.requests.get(client.batch.start), &process.roster, client.session.id);
        let tracking = client.modes.tracking.as_deref_mut();
        match command {
            C::List => {
                let ids = roster.select(&Selection::to_list(args)?, now);
                reply.verbatim(roster.describe(&ids, &process.announce, now));
            }
            C::Info => reply.verbatim(roster.describe(&[own_id], &process.announce, now)),
            C::Kill => {
                let victims = roster.select(
                    &Selection::to_kill(args, own_id, &process.announce, &process.guard.users())?,
                    now,
                );
                for &victim in &victims {
                    if victim == own_id {
                        client.session.quitting = true;
                    } else {
                        roster.post(victim, Letter::Kill);
                        roster.remove(victim);
                    }
                }
                report_killed(args, victims.len(), reply)?;
            }
            C::Pause => {
                let (span, is_for_all) = parse_pause(args)?;
                process.pause(now + span, is_for_all);
                self.is_paused = true;
                reply.ok();
            }
            C::Unpause => {
                process.unpause();
                reply.ok();
            }
            C::Unblock => {
                let (other, times_out) = parse_unblock(args)?;
                reply.int(
                    (roster.is_blocked(other) && roster.post(other, Letter::Unblock { times_out })).into(),
                );
            }
            C::Reply => {
                client.modes.replies = client.modes.replies.changed_by(args)?;
                client.is_attended = true;
                if client.modes.replies != Replies::On {
                    client.modes.replies = client.modes.replies.after_a_request();
                    return Ok(Step::Forwarded);
                }
                reply.ok();
            }
            // The router evicts no client.
            C::NoEvict => parse_switch(args).map(|_| reply.ok())?,
            C::NoTouch => {
                client.modes.no_touch = parse_switch(args)?;
                reply.ok();
                self.rehome(id);
            }
            // Cluster clients prepare a seed like any node, though it serves no key.
            C::Tracking if client.mode == Mode::Cluster => reply.ok(),
            C::Tracking => return self.set_tracking(id, now),
            C::Caching => {
                TrackingMode::set_caching(tracking.map(|it| &mut it.mode), args).map(|()| reply.ok())?
            }
            C::GetRedir => reply.int(TrackingMode::redirect_of(tracking.map(|it| &it.mode))),
            C::TrackingInfo => {
                let is_broken = tracking.as_ref().is_some_and(|it| it.is_redirect_broken);
                TrackingMode::describe(tracking.map(|it| &it.mode), is_broken, reply);
            }
        }
        Ok(Step::Answered)
    }

    /// Brings the client's line in `CLIENT LIST` up to date.
    pub(super) fn show(&mut self, id: ClientId) {
        let client = self.clients.get(id);
        let (session, modes) = (&client.session, &client.modes);
        let profile = Profile {
            labels: [&session.name, &session.library_name, &session.library_version].map(String::clone),
            user: Some(session.login.name().into()),
            database: session.database,
            protocol: client.reply.protocol,
            subscriptions: modes.subscriber.as_ref().map_or([0; 3], |subscriber| subscriber.counts()),
            redirect: modes.tracking.as_ref().map(|tracking| tracking.mode.redirect.unwrap_or(0)),
        };
        self.process.roster.update(session.id, profile);
    }
}
