//! The leader's steps towards the shape in the settings: migrations, and nodes that join or leave shards.
//!
//! Like the supervisor that it is part of, it has no I/O, and no timing here is needed for safety.

use std::collections::BTreeMap;

use seawall_wire::peer::{Import, Report, Stance};
use seawall_wire::time::Mono;
use seawall_wire::topology::{
    Incarnation, Member, Migration, Move, Process, Settings, Shard, ShardId, Topology,
};

use crate::change::{Change, MigrationChange};
use crate::placement::form_groups;
use crate::plan;

/// One migration moves this many slots at most, which bounds what is held and what an abort wastes.
const BATCH_SLOTS: usize = 1024;
/// How long a node may be silent, in failover timeouts, before a spare takes its place in a shard.
pub const REPLACE_AFTER: u32 = 20;
/// The same for a spare, before it is forgotten.
pub const FORGET_AFTER: u32 = 1200;

/// The fresh reports.
type Heard = BTreeMap<Incarnation, Report>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reshaper {
    silent_since: BTreeMap<Incarnation, Mono>,
    aborted_at: Option<Mono>,
}

impl Reshaper {
    pub fn note_silence(&mut self, now: Mono, topology: &Topology, heard: &Heard) {
        let members = topology.members.values().map(|member| member.incarnation);
        let silent = members.filter(|member| !heard.contains_key(member));
        self.silent_since =
            silent.map(|it| (it, self.silent_since.get(&it).copied().unwrap_or(now))).collect();
    }

    /// The next step that concerns more than one shard.
    pub fn decide(
        &mut self,
        now: Mono,
        topology: &Topology,
        heard: &Heard,
        spares: Vec<(Process, &Member)>,
    ) -> Option<Change> {
        if let Some(migration) = &topology.migration {
            let change = self.advance(now, topology, heard, migration)?;
            return Some(Change::Migration { id: migration.id, change });
        }
        let (settings, count) = (topology.settings, topology.shards.len() as ShardId);
        if count < settings.shards {
            let group = form_groups(&Settings { shards: 1, ..settings }, spares)?.pop()?;
            return Some(Change::AddShard { id: count, group });
        }
        if let Some(next) = topology.moves.first().cloned() {
            let is_rested = self.aborted_at.is_none_or(|at| now >= at + settings.failover_timeout);
            let are_up =
                [next.source, next.target].iter().all(|id| serves(heard, &topology.shards[usize::from(*id)]));
            let of = Move { slots: plan::top(&next.slots, BATCH_SLOTS), ..next };
            return (is_rested && are_up).then_some(Change::Migrate { version: topology.version, of });
        }
        if count > settings.shards {
            return Some(Change::RemoveShard { version: topology.version });
        }
        let mut spares = topology.members.iter().filter(|(_, member)| member.shard.is_none());
        let (name, dead) =
            spares.find(|(_, it)| self.is_silent(now, topology, it.incarnation, FORGET_AFTER))?;
        Some(Change::Forget(Process { name: name.clone(), incarnation: dead.incarnation }))
    }

    /// A member that a serving shard should let go. If that is its primary, it must hand over first.
    pub fn leaver(
        &self,
        now: Mono,
        topology: &Topology,
        heard: &Heard,
        id: ShardId,
        has_spare: bool,
    ) -> Option<Process> {
        let shard = topology.shard(id).filter(|shard| serves(heard, shard))?;
        let is_copy = |member: &Member| shard.copies().any(|copy| copy.incarnation == member.incarnation);
        let is_sound = |it: &Member| is_copy(it) && !it.is_draining && heard.contains_key(&it.incarnation);
        let is_lost =
            |it: &Member| !is_copy(it) && self.is_silent(now, topology, it.incarnation, REPLACE_AFTER);
        let (members, wanted) = (|| topology.members_of(id), 1 + usize::from(topology.settings.replicas));
        let has_surplus =
            members().count() > wanted && members().filter(|(_, it)| is_sound(it)).count() >= wanted;
        let (name, member) =
            members().filter(|(_, member)| has_surplus || has_spare && is_lost(member)).min_by_key(
                |(_, it)| (!it.is_draining, is_sound(it), it.incarnation == shard.primary.incarnation),
            )?;
        Some(Process { name: name.clone(), incarnation: member.incarnation })
    }

    fn advance(
        &mut self,
        now: Mono,
        topology: &Topology,
        heard: &Heard,
        migration: &Migration,
    ) -> Option<MigrationChange> {
        if migration.is_committed {
            let knows = |member: &Member| match heard.get(&member.incarnation) {
                Some(report) => report.topology_version == topology.version,
                None => self.is_silent(now, topology, member.incarnation, 1),
            };
            return topology.members.values().all(knows).then_some(MigrationChange::Finish);
        }
        let primaries =
            [migration.of.source, migration.of.target].map(|id| &topology.shards[usize::from(id)].primary);
        let is_gone = |primary: &&Process| {
            topology.current(primary).is_none() || self.is_silent(now, topology, primary.incarnation, 1)
        };
        let import = heard.get(&primaries[1].incarnation).and_then(|report| report.import);
        match import.filter(|(id, _)| *id == migration.id) {
            Some((_, Import::Confirmed)) => Some(MigrationChange::Commit),
            None if !primaries.iter().any(is_gone) => None,
            _ => {
                self.aborted_at = Some(now);
                Some(MigrationChange::Abort)
            }
        }
    }

    fn is_silent(&self, now: Mono, topology: &Topology, member: Incarnation, timeouts: u32) -> bool {
        let since = self.silent_since.get(&member);
        since.is_some_and(|since| now >= *since + topology.settings.failover_timeout * timeouts)
    }
}

fn serves(heard: &Heard, shard: &Shard) -> bool {
    let report = heard.get(&shard.primary.incarnation);
    report.is_some_and(|report| (report.shard_version, report.stance) == (shard.version, Stance::Serving))
}
