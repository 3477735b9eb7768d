//! What a node's threads share about scripts: the catalog, and the slow script if there is one.
//!
//! A slow script that has not written runs in slices, between which it holds no lock. What keeps it
//! atomic is that nothing else touches the data meanwhile. It becomes the slow script while it has
//! every lane, so whoever takes a lane and then asks [`Scripts::is_busy`] gets a true answer.

pub mod sync;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use seawall_script::Catalog;
use seawall_wire::resp::OwnedArgs;
use seawall_wire::time::Mono;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Scripts {
    pub catalog: Mutex<Catalog>,
    pub slow: Mutex<Option<Slow>>,
    is_busy: AtomicBool,
    /// The newest version of the cluster's scripts that a sentinel has spoken of.
    announced: AtomicU64,
    sync_wanted: Notify,
    /// No sentinel could commit the last edits, so no reply waits for them.
    is_cut_off: AtomicBool,
}

pub struct Slow {
    pub since: Mono,
    /// For a function, its name and the request that called it.
    pub function: Option<(String, OwnedArgs)>,
    pub is_killed: bool,
}

impl Scripts {
    pub fn new(is_clustered: bool) -> Self {
        Self { catalog: Catalog::new(is_clustered).into(), ..Self::default() }
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    pub fn set_slow(&self, slow: Option<Slow>) {
        let mut current = self.slow.lock();
        self.is_busy.store(slow.is_some(), Relaxed);
        *current = slow;
    }

    pub fn on_announcement(&self, version: u64) {
        self.announced.fetch_max(version, Relaxed);
        self.sync_soon();
    }

    pub fn sync_soon(&self) {
        self.sync_wanted.notify_one();
    }

    /// Whether a reply should go on waiting for this edit to commit.
    pub fn awaits(&self, edit: u64) -> bool {
        !self.is_cut_off.load(Relaxed) && !self.catalog.lock().has_committed(edit)
    }
}
