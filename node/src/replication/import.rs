//! A primary's dealings with other shards' slots: importing them, and dropping what is left in them.
//!
//! One task does both, so it never drops what it has imported while that may still be committed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use seawall_store::log::{Applier, Frame};
use seawall_store::{Authority, Db, Room, STORE_SLOTS};
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Import, Link, LinkReader, LinkWriter, Purpose};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::Epoch;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::follow::receive_runs;
use super::messages::{FrameHead, Receipt};
use crate::failover::{Need, Passage, Release};
use crate::shared::{Shared, View};

/// How long the source or a replica may keep an import waiting, in failover timeouts.
const PATIENCE: u32 = 2;
/// How far an import runs ahead of the replicas, so that it cannot cost them their eligibility.
const MAX_UNCONFIRMED_BYTES: usize = 4 << 20;
const RECHECK: Duration = Duration::from_millis(5);
/// An import shares the first worker's lane, and leaves it alone for a moment after this many steps.
const STEPS_PER_REST: u32 = 16;
const REST: Duration = Duration::from_millis(1);
const SLOTS_PER_STEP: usize = 1024;
/// Imported keys cannot be evicted, so the search for others has to end.
const MAX_EVICTION_STEPS: u32 = 1000;

pub async fn run<P: Platform>(shared: Arc<Shared<P>>, epoch: Epoch) {
    let mut maps = shared.new_map.subscribe();
    let standing = || {
        shared.inspect(|agent| {
            let shard = agent.gate().shard.and_then(|id| agent.topology()?.shard(id));
            (shard.map(|shard| (shard.slots.clone(), shard.databases.clone())), agent.passage(false).cloned())
        })
    };
    loop {
        let began_with = standing();
        let work = async {
            drop_leftovers(&shared, epoch).await;
            if let Some(passage) = &began_with.1 {
                let outcome = import(&shared, epoch, passage).await;
                let outcome = outcome.map(|()| Import::Confirmed).unwrap_or_else(|error| {
                    tracing::warn!(slots = ?passage.slots, %error, "an import has failed");
                    Import::Failed
                });
                shared.step(|agent, _| agent.transit(passage.id).map(|it| it.on_import_ended(outcome)));
                shared.news.send_replace(());
            }
            std::future::pending().await
        };
        let changed = async { while maps.changed().await.is_ok() && standing() == began_with {} };
        tokio::select! { biased; () = changed => {}, () = work => {} }
    }
}

async fn drop_leftovers<P: Platform>(shared: &Shared<P>, epoch: Epoch) {
    for first in (0..STORE_SLOTS).step_by(SLOTS_PER_STEP) {
        let (mut db, now) = open(shared, epoch).await;
        db.act_as_importer(now);
        if first == 0 {
            db.abandon_imports();
        }
        let slots = first as Slot..STORE_SLOTS.min(first + SLOTS_PER_STEP) as Slot;
        slots.filter(|slot| shared.store.foreign.has(*slot)).for_each(|slot| db.disown(slot));
        drop(db);
        tokio::task::yield_now().await;
    }
}

async fn import<P: Platform>(shared: &Shared<P>, epoch: Epoch, passage: &Passage) -> io::Result<()> {
    let flushes = shared.store.foreign.flushes();
    let Link { mut reader, mut writer } =
        shared.platform.timeout(patience(shared), dial(shared, passage)).await?;
    let (room, (applied, unconfirmed)) = (Semaphore::new(MAX_UNCONFIRMED_BYTES), mpsc::unbounded_channel());
    tokio::select! {
        biased;
        Err(error) = acknowledge(shared, &mut writer, unconfirmed) => return Err(error),
        outcome = apply_frames(shared, epoch, &mut reader, &room, applied.clone()) => outcome?,
    }
    drop((reader, writer));

    // From here on a client may come with `ASKING`, and a flush must wait to see who owns the slots.
    shared.step(|agent, now| agent.transit(passage.id).map(|transit| transit.hold(now)));
    shared.store.lanes().fence();
    if shared.store.foreign.flushes() != flushes {
        return Err(io::Error::other("a client flushed this shard meanwhile"));
    }
    confirmation(shared, Need { epoch, wrote: true, frame: shared.store.lanes().open_frame() }).await
}

/// One of the source's frames, which this shard's replicas may still lack.
struct Applied<'a> {
    offset: u64,
    need: Need,
    _room: SemaphorePermit<'a>,
}

