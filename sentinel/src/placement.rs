//! Decides which nodes make up each shard.

use std::collections::BTreeMap;

use seawall_wire::topology::{Member, Process, Settings};

/// Splits `nodes` into one group for each shard, or returns `None` if there are too few.
///
/// Each shard in turn takes a node from a zone that it lacks, then from a host that it lacks, and
/// among those from the zone with the most nodes left. Ties go by name, so primaries come first.
pub fn form_groups(settings: &Settings, mut nodes: Vec<(Process, &Member)>) -> Option<Vec<Vec<Process>>> {
    if nodes.len() < settings.nodes() {
        return None;
    }
    let mut groups: Vec<Vec<(Process, &Member)>> = vec![Vec::new(); usize::from(settings.shards)];
    for turn in 0..settings.nodes() {
        let mut left_in_zone = BTreeMap::new();
        for (_, member) in &nodes {
            *left_in_zone.entry(&member.zone).or_insert(0_i64) += 1;
        }
        let group = &mut groups[turn % usize::from(settings.shards)];
        let best = (0..nodes.len()).min_by_key(|&index| {
            let node = nodes[index].1;
            let same_zone = group.iter().filter(|(_, other)| other.zone == node.zone).count();
            let same_host = group.iter().filter(|(_, other)| other.address.host == node.address.host).count();
            (same_zone, same_host, -left_in_zone[&node.zone])
        })?;
        group.push(nodes.remove(best));
    }
    Some(groups.into_iter().map(|group| group.into_iter().map(|(process, _)| process).collect()).collect())
}
