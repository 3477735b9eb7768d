//! The clients of fill leases and locks, and the operator's rules.

use std::rc::Rc;

use seawall_sentinel::admin::Request;
use seawall_wire::topology::ShardId;
use seawall_wire::topology::rules::{Rule, Terms};

use super::Cluster;
use crate::check;
use crate::client::Filling;

impl Cluster {
    /// Starts a writer and three readers of one row. With a router, one reader goes through it.
    pub fn start_cache_aside(&mut self, shard: ShardId, filling: Filling) {
        let key = self.key(shard, "row");
        let writer = Rc::clone(&self.workload).update(self.client(shard, self.primary(shard)), key.clone());
        self.start_life(writer);
        for server in self.three_servers(shard) {
            self.start_life(Rc::clone(&self.workload).read_through(
                self.client(shard, server),
                key.clone(),
                filling,
            ));
        }
    }

    /// Likewise three who compete for one lock.
    pub fn start_lock_holders(&mut self, shard: ShardId) {
        for (name, server) in self.three_servers(shard).into_iter().enumerate() {
            let (client, key) = (self.client(shard, server), self.key(shard, "fence"));
            self.start_life(Rc::clone(&self.workload).take_turns(client, key, name));
        }
    }

    /// Stops the clients, and takes their reads off the record. Returns how many were stale, and how many there were.
    pub fn take_stale_hits(&mut self) -> (usize, usize) {
        self.stop_clients();
        let (hits, deletes) =
            (self.workload.guarded.hits.take(), self.workload.guarded.invalidations.borrow());
        (check::stale_hits(&hits, &deletes).count(), hits.len())
    }

    /// `seawall rules apply`, with one rule.
    #[track_caller]
    pub fn apply_rule(&mut self, pattern: &str, terms: Terms) -> Result<(), String> {
        self.apply_rules(vec![Rule::new(pattern, terms)])
    }

    pub fn apply_rules(&mut self, rules: Vec<Rule>) -> Result<(), String> {
        let asked = self.ask_sentinels(Request::Rules(rules));
        let outcome = self.wait_for(&asked);
        self.run_for(self.shape.failover_timeout / 10);
        outcome
    }

    pub(super) fn collect_guarded(&mut self) {
        let (guarded, history) = (&self.workload.guarded, &mut self.history);
        (history.hits, history.invalidations) = (guarded.hits.take(), guarded.invalidations.take());
        history.holds = guarded.holds.take();
        self.tally.add("reads of filled values", history.hits.len());
        self.tally.add("locks held with a token", history.holds.len());
    }

    pub(super) fn three_servers(&self, shard: ShardId) -> [crate::Machine; 3] {
        let primary = self.primary(shard);
        [primary, primary, if self.shape.router { self.router() } else { primary }]
    }

    pub(super) fn start_life(&mut self, life: impl Future<Output = ()> + 'static) {
        self.workload.is_running.set(true);
        self.running_clients.push(self.clients.begin(life));
    }
}
