//! A node's end of a link to a primary that has chosen it as a holder.
//!
//! A node of another shard is sent the value. A replica reads its own data, which is the lent
//! version if it has applied the log up to the grant and the key has not changed since before it asked.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use seawall_store::log::{Applier, Frame};
use seawall_store::{Listener, Store};
use seawall_wire::address::Name;
use seawall_wire::answers::Mode;
use seawall_wire::hot::{self, Grant, Holder, HotKey, MAX_SPLIT_KEYS, ReadLease, Wish};
use seawall_wire::io::{Platform, ScopedTask};
use seawall_wire::peer::Link;
use seawall_wire::time::Mono;
use seawall_wire::topology::Position;

use super::Hot;
use crate::failover::Duty;
use crate::replication::Appliers;
use crate::shared::Shared;

/// It only sets the annex's number of arenas. [`MAX_SPLIT_KEYS`] bounds its size.
const ANNEX_BYTES: u64 = 1 << 30;

/// A key that this node answers reads of.
pub struct Copy {
    lease: Arc<ReadLease>,
    /// Set for a replica's own data.
    change: Option<Arc<Change>>,
}

impl Copy {
    /// Ask after reading, since the data may have changed just before.
    pub fn stands(&self, now: Mono) -> bool {
        self.lease.covers(now) && !self.change.as_ref().is_some_and(|change| change.has_come())
    }

    /// The store that has the value, unless that is the node's own.
    pub fn annex<'a>(&self, hot: &'a Hot) -> Option<&'a Store> {
        hot.annex.get().filter(|_| self.change.is_none())
    }
}

#[derive(Default)]
struct Change(AtomicBool);

