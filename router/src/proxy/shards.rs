//! A worker's view of the shards, and its lanes to them.
//!
//! Each shard has a lane for each protocol version, which all of the worker's clients share. A
//! client that blocks, watches or subscribes borrows a *private* lane, so that nobody else is affected.
//!
//! A slot that has moved keeps its old lane until that has drained. Its parts then change lanes
//! together, so none overtakes another.

use std::sync::Arc;
use std::time::Duration;

use seawall_wire::answers::ClusterMap;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Protocol;
use seawall_wire::slot::{SLOT_COUNT, Slot};
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, ShardId, Succession};

use super::Signal;
use super::lane::{Answer, Holder, Lane, Target};

/// For each worker and shard.
pub(super) const MAX_PRIVATE_LANES: usize = 2048;
const TOO_MANY: CommandError =
    CommandError::new("ERR too many clients of this router are blocked, watching or subscribed");
const PRIVATE_IDLE_LIMIT: Duration = Duration::from_secs(10);

pub type LaneId = usize;

#[derive(Debug)]
struct Route {
    /// For RESP2. The lane for RESP3 follows it.
    shared: LaneId,
    private: Vec<LaneId>,
    epoch: Epoch,
    /// Every primary since this epoch has had all of its predecessor's writes.
    unbroken_since: Epoch,
}

#[derive(Debug, Default)]
pub struct Shards {
    /// It only grows.
    pub lanes: Vec<Lane>,
    /// Raised when there is a new lane.
    pub signal: Signal,
    map: Option<Arc<ClusterMap>>,
    /// It only grows, too.
    routes: Vec<Route>,
    count: ShardId,
    /// By protocol and slot, the shard whose shared lane takes the slot's parts.
    carriers: [Vec<ShardId>; 2],
    /// The shared lanes that still carry another shard's slots.
    ceding: Vec<(ShardId, Protocol)>,
}

impl Shards {
    pub(super) fn map(&self) -> Option<&ClusterMap> {
        self.map.as_deref()
    }

    /// Zero until the cluster has formed.
    #[inline]
    pub(super) fn count(&self) -> ShardId {
        self.count
    }

    pub(super) fn owner(&self, slot: Slot) -> ShardId {
        self.map().and_then(|map| map.owner(slot)).expect("the cluster has formed")
    }

    /// The shared lane for a slot's parts, which may still be that of its last owner.
    #[inline]
    pub(super) fn carrier(&self, slot: Slot, protocol: Protocol) -> LaneId {
        self.shared(self.carriers[usize::from(protocol == Protocol::Resp3)][usize::from(slot)], protocol)
    }

    #[inline]
    pub(super) fn slot_lane(&mut self, slot: Slot, protocol: Protocol) -> &mut Lane {
        let lane = self.carrier(slot, protocol);
        &mut self.lanes[lane]
    }

    #[inline]
    pub(super) fn shared(&self, shard: ShardId, protocol: Protocol) -> LaneId {
        self.routes[usize::from(shard)].shared + usize::from(protocol == Protocol::Resp3)
    }

    #[inline]
    pub(super) fn shared_lane(&mut self, shard: ShardId, protocol: Protocol) -> &mut Lane {
        let lane = self.shared(shard, protocol);
        &mut self.lanes[lane]
    }

    /// A lane that nobody is using. It is the caller's for as long as it has parts.
    pub(super) fn private_lane(
        &mut self,
        shard: ShardId,
        protocol: Protocol,
    ) -> Result<LaneId, CommandError> {
        let private = &self.routes[usize::from(shard)].private;
        let mut free = private.iter().copied().filter(|&lane| self.lanes[lane].is_free());
        if let Some(lane) = free.clone().find(|&lane| self.lanes[lane].protocol == protocol) {
            return Ok(lane);
        }
        if private.len() < MAX_PRIVATE_LANES {
            let lane = self.add_lane(shard, protocol);
            self.routes[usize::from(shard)].private.push(lane);
            return Ok(lane);
        }
        let lane = free.next().ok_or(TOO_MANY)?;
        self.lanes[lane].close(&mut |_| {});
        self.lanes[lane].protocol = protocol;
        Ok(lane)
    }

