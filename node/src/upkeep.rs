//! A worker's background work: expiry, eviction, tidying memory, and showing that it is alive.
//!
//! It goes in short steps, and the worker's connections get their turn between any two.

use std::rc::Rc;
use std::time::Duration;

use seawall_store::{Authority, Room, Sweep};
use seawall_wire::io::Platform;

use crate::worker::Worker;

const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_millis(400);
/// Returning memory to the system takes far longer than freeing it, and may need this worker's core.
const FREEING_PAUSE: Duration = Duration::from_millis(1);

pub async fn run<P: Platform>(worker: Rc<Worker<P>>) {
    let shared = &*worker.shared;
    let mut sweep = Sweep::new(worker.index, shared.config.threads);
    loop {
        let began = shared.platform.now();
        shared.clock.compare_with_wall(began, shared.platform.unix_time());
        worker.spare_input.trim();
        worker.spare_output.trim();
        worker.measure_memory(began);
        while step(&worker, &mut sweep) {
            tokio::task::yield_now().await;
        }
        // A long round earns a longer pause, which leaves most of the core to clients.
        let spent = shared.platform.now().since(began);
        let tidying = async {
            loop {
                while shared.store.tidy_step() {
                    if shared.store.is_freeing_one_value() {
                        shared.platform.sleep(FREEING_PAUSE).await;
                    } else {
                        tokio::task::yield_now().await;
                    }
                }
                worker.upkeep_wanted.notified().await;
            }
        };
        let _ = shared.platform.timeout((3 * spent).clamp(MIN_PAUSE, MAX_PAUSE), tidying).await;
    }
}

/// Returns whether there is more to do.
fn step<P: Platform>(worker: &Worker<P>, sweep: &mut Sweep) -> bool {
    let shared = &*worker.shared;
    worker.stats().heartbeat.add(1);
    let mut db = shared.store.open(worker.index);
    let (view, now) = (worker.view(), shared.platform.now());
    let lease = view
        .gate
        .lease()
        .filter(|lease| lease.admits(now, true) && !view.is_throttled && !view.gate.storage.is_loading);
    let lease = lease.filter(|_| !shared.scripts.is_busy());
    let Some(lease) = lease else { return false };
    db.act_as(Authority::Primary(lease.epoch), shared.clock.read(now));
    // Writes make their own room. This is for a lower limit, or more overhead.
    let has_more =
        sweep.step(&mut db) || db.trim_notes() || (!db.has_room() && db.make_room() == Room::Coming);
    if db.started_a_run() {
        shared.cut_soon.notify_one();
    }
    has_more
}
