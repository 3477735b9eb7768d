//! The moves that even out a weight, such as memory or traffic, among the shards.

use std::cmp::Reverse;

use seawall_wire::database::database_at;
use seawall_wire::slot::Slot;
use seawall_wire::topology::{Move, ShardId, Topology};

use crate::plan;

/// A shard within this share of the mean gives nothing away.
const TOLERANCE: u64 = 20;

/// `weights` is by hash slot and pseudo-slot. Each shard above the mean gives from its top end, to the
/// lightest shards in turn. It keeps at least one slot, and passes over whatever is too heavy to help.
pub fn moves(topology: &Topology, weights: &[u64]) -> Vec<Move> {
    let weight = |place: Slot| weights[usize::from(place)];
    let mut loads: Vec<u64> = topology.shards.iter().map(|shard| shard.places().map(weight).sum()).collect();
    let mean = loads.iter().sum::<u64>() / loads.len().max(1) as u64;
    let mut sources: Vec<_> = topology.shards().collect();
    sources.retain(|(id, _)| loads[usize::from(*id)] > mean + mean / TOLERANCE);
    sources.sort_by_key(|(id, _)| Reverse(loads[usize::from(*id)]));
    let mut moves = Vec::new();
    for (source, shard) in sources {
        let may_move = |place: &Slot| !topology.settings.is_unsharded || database_at(*place).is_some();
        let mut places: Vec<_> = shard.places().skip(shard.slots.len().min(1)).filter(may_move).collect();
        let mut targets: Vec<_> = (0..loads.len()).filter(|id| loads[*id] < mean).collect();
        targets.sort_by_key(|id| loads[*id]);
        for target in targets {
            let from = usize::from(source);
            let wanted = loads[from].saturating_sub(mean).min(mean - loads[target]);
            let taken = take(&places, weight, wanted);
            let amount: u64 = taken.iter().copied().map(weight).sum();
            (loads[from], loads[target]) = (loads[from] - amount, loads[target] + amount);
            places.retain(|place| taken.binary_search(place).is_err());
            moves.extend(plan::runs(&taken).rev().map(|slots| Move {
                slots,
                source,
                target: target as ShardId,
            }));
        }
    }
    moves
}

/// The topmost of the sorted `places` that weigh about `wanted`, sorted. Weightless slots are among
/// them only where they join two others.
fn take(places: &[Slot], weight: impl Fn(Slot) -> u64, wanted: u64) -> Vec<Slot> {
    let (mut taken, mut left) = (Vec::new(), wanted);
    for &place in places.iter().rev() {
        if weight(place) < 2 * left {
            taken.push(place);
            left = left.saturating_sub(weight(place));
        } else if left <= wanted / TOLERANCE {
            break;
        }
    }
    taken.reverse();
    let trimmed = |run: std::ops::RangeInclusive<Slot>| {
        let mut weighty = run.filter(|place| weight(*place) > 0);
        weighty.next().map(|first| first..=weighty.next_back().unwrap_or(first))
    };
    plan::runs(&taken).filter_map(trimmed).flatten().collect()
}
