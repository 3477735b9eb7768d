//! The control thread's part in hot keys: it holds their read leases, and tells the workers.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_wire::address::Name;
use seawall_wire::answers::ClusterMap;
use seawall_wire::hot::{self, Grant, Heat, Holder, HotKey, MAX_SPLIT_KEYS, ReadLease, WINDOW, Wish};
use seawall_wire::io::{Dialer, Platform};
use seawall_wire::peer::{Hello, Link, Purpose};
use seawall_wire::time::Mono;
use seawall_wire::topology::Member;
use tokio::sync::watch;

use crate::LatestMap;
use crate::process::Process;

const TICK: Duration = Duration::from_millis(50);
/// A key that has been under half the threshold for this long has cooled.
const COOLING: Duration = WINDOW.saturating_mul(4);
/// By then the rates show whether the router's own copy takes a key's load.
const SETTLING: Duration = WINDOW.saturating_mul(3);

/// A hot key as the workers see it.
#[derive(Clone, Debug, Default)]
pub struct Split {
    pub lease: Option<Arc<ReadLease>>,
    /// The nodes that answer for the primary.
    pub nodes: Vec<Name>,
}

pub type Splits = BTreeMap<HotKey, Split>;

struct Wanted {
    since: Mono,
    hot_at: Mono,
    wish: Wish,
}

struct Keeper<P> {
    dialer: Dialer<P>,
    process: Arc<Process>,
    map: watch::Receiver<LatestMap>,
    splits: watch::Sender<Splits>,
    wanted: RefCell<BTreeMap<HotKey, Wanted>>,
    /// The primaries that it has a link to, by the numbers that they drew at their start.
    linked: RefCell<BTreeSet<u64>>,
}

pub async fn keep<P: Platform>(
    dialer: Dialer<P>,
    process: Arc<Process>,
    map: watch::Receiver<LatestMap>,
    splits: watch::Sender<Splits>,
) {
    let (wanted, linked) = Default::default();
    let keeper = Rc::new(Keeper { dialer, process, map, splits, wanted, linked });
    let platform = keeper.dialer.platform();
    if keeper.process.hot_reads == 0 {
        return;
    }
    loop {
        platform.sleep(TICK).await;
        keeper.choose(platform.now());
        let Some(map) = keeper.map.borrow().clone() else { continue };
        for primary in keeper.wanted.borrow().keys().filter_map(|key| primary_of(&map, key)) {
            if keeper.linked.borrow_mut().insert(primary.boot) {
                let (keeper, map, primary) = (Rc::clone(&keeper), Arc::clone(&map), primary.clone());
                platform.spawn(async move {
                    let Err(error) = keeper.borrow(&map, &primary).await;
                    tracing::debug!(node = %primary.address, %error, "a link for read leases ended");
                    keeper.linked.borrow_mut().remove(&primary.boot);
                });
            }
        }
    }
}

fn primary_of<'a>(map: &'a ClusterMap, key: &HotKey) -> Option<&'a Member> {
    map.primary(map.owner(key.slot())?)
}

impl<P: Platform> Keeper<P> {
    fn choose(&self, now: Mono) {
        let (wanted, threshold) = (&mut *self.wanted.borrow_mut(), u64::from(self.process.hot_reads));
        for heat @ Heat { key, direct, from_copy } in self.process.sketch.lock().hottest(now) {
            let load = heat.total().read_load();
            if load >= threshold && wanted.len() < MAX_SPLIT_KEYS {
                let wish = Wish { key: key.clone(), is_ready: true, ..Wish::default() };
                wanted.entry(key.clone()).or_insert(Wanted { since: now, hot_at: now, wish });
            }
            if let Some(Wanted { since, hot_at, wish }) =
                wanted.get_mut(key).filter(|_| load >= threshold / 2)
            {
                let needs_nodes = direct.read_load() >= threshold / 2
                    && (direct.has_large_replies() || now.since(*since) >= SETTLING);
                (*hot_at, wish.served) = (now, *from_copy);
                wish.to_spread = if needs_nodes { direct.read_load() } else { 0 };
            }
        }
        wanted.retain(|_, wanted| now.since(wanted.hot_at) < COOLING);
        self.splits.send_if_modified(|splits| {
            let is_changed = !splits.keys().eq(wanted.keys());
            splits.retain(|key, _| wanted.contains_key(key));
            wanted.keys().for_each(|key| _ = splits.entry(key.clone()).or_default());
            is_changed
        });
    }

    async fn borrow(&self, map: &ClusterMap, primary: &Member) -> io::Result<!> {
        let (platform, topology, boot) = (self.dialer.platform(), map.topology(), primary.boot);
        let hello = Hello { cluster: Some(topology.cluster), purpose: Purpose::Borrow { boot } };
        let mut link = Link::dial(&self.dialer, &primary.address, &hello).await?;
        let timeout = topology.settings.failover_timeout;
        platform.timeout(timeout, link.send(&self.process.name)).await??;
        hot::hold(platform, link, timeout, &mut Borrower { keeper: self, boot }).await
    }
}

struct Borrower<'a, P> {
    keeper: &'a Keeper<P>,
    boot: u64,
}

impl<P> Holder for Borrower<'_, P> {
    fn wishes(&mut self) -> Vec<Wish> {
        let (map, wanted) = (self.keeper.map.borrow(), self.keeper.wanted.borrow());
        let lender = |key| Some(primary_of(map.as_ref()?, key)?.boot);
        wanted
            .iter()
            .filter(|(key, _)| lender(key) == Some(self.boot))
            .map(|(_, it)| it.wish.clone())
            .collect()
    }

    fn on_grant(&mut self, grant: Grant, lease: &Arc<ReadLease>, _: bool) {
        self.keeper.splits.send_if_modified(|splits| {
            let Some(split) = splits.get_mut(&grant.key) else { return false };
            let is_new = split.lease.replace(Arc::clone(lease)).is_none_or(|old| !Arc::ptr_eq(&old, lease));
            is_new | (std::mem::replace(&mut split.nodes, grant.nodes) != split.nodes)
        });
    }
}
