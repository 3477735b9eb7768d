//! A primary's side of replication: opening the log, cutting frames, and keeping what replicas need.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use seawall_store::log::Run;
use seawall_store::{Authority, Sweep};
use seawall_wire::io::Platform;
use seawall_wire::peer::Pairing;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Incarnation, Position};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Notify, watch};

use super::Replicator;
use super::apply::Work;
use super::backlog::Frame;
use super::feed::Feed;
use super::import;
use crate::accept::NewLink;

/// How long writes that nobody waits for gather before they are sent.
pub const LINGER: Duration = Duration::from_millis(1);

/// What the cutting loop and the feeds share during one epoch.
pub struct Log<P: Platform> {
    pub replicator: Rc<Replicator<P>>,
    /// The offset of the last frame.
    pub end: watch::Sender<u64>,
    /// A feed has moved on, or ended.
    pub trim_wanted: Notify,
    /// How far each replica that keeps a log has it on disk.
    stored: RefCell<BTreeMap<Incarnation, (Pairing, Position)>>,
}

pub async fn lead<P: Platform>(
    replicator: &Rc<Replicator<P>>,
    epoch: Epoch,
    is_stale: bool,
    new_links: &mut UnboundedReceiver<NewLink<P>>,
) -> ! {
    let shared = &*replicator.shared;
    let end = take_over(replicator, epoch, is_stale).await;
    tracing::info!(epoch, keys = shared.store.totals().keys, "serving as the shard's primary");
    let _importing = shared.platform.spawn_scoped(import::run(replicator.shared.clone(), epoch));

    let log = Rc::new(Log {
        replicator: replicator.clone(),
        end: watch::Sender::new(end),
        trim_wanted: Notify::new(),
        stored: RefCell::default(),
    });
    let mut feeds = BTreeMap::<Incarnation, Feed>::new();
    let (mut orders, tick) = (shared.orders.subscribe(), shared.tick());
    let (mut frozen, mut next_tick, mut cut_by) = (None, Mono::PAST, Mono::NEVER);
    loop {
        let (now, freeze) = (shared.platform.now(), orders.borrow_and_update().freeze);
        if now >= next_tick {
            // Even an empty frame shows that the replicas are up to date, and carries the clock.
            (next_tick, cut_by) = (now + tick, now);
            feeds.retain(|_, feed| feed.survives_tick());
            log.keep_if(shared.inspect(|agent| agent.needs_log()), epoch);
        }
        if let Some(attempt) = freeze.filter(|_| frozen != freeze) {
            shared.store.lanes().fence();
            log.cut(epoch);
            crate::hot::recall_everything(shared).await;
            shared.step(|agent, now| agent.on_frozen(now, epoch, attempt));
        } else if freeze.is_none() && (now >= cut_by || frozen.is_some()) {
            log.cut(epoch);
        }
        frozen = freeze;
        cut_by = if now >= cut_by { Mono::NEVER } else { cut_by };
        log.trim(now, feeds.values().filter_map(Feed::acknowledged).min());

        tokio::select! {
            biased;
            _ = orders.changed() => {}
            Some(link) = new_links.recv() => {
                log.keep_if(true, epoch);
                // The old feed ends first, so that it cannot speak for the replica any more.
                feeds.remove(&link.pairing.replica);
                feeds.extend((link.pairing.epoch == epoch).then(|| (link.pairing.replica, Feed::start(&log, link))));
            }
            () = shared.cut_now.notified() => cut_by = Mono::PAST,
            () = shared.cut_soon.notified() => cut_by = cut_by.min(shared.platform.now() + LINGER),
            () = log.trim_wanted.notified() => {}
            () = shared.platform.sleep(cut_by.min(next_tick).since(now)) => {}
        }
    }
}

