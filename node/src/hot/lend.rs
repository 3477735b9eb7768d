//! The thread for read leases, and a primary's end of their links.
//!
//! A router dials the primary of a key that it finds hot. A primary dials the nodes that it has chosen.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_store::{Authority, Listener};
use seawall_wire::address::Name;
use seawall_wire::hot::{Ask, Grant, HotKey, ToLender, Version};
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Link, Purpose};
use seawall_wire::topology::Position;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::lender::LinkId;
use super::placement::Placement;
use super::{Hot, borrow};
use crate::accept::ParkedLink;
use crate::client::owns;
use crate::replication::Appliers;
use crate::shared::Shared;

/// A larger value is split only within its shard and to routers.
const MAX_SENT_BYTES: usize = 1 << 20;
const RECHECK: Duration = Duration::from_millis(2);

/// Hears that a version of a key is over.
struct Alarm {
    hot: Option<Arc<Hot>>,
    key: HotKey,
    version: Version,
}

impl Listener for Alarm {
    fn on_change(&self, _: Option<&[u8]>, _: u64) {
        self.hot.iter().for_each(|hot| hot.lender(|lender| lender.on_change(&self.key, self.version)));
    }
}

pub async fn run<P: Platform>(
    shared: Arc<Shared<P>>,
    mut new_links: UnboundedReceiver<(Purpose, ParkedLink<P>)>,
    appliers: Appliers,
) {
    shared.platform.spawn(tend(shared.clone()));
    while let Some((purpose, link)) = new_links.recv().await {
        let (node, appliers) = (shared.clone(), appliers.clone());
        let session = async move {
            let mut link = link.open(&node.platform)?;
            let name = node.platform.timeout(node.timeout(), link.receive()).await??;
            match purpose {
                Purpose::Lend { .. } => borrow::borrow(&node, link, &name, appliers).await,
                _ => lend(&node, link, name, false).await,
            }
        };
        shared.platform.spawn(async move {
            let Err(error) = session.await;
            tracing::debug!(%error, "a link for read leases ended");
        });
    }
}

/// Ends once nobody answers for this node any more, for a hand-over or a cut-over. The gate must
/// already refuse the keys in question, and the lanes have been fenced since.
pub async fn recall_everything<P: Platform>(shared: &Shared<P>) {
    end_loans(shared, true);
    await_recalls(shared).await;
}

/// Ends once the recalls that have begun are over.
pub async fn await_recalls<P: Platform>(shared: &Shared<P>) {
    let awaited = shared.hot.lender(|lender| lender.awaited(None, shared.platform.now()));
    while awaited.is_some_and(|it| !shared.hot.lender(|lender| lender.is_over(it, shared.platform.now()))) {
        shared.platform.sleep(RECHECK).await;
    }
}

fn end_loans<P: Platform>(shared: &Shared<P>, is_for_all: bool) {
    let now = shared.platform.now();
    for (key, listener) in shared.hot.lender(|lender| lender.end_loans(is_for_all, now)) {
        let mut db = shared.store.open(0);
        db.select(key.database);
        db.stop_listening(&key.name, &listener);
    }
}

/// Each tick, ends the loans of keys that have cooled and finds nodes for those that need them.
async fn tend<P: Platform>(shared: Arc<Shared<P>>) {
    let (platform, hot, hot_reads) = (&shared.platform, &shared.hot, shared.config.hot_reads);
    let (linked, mut placement) = (Rc::new(RefCell::new(BTreeSet::new())), (0, None));
    loop {
        platform.sleep(shared.tick()).await;
        end_loans(&shared, false);
        let (now, view) = (platform.now(), shared.view.borrow().clone());
        hot.is_redirecting.store(hot.lender(|lender| lender.is_redirecting(now)), Relaxed);
        let (Some(map), Some(shard), Some(_)) = (&view.map, view.gate.shard, view.gate.lease()) else {
            continue;
        };
        if placement.0 != map.topology().version {
            placement = (map.topology().version, Some(Placement::new(map.topology(), shard)));
        }
        let costly: BTreeMap<_, _> = (hot.sketch.lock().hottest(now).iter())
            .filter(|heat| heat.direct.has_large_replies() && owns(&view, &heat.key, now))
            .map(|heat| (heat.key.clone(), heat.direct.read_load()))
            .filter(|(_, load)| hot_reads > 0 && *load >= hot_reads.into())
            .collect();
        let unlinked = hot.lender(|lender| {
            let chooser = placement.1.as_ref().expect("versions start at 1");
            lender.place(&costly, |demand| chooser.choose(demand, hot_reads), now)
        });
        for name in unlinked.into_iter().filter(|name| linked.borrow_mut().insert(name.clone())) {
            let (node, linked) = (shared.clone(), linked.clone());
            platform.spawn(async move {
                let Err(error) = lend_to_node(&node, &name).await;
                tracing::debug!(%name, %error, "a link for read leases ended");
                linked.borrow_mut().remove(&name);
            });
        }
    }
}

