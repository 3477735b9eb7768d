//! A worker's view of the shards, and its lanes to them.
//!
//! A *group* has a lane to each shard, which all of the worker's clients that need its [`Dialect`] share.
//! A client that blocks, watches or subscribes borrows a *private* lane, so that nobody else is affected.
//!
//! A slot that has moved keeps its old lane until that has drained. Its parts then change lanes
//! together, so none overtakes another.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_wire::answers::ClusterMap;
use seawall_wire::database::{Database, database_at, home};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Protocol;
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, ShardId, Succession};

use super::Signal;
use super::detours::Detours;
use super::lane::{Answer, Dialect, Holder, Lane, Target};

/// For each worker and shard.
pub(super) const MAX_PRIVATE_LANES: usize = 2048;
const TOO_MANY: CommandError =
    CommandError::new("ERR too many clients of this router are blocked, watching or subscribed");
const PRIVATE_IDLE_LIMIT: Duration = Duration::from_secs(10);

pub type LaneId = usize;
pub type GroupId = usize;

#[derive(Debug)]
struct Route {
    private: Vec<LaneId>,
    epoch: Epoch,
    /// Every primary since this epoch has had all of its predecessor's writes.
    unbroken_since: Epoch,
}

#[derive(Debug)]
struct Group {
    dialect: Dialect,
    /// Its one client has left it. Its links end once they have been answered, and it is used again.
    is_retired: bool,
    /// By shard.
    lanes: Vec<LaneId>,
    /// By slot, the shard whose lane takes the slot's parts. Shared until a slot moves.
    carriers: Rc<[ShardId]>,
}

#[derive(Debug)]
pub struct Shards {
    /// It only grows.
    pub lanes: Vec<Lane>,
    /// Raised when there is a new lane.
    pub signal: Signal,
    pub(super) detours: Detours,
    map: Option<Arc<ClusterMap>>,
    /// They only grow, too.
    routes: Vec<Route>,
    groups: Vec<Group>,
    count: ShardId,
    /// By slot.
    owners: Rc<[ShardId]>,
    /// The groups' lanes that still carry another shard's slots.
    ceding: Vec<(ShardId, GroupId)>,
    is_unsharded: bool,
    hot_reads: u32,
}

impl Shards {
    pub(super) fn new(hot_reads: u32) -> Self {
        let (lanes, signal, detours, map, routes, groups, count, owners, ceding, is_unsharded) =
            Default::default();
        let mut shards = Self {
            lanes,
            signal,
            detours,
            map,
            routes,
            groups,
            count,
            owners,
            ceding,
            is_unsharded,
            hot_reads,
        };
        [Protocol::Resp2, Protocol::Resp3].into_iter().for_each(|it| _ = shards.group(Dialect::plain(it)));
        shards
    }

    pub(super) fn map(&self) -> Option<&ClusterMap> {
        self.map.as_deref()
    }

    /// Zero until the cluster has formed.
    #[inline]
    pub(super) fn count(&self) -> ShardId {
        self.count
    }

    pub(super) fn owner(&self, slot: Slot) -> ShardId {
        self.owners[usize::from(slot)]
    }

    /// The pseudo-slot of a database that lives whole on one shard.
    #[inline]
    pub(super) fn home(&self, database: Database) -> Option<Slot> {
        home(database, self.is_unsharded)
    }

    /// Whether one transaction can use both.
    pub(super) fn are_together(&self, one: Slot, other: Slot) -> bool {
        let owner = |slot| database_at(slot).and(self.owners.get(usize::from(slot)));
        one == other || owner(one).is_some() && owner(one) == owner(other)
    }

    #[inline]
    pub(super) fn plain_group(protocol: Protocol) -> GroupId {
        usize::from(protocol == Protocol::Resp3)
    }