/// Returns the offset at which the log ends, once the node may serve.
async fn take_over<P: Platform>(replicator: &Replicator<P>, epoch: Epoch, is_stale: bool) -> u64 {
    let shared = &*replicator.shared;
    if replicator.backlog.borrow().end().is_none() {
        replicator.start_empty().await;
    }
    replicator.appliers.submit(Work::AbandonImports).await;
    replicator.appliers.drain().await;
    let end = replicator.backlog.borrow().end().unwrap_or_default().offset;
    shared.store.lanes().start(end + 1);
    replicator.leading.set(Some(epoch));
    replicator.has_shard_clock.set(true);
    replicator.recorder.is_leading.set(true);
    // A copy that was not eligible may lack invalidations, and keys with a TTL are the cached ones.
    let mut purge = Sweep::of_all_deadlines();
    let mut purge_step = || {
        let mut db = shared.store.open(0);
        db.act_as(Authority::Primary(epoch), shared.clock.read(shared.platform.now()));
        purge.step(&mut db)
    };
    while is_stale && purge_step() {
        tokio::task::yield_now().await;
    }
    while let Err(remaining) = shared.step(|agent, now| agent.on_log_opened(now, epoch)) {
        shared.platform.sleep(remaining).await;
    }
    end
}

/// Writes that never left this node still go into its log, so that its position shows them.
pub fn step_down<P: Platform>(replicator: &Replicator<P>, epoch: Epoch) {
    let shared = &*replicator.shared;
    tracing::info!(epoch, "no longer the shard's primary");
    shared.throttle(false);
    shared.store.lanes().fence();
    let runs = shared.store.lanes().cut();
    if !runs.is_empty() {
        replicator.append(epoch, shared.platform.now(), runs);
    }
    replicator.leading.set(None);
    replicator.recorder.is_leading.set(false);
    replicator.recorder.flush_copied();
    shared.change_storage(|storage| storage.on_replicas.clear());
}

impl<P: Platform> Log<P> {
    pub fn on_stored(&self, pairing: Pairing, position: Position) {
        let (shared, mut stored) = (&self.replicator.shared, self.stored.borrow_mut());
        if stored.insert(pairing.replica, (pairing, position)) != Some((pairing, position)) {
            shared.change_storage(|storage| storage.on_replicas = stored.values().map(|it| it.1).collect());
        }
    }

    /// No member will ask for a frame up to this one, even after it has restarted from its disk.
    pub fn floor(&self) -> u64 {
        let (shared, mut stored) = (&self.replicator.shared, self.stored.borrow_mut());
        let received = shared.inspect(|agent| {
            stored.retain(|_, (pairing, _)| agent.leads(*pairing));
            agent.log_floor()
        });
        let own = (shared.config.keeping.has_log() && !stored.is_empty())
            .then(|| shared.view.borrow().gate.storage.stored);
        stored.values().map(|it| it.1).chain(own).map(|position| position.offset).fold(received, u64::min)
    }

    /// Writes are logged only while somebody needs that. Nobody may resume across the gap.
    fn keep_if(&self, is_needed: bool, epoch: Epoch) {
        let lanes = self.replicator.shared.store.lanes();
        if !lanes.set_logging(is_needed) && is_needed {
            self.cut(epoch);
            let mut backlog = self.replicator.backlog.borrow_mut();
            let end = backlog.end();
            backlog.reset(end);
        }
    }

    fn cut(&self, epoch: Epoch) {
        let shared = &self.replicator.shared;
        // Read first: every write from before this moment is then in the frame.
        let at = shared.platform.now();
        self.end.send_replace(self.replicator.append(epoch, at, shared.store.lanes().cut()));
    }

    /// `acknowledged` is how far the slowest connected replica has come.
    fn trim(&self, now: Mono, acknowledged: Option<u64>) {
        let Replicator { shared, backlog, .. } = &*self.replicator;
        let mut backlog = backlog.borrow_mut();
        backlog.trim(now, self.floor(), acknowledged.unwrap_or(u64::MAX));
        shared.throttle(backlog.is_over_budget());
    }
}

impl<P: Platform> Replicator<P> {
    fn append(&self, epoch: Epoch, at: Mono, runs: Vec<Run>) -> u64 {
        let mut backlog = self.backlog.borrow_mut();
        let position = Position { epoch, offset: backlog.end().unwrap_or_default().offset + 1 };
        self.recorder.on_frame(position, &runs, false);
        backlog.push(Frame { position, at, runs });
        self.shared.step(|agent, _| agent.on_position(Some(position)));
        position.offset
    }
}
