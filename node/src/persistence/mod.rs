//! Keeping the data on disk. The disk is one more reader of the log: its file starts with a copy
//! stream, and goes on with every later frame.
//!
//! The replication thread's [`Recorder`] passes frames to the writer, which has a thread of its own.

mod file;
pub mod format;
mod load;
mod recorder;
mod snapshots;
pub mod writer;

use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

pub use load::load;
pub use recorder::Recorder;
pub use snapshots::{keep_taking_snapshots, take_snapshot};
use tokio::sync::{Notify, watch};

const FILE_NAME: &str = "data";
/// A snapshot has this name until it is whole.
const NEXT_FILE_NAME: &str = "data.next";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeping {
    #[default]
    Nothing,
    Log(Fsync),
    /// One this often, and one at a clean stop.
    Snapshots(Duration),
}

impl Keeping {
    pub fn has_log(self) -> bool {
        matches!(self, Self::Log(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    No,
}

impl Fsync {
    pub const NAMES: [&str; 3] = ["always", "everysec", "no"];
    pub const ALL: [Self; 3] = [Self::Always, Self::EverySecond, Self::No];

    /// How long a write may stay unsynced.
    fn delay(self) -> Duration {
        match self {
            Self::Always => Duration::ZERO,
            Self::EverySecond => Duration::from_secs(1),
            // About when Linux would have written it anyway.
            Self::No => Duration::from_secs(30),
        }
    }
}

impl FromStr for Fsync {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let index = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
        index.map(|index| Self::ALL[index]).ok_or("expected always, everysec or no")
    }
}

/// What the node's threads share about its disk.
#[derive(Default)]
pub struct Disk {
    pub status: watch::Sender<Status>,
    /// Frames that the writer has yet to write.
    queued_bytes: AtomicUsize,
    saves_requested: AtomicU64,
    save_wanted: Notify,
    /// Somebody waits for what has been written so far.
    is_sync_wanted: AtomicBool,
    /// A standalone node's function libraries differ from those in the file.
    pub have_libraries_changed: AtomicBool,
    /// `SHUTDOWN NOSAVE`
    pub skips_last_snapshot: AtomicBool,
    pub closing: watch::Sender<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub file_bytes: u64,
    pub loaded_bytes: u64,
    pub is_saving: bool,
    /// The last request that a snapshot has answered, well or badly.
    pub saves_served: u64,
    /// When the last snapshot was completed or the node started, in Unix seconds.
    pub saved_at: u64,
    /// The number of the last new file that the writer is done with.
    ended_attempt: u64,
    /// Why that one failed.
    pub save_error: Option<String>,
    /// Set once nothing more will be written. An error stops the node.
    pub ending: Option<Result<(), String>>,
}

impl Disk {
    /// Returns the number that [`Status::saves_served`] will reach.
    pub fn request_save(&self) -> u64 {
        let number = self.saves_requested.fetch_add(1, Relaxed) + 1;
        self.save_wanted.notify_one();
        number
    }

    pub fn is_saving(&self) -> bool {
        let status = self.status.borrow();
        status.is_saving || status.saves_served < self.saves_requested.load(Relaxed)
    }

    /// Has the next frame that is cut synced at once.
    pub fn sync_soon(&self) {
        self.is_sync_wanted.store(true, Relaxed);
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed)
    }
}
