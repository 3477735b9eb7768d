//! A primary's end of one log link. It sends every frame, and while the replica is copying, a run
//! of copied keys with each.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Buf;
use seawall_store::log::{self, Copier, Run};
use seawall_wire::io::{Platform, ScopedTask};
use seawall_wire::output::Output;
use seawall_wire::peer::{Link, LinkReader, LinkWriter, Pairing};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Position, Settings};
use tokio::sync::Notify;

use super::backlog::run_bytes;
use super::export::export;
use super::lead::Log;
use super::messages::{FrameHead, Receipt, Start};
use crate::accept::NewLink;
use crate::failover::Ack;

/// A replica that has made no progress for two failover timeouts is dropped.
const STALLED_TICKS: u32 = 2 * Settings::TICKS_PER_TIMEOUT;
/// Sending this much of a large frame counts as progress.
const SLICE_BYTES: usize = 1 << 20;
/// How far the copy runs ahead of the link. While writes keep the link behind, this is the copy's
/// share of each backlog's worth.
const COPY_AHEAD_BYTES: usize = 2 << 20;

/// A handle on the feed's task, which ends when this is dropped.
pub struct Feed {
    progress: Rc<Progress>,
    _task: ScopedTask,
}

#[derive(Default)]
pub struct Progress {
    /// `None` before the handshake and after the link has ended.
    pub acknowledged: Cell<Option<u64>>,
    idle_ticks: Cell<u32>,
    /// From this frame on the replica's copy is complete; `None` while that is not yet known.
    pub complete_from: Cell<Option<u64>>,
    /// Copied keys, each with the frame that was open when they were read.
    copied: RefCell<VecDeque<(u64, Run)>>,
    copied_sent: Notify,
    /// For a migration, the frame with the last write that the source will ever run in its slots.
    pub ends_at: Cell<Option<u64>>,
}

impl Feed {
    pub fn start<P: Platform>(log: &Rc<Log<P>>, link: NewLink<P>) -> Self {
        let progress = Rc::<Progress>::default();
        let (task_log, task_progress, replica) = (log.clone(), progress.clone(), link.pairing.replica);
        let task = log.replicator.shared.platform.spawn_scoped(async move {
            let outcome = match link.passage.clone() {
                Some(passage) => export(&task_log, &task_progress, link, passage).await,
                None => feed(&task_log, &task_progress, link).await,
            };
            if let Err(error) = outcome {
                tracing::debug!(replica, %error, "a log link ended");
            }
            task_progress.acknowledged.set(None);
            task_log.trim_wanted.notify_one();
        });
        Self { progress, _task: task }
    }

    pub fn acknowledged(&self) -> Option<u64> {
        self.progress.acknowledged.get()
    }

    pub fn survives_tick(&self) -> bool {
        self.progress.idle_ticks.update(|ticks| ticks + 1);
        self.progress.idle_ticks.get() <= STALLED_TICKS
    }
}

async fn feed<P: Platform>(log: &Log<P>, progress: &Progress, new: NewLink<P>) -> io::Result<()> {
    let (shared, pairing) = (&*log.replicator.shared, new.pairing);
    let Link { mut reader, mut writer } = new.link.open(&shared.platform)?;
    let position: Option<Position> = reader.receive().await?;
    let resumable = position.filter(|position| log.replicator.backlog.borrow().continues(*position));
    let (start, from) = if let Some(position) = resumable {
        tracing::info!(replica = pairing.replica, offset = position.offset, "a replica resumes the log");
        shared.stats.resumed_syncs.add(1);
        progress.complete_from.set(Some(0));
        (Start::Resume, position.offset)
    } else if shared.step(|agent, _| agent.on_diverged(pairing)) {
        tracing::info!(replica = pairing.replica, "a replica starts a full sync");
        shared.stats.full_syncs.add(1);
        (Start::Copy, *log.end.borrow())
    } else {
        return writer.send(&Start::NotYet).await;
    };
    progress.acknowledged.set(Some(from));
    writer.send(&start).await?;
    shared.cut_now.notify_one();
    tokio::try_join!(
        send_frames(log, progress, &mut writer, from, None),
        receive_acks(log, progress, &mut reader, pairing),
        copy(log, progress, Copier::new(&shared.store)),
    )?;
    Ok(())
}