impl Change {
    fn has_come(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Listener for Change {
    fn on_change(&self, _: Option<&[u8]>, _: u64) {
        self.0.store(true, SeqCst);
    }
}

struct Borrowed<P: Platform> {
    shared: Arc<Shared<P>>,
    name: Vec<u8>,
    change: Option<Arc<Change>>,
    copy: Option<Arc<Copy>>,
    catching_up: Option<ScopedTask>,
    is_asking: bool,
}

struct Borrower<P: Platform> {
    shared: Arc<Shared<P>>,
    appliers: Appliers,
    /// Whether the lender is this node's own primary.
    is_replica: bool,
    keys: BTreeMap<HotKey, Borrowed<P>>,
}

pub async fn borrow<P: Platform>(
    shared: &Arc<Shared<P>>,
    link: Link<P::Stream>,
    lender: &Name,
    appliers: Appliers,
) -> io::Result<!> {
    let mut orders = shared.orders.subscribe();
    let duty = orders.borrow_and_update().duty.clone();
    let lender = shared.inspect(|agent| Some(agent.topology()?.members.get(lender)?.incarnation));
    let is_replica = matches!(&duty, Duty::Follow { pairing, .. } if Some(pairing.primary) == lender);
    let mut borrower = Borrower { shared: shared.clone(), appliers, is_replica, keys: BTreeMap::new() };
    tokio::select! {
        biased;
        _ = orders.wait_for(|orders| orders.duty != duty) => Err(io::Error::other("the node has another role")),
        ended = hot::hold(&shared.platform, link, shared.timeout(), &mut borrower) => ended,
    }
}

impl<P: Platform> Holder for Borrower<P> {
    fn wishes(&mut self) -> Vec<Wish> {
        let (now, mut wishes) = (self.shared.platform.now(), Vec::new());
        for (key, borrowed) in &mut self.keys {
            // The answer to an earlier ask must not be judged by a later listener.
            let was_asking = std::mem::replace(&mut borrowed.is_asking, true);
            if !was_asking && borrowed.change.as_ref().is_some_and(|change| change.has_come()) {
                borrowed.withdraw();
                borrowed.listen();
            }
            let mut sketch = self.shared.hot.sketch.lock();
            let heat = sketch.hottest(now).iter().find(|heat| heat.key == *key);
            let (served, is_ready) =
                (heat.map(|it| it.from_copy).unwrap_or_default(), borrowed.is_published());
            wishes.push(Wish {
                key: key.clone(),
                served,
                to_spread: 0,
                wants_value: !self.is_replica,
                is_ready,
            });
        }
        wishes
    }

    fn on_offer(&mut self, key: HotKey) {
        if self.shared.hot.copies.read().len().max(self.keys.len()) < MAX_SPLIT_KEYS {
            let (shared, name) = (self.shared.clone(), key.name.clone());
            let new =
                || Borrowed { shared, name, change: None, copy: None, catching_up: None, is_asking: false };
            let borrowed = self.keys.entry(key).or_insert_with(new);
            if self.is_replica && borrowed.change.is_none() {
                borrowed.listen();
            }
        }
    }

    fn on_refusal(&mut self, key: &HotKey) {
        self.keys.remove(key);
    }

    fn on_grant(&mut self, grant: Grant, lease: &Arc<ReadLease>, is_new: bool) {
        let Some(borrowed) = self.keys.get_mut(&grant.key) else { return };
        borrowed.is_asking = false;
        if !is_new {
            return;
        }
        borrowed.withdraw();
        let copy = Arc::new(Copy { lease: lease.clone(), change: borrowed.change.clone() });
        borrowed.copy = Some(copy.clone());
        let (shared, name) = (self.shared.clone(), grant.key.name);
        if self.is_replica {
            let appliers = self.appliers.clone();
            borrowed.catching_up = Some(self.shared.platform.spawn_scoped(async move {
                reach(&shared, &appliers, grant.position).await;
                publish(&shared.hot, name, copy, || {});
            }));
        } else if let Some(value) = grant.value {
            publish(&shared.hot, name, copy, || store_value(&shared, &value));
        }
    }
}

impl<P: Platform> Borrowed<P> {
    fn listen(&mut self) {
        let change = self.change.insert(Arc::default()).clone();
        self.shared.store.open(0).listen(&self.name, &(change as _));
    }

    fn is_published(&self) -> bool {
        let published = self.shared.hot.copy_of(&self.name);
        published.zip(self.copy.as_ref()).is_some_and(|(published, own)| Arc::ptr_eq(&published, own))
    }

    fn withdraw(&mut self) {
        let hot = &self.shared.hot;
        self.copy.iter().for_each(|copy| copy.lease.void());
        if self.is_published() {
            hot.copies.write().remove(&self.name);
            hot.annex.get().inspect(|annex| annex.open(0).forget(&self.name));
            while hot.annex.get().is_some_and(Store::tidy_step) {}
        }
        (self.copy, self.catching_up) = (None, None);
    }
}

impl<P: Platform> Drop for Borrowed<P> {
    fn drop(&mut self) {
        self.withdraw();
        if let Some(change) = self.change.take() {
            self.shared.store.open(0).stop_listening(&self.name, &(change as _));
        }
    }
}

/// Waits until the replica has applied its primary's log up to `position`.
async fn reach<P: Platform>(shared: &Shared<P>, appliers: &Appliers, position: Position) {
    let has_it = |end: Position| end.epoch == position.epoch && end.offset >= position.offset;
    let _ = shared.view.subscribe().wait_for(|view| view.position.is_some_and(has_it)).await;
    appliers.drain().await;
}

/// A copy from the key's earlier primary is void before `prepare` overwrites its value.
fn publish(hot: &Hot, name: Vec<u8>, copy: Arc<Copy>, prepare: impl FnOnce()) {
    hot.copy_of(&name).inspect(|earlier| earlier.lease.void());
    prepare();
    hot.copies.write().insert(name, copy);
}

fn store_value<P: Platform>(shared: &Shared<P>, value: &[u8]) {
    let annex = shared.hot.annex.get_or_init(|| {
        let (lanes, seed) = (shared.config.threads, [(); 4].map(|()| shared.platform.random()));
        Store::new(seawall_store::Config { lanes, seed, mode: Mode::Cluster, memory_limit: ANNEX_BYTES })
    });
    let (mut applier, mut frame) = (Applier::new(0, 1), Frame::new([value]));
    while applier.step(&mut frame, annex).expect("a primary's value can be applied") {}
}
