//! Tracking's background work, on one worker. It sleeps while nobody tracks.

use std::rc::Rc;

use seawall_wire::io::Platform;
use seawall_wire::topology::ShardId;

use crate::failover::Access;
use crate::worker::Worker;

const KEYS_PER_STEP: usize = 128;

pub async fn run<P: Platform>(worker: Rc<Worker<P>>) {
    let (shared, audience) = (&*worker.shared, &worker.shared.audience);
    let tracking = &audience.tracking;
    loop {
        tracking.needs_tending.notified().await;
        let mut followed = Some(worker.view().gate.shard);
        while tracking.clients() > 0 || tracking.keys() > 0 {
            // Another node may now take writes that this one never hears of.
            let following = current_shard(&worker);
            if std::mem::replace(&mut followed, following).is_some_and(|shard| following != Some(shard)) {
                tracking.invalidate_all();
            }
            let limit = if tracking.clients() == 0 { 0 } else { shared.settings.tracked_keys_limit() };
            if tracking.readers.is_over(limit) {
                audience.shed(&mut shared.store.open(worker.index), limit, KEYS_PER_STEP);
                tokio::task::yield_now().await;
            } else {
                shared.platform.sleep(shared.tick()).await;
            }
        }
    }
}

/// The node's shard, which a standalone node lacks, for as long as it is sure to see every write.
fn current_shard<P: Platform>(worker: &Worker<P>) -> Option<Option<ShardId>> {
    let (now, gate) = (worker.shared.platform.now(), &worker.view().gate);
    let is_current = match &gate.access {
        Access::Primary(lease) => now < lease.held_until,
        Access::Replica { readable, trusted_until } => *readable && now < *trusted_until,
        Access::Spare => false,
    };
    is_current.then_some(gate.shard)
}
