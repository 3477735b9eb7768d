//! Has the workers apply received frames, each worker the effects of its own slots.

use std::sync::Arc;

use bytes::Bytes;
use seawall_store::log::Applier;
use seawall_wire::io::Platform;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::shared::Shared;

/// How much may be received and not yet applied, which is also what a promotion has to wait for.
const QUEUE_BYTES: u32 = 16 << 20;
const JOB_OVERHEAD_BYTES: usize = 256;

pub enum Work {
    Apply(Vec<Bytes>),
    DropEverything,
}

pub struct Job {
    work: Work,
    /// Returned when the last worker is done.
    _room: OwnedSemaphorePermit,
}

pub struct Appliers {
    queues: Vec<UnboundedSender<Arc<Job>>>,
    room: Arc<Semaphore>,
}

impl Appliers {
    pub fn new(queues: Vec<UnboundedSender<Arc<Job>>>) -> Self {
        Self { queues, room: Arc::new(Semaphore::new(QUEUE_BYTES as usize)) }
    }

    /// Waits for room. The work is queued in the same step in which this returns, or not at all.
    pub async fn submit(&self, work: Work) {
        let bytes = match &work {
            Work::Apply(runs) if runs.is_empty() => return,
            Work::Apply(runs) => runs.iter().map(Bytes::len).sum(),
            Work::DropEverything => 0,
        };
        let needed = (bytes + JOB_OVERHEAD_BYTES).min(QUEUE_BYTES as usize) as u32;
        let room = self.room.clone().acquire_many_owned(needed).await.expect("the semaphore is never closed");
        let job = Arc::new(Job { work, _room: room });
        self.queues.iter().for_each(|queue| _ = queue.send(job.clone()));
    }

    /// Waits until all that was submitted has been applied.
    pub async fn drain(&self) {
        let _ = self.room.acquire_many(QUEUE_BYTES).await;
    }
}

/// Runs on each worker.
pub async fn apply_jobs<P: Platform>(
    shared: Arc<Shared<P>>,
    worker: usize,
    mut jobs: UnboundedReceiver<Arc<Job>>,
) {
    let (store, workers) = (&shared.store, shared.config.threads);
    while let Some(job) = jobs.recv().await {
        match &job.work {
            Work::DropEverything => store.open(worker).drop_slots(Applier::slots(worker, workers)),
            Work::Apply(runs) => {
                let mut applier = Applier::new(runs.iter().map(|run| &run[..]), worker, workers);
                // A copy that may have diverged must not stay eligible, and a new process starts clean.
                while applier.step(store).expect("the primary's log can be applied") {
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}
