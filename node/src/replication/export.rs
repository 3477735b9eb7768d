//! A source's end of a migration: a feed of the moving slots, which ends at the cut-over.

use std::io;
use std::time::Duration;

use seawall_store::log::Copier;
use seawall_wire::io::Platform;
use seawall_wire::peer::{Link, LinkReader};

use super::feed::{Progress, copy, receive_ack, send_frames};
use super::lead::Log;
use super::messages::Receipt;
use crate::accept::NewLink;
use crate::failover::{Passage, Transit};

const CLOSE: Duration = Duration::from_millis(3);

pub async fn export<P: Platform>(
    log: &Log<P>,
    progress: &Progress,
    new: NewLink<P>,
    passage: Passage,
) -> io::Result<()> {
    let shared = &*log.replicator.shared;
    let Link { mut reader, mut writer } = new.link.open(&shared.platform)?;
    let from = *log.end.borrow();
    progress.acknowledged.set(Some(from));
    tokio::try_join!(
        send_frames(log, progress, &mut writer, from, Some(&passage.slots)),
        cut_over(log, progress, &mut reader, &passage),
        copy(log, progress, Copier::of_places(&shared.store, &passage.slots)),
    )?;
    Ok(())
}

/// Holds commands for the slots once the target and its replicas have the copy, and are close behind.
async fn cut_over<P: Platform>(
    log: &Log<P>,
    progress: &Progress,
    reader: &mut LinkReader<P::Stream>,
    passage: &Passage,
) -> io::Result<()> {
    let shared = &*log.replicator.shared;
    let mut copied_at = None;
    loop {
        let (Receipt { offset, .. }, _, cut_at) = receive_ack(log, progress, reader).await?;
        if progress.complete_from.get().is_none_or(|complete| offset < complete) {
            continue;
        }
        // Commands will be held for about this lag. A target that cannot get that close is let off by degrees.
        let now = shared.platform.now();
        let tolerated = CLOSE + now.since(*copied_at.get_or_insert(now)) / 3;
        if now.since(cut_at) >= tolerated.min(shared.timeout() / 4) {
            shared.cut_now.notify_one();
            continue;
        }
        if shared.scripts.is_busy()
            || !shared.step(|agent, now| agent.transit(passage.id).is_some_and(|transit| transit.hold(now)))
        {
            continue;
        }
        shared.store.lanes().fence();
        // A slow script has let go of its lane, and must not be stopped halfway.
        if shared.scripts.is_busy() {
            shared.step(|agent, _| agent.transit(passage.id).map(Transit::resume));
        } else {
            crate::hot::recall_everything(shared).await;
            progress.ends_at.set(Some(*log.end.borrow() + 1));
            shared.cut_now.notify_one();
        }
    }
}
