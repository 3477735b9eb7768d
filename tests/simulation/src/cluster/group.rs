//! What an operator does to the sentinel group.

use seawall_sentinel::admin::{self, Regroup, Request, rebuild};
use seawall_wire::address::Name;
use seawall_wire::io::Dialer;

use super::roles::Role;
use super::{CLIENTS, Cluster};
use crate::platform::Machine;

impl Cluster {
    /// Starts a sentinel on a new machine. Only processes that start later have it among their flags.
    pub fn start_new_sentinel(&mut self) -> Machine {
        let machine = self.add_machine(Role::Sentinel, false);
        self.start(machine);
        machine
    }

    /// `seawall cluster add-sentinel`, `remove-sentinel` or, with both, `replace-sentinel`, up to the
    /// point where the sentinels have taken it on.
    #[track_caller]
    pub fn regroup(&mut self, add: Option<Machine>, remove: Option<Machine>) -> Result<(), String> {
        let [add, remove] = [add, remove].map(|machine| Some(self.host(machine?).dns_address()));
        let request = Regroup { add, remove: remove.as_ref().map(Name::from), dry_run: false };
        let asked = self.ask_sentinels(Request::Regroup(request));
        self.wait_for(&asked)
    }

    pub fn is_in_group(&self, sentinel: Machine) -> bool {
        self.topology().sentinels.addresses.contains(&self.host(sentinel).dns_address())
    }

    /// Stops a machine for good, and takes it out of the flags of processes that start later.
    pub fn retire(&mut self, machine: Machine) {
        self.kill(machine);
        self.host_mut(machine).is_stranger = true;
    }

    /// The sentinels come back with empty disks, and form a group that waits for [`Cluster::rebuild`].
    pub fn lose_the_group(&mut self) {
        let sentinels = self.sentinels();
        sentinels.iter().for_each(|sentinel| self.kill(*sentinel));
        // What they last sent still arrives, because the checkers take every commit to have been heard.
        self.run_for(self.shape.tick * 4);
        sentinels.iter().for_each(|sentinel| self.lose_disk(*sentinel));
        self.watch.awaits_rebuild = true;
        sentinels.into_iter().for_each(|sentinel| self.start(sentinel));
        self.run_until("a new group leads", |it| it.leader().is_some());
    }

    /// `seawall cluster rebuild`.
    #[track_caller]
    pub fn rebuild(&mut self, from: Machine, without: &[Machine]) -> Result<(), String> {
        let members = self.topology().members.iter();
        let stopped =
            members.filter(|(_, it)| without.contains(&self.life_of(it.incarnation).process.machine));
        let without: Vec<_> = stopped.map(|(name, _)| name.clone()).collect();
        self.note(format!("an operator rebuilds from {} without {without:?}", self.name(from)));
        let (dialer, sentinels) = (Dialer::new(self.clients.platform.clone()), self.sentinels_of(CLIENTS));
        let from = self.host(from).dns_address();
        let asked = self.clients.begin(async move {
            let found = rebuild::gather(&dialer, &from, &without).await.map_err(|error| error.to_string())?;
            let restored = admin::request(&dialer, &sentinels, Request::Restore(found.copy)).await;
            restored.map(drop).map_err(|error| error.to_string())
        });
        self.wait_for(&asked)
    }
}
