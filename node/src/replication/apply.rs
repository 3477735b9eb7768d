//! Has the workers apply received frames, each worker the effects of its own slots.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seawall_store::Db;
use seawall_store::log::{Applier, Frame};
use seawall_wire::io::Platform;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::worker::Worker;

/// How much may be received and not yet applied, which is also what a promotion has to wait for.
const QUEUE_BYTES: u32 = 16 << 20;
const JOB_OVERHEAD_BYTES: usize = 256;
const BUSY_RECHECK: Duration = Duration::from_millis(5);

pub enum Work {
    Apply(Vec<Bytes>),
    DropEverything,
    /// The primary that was importing is gone.
    AbandonImports,
}

pub struct Job {
    work: Work,
    /// Returned when the last worker is done.
    _room: OwnedSemaphorePermit,
}

#[derive(Clone)]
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
            Work::DropEverything | Work::AbandonImports => 0,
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
pub async fn apply_jobs<P: Platform>(worker: Rc<Worker<P>>, mut jobs: UnboundedReceiver<Arc<Job>>) {
    let (store, mut applier) =
        (&worker.shared.store, Applier::new(worker.index, worker.shared.config.threads));
    while let Some(job) = jobs.recv().await {
        match &job.work {
            Work::DropEverything => {
                drop(open(&worker).await);
                applier.drop_everything(store);
            }
            Work::AbandonImports => applier.abandon_imports(store),
            Work::Apply(runs) => {
                let mut frame = Frame::new(runs.iter().map(|run| &run[..]));
                // A copy that may have diverged must not stay eligible, and a new process starts clean.
                while applier
                    .step_in(open(&worker).await, &mut frame)
                    .expect("the primary's log can be applied")
                {
                    tokio::task::yield_now().await;
                }
                while store.is_bloated() && store.tidy_step() {
                    tokio::task::yield_now().await;
                }
            }
        }
        if store.has_litter() {
            worker.upkeep_wanted.notify_one();
        }
    }
}

/// Takes the worker's lane, once no slow script is reading this copy.
async fn open<P: Platform>(worker: &Worker<P>) -> Db<'_> {
    let shared = &*worker.shared;
    loop {
        {
            let db = shared.store.open(worker.index);
            if !shared.scripts.is_busy() {
                return db;
            }
        }
        shared.platform.sleep(BUSY_RECHECK).await;
    }
}
