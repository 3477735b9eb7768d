//! The replication thread's end of the disk: which frames go to the writer, and with what.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use seawall_store::log::Run;
use seawall_wire::io::Platform;
use seawall_wire::topology::Position;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use super::Keeping;
use super::format::Record;
use super::writer::{Append, Order};
use crate::failover::Origin;
use crate::shared::Shared;

pub struct Recorder<P: Platform> {
    pub(super) shared: Arc<Shared<P>>,
    orders: UnboundedSender<Order<P::File>>,
    pub(super) stage: Cell<Stage>,
    /// That of the last frame.
    pub position: Cell<Position>,
    /// Whether this node cuts the frames. If not, the store changes only by frames that have been recorded.
    pub is_leading: Cell<bool>,
    /// Counts the new files.
    pub(super) attempt: Cell<u64>,
    /// What a snapshot has read since the last frame.
    pub(super) copied: RefCell<Vec<(Run, OwnedSemaphorePermit)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The node has had no write, and has no file.
    Empty,
    /// A full sync is about to begin, or has. Its frames make the new file.
    Syncing {
        has_begun: bool,
    },
    Whole,
    Snapshot {
        is_read: bool,
    },
}

impl<P: Platform> Recorder<P> {
    pub fn new(shared: Arc<Shared<P>>, orders: UnboundedSender<Order<P::File>>) -> Self {
        let (position, is_leading, attempt, copied) = Default::default();
        Self { shared, orders, stage: Stage::Empty.into(), position, is_leading, attempt, copied }
    }

    /// Takes each frame as it is cut or received. `completes_sync` marks the last of a full sync.
    pub fn on_frame(&self, position: Position, runs: &[Run], completes_sync: bool) {
        let (shared, stage) = (&*self.shared, self.stage.get());
        self.position.set(position);
        let (has_log, is_in_file) =
            (shared.config.keeping.has_log(), !matches!(stage, Stage::Empty | Stage::Whole));
        if shared.config.keeping == Keeping::Nothing || !has_log && !is_in_file {
            return;
        }
        if matches!(stage, Stage::Empty | Stage::Syncing { has_begun: false }) {
            // It has just left its shard, and is about to be emptied.
            if shared.is_clustered() && self.origin().is_none() {
                return self.on_copy_dropped();
            }
            self.begin_file();
        }
        let (completes, next) = match stage {
            Stage::Syncing { .. } if !completes_sync => (false, Stage::Syncing { has_begun: true }),
            Stage::Empty | Stage::Syncing { .. } | Stage::Snapshot { is_read: true } => (true, Stage::Whole),
            Stage::Whole | Stage::Snapshot { is_read: false } => (false, stage),
        };
        self.stage.set(next);
        let has_new_libraries = shared.disk.have_libraries_changed.swap(false, Relaxed) || completes;
        let libraries = (has_new_libraries && !shared.is_clustered()).then(|| self.libraries());
        let append = Append {
            record: Record { position, clocks: shared.clocks(), completes, libraries, runs: runs.to_vec() },
            copied: self.copied.take(),
            is_urgent: shared.disk.is_sync_wanted.swap(false, Relaxed),
        };
        shared.disk.queued_bytes.fetch_add(append.bytes(), Relaxed);
        self.order(Order::Append(append));
        if shared.is_disk_behind() {
            shared.change_storage(|_| {});
        }
    }

    /// Records what a snapshot has read by itself, for a store that no frame is changing.
    pub fn flush_copied(&self) {
        if matches!(self.stage.get(), Stage::Snapshot { .. }) {
            self.on_frame(self.position.get(), &[], false);
        }
    }

    /// The old file stays until the new copy is whole.
    pub fn on_copy_dropped(&self) {
        self.start_over(Stage::Syncing { has_begun: false }, Order::Detach);
    }

    pub fn on_emptied(&self) {
        self.start_over(Stage::Empty, Order::Clear);
    }

    pub fn close(&self) {
        self.order(Order::Close);
    }

    pub(super) fn begin_file(&self) {
        self.attempt.update(|attempt| attempt + 1);
        self.order(Order::Begin(self.attempt.get(), self.origin()));
    }

    pub(super) fn origin(&self) -> Option<Origin> {
        self.shared.inspect(|agent| agent.origin())
    }

    pub(super) fn order(&self, order: Order<P::File>) {
        let _ = self.orders.send(order);
    }

    fn start_over(&self, stage: Stage, order: Order<P::File>) {
        self.stage.set(stage);
        self.position.take();
        self.copied.take();
        // A snapshot that is under way sees by this that it is over.
        self.attempt.update(|attempt| attempt + 1);
        self.order(order);
    }

    fn libraries(&self) -> Vec<Bytes> {
        self.shared.scripts.catalog.lock().libraries().map(|library| library.code.body.clone()).collect()
    }
}
