//! When a new file is started, and the copy stream that fills it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_store::log::Copier;
use seawall_wire::io::Platform;
use seawall_wire::time::Mono;
use tokio::sync::Semaphore;

use super::Keeping;
use super::recorder::{Recorder, Stage};
use crate::replication::Appliers;

/// A file is rewritten once it is this many times the size of the data, and `MIN_GARBAGE_BYTES` more.
const GROWTH: u64 = 3;
const MIN_GARBAGE_BYTES: u64 = 64 << 20;
/// What a key takes in a file beyond what it takes in memory, at most.
const KEY_OVERHEAD_BYTES: u64 = 16;
/// How many of the copier's steps may wait for the writer.
const STEPS_AHEAD: usize = 16;
const RECHECK: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub async fn keep_taking_snapshots<P: Platform>(recorder: &Recorder<P>, appliers: &Appliers) -> ! {
    let shared = &*recorder.shared;
    let (platform, disk) = (&shared.platform, &shared.disk);
    let mut not_before = match shared.config.keeping {
        Keeping::Nothing => Mono::NEVER,
        Keeping::Log(_) => Mono::PAST,
        Keeping::Snapshots(interval) => platform.now() + interval,
    };
    if not_before == Mono::NEVER {
        std::future::pending::<!>().await;
    }
    loop {
        let _ = platform.timeout(RECHECK, disk.save_wanted.notified()).await;
        let began = platform.now();
        if (disk.is_saving() || began >= not_before && is_due(recorder))
            && let Some(outcome) = take_snapshot(recorder, appliers).await
        {
            let rest = match shared.config.keeping {
                _ if outcome.is_err() => RETRY_PAUSE,
                Keeping::Snapshots(interval) => interval,
                _ => Duration::ZERO,
            };
            not_before = platform.now() + rest.max(platform.now().since(began));
        }
    }
}

fn is_due<P: Platform>(recorder: &Recorder<P>) -> bool {
    let (shared, totals) = (&*recorder.shared, recorder.shared.store.totals());
    let live = totals.bytes.max(0) as u64 + totals.keys.max(0) as u64 * KEY_OVERHEAD_BYTES;
    let is_wasteful = shared.disk.status.borrow().file_bytes > GROWTH * live + MIN_GARBAGE_BYTES;
    // A snapshot would make a large value that is being imported go into the log in one step.
    let is_importing = shared.inspect(|agent| agent.passage(false).is_some());
    shared.view.borrow().gate.storage.is_broken
        || !is_importing && (is_wasteful || !shared.config.keeping.has_log())
}

/// Returns `None` if the node's copy is not whole, or was dropped meanwhile.
pub async fn take_snapshot<P: Platform>(
    recorder: &Recorder<P>,
    appliers: &Appliers,
) -> Option<Result<(), String>> {
    let shared = &*recorder.shared;
    let (disk, store, request) = (&shared.disk, &shared.store, shared.disk.saves_requested.load(Relaxed));
    appliers.drain().await;
    let is_syncing = matches!(recorder.stage.get(), Stage::Syncing { .. });
    let has_no_shard = shared.is_clustered() && recorder.origin().is_none();
    if is_syncing || has_no_shard || store.has_values_in_transit() {
        return None;
    }
    disk.status.send_modify(|status| status.is_saving = true);
    let began = shared.platform.now();
    let outcome = copy(recorder, appliers).await;
    if !shared.is_clustered() {
        store.lanes().set_logging(shared.config.keeping.has_log());
    }
    disk.status.send_modify(|status| {
        status.is_saving = false;
        status.saves_served = if outcome.is_some() { request } else { status.saves_served };
    });
    shared.wake_held();
    if outcome == Some(Ok(())) {
        let (bytes, took) = (disk.status.borrow().file_bytes, shared.platform.now().since(began));
        tracing::info!(bytes, ?took, "wrote a snapshot");
    }
    outcome
}

async fn copy<P: Platform>(recorder: &Recorder<P>, appliers: &Appliers) -> Option<Result<(), String>> {
    let shared = &*recorder.shared;
    if recorder.is_leading.get() {
        shared.store.lanes().set_logging(true);
        shared.store.lanes().fence();
    }
    recorder.begin_file();
    recorder.copied.take();
    recorder.stage.set(Stage::Snapshot { is_read: false });
    let (attempt, mut statuses) = (recorder.attempt.get(), shared.disk.status.subscribe());
    let (mut copier, room) = (Copier::for_disk(&shared.store), Arc::new(Semaphore::new(STEPS_AHEAD)));
    let has_failed = || shared.disk.status.borrow().ended_attempt == attempt;
    while !copier.is_done() && !has_failed() {
        let room = room.clone().acquire_owned().await.expect("the semaphore is never closed");
        appliers.drain().await;
        (recorder.attempt.get() == attempt).then_some(())?;
        recorder.copied.borrow_mut().push((copier.step(&shared.store), room));
        recorder.stage.set(Stage::Snapshot { is_read: copier.is_done() || has_failed() });
        if recorder.is_leading.get() {
            shared.cut_now.notify_one();
        } else {
            recorder.flush_copied();
        }
        tokio::task::yield_now().await;
    }
    // The copier stays until the file is whole, since the log must not rely on keys that it lacks.
    while shared
        .platform
        .timeout(RECHECK, statuses.wait_for(|status| status.ended_attempt >= attempt))
        .await
        .is_err()
    {
        (recorder.attempt.get() == attempt).then_some(())?;
    }
    (recorder.attempt.get() == attempt).then_some(())?;
    recorder.copied.take();
    recorder.stage.set(Stage::Whole);
    Some(statuses.borrow().save_error.clone().map_or(Ok(()), Err))
}
