//! A topology as cluster clients see it: who owns each slot, and the `CLUSTER` replies that say so.
//!
//! Only primaries and eligible replicas are advertised, so no client is sent to a copy that is
//! still loading. Each reply is built once and then shared, since all clients ask at the same time.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::address::Name;
use crate::database::{PLACES, database_at};
use crate::error::CommandError;
use crate::resp::{Reply, parse_int};
use crate::slot::{SLOT_COUNT, Slot};
use crate::topology::{Member, Shard, ShardId, Topology};

/// One reply in RESP2 and in RESP3.
type Cached = [OnceLock<Bytes>; 2];

#[derive(Debug)]
pub struct ClusterMap {
    topology: Arc<Topology>,
    myself: Option<Name>,
    /// By hash slot and pseudo-slot. Empty until the cluster has formed.
    owners: Vec<ShardId>,
    slots: Cached,
    shards: Cached,
    nodes: Cached,
}

impl ClusterMap {
    /// `myself` is the node that answers, if it is one.
    pub fn new(topology: Arc<Topology>, myself: Option<Name>) -> Self {
        let mut owners = vec![0; if topology.shards.is_empty() { 0 } else { PLACES }];
        for (id, shard) in topology.shards() {
            shard.places().for_each(|place| owners[usize::from(place)] = id);
        }
        let (slots, shards, nodes) = Default::default();
        Self { topology, myself, owners, slots, shards, nodes }
    }

    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> Option<ShardId> {
        self.owners.get(usize::from(slot)).copied()
    }

    /// The member that bears the name of a shard's primary. If it has restarted, it holds commands
    /// until there is a successor.
    pub fn primary(&self, shard: ShardId) -> Option<&Member> {
        self.topology.members.get(&self.topology.shard(shard)?.primary.name)
    }

    /// The shard that a slot has just left. Until every live node has the new map, a client that
    /// reloaded its own might be sent back, so it gets `ASK` in place of `MOVED`.
    pub fn just_left(&self, slot: Slot) -> Option<ShardId> {
        let migration = self.topology.migration.as_ref()?;
        // `ASK` would send a command for a numbered database on without its `SELECT`.
        (migration.is_committed && migration.of.slots.contains(&slot) && database_at(slot).is_none())
            .then_some(migration.of.source)
    }

    /// `MOVED` or `ASK` to the slot's committed owner, or `CLUSTERDOWN` if it has none.
    #[cold]
    pub fn redirect(&self, slot: Slot, may_ask: bool) -> CommandError {
        let owner = self.owner(slot).and_then(|shard| self.primary(shard));
        let redirect =
            if may_ask && self.just_left(slot).is_some() { CommandError::ask } else { CommandError::moved };
        owner.map_or(CommandError::CLUSTER_DOWN, |owner| redirect(self.shown_slot(slot), &owner.address))
    }

    /// Clients note a redirect's slot in their maps, so for a database it names one of the same owner.
    pub fn shown_slot(&self, place: Slot) -> Slot {
        let owner = self.owner(place).and_then(|shard| self.topology.shard(shard));
        let first = owner.and_then(|shard| shard.slots.first()).map_or(0, |range| *range.start());
        database_at(place).map_or(place, |_| first)
    }

    pub fn cluster_slots(&self, reply: &mut Reply) {
        cached(&self.slots, reply, |reply| {
            let mut ranges: Vec<_> = self
                .advertised()
                .flat_map(|(shard, copies)| shard.slots.iter().map(move |range| (range, copies.clone())))
                .collect();
            ranges.sort_by_key(|(range, _)| range.start());
            reply.array(ranges.len());
            for (range, copies) in ranges {
                reply.array(2 + copies.len());
                reply.int((*range.start()).into());
                reply.int((*range.end()).into());
                for member in copies {
                    reply.array(4);
                    reply.bulk(&member.address.host);
                    reply.int(member.address.port.into());
                    reply.bulk(self.topology.node_id(member));
                    reply.map(0);
                }
            }
        });
    }

