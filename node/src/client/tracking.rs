//! `CLIENT TRACKING` and its companions, and the reads of a tracking connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seawall_store::Listener;
use seawall_wire::answers::TrackingMode;
use seawall_wire::command::{Command, Flags, Spec};
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::connection::Connection;
use super::dispatch::{Outcome, Request};
use super::run::{Halt, Run};
use crate::tracking::Tracker;

pub struct Tracked {
    pub tracker: Arc<Tracker>,
    pub mode: TrackingMode,
    /// How many keys the present command has had remembered.
    remembered: usize,
}

impl<P: Platform> Connection<P> {
    pub fn tracked(&self) -> Option<&Tracked> {
        self.modes.as_ref()?.tracked.as_ref()
    }

    /// Whether the keys of this command are to be remembered.
    pub(super) fn tracks(&self, spec: &Spec) -> bool {
        self.tracked().is_some_and(|it| it.mode.remembers())
            && spec.is(Flags::READONLY)
            && matches!(spec.command, Command::Data(_))
    }

    pub(super) fn call_tracked(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        let (audience, database, id) = (self.worker.shared.audience.clone(), run.db.database(), self.card.id);
        let remember = || request.key_names().for_each(|key| audience.tracking.remember(database, key, id));
        // Before the read, so that no change is missed. After it too, since a change in between forgets a
        // key that the store goes on listening to.
        remember();
        let outcome = self.call_for(Some(&(audience.clone() as Arc<dyn Listener>)), run, request);
        remember();
        self.modes_mut().tracked.iter_mut().for_each(|tracked| tracked.remembered += request.keys.len());
        outcome
    }

    /// After a request, when the store's slots can be locked again.
    pub(super) fn conclude_tracking(&mut self, run: &mut Run<'_, '_>, command: Option<Command>) {
        let keeps_exception =
            self.transaction.queued().is_some() || matches!(command, Some(Command::Client(_)));
        let Some(tracked) = &mut self.modes_mut().tracked else { return };
        tracked.mode.is_excepted &= keeps_exception;
        let (added, shared) = (std::mem::take(&mut tracked.remembered), &self.worker.shared);
        shared.audience.shed(&mut run.db, shared.settings.tracked_keys_limit(), 2 * added);
    }

    pub(super) fn set_tracking(&mut self, run: &mut Run<'_, '_>, args: Args<'_>) -> Outcome {
        let shared = self.worker.shared.clone();
        let old = self.tracked().map(|tracked| &tracked.mode);
        if let Some(mode) = TrackingMode::parse(args, old, |id| shared.roster.get(id).is_some())? {
            let tracker = Arc::new(Tracker {
                card: self.card.clone(),
                redirect: mode.redirect.and_then(|id| shared.roster.get(id)),
                no_loop: mode.no_loop,
                prefixes: mode.prefixes.clone(),
                is_redirect_broken: false.into(),
            });
            shared.audience.tracking.add(&tracker);
            shared.audience.subscribe_to(&shared.store);
            self.modes_mut().tracked = Some(Tracked { tracker, mode, remembered: 0 });
            run.db.renew_observed();
        } else {
            self.stop_tracking();
        }
        self.reply.ok();
        Ok(())
    }

    pub(super) fn stop_tracking(&mut self) {
        if let Some(tracked) = self.modes.as_mut().and_then(|modes| modes.tracked.take()) {
            let shared = &self.worker.shared;
            shared.audience.tracking.remove(&tracked.tracker);
            shared.audience.subscribe_to(&shared.store);
        }
    }

    pub(super) fn set_caching(&mut self, args: Args<'_>) -> Outcome {
        let tracked = self.modes.as_mut().and_then(|modes| modes.tracked.as_mut());
        TrackingMode::set_caching(tracked.map(|tracked| &mut tracked.mode), args).map(|()| self.reply.ok())
    }

    pub(super) fn describe_tracking(&mut self) {
        let tracked = self.modes.as_ref().and_then(|modes| modes.tracked.as_ref());
        let is_broken = tracked.is_some_and(|tracked| tracked.tracker.is_redirect_broken.load(Relaxed));
        TrackingMode::describe(tracked.map(|tracked| &tracked.mode), is_broken, &mut self.reply);
    }
}
