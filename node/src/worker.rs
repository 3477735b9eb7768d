//! A worker thread, and what its connections share.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_script::Engine;
use seawall_store::KeyRef;
use seawall_wire::hot::Sampler;
use seawall_wire::io::Platform;
use seawall_wire::spare::Spare;
use seawall_wire::time::Mono;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, watch};

use crate::accept::NewClient;
use crate::client;
use crate::replication::{self, Job};
use crate::shared::{Shared, View};
use crate::stats::WorkerStats;
use crate::{tracking, upkeep};

const MEASURE_INTERVAL: Duration = Duration::from_millis(4);

pub struct Worker<P: Platform> {
    pub shared: Arc<Shared<P>>,
    /// Also the number of its lane in the store.
    pub index: usize,
    measured_at: Cell<Mono>,
    pub sampler: Sampler,
    pub gathering: client::Gathering,
    pub spare_input: Spare,
    pub spare_output: Spare,
    pub upkeep_wanted: Notify,
    pub engine: RefCell<Engine>,
    /// Room for the keys of a script's command.
    pub script_keys: Cell<Vec<KeyRef>>,
    view: RefCell<View>,
    newer_views: RefCell<watch::Receiver<View>>,
    /// These let one wake-up between threads serve all of the worker's connections.
    view_wanted: Notify,
    view_changed: Notify,
    cut_wanted: Notify,
}

/// Starts a worker, and returns where to send it clients and frames to apply.
pub fn spawn<P: Platform>(
    shared: &Arc<Shared<P>>,
    index: usize,
) -> (UnboundedSender<NewClient<P>>, UnboundedSender<Arc<Job>>) {
    let ((to_serve, mut clients), (to_apply, jobs)) =
        (unbounded_channel::<NewClient<P>>(), unbounded_channel());
    let node = shared.clone();
    shared.platform.spawn_thread(&format!("worker-{index}"), move || async move {
        let (worker, platform) = (Rc::new(Worker::new(node.clone(), index)), &node.platform);
        platform.spawn(worker.clone().relay_views());
        platform.spawn(worker.clone().relay_cuts());
        platform.spawn(upkeep::run(worker.clone()));
        platform.spawn(replication::apply_jobs(worker.clone(), jobs));
        if index == 0 {
            platform.spawn(tracking::tend::run(worker.clone()));
        }
        while let Some(client) = clients.recv().await {
            let card = client.card.clone();
            card.task.get_or_init(|| platform.spawn(client::serve(worker.clone(), client)).abort_handle());
        }
    });
    (to_serve, to_apply)
}

impl<P: Platform> Worker<P> {
    fn new(shared: Arc<Shared<P>>, index: usize) -> Self {
        let mut newer_views = shared.view.subscribe();
        let view = newer_views.borrow_and_update().clone();
        Self {
            engine: Engine::new(shared.identity.boot ^ index as u64).into(),
            script_keys: Cell::default(),
            sampler: Sampler::new(shared.config.hot_reads),
            gathering: client::Gathering::default(),
            spare_input: Spare::default(),
            spare_output: Spare::default(),
            shared,
            index,
            measured_at: Cell::new(Mono::PAST),
            upkeep_wanted: Notify::new(),
            view: view.into(),
            newer_views: newer_views.into(),
            view_wanted: Notify::new(),
            view_changed: Notify::new(),
            cut_wanted: Notify::new(),
        }
    }

    /// The newest view. Drop it before asking again.
    #[inline]
    pub fn view(&self) -> Ref<'_, View> {
        let mut newer = self.newer_views.borrow_mut();
        if newer.has_changed().unwrap_or(false) {
            self.view.borrow_mut().clone_from(&newer.borrow_and_update());
        }
        self.view.borrow()
    }

    /// Ends once there may be a newer view than the last that this task has read.
    pub fn view_changed(&self) -> impl Future<Output = ()> {
        self.view_wanted.notify_one();
        self.view_changed.notified()
    }

    /// Tells the store how much memory the process holds, unless it was told just now.
    pub fn measure_memory(&self, now: Mono) {
        if now >= self.measured_at.get() + MEASURE_INTERVAL {
            self.measured_at.set(now);
            self.shared.platform.resident_bytes().inspect(|&bytes| self.shared.store.note_resident(bytes));
        }
    }

    /// Has the open frame cut as soon as the connections that are ready have had their turn.
    pub fn cut_now(&self) {
        self.cut_wanted.notify_one();
    }

    #[inline]
    pub fn stats(&self) -> &WorkerStats {
        &self.shared.stats.workers[self.index]
    }

    async fn relay_views(self: Rc<Self>) {
        let mut views = self.shared.view.subscribe();
        views.mark_changed();
        loop {
            self.view_wanted.notified().await;
            let _ = views.changed().await;
            self.view_changed.notify_waiters();
        }
    }

    async fn relay_cuts(self: Rc<Self>) {
        loop {
            self.cut_wanted.notified().await;
            self.shared.cut_now.notify_one();
        }
    }
}
