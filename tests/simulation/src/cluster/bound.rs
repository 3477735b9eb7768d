//! The model origin, its clients, and the check that it and the cache end up equal.

use std::rc::Rc;
use std::sync::Arc;

use parking_lot::MutexGuard;
use seawall_wire::io::Platform;
use seawall_wire::topology::ShardId;

use super::Cluster;
use crate::ms;
use crate::platform::Table;

impl Cluster {
    pub fn table(&self) -> MutexGuard<'_, Table> {
        self.world.table.lock()
    }

    /// Starts three clients that increment one key, which starts at 0.
    pub fn start_counting(&mut self, shard: ShardId, key: &str) {
        for server in self.three_servers(shard) {
            self.start_life(Rc::clone(&self.workload).count(self.client(shard, server), key.into()));
        }
    }

    /// Changes rows in the database, while two clients read their keys through the router.
    pub fn start_updating(&mut self, keys: Vec<String>) {
        self.workload.bound.read_rows.replace(keys.clone());
        for _ in 0..2 {
            self.start_life(Rc::clone(&self.workload).read_rows(self.client(0, self.router())));
        }
        let (workload, platform) = (Rc::clone(&self.workload), self.clients.platform.clone());
        let table = Arc::clone(&self.world.table);
        self.start_life(async move {
            while workload.is_running.get() {
                table.lock().increment(&keys[platform.random() as usize % keys.len()]);
                platform.sleep(ms(platform.random() % 60)).await;
            }
        });
    }

    /// From now on a node commits without checking that it is still the primary.
    pub fn omit_fence(&mut self) {
        self.world.omits_fence.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Stops the clients. The cache must then come to equal the database, with each acknowledged increment.
    pub fn check_origin(&mut self) {
        self.stop_clients();
        let bound = &self.workload.bound;
        let keys = Vec::from_iter(bound.counters.borrow().keys().chain(&*bound.read_rows.borrow()).cloned());
        for key in keys {
            self.run_until(&format!("the cache and the database agree on {key}"), |cluster| {
                let cached = cluster.send(cluster.router(), &format!("GET {key}"));
                cached == cluster.table().rows.get(&key).map_or("(nil)".into(), i64::to_string)
            });
        }
        for (key, increments) in &*self.workload.bound.counters.borrow() {
            assert!(increments.replies.len() > 20, "few increments of {key} were acknowledged");
            let stored = self.table().rows.get(key).copied().unwrap_or(0);
            increments.check(stored).unwrap_or_else(|violation| panic!("{key}: {violation}"));
        }
        assert_eq!(self.table().setbacks, 0, "an older value has overwritten a newer one");
    }
}
