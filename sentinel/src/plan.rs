//! Which slots must move for a number of shards, and whether an operator's request can be met.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use seawall_wire::address::Name;
use seawall_wire::peer::Report;
use seawall_wire::slot::{SLOT_COUNT, Slot};
use seawall_wire::topology::{Move, Settings, ShardId, Topology};

/// The latest report of each node that answers.
pub type Reports = BTreeMap<Name, Report>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the cluster has not formed yet; see `seawall cluster status`")]
    Unformed,
    #[error("a cluster has from 1 to {SLOT_COUNT} shards")]
    ShardCount,
    #[error("there is no node {0}; `seawall cluster status` lists them")]
    NoSuchNode(Name),
    #[error("that needs {needed} spare nodes and {up} are up; start {} more with --join", needed - up)]
    TooFewNodes { needed: usize, up: usize },
    #[error("the primary of shard {0} does not answer, so the size of its data is unknown")]
    Silent(ShardId),
    #[error("{node} would hold about {needed} bytes and has room for {room}; raise its 'maxmemory'")]
    TooLarge { node: Name, needed: u64, room: u64 },
}

/// The slots of one shard in a new cluster. In any cluster at rest it has this many.
pub fn share(index: usize, shards: usize) -> RangeInclusive<Slot> {
    let boundary = |index: usize| (index * SLOT_COUNT + shards / 2) / shards;
    boundary(index) as Slot..=(boundary(index + 1) - 1) as Slot
}

/// The fewest slots that give each of the first `shards` its share. Shards give from their top end,
/// so when the top of the first move is done, the plan is the rest of this one.
pub fn moves(topology: &Topology, shards: u16) -> Vec<Move> {
    let wanted = |id: ShardId| if id < shards { share(id.into(), shards.into()).len() } else { 0 };
    let held = |id: ShardId| topology.shard(id).map_or(0, |shard| shard.slot_count());
    let mut needs: Vec<_> = (0..shards).rev().map(|id| (id, wanted(id).saturating_sub(held(id)))).collect();
    needs.retain(|(_, need)| *need > 0);
    let mut moves = Vec::new();
    for (source, shard) in topology.shards() {
        let (mut surplus, mut ranges) = (held(source).saturating_sub(wanted(source)), shard.slots.clone());
        while surplus > 0
            && let Some(((target, need), range)) = needs.pop().zip(ranges.pop())
        {
            let count = surplus.min(need).min(range.len());
            let slots = top(&range, count);
            ranges.extend((count < range.len()).then(|| *range.start()..=slots.start() - 1));
            needs.extend((count < need).then(|| (target, need - count)));
            surplus -= count;
            moves.push(Move { slots, source, target });
        }
    }
    moves
}

/// The last `count` slots of a range, or all of it.
pub fn top(range: &RangeInclusive<Slot>, count: usize) -> RangeInclusive<Slot> {
    range.end() + 1 - count.min(range.len()) as Slot..=*range.end()
}

/// Whether the cluster has the shape that was asked for, with every copy eligible.
pub fn is_done(topology: &Topology) -> bool {
    let Settings { shards, replicas, .. } = topology.settings;
    topology.migration.is_none()
        && topology.shards.len() == usize::from(shards)
        && moves(topology, shards).is_empty()
        && topology.shards().all(|(id, shard)| {
            let members: Vec<_> = topology.members_of(id).map(|(_, member)| member).collect();
            members.len() == 1 + usize::from(replicas)
                && members.iter().all(|member| {
                    !member.is_draining && shard.copies().any(|copy| copy.incarnation == member.incarnation)
                })
        })
}

/// Sizes are estimates, which take a shard's data to be spread evenly over its slots.
pub fn check_resize(
    topology: &Topology,
    reports: &Reports,
    shards: u16,
    replicas: u16,
) -> Result<(), Refusal> {
    if topology.shards.is_empty() {
        return Err(Refusal::Unformed);
    } else if !(1..=SLOT_COUNT).contains(&shards.into()) {
        return Err(Refusal::ShardCount);
    }
    let mut bytes = Vec::new();
    for (id, shard) in topology.shards() {
        bytes.push(reports.get(&shard.primary.name).ok_or(Refusal::Silent(id))?.memory.data_bytes);
    }
    let before = bytes.clone();
    bytes.resize(bytes.len().max(shards.into()), 0);
    for Move { slots, source, target } in moves(topology, shards) {
        let (source, target) = (usize::from(source), usize::from(target));
        bytes[target] += before[source] * slots.len() as u64 / topology.shards[source].slot_count() as u64;
    }
    let (mut needed, mut largest) = (0, 0);
    for (id, &size) in (0..shards).zip(&bytes) {
        let staying = topology.members_of(id).filter(|(_, member)| !member.is_draining).count();
        if let missing @ 1.. = (1 + usize::from(replicas)).saturating_sub(staying) {
            (needed, largest) = (needed + missing, largest.max(size));
        }
        if before.get(usize::from(id)).is_some_and(|before| size > *before) {
            topology.members_of(id).try_for_each(|(name, _)| check_room(reports, name, size))?;
        }
    }
    check_spares(topology, reports, needed, largest)
}

pub fn check_drain(topology: &Topology, reports: &Reports, node: &Name) -> Result<(), Refusal> {
    let member = topology.members.get(node).ok_or_else(|| Refusal::NoSuchNode(node.clone()))?;
    let Some(shard) = member.shard.filter(|_| !member.is_draining) else { return Ok(()) };
    let sizes = topology.members_of(shard).filter_map(|(name, _)| reports.get(name));
    check_spares(topology, reports, 1, sizes.map(|report| report.memory.data_bytes).max().unwrap_or(0))
}

/// Any spare may be chosen, so each must have room.
fn check_spares(topology: &Topology, reports: &Reports, needed: usize, bytes: u64) -> Result<(), Refusal> {
    let spares = topology.members.iter().filter(|(_, member)| member.shard.is_none() && !member.is_draining);
    let up: Vec<_> = spares.map(|(name, _)| name).filter(|name| reports.contains_key(name)).collect();
    if up.len() < needed {
        return Err(Refusal::TooFewNodes { needed, up: up.len() });
    }
    up.into_iter().try_for_each(|name| check_room(reports, name, bytes))
}

fn check_room(reports: &Reports, node: &Name, needed: u64) -> Result<(), Refusal> {
    match reports.get(node).and_then(|report| report.memory.capacity_bytes) {
        Some(room) if room < needed => Err(Refusal::TooLarge { node: node.clone(), needed, room }),
        _ => Ok(()),
    }
}
