//! The thread that writes and syncs. All that has queued up meanwhile shares one sync.
//!
//! After an error a file gets nothing more, so it stays a whole copy of some earlier moment. Only a
//! new snapshot mends that.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seawall_store::log::Run;
use seawall_wire::io::Platform;
use seawall_wire::time::Mono;
use seawall_wire::topology::Position;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::file::DataFile;
use super::format::{Header, Record};
use super::{FILE_NAME, NEXT_FILE_NAME};
use crate::failover::Origin;
use crate::replication::run_bytes;
use crate::shared::Shared;

/// More than this many orders are not made to wait for one sync.
const MAX_BATCH: usize = 256;

pub enum Order<F> {
    /// Go on with the file that was loaded.
    Resume(DataFile<F>),
    /// Start a new file, which takes the old one's place once it is complete. The number counts these.
    Begin(u64, Option<Origin>),
    Append(Append),
    /// What follows does not continue either file.
    Detach,
    /// The same, and the node is empty.
    Clear,
    Close,
}

pub struct Append {
    /// Whether it `completes` concerns the new file.
    pub record: Record,
    /// For the new file alone.
    pub copied: Vec<(Run, OwnedSemaphorePermit)>,
    pub is_urgent: bool,
}

impl Append {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.record.runs.iter().map(run_bytes).sum::<usize>()
    }
}

struct Writer<'a, P: Platform> {
    shared: &'a Shared<P>,
    dir: PathBuf,
    current: Option<DataFile<P::File>>,
    next: Option<(u64, DataFile<P::File>)>,
    sync_by: Mono,
    stored: Position,
    /// The log lacks frames, and will until a snapshot succeeds.
    is_broken: bool,
}

pub async fn run<P: Platform>(shared: Arc<Shared<P>>, mut orders: UnboundedReceiver<Order<P::File>>) {
    let (dir, platform) = (shared.config.dir.clone().unwrap_or_default(), &shared.platform);
    let (sync_by, stored) = (Mono::NEVER, Position::default());
    let mut writer =
        Writer { shared: &shared, dir, current: None, next: None, sync_by, stored, is_broken: false };
    let mut batch = Vec::new();
    loop {
        let (sync_by, receiving) = (writer.sync_by, orders.recv_many(&mut batch, MAX_BATCH));
        let due = async { platform.sleep(sync_by.since(platform.now())).await };
        tokio::select! { biased; count = receiving => if count == 0 { return }, () = due, if sync_by != Mono::NEVER => {} }
        batch.drain(..).for_each(|order| writer.obey(order));
        writer.settle();
    }
}