async fn lend_to_node<P: Platform>(shared: &Shared<P>, name: &Name) -> io::Result<!> {
    let map = shared.view.borrow().map.clone().ok_or(io::ErrorKind::NotFound)?;
    let member = map.topology().members.get(name).ok_or(io::ErrorKind::NotFound)?;
    let hello = Hello { cluster: Some(map.topology().cluster), purpose: Purpose::Lend { boot: member.boot } };
    let mut link = Link::dial(&shared.dialer, &member.address, &hello).await?;
    shared.platform.timeout(shared.timeout(), link.send(&shared.identity.name)).await??;
    lend(shared, link, name.clone(), true).await
}

async fn lend<P: Platform>(
    shared: &Shared<P>,
    Link { mut reader, mut writer }: Link<P::Stream>,
    name: Name,
    is_node: bool,
) -> io::Result<!> {
    let (platform, patience, (outbox, mut unsent)) =
        (&shared.platform, 2 * shared.timeout(), unbounded_channel());
    let link = shared.hot.lender(|lender| lender.on_link(name, is_node, outbox));
    let sending = async {
        loop {
            let message = unsent.recv().await.ok_or(io::ErrorKind::BrokenPipe)?;
            platform.timeout(patience, writer.send(&message)).await??;
        }
    };
    let receiving = async {
        loop {
            match platform.timeout(patience, reader.receive()).await?? {
                ToLender::Ask(ask) if grant(shared, link, &ask).is_some() => {}
                ToLender::Ask(ask) => shared.hot.lender(|lender| lender.refuse(link, ask.wish.key)),
                ToLender::Return(version) => {
                    shared.hot.lender(|lender| lender.on_return(link, version));
                    shared.wake_held();
                }
            }
        }
    };
    let ended = tokio::select! { biased; ended = sending => ended, ended = receiving => ended };
    shared.hot.lender(|lender| lender.on_link_lost(link));
    ended
}

/// All of it happens under a lane, so whoever changes the gate and then fences has seen the last grant.
fn grant<P: Platform>(shared: &Shared<P>, link: LinkId, ask: &Ask) -> Option<()> {
    let (hot, key, timeout) = (&shared.hot, &ask.wish.key, shared.timeout());
    let mut db = shared.store.open(0);
    let (view, now) = (shared.view.borrow().clone(), shared.platform.now());
    let may_lend = shared.config.hot_reads > 0 && !shared.scripts.is_busy() && owns(&view, key, now);
    let lease = view.gate.lease().filter(|_| may_lend)?;
    let alarm = |version| {
        let hot = (!shared.platform.omits_recalls()).then(|| hot.clone());
        Arc::new(Alarm { hot, key: key.clone(), version }) as _
    };
    let (version, listener) = hot.lender(|lender| lender.open_loan(link, key, now, alarm))?;
    let clock = shared.clock.read(now);
    // A key whose time has passed is deleted, which ends its version.
    db.act_as(Authority::Primary(lease.epoch), clock);
    db.select(key.database);
    let wants_value = ask.wish.wants_value && ask.has != Some(version);
    let lent = db.lend(&key.name, &listener, if wants_value { MAX_SENT_BYTES } else { 0 });
    // A replica that the primary starts to rely on has promised for at least half of T.
    let span = (timeout / 2)
        .min(lease.held_until.since(now))
        .min(Duration::from_millis(lent.due.saturating_sub(clock.shard_ms).max(0) as u64));
    let position = Position { epoch: lease.epoch, offset: shared.store.lanes().open_frame() };
    let grant = Grant { key: key.clone(), version, span, position, value: lent.value, nodes: Vec::new() };
    let is_granted = hot.lender(|lender| lender.grant(link, ask, grant, lent.bytes >= MAX_SENT_BYTES, now));
    if !is_granted && !hot.lender(|lender| lender.is_lent(key, version)) {
        db.stop_listening(&key.name, &listener);
    }
    if ask.has != Some(version) || db.started_a_run() {
        shared.cut_soon.notify_one();
    }
    is_granted.then_some(())
}
