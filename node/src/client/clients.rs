//! The subcommands of `CLIENT` that need a node.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::answers::TrackingMode;
use seawall_wire::answers::clients::{
    Replies, Selection, Traits, parse_pause, parse_switch, parse_unblock, report_killed,
};
use seawall_wire::command;
use seawall_wire::command::table::ClientCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;
use seawall_wire::time::Mono;

use super::connection::Connection;
use super::dispatch::Outcome;
use super::run::Run;
use crate::roster::{Blocking, Card};

impl<P: Platform> Connection<P> {
    pub fn call_client(&mut self, run: &mut Run<'_, '_>, command: ClientCommand, args: Args<'_>) -> Outcome {
        use ClientCommand as C;
        let shared = &*self.worker.shared;
        match command {
            C::List => self.list(self.selected(&Selection::to_list(args)?, run.now), run.now),
            C::Info => self.list(vec![self.card.clone()], run.now),
            C::Kill => self.kill(args, run.now)?,
            C::Pause => {
                let (span, is_for_all) = parse_pause(args)?;
                shared.oversight.pause(run.now + span, is_for_all);
                self.choose_path();
                self.reply.ok();
            }
            C::Unpause => {
                shared.oversight.unpause();
                self.reply.ok();
            }
            C::Unblock => {
                let (id, times_out) = parse_unblock(args)?;
                let (card, how) =
                    (shared.roster.get(id), if times_out { Blocking::TimeOut } else { Blocking::Fail });
                self.reply.int(card.is_some_and(|card| card.unblock(how)).into());
            }
            C::Reply => self.set_replies(args, run.is_nested)?,
            C::NoEvict | C::NoTouch => {
                let flag = if command == C::NoEvict { &mut self.no_evict } else { &mut self.no_touch };
                *flag = parse_switch(args)?;
                run.db.count_reads(!self.no_touch);
                self.reply.ok();
            }
            C::Tracking => self.set_tracking(run, args)?,
            C::Caching => return self.set_caching(args),
            C::GetRedir => self.reply.int(TrackingMode::redirect_of(self.tracked().map(|it| &it.mode))),
            C::TrackingInfo => self.describe_tracking(),
        }
        self.show_profile();
        Ok(())
    }

    fn set_replies(&mut self, args: Args<'_>, is_nested: bool) -> Outcome {
        let replies = self.modes_mut().replies.changed_by(args)?;
        if is_nested && replies != Replies::On {
            return Err(CommandError::new("ERR replies cannot be turned off inside a transaction"));
        }
        self.modes_mut().replies = replies;
        if replies == Replies::On {
            self.reply.ok();
        }
        Ok(())
    }

    fn selected(&self, selection: &Selection<'_>, now: Mono) -> Vec<Arc<Card>> {
        let mut cards = self.worker.shared.roster.all();
        cards.retain(|card| {
            let profile = card.profile.lock();
            let (age, is_subscriber) = (now.since(card.connected_at), profile.subscriptions != [0; 3]);
            selection.has(Traits {
                user: profile.user(),
                id: card.id,
                address: card.address,
                age,
                is_subscriber,
            })
        });
        cards
    }

    /// The buffers of another thread's connection cannot be seen, and clients require their fields.
    fn list(&mut self, cards: Vec<Arc<Card>>, now: Mono) {
        let (mut text, config) = (String::new(), &self.worker.shared.config);
        for card in cards {
            let (profile, queued) = (card.profile.lock().clone(), card.queued.load(Relaxed));
            let mut flags = String::from(&*profile.flags);
            flags.extend((queued >= 0).then_some('x'));
            flags.extend((*card.blocking.lock() == Blocking::Waiting).then_some('b'));
            flags.extend(flags.is_empty().then_some('N'));
            let ([sub, psub, ssub], (pushes, push_bytes)) = (profile.subscriptions, card.mail_size());
            let _ = writeln!(
                text,
                "id={} addr={} laddr={} fd=-1 name={} age={} idle={} flags={flags} db={} sub={sub} psub={psub} ssub={ssub} \
                 multi={queued} watch={} qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll={pushes} \
                 omem={push_bytes} tot-mem={push_bytes} events=r cmd={} user={} redir={} resp={} lib-name={} lib-ver={}",
                card.id,
                card.address,
                config.announce,
                profile.name,
                now.since(card.connected_at).as_secs(),
                now.since(Mono(card.last_active.load(Relaxed))).as_secs(),
                profile.database,
                card.watched.load(Relaxed),
                command::all().get(card.last_command.load(Relaxed)).map_or("NULL", |spec| spec.name),
                profile.user(),
                profile.redirect.map_or(-1, |id| id as i64),
                profile.protocol as u8,
                profile.library_name,
                profile.library_version,
            );
        }
        self.reply.verbatim(text);
    }

    fn kill(&mut self, args: Args<'_>, now: Mono) -> Outcome {
        let shared = &*self.worker.shared;
        let victims = self.selected(
            &Selection::to_kill(args, self.card.id, &shared.config.announce, &shared.guard.users())?,
            now,
        );
        for card in &victims {
            if card.id == self.card.id {
                self.session.quitting = true;
            } else {
                shared.roster.dismiss(card);
            }
        }
        report_killed(args, victims.len(), &mut self.reply)
    }
}
