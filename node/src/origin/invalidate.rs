//! Takes changed rows' keys to their primaries, and waits until the deletes are confirmed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use seawall_origin::{Changes, Fault};
use seawall_store::Walk;
use seawall_wire::slot::Slot;
use seawall_wire::topology::{ShardId, Succession};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::host::{Denied, Peer, RECHECK, Scope};
use crate::shared::View;

const KEYS_LIMIT: Duration = Duration::from_secs(10);
/// Dropping a pattern's keys takes a walk through all keys.
const PATTERNS_LIMIT: Duration = Duration::from_secs(600);
const KEYS_PER_STEP: usize = 128;

/// For one shard's primary, which answers whether it has all been done and confirmed.
#[derive(Default, Serialize, Deserialize)]
pub struct Invalidation {
    keys: Vec<Vec<u8>>,
    patterns: Vec<String>,
    /// The slots for which the patterns are meant. It must have just these from start to end.
    slots: Vec<RangeInclusive<Slot>>,
}

/// By the random numbers of the processes at their other ends.
pub type Peers = BTreeMap<u64, Box<dyn Peer>>;

fn slots_of(view: &View, shard: Option<ShardId>) -> Vec<RangeInclusive<Slot>> {
    let shard = view.map.as_ref().zip(shard).and_then(|(map, shard)| map.topology().shard(shard));
    shard.map(|shard| shard.slots.clone()).unwrap_or_default()
}

impl Engine {
    /// Tries until it has succeeded.
    pub(super) async fn invalidate(&self, mut changes: Changes, peers: &mut Peers) {
        self.counters().invalidated_keys.add(changes.keys.len());
        self.counters().pattern_drops.add(changes.patterns.len());
        while !changes.is_empty() {
            let (view, mut requests) = (self.view(), BTreeMap::<_, Invalidation>::new());
            let map = view.map.as_ref();
            for key in changes.keys.drain(..) {
                let owner = map.zip(Scope::Key(&key).place(&view)).and_then(|(map, place)| map.owner(place));
                requests.entry(owner).or_default().keys.push(key);
            }
            let shards =
                map.map_or(vec![None], |map| map.topology().shards().map(|(id, _)| Some(id)).collect());
            for shard in shards.into_iter().filter(|_| !changes.patterns.is_empty()) {
                let request = requests.entry(shard).or_default();
                (request.patterns, request.slots) = (changes.patterns.clone(), slots_of(&view, shard));
            }
            let asked = requests.iter().map(|(&shard, request)| {
                let boot = map.zip(shard).and_then(|(map, shard)| map.primary(shard)).map(|node| node.boot);
                let (mut peer, view) = (boot.and_then(|boot| peers.remove(&boot)), &view);
                async move { (self.ask(view, shard, request, &mut peer).await == Ok(true), boot.zip(peer)) }
            });
            let (answers, patterns) =
                (join_all(Vec::from_iter(asked)).await, std::mem::take(&mut changes.patterns));
            for (request, (is_done, peer)) in requests.into_values().zip(answers) {
                peers.extend(peer);
                if !is_done {
                    changes.keys.extend(request.keys);
                    changes.patterns.clone_from(&patterns);
                }
            }
            peers.retain(|boot, _| {
                map.is_some_and(|map| map.topology().members.values().any(|it| it.boot == *boot))
            });
            if !changes.is_empty() {
                self.host.sleep(4 * RECHECK).await;
            }
        }
    }

    /// Leaves the link in `peer` if it can be used again.
    async fn ask(
        &self,
        view: &View,
        shard: Option<ShardId>,
        request: &Invalidation,
        peer: &mut Option<Box<dyn Peer>>,
    ) -> Result<bool, Fault> {
        let Some((map, shard)) = view.map.as_ref().zip(shard).filter(|_| shard != view.gate.shard) else {
            return Ok(self.invalidate_here(request).await.is_ok());
        };
        let Some(node) = map.primary(shard) else { return Ok(false) };
        let exchange = async {
            let mut link = match peer.take() {
                Some(link) => link,
                None => self.host.dial(map.topology().cluster, node).await?,
            };
            let is_done = link.ask(request).await?;
            *peer = Some(link);
            Ok(is_done)
        };
        let mut maps = self.host.maps();
        let replaced = async {
            while self
                .view()
                .map
                .as_ref()
                .and_then(|map| map.primary(shard))
                .is_some_and(|it| it.boot == node.boot)
            {
                let _ = maps.changed().await;
            }
        };
        let limit = if request.patterns.is_empty() { KEYS_LIMIT } else { PATTERNS_LIMIT };
        tokio::select! { biased; outcome = self.within(limit, exchange) => outcome, () = replaced => Ok(false) }
    }

    pub(super) async fn invalidate_here(&self, request: &Invalidation) -> Result<(), Denied> {
        let epoch = self.view().gate.lease().ok_or(Denied::ForGood)?.epoch;
        let (mut last, mut walk) = (None, Walk::default());
        for keys in request.keys.chunks(KEYS_PER_STEP) {
            for key in keys {
                last = Some(self.turn(Scope::Key(key), |db| db.invalidate(key)).await?.1);
            }
            tokio::task::yield_now().await;
        }
        while !request.patterns.is_empty() && !walk.is_done() {
            last =
                Some(self.turn(Scope::Shard, |db| db.invalidate_some(&mut walk, &request.patterns)).await?.1);
            let view = self.view();
            (slots_of(&view, view.gate.shard) == request.slots).then_some(()).ok_or(Denied::ForNow)?;
            tokio::task::yield_now().await;
        }
        self.confirm(last.filter(|need| need.epoch == epoch).ok_or(Denied::ForNow)?).await
    }

    /// What comes back from a disk can be older than rows that were written, and deletes that were confirmed.
    pub(super) async fn forget_loaded_files(self: Rc<Self>) {
        let (mut maps, mut done) = (self.host.maps(), None);
        loop {
            let view = self.view();
            let shard = view.map.as_ref().zip(view.gate.shard).and_then(|(map, id)| map.topology().shard(id));
            let has_restarted = shard.is_none_or(|shard| shard.succession == Succession::Restart);
            let epoch = view.gate.lease().map(|lease| lease.epoch).filter(|_| has_restarted);
            let bindings = self.bindings().into_iter().filter(|it| it.write.is_some() || it.table.is_some());
            let patterns = Vec::from_iter(bindings.map(|binding| binding.template.glob()));
            let request =
                Invalidation { keys: Vec::new(), patterns, slots: slots_of(&view, view.gate.shard) };
            // A standalone node has no map, and no lease until it has loaded its file.
            let is_due =
                !request.patterns.is_empty() && (view.map.is_none() || epoch.is_some() && epoch != done);
            if is_due && self.invalidate_here(&request).await.is_err() {
                self.host.sleep(RECHECK).await;
                continue;
            }
            done = epoch;
            let _ = maps.changed().await;
        }
    }
}