    pub fn cluster_shards(&self, reply: &mut Reply) {
        cached(&self.shards, reply, |reply| {
            reply.array(self.advertised().count());
            for (shard, copies) in self.advertised() {
                reply.map(2);
                reply.field("slots").array(2 * shard.slots.len());
                shard
                    .slots
                    .iter()
                    .flat_map(|range| [range.start(), range.end()])
                    .for_each(|slot| reply.int((*slot).into()));
                reply.field("nodes").array(copies.len());
                for (index, member) in copies.into_iter().enumerate() {
                    reply.map(7);
                    reply.field("id").bulk(self.topology.node_id(member));
                    reply.field("port").int(member.address.port.into());
                    reply.field("ip").bulk(&member.address.host);
                    reply.field("endpoint").bulk(&member.address.host);
                    reply.field("role").bulk(if index == 0 { "master" } else { "replica" });
                    reply.field("replication-offset").int(0);
                    reply.field("health").bulk("online");
                }
            }
        });
    }

    pub fn cluster_nodes(&self, reply: &mut Reply) {
        cached(&self.nodes, reply, |reply| {
            let myself = self.myself();
            let mut members: Vec<_> = self.advertised().flat_map(|(_, copies)| copies).collect();
            members.extend(myself.filter(|myself| !members.contains(myself)));
            let mut text = String::new();
            members.into_iter().for_each(|member| self.node_line(member, Some(member) == myself, &mut text));
            reply.verbatim(text);
        });
    }

    pub fn cluster_info(map: Option<&Self>, reply: &mut Reply) {
        let shards: Vec<_> = map.iter().flat_map(|map| map.advertised()).collect();
        let slots = shards.iter().flat_map(|(shard, _)| &shard.slots).map(|range| range.len()).sum::<usize>();
        let nodes = shards.iter().map(|(_, copies)| copies.len()).sum::<usize>();
        let state = if slots == SLOT_COUNT { "ok" } else { "fail" };
        let newest = map.map_or(0, |map| map.topology.version);
        let mine =
            map.and_then(|map| map.topology.shard(map.myself()?.shard?)).map_or(0, |shard| shard.epoch);
        reply.verbatim(format!(
            "cluster_state:{state}\r\ncluster_slots_assigned:{slots}\r\ncluster_slots_ok:{slots}\r\n\
             cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:{nodes}\r\n\
             cluster_size:{}\r\ncluster_current_epoch:{newest}\r\ncluster_my_epoch:{mine}\r\n",
            shards.len()
        ));
    }

    pub fn myself(&self) -> Option<&Member> {
        self.topology.members.get(self.myself.as_ref()?)
    }

    /// Each shard that has a primary, with that primary and then its eligible replicas.
    fn advertised(&self) -> impl Iterator<Item = (&Shard, Vec<&Member>)> {
        self.topology.shards().filter_map(|(id, shard)| {
            let replicas = shard.eligible.iter().filter_map(|replica| self.topology.current(replica));
            Some((shard, std::iter::once(self.primary(id)?).chain(replicas).collect()))
        })
    }

    fn node_line(&self, member: &Member, is_myself: bool, text: &mut String) {
        let shard = member.shard.and_then(|id| self.topology.shard(id));
        let followed = member.shard.and_then(|id| self.primary(id)).filter(|primary| *primary != member);
        let (id, host, port) = (self.topology.node_id(member), &member.address.host, member.address.port);
        let myself = if is_myself { "myself," } else { "" };
        let role =
            followed.map_or("master -".into(), |primary| format!("slave {}", self.topology.node_id(primary)));
        let epoch = shard.map_or(0, |shard| shard.epoch);
        let _ = write!(text, "{id} {host}:{port}@{port} {myself}{role} 0 0 {epoch} connected");
        for range in shard.filter(|_| followed.is_none()).iter().flat_map(|shard| &shard.slots) {
            let _ = match range.clone().into_inner() {
                (first, last) if first == last => write!(text, " {first}"),
                (first, last) => write!(text, " {first}-{last}"),
            };
        }
        text.push('\n');
    }
}

/// The slot that `CLUSTER COUNTKEYSINSLOT` or `GETKEYSINSLOT` asks about.
pub fn slot_argument(word: &[u8]) -> Result<Slot, CommandError> {
    let slot = parse_int(word).ok_or(CommandError::NOT_INTEGER)?;
    if (0..SLOT_COUNT as i64).contains(&slot) {
        Ok(slot as Slot)
    } else {
        Err(CommandError::new("ERR Invalid slot"))
    }
}

fn cached(cache: &Cached, reply: &mut Reply, build: impl FnOnce(&mut Reply)) {
    let bytes = cache[usize::from(reply.is_resp3())].get_or_init(|| {
        let mut fresh = Reply::new(reply.protocol);
        build(&mut fresh);
        fresh.out.take_pieces().concat().into()
    });
    reply.out.push_shared(bytes);
}