/// Returns after the source's last frame.
async fn apply_frames<'a, P: Platform>(
    shared: &Shared<P>,
    epoch: Epoch,
    reader: &mut LinkReader<P::Stream>,
    room: &'a Semaphore,
    applied: mpsc::UnboundedSender<Applied<'a>>,
) -> io::Result<()> {
    let (platform, patience) = (&shared.platform, patience(shared));
    let (mut applier, mut lead, mut steps) = (Applier::importing(), ClockLead::default(), 0);
    loop {
        let head: FrameHead = platform.timeout(patience, reader.receive()).await??;
        let now = platform.now();
        applier.clock_lead_ms = lead.on_reading(now, shared.clock.micros(now) - head.clock);
        let runs = receive_runs(platform, reader, &head, patience).await?;
        let bytes = runs.iter().map(|run| run.len()).sum::<usize>() + size_of::<Applied<'_>>();
        let room =
            room.acquire_many(bytes.min(MAX_UNCONFIRMED_BYTES) as u32).await.map_err(io::Error::other)?;
        let mut frame = Frame::new(runs.iter().map(|run| &run[..]));
        loop {
            let (mut db, now) = open_with_room(shared, epoch).await?;
            db.act_as_importer(now);
            let has_more = applier.step_in(db, &mut frame).map_err(io::Error::other)?;
            shared.cut_soon.notify_one();
            if !has_more {
                break;
            }
            steps += 1;
            if steps % STEPS_PER_REST == 0 {
                platform.sleep(REST).await
            } else {
                tokio::task::yield_now().await
            }
        }
        if head.completes_copy {
            return Ok(());
        }
        let need = Need { epoch, wrote: true, frame: shared.store.lanes().open_frame() };
        let _ = applied.send(Applied { offset: head.position.offset, need, _room: room });
    }
}

/// The source hears of a frame only once the replicas have it too, so that its cut-over waits for nobody.
async fn acknowledge<P: Platform>(
    shared: &Shared<P>,
    writer: &mut LinkWriter<P::Stream>,
    mut unconfirmed: mpsc::UnboundedReceiver<Applied<'_>>,
) -> io::Result<()> {
    while let Some(applied) = unconfirmed.recv().await {
        confirmation(shared, applied.need).await?;
        shared
            .platform
            .timeout(patience(shared), writer.send(&Receipt { offset: applied.offset, stored: None }))
            .await??;
    }
    Ok(())
}

async fn confirmation<P: Platform>(shared: &Shared<P>, need: Need) -> io::Result<()> {
    // The source will drop these keys, which it may have had on disk for long.
    let is_stored =
        |view: &View| !shared.config.keeping.has_log() || need.is_met_by(view.gate.storage.stored);
    if need.frame == shared.store.lanes().open_frame() || !is_stored(&shared.view.borrow()) {
        shared.disk.sync_soon();
        shared.cut_now.notify_one();
    }
    let (platform, mut views) = (&shared.platform, shared.view.subscribe());
    let confirmed =
        views.wait_for(|view| view.gate.release(need, platform.now()) == Release::Now && is_stored(view));
    platform.timeout(patience(shared), confirmed).await?.map(drop).map_err(io::Error::other)
}

fn patience<P: Platform>(shared: &Shared<P>) -> Duration {
    shared.timeout() * PATIENCE
}

/// The source may learn of the migration a moment after the target does.
async fn dial<P: Platform>(shared: &Shared<P>, passage: &Passage) -> Link<P::Stream> {
    let cluster = shared.inspect(|agent| agent.topology().map(|known| known.cluster));
    let hello = Hello { cluster, purpose: Purpose::Import(passage.id, passage.pairing) };
    loop {
        match Link::dial(&shared.dialer, &passage.source, &hello).await {
            Ok(link) => return link,
            Err(error) => {
                tracing::debug!(source = %passage.source, %error, "no link to the source; retrying")
            }
        }
        shared.platform.sleep(RECHECK).await;
    }
}

/// Takes a lane, at a time when the node may write.
async fn open<P: Platform>(shared: &Shared<P>, epoch: Epoch) -> (Db<'_>, Mono) {
    loop {
        {
            let (db, now) = (shared.store.open(0), shared.platform.now());
            let view = shared.view.borrow();
            let admits =
                view.gate.lease().is_some_and(|lease| lease.epoch == epoch && lease.admits(now, true));
            if admits && !view.is_throttled && !shared.scripts.is_busy() {
                return (db, now);
            }
        }
        shared.platform.sleep(RECHECK).await;
    }
}

async fn open_with_room<P: Platform>(shared: &Shared<P>, epoch: Epoch) -> io::Result<(Db<'_>, Mono)> {
    for _ in 0..MAX_EVICTION_STEPS {
        let (mut db, now) = open(shared, epoch).await;
        if db.has_room() {
            return Ok((db, now));
        }
        db.act_as(Authority::Primary(epoch), shared.clock.read(now));
        if db.make_room() == Room::Exhausted {
            break;
        }
        drop(db);
        tokio::task::yield_now().await;
    }
    Err(io::Error::other("the keys do not fit; raise 'maxmemory'"))
}

/// An upper bound on how far this shard's clock is ahead of the source's, so that no TTL shrinks.
#[derive(Default)]
struct ClockLead(Option<(Mono, i64)>);

impl ClockLead {
    /// A reading, in microseconds, is too high by the time that it took to arrive. Returns milliseconds.
    fn on_reading(&mut self, now: Mono, reading: i64) -> i64 {
        let drifted = self.0.map(|(then, bound)| bound + (now.since(then) / 50).as_micros() as i64);
        let bound = drifted.map_or(reading, |drifted| drifted.min(reading));
        self.0 = Some((now, bound));
        bound.div_euclid(1000) + 1
    }
}
