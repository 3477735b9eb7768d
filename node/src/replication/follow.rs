//! A replica's end of the log link.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use seawall_wire::address::Address;
use seawall_wire::io::Platform;
use seawall_wire::peer::{Link, LinkReader, LinkWriter, Pairing, Purpose};
use seawall_wire::topology::Position;

use super::Replicator;
use super::apply::Work;
use super::backlog::Frame;
use super::messages::{FrameHead, Receipt, Start};
use crate::failover::Storage;
use crate::shared::Shared;
use crate::uplink;

/// How long the link may be silent, in failover timeouts. A copy that is given up starts over.
const PATIENCE: u32 = 2;
const PATIENCE_WHILE_COPYING: u32 = 10;
/// A large frame gets the time that it would take at 1 MB a second.
const PATIENCE_PER_BYTE: Duration = Duration::from_micros(1);

pub async fn follow<P: Platform>(replicator: &Replicator<P>, pairing: Pairing, primary: &Address) -> ! {
    tracing::info!(%primary, epoch = pairing.epoch, "following the shard's primary");
    let session = async |link| receive_log(replicator, pairing, link).await;
    uplink::keep(&replicator.shared, primary, Purpose::Log(pairing), session).await
}

async fn receive_log<P: Platform>(
    replicator: &Replicator<P>,
    pairing: Pairing,
    mut link: Link<P::Stream>,
) -> io::Result<!> {
    let Replicator { shared, backlog, appliers, recorder, .. } = replicator;
    let (platform, timeout) = (&shared.platform, shared.timeout());
    let mut last = backlog.borrow().end();
    let opening = async {
        link.send(&last).await?;
        link.receive().await
    };
    match platform.timeout(timeout * PATIENCE, opening).await?? {
        Start::Resume => shared.step(|agent, _| agent.on_attached(pairing)),
        Start::Copy => {
            tracing::info!("copying the shard from its primary");
            last = None;
            replicator.drop_copy().await;
        }
        Start::NotYet => {
            return Err(io::Error::other("the log has diverged, and the replica is still eligible"));
        }
    }
    let (mut heard_at, mut views) = (platform.now(), shared.view.subscribe());
    let (Link { reader, writer }, mut receipts) = (&mut link, Receipts { shared, last: None, first: None });
    loop {
        let is_copying = backlog.borrow().end().is_none();
        let patience = timeout * if is_copying { PATIENCE_WHILE_COPYING } else { PATIENCE };
        let head: FrameHead = {
            let mut receiving = std::pin::pin!(platform.timeout(patience, reader.receive()));
            loop {
                tokio::select! {
                    biased;
                    head = &mut receiving => break head??,
                    _ = views.changed(), if receipts.lags_behind(last) => receipts.send(writer, last, patience).await?,
                }
            }
        };
        if last.is_some_and(|last| head.position.offset != last.offset + 1) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a frame is missing from the log"));
        }
        let now = platform.now();
        // A clock that was loaded has been moved on by the wall clock, which may be wrong.
        if !replicator.has_shard_clock.replace(true) || last.unwrap_or_default() == Position::default() {
            shared.clock.adopt(now, head.clock);
            shared.clock.compare_with_wall(now, platform.unix_time());
        } else {
            shared.clock.follow(now, now.since(heard_at), head.clock);
        }
        (heard_at, last) = (now, Some(head.position));

        let runs = receive_runs(platform, reader, &head, patience).await?;
        if shared.is_disk_behind() {
            let _ = views.wait_for(|_| !shared.is_disk_behind()).await;
        }
        appliers.submit(Work::Apply(runs.clone())).await;
        let runs: Vec<_> = runs.into_iter().map(|run| vec![run]).collect();
        recorder.on_frame(head.position, &runs, head.completes_copy);
        if !is_copying || head.completes_copy {
            receipts.first.get_or_insert(head.position);
        }
        if !is_copying {
            let mut backlog = backlog.borrow_mut();
            backlog.push(Frame { position: head.position, at: now, runs });
            backlog.trim(now, head.floor, u64::MAX);
            shared.step(|agent, _| agent.on_position(last));
        } else if head.completes_copy {
            appliers.drain().await;
            tracing::info!(keys = shared.store.totals().keys, "the copy is complete");
            backlog.borrow_mut().reset(last);
            shared.step(|agent, _| {
                agent.on_position(last);
                agent.on_attached(pairing);
            });
        }
        receipts.send(writer, last, patience).await?;
    }
}

struct Receipts<'a, P: Platform> {
    shared: &'a Shared<P>,
    /// The first frame on this link with which the copy was complete.
    first: Option<Position>,
    /// The offset that was last acknowledged.
    last: Option<u64>,
}

impl<P: Platform> Receipts<'_, P> {
    fn lags_behind(&self, received: Option<Position>) -> bool {
        self.first.is_some() && self.last != received.map(|position| position.offset)
    }

    async fn send(
        &mut self,
        writer: &mut LinkWriter<P::Stream>,
        received: Option<Position>,
        patience: Duration,
    ) -> io::Result<()> {
        let Storage { stored, is_awaited, .. } = self.shared.view.borrow().gate.storage;
        let position = match self.first {
            Some(first) if is_awaited => received.min(Some(stored)).filter(|position| *position >= first),
            _ => received,
        };
        let Some(offset) = position.map(|it| it.offset).filter(|offset| Some(*offset) > self.last) else {
            return Ok(());
        };
        self.last = Some(offset);
        let receipt = Receipt { offset, stored: self.shared.config.keeping.has_log().then_some(stored) };
        self.shared.platform.timeout(patience, writer.send(&receipt)).await?
    }
}

pub async fn receive_runs<P: Platform>(
    platform: &P,
    reader: &mut LinkReader<P::Stream>,
    head: &FrameHead,
    patience: Duration,
) -> io::Result<Vec<Bytes>> {
    let mut runs = Vec::new();
    for &len in &head.run_lengths {
        let patience = patience + PATIENCE_PER_BYTE * u32::try_from(len).unwrap_or(u32::MAX);
        runs.push(platform.timeout(patience, reader.receive_bytes(len as usize)).await??);
    }
    Ok(runs)
}

impl<P: Platform> Replicator<P> {
    /// Becomes a complete copy of a shard that has had no writes.
    pub(super) async fn start_empty(&self) {
        self.drop_copy().await;
        self.appliers.drain().await;
        self.recorder.on_emptied();
        self.backlog.borrow_mut().reset(Some(Position::default()));
        self.shared.step(|agent, _| agent.on_position(Some(Position::default())));
    }

    /// Stops serving reads from the copy, and empties the store.
    async fn drop_copy(&self) {
        self.backlog.borrow_mut().reset(None);
        self.recorder.on_copy_dropped();
        self.shared.step(|agent, _| agent.on_position(None));
        self.shared.store.lanes().fence();
        self.appliers.submit(Work::DropEverything).await;
    }
}