impl<P: Platform> Writer<'_, P> {
    fn obey(&mut self, order: Order<P::File>) {
        let platform = &self.shared.platform;
        match order {
            Order::Resume(file) => (self.current, self.sync_by) = (Some(file), Mono::PAST),
            Order::Begin(attempt, origin) => {
                // Its lock would keep the same name from being opened.
                self.next = None;
                let header = Header { origin, salt: platform.random() as u32 };
                let file = platform.open(&self.dir.join(NEXT_FILE_NAME));
                match file.and_then(|file| DataFile::create(file, header)) {
                    Ok(file) => self.next = Some((attempt, file)),
                    Err(error) => self.end_attempt(attempt, Err(error)),
                }
            }
            Order::Append(append) => self.append(append),
            Order::Detach => self.detach(&[NEXT_FILE_NAME]),
            Order::Clear => self.detach(&[NEXT_FILE_NAME, FILE_NAME]),
            Order::Close => {
                let clocks = self.shared.clocks();
                self.with_current(|file| file.seal(clocks));
                self.detach_next();
                let lost = || Err(format!("{} lacks the latest writes", self.dir.join(FILE_NAME).display()));
                let ending = if self.is_broken { lost() } else { Ok(()) };
                self.shared.disk.status.send_modify(|status| _ = status.ending.get_or_insert(ending));
            }
        }
    }

    fn append(&mut self, append: Append) {
        self.shared.disk.queued_bytes.fetch_sub(append.bytes(), Relaxed);
        let Append { mut record, copied, is_urgent } = append;
        let completes = std::mem::take(&mut record.completes);
        if self.current.is_some() && (is_urgent || !record.is_blank()) {
            let delay = self.shared.settings.fsync().delay();
            self.sync_by =
                self.sync_by.min(if is_urgent { Mono::PAST } else { self.shared.platform.now() + delay });
        }
        self.with_current(|file| file.append(&record));
        let Some((attempt, mut next)) = self.next.take() else { return };
        record.completes = completes;
        record.runs.extend(copied.iter().map(|(run, _)| run.clone()));
        let mut outcome = next.append(&record);
        if outcome.is_ok() && !completes {
            self.next = Some((attempt, next));
            return;
        }
        outcome = outcome.and_then(|()| next.seal(record.clocks));
        if outcome.is_ok() {
            // If this fails, the old file may have lost its name all the same.
            self.current = None;
            outcome = self.shared.platform.rename(&self.dir.join(NEXT_FILE_NAME), &self.dir.join(FILE_NAME));
        }
        if outcome.is_ok() {
            self.shared.disk.status.send_modify(|status| status.file_bytes = next.len());
            self.current = self.shared.config.keeping.has_log().then_some(next);
        }
        self.end_attempt(attempt, outcome);
    }

    fn end_attempt(&mut self, attempt: u64, outcome: io::Result<()>) {
        let path = self.dir.join(NEXT_FILE_NAME);
        if let Err(error) = &outcome {
            tracing::error!(%error, "cannot write a snapshot to {}", path.display());
            let _ = self.shared.platform.remove(&path);
        } else if self.is_broken {
            tracing::info!("the disk takes writes again, and holds all the data");
        }
        self.is_broken = self.shared.config.keeping.has_log() && self.current.is_none();
        self.shared.disk.status.send_modify(|status| {
            status.ended_attempt = attempt;
            if outcome.is_ok() {
                status.saved_at = self.shared.platform.unix_time().as_secs();
            }
            status.save_error = outcome.err().map(|error| error.to_string());
        });
    }

    fn detach_next(&mut self) {
        if self.next.take().is_some() {
            let _ = self.shared.platform.remove(&self.dir.join(NEXT_FILE_NAME));
        }
    }

    fn detach(&mut self, removed: &[&str]) {
        (self.current, self.next, self.stored, self.is_broken) = (None, None, Position::default(), false);
        for path in removed.iter().map(|name| self.dir.join(name)) {
            if let Err(error) = self.shared.platform.remove(&path) {
                tracing::error!(%error, "cannot remove {}", path.display());
            }
        }
    }

    /// Writes out what has gathered, syncs if that is due, and tells the workers.
    fn settle(&mut self) {
        let is_due = self.shared.platform.now() >= self.sync_by;
        self.with_current(|file| if is_due && file.has_unsynced_data { file.sync() } else { file.flush() });
        if is_due {
            self.sync_by = Mono::NEVER;
        }
        if let Some(file) = &self.current {
            self.stored = if file.has_unsynced_data { self.stored } else { file.position };
            let len = file.len();
            self.shared
                .disk
                .status
                .send_if_modified(|status| std::mem::replace(&mut status.file_bytes, len) != len);
        }
        self.shared
            .change_storage(|storage| (storage.stored, storage.is_broken) = (self.stored, self.is_broken));
    }

    fn with_current(&mut self, work: impl FnOnce(&mut DataFile<P::File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.current.as_mut().map(work) {
            let path = self.dir.join(FILE_NAME);
            tracing::error!(%error, "cannot write to {}; writes are refused until a new snapshot succeeds", path.display());
            (self.current, self.is_broken) = (None, true);
        }
    }
}
