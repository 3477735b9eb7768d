//! The node as the origin thread sees it, and that thread's turns at the store.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_store::{Authority, Clock, Db, Store};
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Link, Purpose};
use seawall_wire::slot::{Slot, key_slot};
use seawall_wire::time::Mono;
use seawall_wire::topology::{ClusterId, Member};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::invalidate::Invalidation;
use super::{Counters, Engine};
use crate::accept::ParkedLink;
use crate::failover::{Need, Release};
use crate::shared::{Shared, View};

/// How long a turn or a confirmation is waited for.
const DOUBT_LIMIT: Duration = Duration::from_secs(5);
pub const RECHECK: Duration = Duration::from_millis(5);
const IDLE_LINK_LIMIT: Duration = Duration::from_secs(60);

pub type Task<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// It stands between the platform and the rest of this module, which is then compiled once.
pub trait Host {
    fn now(&self) -> Mono;
    fn sleep(&self, span: Duration) -> Task<'static, ()>;
    fn spawn(&self, task: Task<'static, ()>) -> JoinHandle<()>;
    fn store(&self) -> &Store;
    fn counters(&self) -> &Counters;
    fn views(&self) -> &watch::Sender<View>;
    fn maps(&self) -> watch::Receiver<()>;
    /// `None` while a script has the store to itself.
    fn clock(&self, now: Mono) -> Option<Clock>;
    /// `None` in a cluster, and otherwise this process's random number.
    fn standalone_id(&self) -> Option<u64>;
    fn cut(&self, is_urgent: bool);
    fn omits_fence(&self) -> bool;
    /// Ends once no holder of a hot key can contradict the changes made so far.
    fn await_recalls(&self) -> Task<'_, ()>;
    fn dial<'a>(&'a self, cluster: ClusterId, node: &'a Member) -> Task<'a, io::Result<Box<dyn Peer>>>;
}

/// A follower's link to another primary.
pub trait Peer {
    fn ask<'a>(&'a mut self, request: &'a Invalidation) -> Task<'a, io::Result<bool>>;
}

impl<P: Platform> Host for Arc<Shared<P>> {
    fn now(&self) -> Mono {
        self.platform.now()
    }

    fn sleep(&self, span: Duration) -> Task<'static, ()> {
        Box::pin(self.platform.sleep(span))
    }

    fn spawn(&self, task: Task<'static, ()>) -> JoinHandle<()> {
        self.platform.spawn(task)
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn counters(&self) -> &Counters {
        &self.origins
    }

    fn views(&self) -> &watch::Sender<View> {
        &self.view
    }

    fn maps(&self) -> watch::Receiver<()> {
        self.new_map.subscribe()
    }

    fn clock(&self, now: Mono) -> Option<Clock> {
        (!self.scripts.is_busy()).then(|| self.clock.read(now))
    }

    fn standalone_id(&self) -> Option<u64> {
        (!self.is_clustered()).then_some(self.identity.boot)
    }

    fn cut(&self, is_urgent: bool) {
        if is_urgent { &self.cut_now } else { &self.cut_soon }.notify_one();
    }

    fn omits_fence(&self) -> bool {
        self.platform.omits_fence()
    }

    fn await_recalls(&self) -> Task<'_, ()> {
        Box::pin(crate::hot::await_recalls(self))
    }

    fn dial<'a>(&'a self, cluster: ClusterId, node: &'a Member) -> Task<'a, io::Result<Box<dyn Peer>>> {
        let hello = Hello { cluster: Some(cluster), purpose: Purpose::Invalidate { boot: node.boot } };
        Box::pin(async move {
            let link: Link<P::Stream> = Link::dial(&self.dialer, &node.address, &hello).await?;
            Ok(Box::new(link) as _)
        })
    }
}

impl<S: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin> Peer for Link<S> {
    fn ask<'a>(&'a mut self, request: &'a Invalidation) -> Task<'a, io::Result<bool>> {
        Box::pin(async {
            self.send(request).await?;
            self.receive().await
        })
    }
}

