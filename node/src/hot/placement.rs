//! Which nodes should hold a key: the shard's replicas, and then other shards' nodes from a hash ring.

use hashring::HashRing;
use seawall_wire::address::Name;
use seawall_wire::topology::{ShardId, Topology};

use super::lender::Demand;

const POINTS_PER_NODE: u32 = 16;
const MAX_NODES: usize = 8;
/// One more node is wanted for each this many times the load at which a key is hot.
const THRESHOLDS_PER_NODE: u64 = 4;

pub struct Placement {
    replicas: Vec<Name>,
    /// Each point has its node, and whether that is a primary.
    ring: HashRing<(u32, Name, bool)>,
}

impl Placement {
    pub fn new(topology: &Topology, own: ShardId) -> Self {
        let (mut replicas, mut points) = (Vec::new(), Vec::new());
        for (id, shard) in topology.shards() {
            for copy in shard.copies().filter(|copy| topology.current(copy).is_some()) {
                let is_primary = *copy == shard.primary;
                if id != own {
                    points.extend((0..POINTS_PER_NODE).map(|point| (point, copy.name.clone(), is_primary)));
                } else if !is_primary {
                    replicas.push(copy.name.clone());
                }
            }
        }
        let mut ring = HashRing::new();
        ring.batch_add(points);
        Self { replicas, ring }
    }

    pub fn choose(&self, demand: &Demand, hot_reads: u32) -> Vec<Name> {
        let nodes_for = |load: u64| {
            (load.div_ceil(THRESHOLDS_PER_NODE * u64::from(hot_reads).max(1)) as usize).min(MAX_NODES)
        };
        let mut chosen = if demand.of_routers > 0 { self.replicas.clone() } else { Vec::new() };
        if !demand.fits_elsewhere {
            return chosen;
        }
        let (mut wanted, mut wanted_primaries) =
            (nodes_for(demand.of_routers).saturating_sub(chosen.len()), nodes_for(demand.of_clients));
        let points = self.ring.get_with_replicas(&demand.key.name, self.ring.len().saturating_sub(1));
        for (_, name, is_primary) in points.into_iter().flatten() {
            if !chosen.contains(&name) && (wanted > 0 || is_primary && wanted_primaries > 0) {
                wanted = wanted.saturating_sub(1);
                wanted_primaries = wanted_primaries.saturating_sub(is_primary.into());
                chosen.push(name);
            }
        }
        chosen
    }
}
