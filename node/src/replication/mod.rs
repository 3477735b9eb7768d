//! The replication thread. As a primary it cuts the lanes into frames and feeds them to replicas;
//! as a replica it receives frames and hands them to the workers. Either way it passes them to the
//! disk, which is all that it does on a standalone node.
//!
//! One duty ends before the next begins, on this one thread. So once a replica is promoted it
//! acknowledges nothing more, and all that it has acknowledged gets applied.

mod alone;
mod apply;
mod backlog;
mod export;
mod feed;
mod follow;
mod import;
mod lead;
mod messages;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use apply::{Appliers, Job, Work, apply_jobs};
use backlog::Backlog;
pub use backlog::{budget_bytes, run_bytes};
use seawall_wire::io::Platform;
use seawall_wire::topology::Epoch;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::accept::NewLink;
use crate::failover::Duty;
use crate::persistence::writer::Order;
use crate::persistence::{self, Keeping, Recorder};
use crate::shared::Shared;

/// What outlasts a duty.
struct Replicator<P: Platform> {
    shared: Arc<Shared<P>>,
    backlog: RefCell<Backlog>,
    appliers: Appliers,
    recorder: Recorder<P>,
    /// The epoch in which it cuts the frames.
    leading: Cell<Option<Epoch>>,
    /// It has led, or has been told the time by a primary.
    has_shard_clock: Cell<bool>,
}

pub async fn run<P: Platform>(
    shared: Arc<Shared<P>>,
    new_links: UnboundedReceiver<NewLink<P>>,
    appliers: Appliers,
    to_writer: UnboundedSender<Order<P::File>>,
) {
    let backlog = Backlog::new(budget_bytes(shared.config.maxmemory)).into();
    let recorder = Recorder::new(shared.clone(), to_writer);
    let replicator = Rc::new(Replicator {
        shared: shared.clone(),
        backlog,
        appliers,
        recorder,
        leading: None.into(),
        has_shard_clock: false.into(),
    });
    let (Replicator { recorder, appliers, .. }, mut closing) =
        (&*replicator, shared.disk.closing.subscribe());
    shared.platform.spawn(show_life(shared.clone()));
    if shared.config.keeping != Keeping::Nothing {
        let ending = tokio::select! {
            biased;
            _ = closing.wait_for(|is_closing| *is_closing) => Some(Ok(())),
            outcome = replicator.load() => outcome.err().map(Err),
        };
        if ending.is_some() {
            return shared.disk.status.send_modify(|status| status.ending = ending);
        }
    }
    let working = async {
        if shared.is_clustered() {
            do_duties(&replicator, new_links).await
        } else {
            alone::keep_cutting(&replicator).await
        }
    };
    tokio::select! {
        biased;
        _ = async { closing.wait_for(|is_closing| *is_closing).await.map(drop) } => {}
        never = working => match never {},
        never = persistence::keep_taking_snapshots(recorder, appliers) => match never {},
    }
    replicator.close().await;
}

impl<P: Platform> Replicator<P> {
    async fn load(&self) -> Result<(), String> {
        let (shared, copy) = (&*self.shared, persistence::load(&self.recorder, &self.appliers).await?);
        if shared.is_clustered() {
            let copy = copy.and_then(|(origin, position)| Some((origin?, position)));
            self.backlog.borrow_mut().reset(Some(self.recorder.position.get()));
            shared.step(|agent, _| agent.on_loaded(copy, shared.store.totals().keys > 0));
            shared.change_storage(|storage| storage.is_loading = false);
        }
        Ok(())
    }

    /// Puts the last writes on disk. The workers take no more.
    async fn close(&self) {
        let (shared, recorder) = (&*self.shared, &self.recorder);
        shared.change_storage(|_| {});
        shared.store.lanes().fence();
        match self.leading.get() {
            Some(epoch) => lead::step_down(self, epoch),
            None if !shared.is_clustered() => alone::cut(self),
            None => {}
        }
        recorder.is_leading.set(false);
        let is_behind = !shared.config.keeping.has_log() || shared.view.borrow().gate.storage.is_broken;
        if is_behind
            && !shared.disk.skips_last_snapshot.load(Relaxed)
            && let Some(Err(cause)) = persistence::take_snapshot(recorder, &self.appliers).await
        {
            shared.disk.status.send_modify(|status| {
                status.ending = Some(Err(format!("the last snapshot has failed: {cause}")))
            });
        }
        recorder.close();
    }
}

async fn do_duties<P: Platform>(
    replicator: &Rc<Replicator<P>>,
    mut new_links: UnboundedReceiver<NewLink<P>>,
) -> ! {
    let shared = &*replicator.shared;
    let mut orders = shared.orders.subscribe();
    loop {
        let duty = orders.borrow_and_update().duty.clone();
        let working = async {
            match &duty {
                Duty::Idle => std::future::pending().await,
                Duty::Forget => {
                    replicator.start_empty().await;
                    std::future::pending().await
                }
                Duty::Follow { pairing, primary } => follow::follow(replicator, *pairing, primary).await,
                Duty::Lead { epoch, is_stale } => {
                    lead::lead(replicator, *epoch, *is_stale, &mut new_links).await
                }
            }
        };
        tokio::select! { biased; _ = orders.wait_for(|orders| orders.duty != duty) => {}, never = working => match never {} }
        if let Duty::Lead { epoch, .. } = duty {
            lead::step_down(replicator, epoch);
        }
    }
}

async fn show_life<P: Platform>(shared: Arc<Shared<P>>) {
    loop {
        shared.stats.replication_heartbeat.add(1);
        shared.platform.sleep(shared.timeout()).await;
    }
}