    /// A private lane that is the caller's until it clears [`Lane::holder`].
    pub(super) fn hold(
        &mut self,
        shard: ShardId,
        protocol: Protocol,
        holder: Holder,
    ) -> Result<LaneId, CommandError> {
        let lane = self.private_lane(shard, protocol)?;
        self.lanes[lane].holder = Some(holder);
        Ok(lane)
    }

    pub(super) fn snapshot(&self) -> Option<Arc<ClusterMap>> {
        self.map.clone()
    }

    /// Whether the primary of epoch `now` is known to have every write of the primary of epoch `then`.
    pub(super) fn is_unbroken(&self, shard: ShardId, then: Epoch, now: Epoch) -> bool {
        let route = &self.routes[usize::from(shard)];
        route.unbroken_since <= then && now <= route.epoch
    }

    pub(super) fn adopt(&mut self, map: Arc<ClusterMap>, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        self.map = Some(Arc::clone(&map));
        for (id, shard) in map.topology().shards() {
            if usize::from(id) == self.routes.len() {
                let [shared, _] =
                    [Protocol::Resp2, Protocol::Resp3].map(|protocol| self.add_lane(id, protocol));
                self.routes.push(Route { shared, private: Vec::new(), epoch: 0, unbroken_since: 0 });
            }
            let route = &mut self.routes[usize::from(id)];
            let is_planned = shard.succession == Succession::HandOver;
            if shard.epoch > route.epoch + u64::from(is_planned) {
                route.unbroken_since = shard.epoch;
            }
            route.epoch = shard.epoch;
            for &lane in [route.shared, route.shared + 1].iter().chain(&route.private) {
                self.lanes[lane].retarget(target(&map, id), is_planned, now, deliver);
            }
        }
        self.count = map.topology().shards.len() as ShardId;
        let owners: Vec<_> = (0..SLOT_COUNT as Slot).map_while(|slot| map.owner(slot)).collect();
        self.ceding.clear();
        for (carriers, protocol) in self.carriers.iter_mut().zip([Protocol::Resp2, Protocol::Resp3]) {
            carriers.extend(&owners[carriers.len()..]);
            for (carrier, _) in carriers.iter().zip(&owners).filter(|(carrier, owner)| carrier != owner) {
                if !self.ceding.contains(&(*carrier, protocol)) {
                    self.ceding.push((*carrier, protocol));
                }
            }
        }
        self.follow_moves(deliver);
    }

    /// Call it whenever a lane may have drained.
    #[inline]
    pub(super) fn follow_moves(&mut self, deliver: &mut impl FnMut(Answer<'_>)) {
        if !self.ceding.is_empty() {
            let mut ceding = std::mem::take(&mut self.ceding);
            ceding.retain(|&(shard, protocol)| self.cede(shard, protocol, deliver).is_none());
            self.ceding = ceding;
        }
    }

    #[cold]
    fn cede(
        &mut self,
        shard: ShardId,
        protocol: Protocol,
        deliver: &mut impl FnMut(Answer<'_>),
    ) -> Option<()> {
        let map = self.map.clone()?;
        let parts = self.shared_lane(shard, protocol).cede(|slot| map.owner(slot) != Some(shard), deliver)?;
        let carriers = (0..).zip(&mut self.carriers[usize::from(protocol == Protocol::Resp3)]);
        for (slot, carrier) in carriers.filter(|(_, carrier)| **carrier == shard) {
            *carrier = map.owner(slot)?;
        }
        for (part, request) in parts {
            self.slot_lane(part.slot?, protocol).push(part, |out| out.out.push(&request));
        }
        Some(())
    }

    pub(super) fn tick(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        for (id, lane) in self.lanes.iter_mut().enumerate() {
            lane.tick(now, deliver);
            if id > self.routes[usize::from(lane.shard())].shared + 1 {
                lane.close_if_idle(PRIVATE_IDLE_LIMIT, now);
            }
        }
        self.follow_moves(deliver);
    }

    fn add_lane(&mut self, shard: ShardId, protocol: Protocol) -> LaneId {
        self.lanes.push(Lane::new(shard, protocol, self.map().and_then(|map| target(map, shard))));
        self.signal.raise();
        self.lanes.len() - 1
    }
}

fn target(map: &ClusterMap, shard: ShardId) -> Option<Target> {
    let (topology, primary) = (map.topology(), map.primary(shard)?);
    let epoch = topology.shard(shard)?.epoch;
    Some(Target { address: primary.address.clone(), node_id: topology.node_id(primary), epoch })
}