    /// The group that speaks `dialect`, which is made if there is none.
    pub(super) fn group(&mut self, dialect: Dialect) -> GroupId {
        if let Some(id) = self.groups.iter().position(|group| !group.is_retired && group.dialect == dialect) {
            return id;
        }
        let is_spare =
            |group: &Group| group.is_retired && group.lanes.iter().all(|&lane| self.lanes[lane].is_empty());
        if let Some(id) = self.groups.iter().position(is_spare) {
            for &lane in &self.groups[id].lanes {
                let lane = &mut self.lanes[lane];
                lane.close(&mut |_| {});
                (lane.dialect, lane.has_lost_link) = (dialect.clone(), false);
            }
            (self.groups[id].dialect, self.groups[id].is_retired) = (dialect, false);
            return id;
        }
        self.groups.push(Group {
            dialect,
            is_retired: false,
            lanes: Vec::new(),
            carriers: Rc::clone(&self.owners),
        });
        self.complete(self.groups.len() - 1);
        self.groups.len() - 1
    }

    /// A client leaves a group. Returns whether that was its own, and may have been tracking keys.
    pub(super) fn leave(&mut self, group: GroupId) -> bool {
        let Group { dialect, is_retired, lanes, .. } = &mut self.groups[group];
        *is_retired = dialect.tracker.is_some();
        *is_retired && lanes.iter().any(|&lane| !self.lanes[lane].is_down() || self.lanes[lane].has_lost_link)
    }

    pub(super) fn lanes_of(&self, group: GroupId) -> &[LaneId] {
        &self.groups[group].lanes
    }

    pub(super) fn dialect(&self, group: GroupId) -> &Dialect {
        &self.groups[group].dialect
    }

    /// The group's lane for a slot's parts, which may still be that of its last owner.
    #[inline]
    pub(super) fn carrier(&self, slot: Slot, group: GroupId) -> LaneId {
        self.shared(self.groups[group].carriers[usize::from(slot)], group)
    }

    #[inline]
    pub(super) fn slot_lane(&mut self, slot: Slot, group: GroupId) -> &mut Lane {
        let lane = self.carrier(slot, group);
        &mut self.lanes[lane]
    }

    #[inline]
    pub(super) fn shared(&self, shard: ShardId, group: GroupId) -> LaneId {
        self.groups[group].lanes[usize::from(shard)]
    }

    #[inline]
    pub(super) fn shared_lane(&mut self, shard: ShardId, group: GroupId) -> &mut Lane {
        let lane = self.shared(shard, group);
        &mut self.lanes[lane]
    }

    /// A lane that nobody is using. It is the caller's for as long as it has parts.
    pub(super) fn private_lane(&mut self, shard: ShardId, dialect: Dialect) -> Result<LaneId, CommandError> {
        let private = &self.routes[usize::from(shard)].private;
        let mut free = private.iter().copied().filter(|&lane| self.lanes[lane].is_free());
        if let Some(lane) = free.clone().find(|&lane| self.lanes[lane].dialect == dialect) {
            return Ok(lane);
        }
        if private.len() < MAX_PRIVATE_LANES {
            let lane = self.add_lane(shard, dialect);
            self.routes[usize::from(shard)].private.push(lane);
            return Ok(lane);
        }
        let lane = free.next().ok_or(TOO_MANY)?;
        self.lanes[lane].close(&mut |_| {});
        self.lanes[lane].dialect = dialect;
        Ok(lane)
    }

