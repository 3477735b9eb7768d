//! A connection's part in ACLs: refusals, and changes to its user.

use std::sync::Arc;

use seawall_wire::acl::Login;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;

use super::connection::Connection;
use super::dispatch::Request;
use crate::roster::Push;
use crate::shared::Shared;

/// Has every connection look at its user after a change, even one that only listens or waits.
pub async fn announce_changes<P: Platform>(shared: Arc<Shared<P>>) {
    let mut changes = shared.guard.changes();
    while changes.changed().await.is_ok() {
        for card in shared.roster.all() {
            card.post(Push::NewUsers);
            tokio::task::consume_budget().await;
        }
    }
}

impl<P: Platform> Connection<P> {
    /// Has the connection close if its user has lost its standing.
    #[inline]
    pub(super) fn renew_login(&mut self) {
        let guard = &self.worker.shared.guard;
        if !self.session.login.is_current(guard) {
            self.session.quitting |= !self.session.login.renew(guard);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn refusal(&self, login: &Login, Request { spec, args, .. }: Request<'_>) -> CommandError {
        let (shared, is_queued) = (&*self.worker.shared, self.transaction.queues(spec));
        let within = if self.is_in_script {
            "lua"
        } else if is_queued {
            "multi"
        } else {
            "toplevel"
        };
        login.refusal(spec, args, &shared.guard, self.session.context(within, shared.platform.unix_time()))
    }
}