pub async fn copy<P: Platform>(log: &Log<P>, progress: &Progress, mut copier: Copier) -> io::Result<()> {
    let shared = &*log.replicator.shared;
    while progress.complete_from.get().is_none() {
        if progress.copied.borrow().iter().map(|(_, run)| run_bytes(run)).sum::<usize>() > COPY_AHEAD_BYTES {
            progress.copied_sent.notified().await;
            continue;
        }
        let open_frame = *log.end.borrow() + 1;
        progress.copied.borrow_mut().push_back((open_frame, copier.step(&shared.store)));
        progress.complete_from.set(copier.is_done().then_some(open_frame));
        shared.cut_now.notify_one();
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// With `slots` it sends only their effects.
pub async fn send_frames<P: Platform>(
    log: &Log<P>,
    progress: &Progress,
    writer: &mut LinkWriter<P::Stream>,
    after: u64,
    slots: Option<&RangeInclusive<Slot>>,
) -> io::Result<()> {
    let (shared, mut end) = (&*log.replicator.shared, log.end.subscribe());
    for offset in after + 1.. {
        let _ = end.wait_for(|end| *end >= offset).await;
        let frame = log.replicator.backlog.borrow().get(offset).cloned();
        let mut frame = frame.ok_or_else(|| io::Error::other("the log has moved on"))?;
        if let Some(slots) = slots {
            frame.runs.iter_mut().for_each(|run| *run = log::within(slots, run));
        }
        let last = if slots.is_some() { &progress.ends_at } else { &progress.complete_from };
        while let Some((_, run)) = progress.copied.borrow_mut().pop_front_if(|(open, _)| *open == offset) {
            frame.runs.push(run);
            progress.copied_sent.notify_one();
        }
        let head = FrameHead {
            position: frame.position,
            run_lengths: frame.runs.iter().map(|run| run_bytes(run) as u64).collect(),
            completes_copy: last.get() == Some(offset),
            clock: shared.clock.micros(shared.platform.now()),
            floor: log.floor(),
        };
        let mut bytes: Output = frame.runs.into_iter().flatten().collect();
        writer.send_with_bytes(&head, (&mut bytes).take(SLICE_BYTES)).await?;
        while !bytes.is_empty() {
            progress.idle_ticks.set(0);
            writer.send_bytes((&mut bytes).take(SLICE_BYTES)).await?;
        }
    }
    Ok(())
}

async fn receive_acks<P: Platform>(
    log: &Log<P>,
    progress: &Progress,
    reader: &mut LinkReader<P::Stream>,
    pairing: Pairing,
) -> io::Result<()> {
    let (shared, mut is_first) = (&*log.replicator.shared, true);
    loop {
        let (Receipt { offset, stored }, epoch, at) = receive_ack(log, progress, reader).await?;
        if progress.complete_from.get().is_some_and(|complete| offset >= complete) {
            stored.inspect(|stored| log.on_stored(pairing, *stored));
            // When a predecessor's frame arrived here says nothing about how old its writes are.
            let ack = Ack { frame: offset, cut_at: if epoch == pairing.epoch { at } else { Mono::PAST } };
            shared.step(|agent, now| agent.on_ack(now, pairing, ack));
            if std::mem::take(&mut is_first) {
                // The replica promises only now that it is attached.
                shared.ask_now.send_replace(());
            }
        }
    }
}

/// Also returns the frame's epoch, and when it was cut.
pub async fn receive_ack<P: Platform>(
    log: &Log<P>,
    progress: &Progress,
    reader: &mut LinkReader<P::Stream>,
) -> io::Result<(Receipt, Epoch, Mono)> {
    let receipt @ Receipt { offset, .. } = reader.receive().await?;
    let frame = log.replicator.backlog.borrow().get(offset).map(|frame| (frame.position.epoch, frame.at));
    let (epoch, at) = frame.ok_or_else(|| io::Error::other("the replica acknowledged an unknown frame"))?;
    progress.acknowledged.set(Some(offset));
    progress.idle_ticks.set(0);
    log.trim_wanted.notify_one();
    Ok((receipt, epoch, at))
}
