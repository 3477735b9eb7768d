//! The lanes to nodes that hold hot keys. What such a node does not answer goes to the primary.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall_wire::address::Name;
use seawall_wire::resp::Protocol;
use seawall_wire::time::Mono;

use super::lane::{Answer, Dialect, Part, Target};
use super::{LaneId, Shards};

/// How long a node that has failed gets no reads.
const BENCH: Duration = Duration::from_millis(250);
const SILENCE_LIMIT: Duration = Duration::from_millis(250);

/// A lane, for as long as nothing that it was given has gone elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detour {
    pub lane: LaneId,
    benched_until: Mono,
}

pub type Detours = BTreeMap<Protocol, BTreeMap<Name, Detour>>;

impl Shards {
    /// `None` unless the link to the node is open. Then it starts one.
    pub(super) fn detour(&mut self, node: &Name, protocol: Protocol, now: Mono) -> Option<Detour> {
        let known = self.detours.get(&protocol).and_then(|detours| detours.get(node)).copied();
        let detour = known.unwrap_or_else(|| {
            let detour =
                Detour { lane: self.add_lane(0, Dialect::plain(protocol)), benched_until: Mono::PAST };
            self.detours.entry(protocol).or_default().insert(node.clone(), detour);
            detour
        });
        if now < detour.benched_until {
            return None;
        }
        if self.lanes[detour.lane].is_open() {
            return Some(detour);
        }
        let topology = self.map()?.topology();
        let member = topology.members.get(node)?;
        let target = Target { address: member.address.clone(), node_id: topology.node_id(member), epoch: 0 };
        let lane = &mut self.lanes[detour.lane];
        if lane.is_down() && !lane.has_slot_parts() {
            lane.close(&mut |_| {});
            lane.retarget(Some(target), false, now, &mut |_| {});
            lane.push(Part::unheeded(now), |out| out.bulks(["PING"]));
        }
        None
    }

    pub(super) fn is_passable(&self, detour: Detour) -> bool {
        self.detours.values().flat_map(BTreeMap::values).any(|present| *present == detour)
    }

    /// Call it whenever a lane may have failed or been refused.
    pub(super) fn leave_detours(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        let mut returned = Vec::new();
        for detour in self.detours.values_mut().flat_map(BTreeMap::values_mut) {
            let lane = &mut self.lanes[detour.lane];
            if lane.has_been_silent(SILENCE_LIMIT, now) {
                lane.on_link_lost(now, deliver);
            }
            if !lane.is_open() && lane.has_slot_parts() {
                detour.benched_until = now + BENCH;
                let group = Self::plain_group(lane.dialect.protocol);
                returned.extend(lane.cede(|_| true, deliver).into_iter().flatten().map(|it| (group, it)));
            }
        }
        for (group, (part, request)) in returned {
            self.slot_lane(part.slot.unwrap_or_default(), group).push(part, |out| out.out.push(&request));
        }
    }
}
