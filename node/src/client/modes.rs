//! The state that few connections have. It is boxed, and without it a connection takes the quick path.

use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::answers::clients::Replies;
use seawall_wire::command::Flags;
use seawall_wire::io::Platform;

use super::attend::Unfinished;
use super::connection::Connection;
use super::pubsub::Subscriptions;
use super::tracking::Tracked;
use crate::roster::Profile;

#[derive(Default)]
pub struct Modes {
    pub subscriptions: Subscriptions,
    pub tracked: Option<Tracked>,
    pub replies: Replies,
    pub is_monitor: bool,
    pub unfinished: Option<Unfinished>,
}

impl<P: Platform> Connection<P> {
    pub fn modes_mut(&mut self) -> &mut Modes {
        self.unattended = Flags::empty();
        self.modes.get_or_insert_default()
    }

    pub fn drop_unused_modes(&mut self) {
        self.modes.take_if(|modes| {
            let Modes { subscriptions, tracked, replies, is_monitor, unfinished } = &**modes;
            subscriptions.is_empty()
                && tracked.is_none()
                && *replies == Replies::On
                && !is_monitor
                && unfinished.is_none()
        });
    }

    /// For `RESET`, and for a connection that closes.
    pub fn leave_modes(&mut self) {
        (self.no_evict, self.no_touch) = (false, false);
        if self.modes.is_some() {
            self.end_subscriptions();
            self.stop_tracking();
            self.worker.shared.oversight.set_monitor(&self.card, false);
            self.modes = None;
        }
    }

    pub fn is_silent(&self) -> bool {
        self.modes.as_ref().is_some_and(|modes| modes.replies != Replies::On)
    }

    pub fn is_monitor(&self) -> bool {
        self.modes.as_ref().is_some_and(|modes| modes.is_monitor)
    }

    pub fn is_subscriber(&self) -> bool {
        self.modes.as_ref().is_some_and(|modes| !modes.subscriptions.is_empty())
    }

    /// Brings the card up to date.
    pub fn show_profile(&self) {
        let (session, tracker) = (&self.session, self.tracked().map(|tracked| &tracked.tracker));
        let flags = [
            ('O', self.is_monitor()),
            ('P', self.is_subscriber()),
            ('t', tracker.is_some()),
            ('B', tracker.is_some_and(|tracker| !tracker.prefixes.is_empty())),
            ('r', session.read_only),
            ('e', self.no_evict),
            ('T', self.no_touch),
        ];
        *self.card.profile.lock() = Profile {
            name: session.name[..].into(),
            user: Some(session.login.name().into()),
            library_name: session.library_name[..].into(),
            library_version: session.library_version[..].into(),
            database: session.database,
            protocol: self.reply.protocol,
            flags: flags.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)).collect(),
            subscriptions: self.modes.as_ref().map_or([0; 3], |modes| modes.subscriptions.counts()),
            redirect: self.tracked().map(|tracked| tracked.mode.redirect.unwrap_or(0)),
        };
    }

    pub fn show_transaction(&self) {
        self.card.queued.store(self.transaction.queued().map_or(-1, |count| count as isize), Relaxed);
        self.card.watched.store(self.transaction.watched(), Relaxed);
    }
}