pub(super) async fn serve_follower<P: Platform>(
    shared: Arc<Shared<P>>,
    engine: Rc<Engine>,
    link: ParkedLink<P>,
) {
    let Ok(mut link) = link.open(&shared.platform) else { return };
    while let Ok(Ok(request)) = shared.platform.timeout(IDLE_LINK_LIMIT, link.receive()).await
        && link.send(&engine.invalidate_here(&request).await.is_ok()).await.is_ok()
    {}
}

/// Why the node may not act for a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    ForNow,
    /// It is no primary, or the key is another shard's.
    ForGood,
}

/// What a turn is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Key(&'a [u8]),
    Slot(Slot),
    Shard,
}

impl Scope<'_> {
    pub fn place(self, view: &View) -> Option<Slot> {
        match self {
            Self::Key(key) => view.home(0).or_else(|| Some(key_slot(key))),
            Self::Slot(slot) => view.home(0).or(Some(slot)),
            Self::Shard => None,
        }
    }

    pub fn is_ours(self, view: &View) -> bool {
        let owner = self.place(view).zip(view.map.as_ref()).map(|(place, map)| map.owner(place));
        view.gate.lease().is_some() && owner.is_none_or(|owner| owner == view.gate.shard)
    }
}

impl Engine {
    pub(super) fn view(&self) -> View {
        self.host.views().borrow().clone()
    }

    /// Does `work` as the primary. Also returns what it takes for that to be confirmed.
    pub(super) fn try_turn<T>(
        &self,
        scope: Scope<'_>,
        work: impl FnOnce(&mut Db<'_>) -> T,
    ) -> Result<(T, Need), Denied> {
        let store = self.host.store();
        // The lane comes before the view, as it does for a worker.
        let mut db = store.open(0);
        let (view, now) = (self.view(), self.host.now());
        let lease = view.gate.lease().filter(|_| scope.is_ours(&view)).ok_or(Denied::ForGood)?;
        let is_held = view
            .gate
            .held
            .as_ref()
            .is_some_and(|held| scope.place(&view).is_none_or(|it| held.contains(&it)));
        let may_act = lease.admits(now, !store.is_draining()) && !is_held;
        db.act_as(
            Authority::Primary(lease.epoch),
            self.host.clock(now).filter(|_| may_act).ok_or(Denied::ForNow)?,
        );
        let outcome = work(&mut db);
        if db.started_a_run() {
            self.host.cut(false);
        }
        Ok((outcome, Need { epoch: lease.epoch, wrote: true, frame: store.lanes().open_frame() }))
    }

    /// The same, and it waits while the node's role is in doubt.
    pub(super) async fn turn<T>(
        &self,
        scope: Scope<'_>,
        mut work: impl FnMut(&mut Db<'_>) -> T,
    ) -> Result<(T, Need), Denied> {
        let began = self.host.now();
        loop {
            match self.try_turn(scope, &mut work) {
                Err(Denied::ForNow) if self.host.now().since(began) < DOUBT_LIMIT => {
                    self.host.sleep(RECHECK).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Ends once neither a successor nor a holder of a hot key can lack what a turn has done.
    pub(super) async fn confirm(&self, need: Need) -> Result<(), Denied> {
        let (began, mut views) = (self.host.now(), self.host.views().subscribe());
        self.host.cut(true);
        self.host.await_recalls().await;
        loop {
            let (gate, now) = (views.borrow_and_update().gate.clone(), self.host.now());
            match gate.release(need, now) {
                Release::Now => return Ok(()),
                Release::Never => return Err(Denied::ForGood),
                Release::Later if now.since(began) > DOUBT_LIMIT => return Err(Denied::ForNow),
                Release::Later => {
                    tokio::select! { biased; _ = views.changed() => {}, () = self.host.sleep(5 * RECHECK) => {} }
                }
            }
        }
    }
}
