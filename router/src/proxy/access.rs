//! The router's part in ACLs. It checks each request itself, before any link or copy sees it.
//!
//! Only a node can check what a script does. So a restricted user who may run scripts has a dialect
//! of its own, whose links name that user.

use seawall_wire::command::Spec;
use seawall_wire::error::CommandError;

use super::{ClientId, Proxy};

impl Proxy {
    /// Takes in a change of the users. Returns false if that has ended the client's connection.
    #[inline]
    pub(super) fn renew_login(&mut self, id: ClientId) -> bool {
        let (login, guard) = (&mut self.clients.get(id).session.login, &self.process.guard);
        if login.is_current(guard) {
            return true;
        }
        let stands = login.renew(guard);
        if stands {
            self.rehome(id)
        } else {
            self.hang_up(id)
        }
        stands
    }

    /// Reaches the clients that only listen or wait.
    pub(super) fn renew_logins(&mut self) {
        let is_behind = |client: &super::Client| {
            !client.is_gone() && !client.session.login.is_current(&self.process.guard)
        };
        let ids: Vec<_> =
            self.clients.all.iter().filter_map(|(id, client)| is_behind(client).then_some(id)).collect();
        ids.into_iter().for_each(|id| _ = self.renew_login(id));
    }

    #[cold]
    #[inline(never)]
    pub(super) fn refusal(&mut self, id: ClientId, spec: &Spec) -> CommandError {
        let client = self.clients.get(id);
        let within = if client.modes.transaction.queues(spec) { "multi" } else { "toplevel" };
        let (args, context) =
            (client.requests.get(client.batch.start), client.session.context(within, (self.unix_time)()));
        client.session.login.refusal(spec, args, &self.process.guard, context)
    }
}