    /// A private lane that is the caller's until it clears [`Lane::holder`].
    pub(super) fn hold(
        &mut self,
        shard: ShardId,
        dialect: Dialect,
        holder: Holder,
    ) -> Result<LaneId, CommandError> {
        let lane = self.private_lane(shard, dialect)?;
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
        (self.map, self.is_unsharded) = (Some(Arc::clone(&map)), map.topology().settings.is_unsharded);
        for (id, shard) in map.topology().shards() {
            if usize::from(id) == self.routes.len() {
                self.routes.push(Route { private: Vec::new(), epoch: 0, unbroken_since: 0 });
                (0..self.groups.len()).for_each(|group| self.complete(group));
            }
            let route = &mut self.routes[usize::from(id)];
            let is_planned = shard.succession == Succession::HandOver;
            if shard.epoch > route.epoch + u64::from(is_planned) {
                route.unbroken_since = shard.epoch;
            }
            route.epoch = shard.epoch;
            for &lane in self.groups.iter().map(|group| &group.lanes[usize::from(id)]).chain(&route.private) {
                self.lanes[lane].retarget(target(&map, id), is_planned, now, deliver);
            }
        }
        self.count = map.topology().shards.len() as ShardId;
        let owners: Vec<_> = (0..).map_while(|slot| map.owner(slot)).collect();
        if *self.owners != owners {
            self.owners = owners.into();
        }
        self.ceding.clear();
        for (id, group) in self.groups.iter_mut().enumerate() {
            if group.carriers.is_empty() {
                group.carriers = Rc::clone(&self.owners);
            }
            if !Rc::ptr_eq(&group.carriers, &self.owners) {
                let moved =
                    group.carriers.iter().zip(&*self.owners).filter(|(carrier, owner)| carrier != owner);
                self.ceding.extend(moved.map(|(carrier, _)| (*carrier, id)).collect::<BTreeSet<_>>());
            }
        }
        self.follow_moves(now, deliver);
    }

    /// Call it whenever a lane may have drained.
    #[inline]
    pub(super) fn follow_moves(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        if !self.detours.is_empty() {
            self.leave_detours(now, deliver);
        }
        if !self.ceding.is_empty() {
            let mut ceding = std::mem::take(&mut self.ceding);
            ceding.retain(|&(shard, group)| self.cede(shard, group, deliver).is_none());
            self.ceding = ceding;
        }
    }

    #[cold]
    fn cede(&mut self, shard: ShardId, group: GroupId, deliver: &mut impl FnMut(Answer<'_>)) -> Option<()> {
        let owners = Rc::clone(&self.owners);
        let parts =
            self.shared_lane(shard, group).cede(|slot| owners[usize::from(slot)] != shard, deliver)?;
        let pairs = self.groups[group].carriers.iter().zip(&*owners);
        let carriers: Rc<[_]> = pairs.map(|(&old, &owner)| if old == shard { owner } else { old }).collect();
        self.groups[group].carriers = if carriers == owners { owners } else { carriers };
        for (part, request) in parts {
            self.slot_lane(part.slot?, group).push(part, |out| out.out.push(&request));
        }
        Some(())
    }

    pub(super) fn tick(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        for lane in &mut self.lanes {
            lane.tick(now, deliver);
            lane.close_if_idle(PRIVATE_IDLE_LIMIT, now);
        }
        for &lane in self.groups.iter().filter(|group| group.is_retired).flat_map(|group| &group.lanes) {
            if self.lanes[lane].has_idled(Duration::ZERO, now) {
                self.lanes[lane].close(deliver);
            }
        }
        self.follow_moves(now, deliver);
    }

    /// Gives a group a lane to each shard.
    fn complete(&mut self, group: GroupId) {
        for shard in self.groups[group].lanes.len()..self.routes.len() {
            let lane = self.add_lane(shard as ShardId, self.groups[group].dialect.clone());
            self.lanes[lane].is_on_demand = false;
            self.groups[group].lanes.push(lane);
        }
    }

    pub(super) fn add_lane(&mut self, shard: ShardId, dialect: Dialect) -> LaneId {
        self.lanes.push(Lane::new(
            shard,
            dialect,
            self.map().and_then(|map| target(map, shard)),
            self.hot_reads,
        ));
        self.signal.raise();
        self.lanes.len() - 1
    }
}

fn target(map: &ClusterMap, shard: ShardId) -> Option<Target> {
    let (topology, primary) = (map.topology(), map.primary(shard)?);
    let epoch = topology.shard(shard)?.epoch;
    Some(Target { address: primary.address.clone(), node_id: topology.node_id(primary), epoch })
}
