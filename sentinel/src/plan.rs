//! Which slots must move for a number of shards, and whether an operator's request can be met.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use seawall_wire::address::Name;
use seawall_wire::database::{PLACES, database_at, database_slot};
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
    #[error("a resize or a rebalance is still under way; see `seawall cluster status`")]
    Moving,
    #[error("there is no node {0}; `seawall cluster status` lists them")]
    NoSuchNode(Name),
    #[error("that needs {needed} spare nodes and {up} are up; start {} more with --join", needed - up)]
    TooFewNodes { needed: usize, up: usize },
    #[error("the primary of shard {0} does not answer, so the size of its data is unknown")]
    Silent(ShardId),
    #[error("{node} would hold about {needed} bytes and has room for {room}; raise its 'maxmemory'")]
    TooLarge { node: Name, needed: u64, room: u64 },
}

/// The slots of one shard in a new cluster. After a resize it has this many.
pub fn share(settings: Settings, index: usize, shards: usize) -> Option<RangeInclusive<Slot>> {
    let shards = if settings.is_unsharded { 1 } else { shards };
    let boundary = |index: usize| (index * SLOT_COUNT + shards / 2) / shards;
    (index < shards).then(|| boundary(index) as Slot..=(boundary(index + 1) - 1) as Slot)
}

/// What is to move once a resize has been accepted. With as many shards as before, that is no more than now.
pub fn for_resize(topology: &Topology, shards: u16) -> Vec<Move> {
    if shards == topology.settings.shards { topology.moves.clone() } else { moves(topology, shards) }
}

/// The fewest slots that give each of the first `shards` its share, and the databases of the other
/// shards. A shard gives from its top end.
pub fn moves(topology: &Topology, shards: u16) -> Vec<Move> {
    let wanted = |id: ShardId| share(topology.settings, id.into(), shards.into()).map_or(0, |it| it.len());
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
    let mut counts: Vec<_> =
        (0..shards).map(|id| (topology.shard(id).map_or(0, |it| it.databases.len()), id)).collect();
    for (source, shard) in topology.shards().skip(shards.into()) {
        for place in shard.databases.iter().copied().map(database_slot) {
            let Some((count, target)) = counts.iter_mut().min() else { break };
            *count += 1;
            moves.push(Move { slots: place..=place, source, target: *target });
        }
    }
    moves
}

pub fn place_count(moves: &[Move]) -> u64 {
    moves.iter().map(|it| it.slots.len() as u64).sum()
}

/// The ranges in a sorted list.
pub fn runs(places: &[Slot]) -> impl DoubleEndedIterator<Item = RangeInclusive<Slot>> {
    places.chunk_by(|place, next| place + 1 == *next).map(|run| run[0]..=run[run.len() - 1])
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
        && topology.moves.is_empty()
        && topology.shards().all(|(id, shard)| {
            let members: Vec<_> = topology.members_of(id).map(|(_, member)| member).collect();
            members.len() == 1 + usize::from(replicas)
                && members.iter().all(|member| {
                    !member.is_draining && shard.copies().any(|copy| copy.incarnation == member.incarnation)
                })
        })
}

/// Sizes are estimates, which take a shard's part of database 0 to be spread evenly over its slots.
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
    let mut bytes = vec![0; PLACES];
    for (id, shard) in topology.shards() {
        let memory = reports.get(&shard.primary.name).ok_or(Refusal::Silent(id))?.memory;
        let in_slots = memory.data_bytes.saturating_sub(memory.database_bytes.iter().sum());
        let share = |count: usize| in_slots * count as u64 / shard.slot_count() as u64;
        for (index, place) in shard.places().enumerate() {
            bytes[usize::from(place)] = match database_at(place) {
                Some(database) => memory.database_bytes[usize::from(database)],
                None => share(index + 1) - share(index),
            };
        }
    }
    let sizes = sizes_after(topology, &bytes, &for_resize(topology, shards));
    check_growth(topology, reports, &sizes)?;
    let (mut needed, mut largest) = (0, 0);
    for id in 0..shards {
        let staying = topology.members_of(id).filter(|(_, member)| !member.is_draining).count();
        if let missing @ 1.. = (1 + usize::from(replicas)).saturating_sub(staying) {
            (needed, largest) = (needed + missing, largest.max(sizes.get(&id).map_or(0, |size| size.after)));
        }
    }
    check_spares(topology, reports, needed, largest)
}

/// A shard's bytes of data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    before: u64,
    after: u64,
}

/// `bytes` is by hash slot and pseudo-slot.
pub fn sizes_after(topology: &Topology, bytes: &[u64], moves: &[Move]) -> BTreeMap<ShardId, Size> {
    let mut sizes = BTreeMap::<_, Size>::new();
    for (id, shard) in topology.shards() {
        let before = shard.places().map(|place| bytes[usize::from(place)]).sum();
        sizes.insert(id, Size { before, after: before });
    }
    for Move { slots, source, target } in moves {
        let moved: u64 = slots.clone().map(|place| bytes[usize::from(place)]).sum();
        sizes.entry(*source).or_default().after -= moved;
        sizes.entry(*target).or_default().after += moved;
    }
    sizes
}

/// Whether the members of each shard that grows have room for that.
pub fn check_growth(
    topology: &Topology,
    reports: &Reports,
    sizes: &BTreeMap<ShardId, Size>,
) -> Result<(), Refusal> {
    for (id, size) in sizes.iter().filter(|(_, size)| size.after > size.before) {
        topology.members_of(*id).try_for_each(|(name, _)| check_room(reports, name, size.after))?;
    }
    Ok(())
}

/// Whether a rebalance may start.
pub fn check_at_rest(topology: &Topology) -> Result<(), Refusal> {
    if topology.shards.is_empty() {
        return Err(Refusal::Unformed);
    }
    let is_moving = !topology.moves.is_empty() || topology.migration.is_some();
    if is_moving || topology.shards.len() != usize::from(topology.settings.shards) {
        Err(Refusal::Moving)
    } else {
        Ok(())
    }
}

/// Whether each move takes what its source owns, and no other move takes, to another shard.
pub fn can_carry_out(topology: &Topology, moves: &[Move]) -> bool {
    let mut owners = vec![None; PLACES];
    topology
        .shards()
        .for_each(|(id, shard)| shard.places().for_each(|it| owners[usize::from(it)] = Some(id)));
    moves.iter().all(|Move { slots, source, target }| {
        let mut take = |place: Slot| owners.get_mut(usize::from(place)).and_then(Option::take);
        let may_move = !topology.settings.is_unsharded || database_at(*slots.start()).is_some();
        may_move
            && source != target
            && topology.shard(*target).is_some()
            && !slots.is_empty()
            && slots.clone().all(|place| take(place) == Some(*source))
    })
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
