//! Looks into the cluster after every step, and writes down what the checkers need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_node::Keeping;
use seawall_wire::topology::{Epoch, Incarnation, Migration, Shard, ShardId, Succession, Topology};

use super::Cluster;
use super::roles::{Life, Role};
use crate::client::Keys;
use crate::history::{Calm, Holding, Reign, Restart};
use crate::platform::Machine;
use crate::{check, timeline};

/// What a replica logs before it discards its copy, and a primary when a replica carries on.
pub const FULL_SYNC: &str = "copying the shard from its primary";
pub const RESUME: &str = "a replica resumes the log";

/// How long after a fault ends its effects may linger, counted in failover timeouts.
const SETTLING: u32 = 2;
/// How long it may take a node to notice that its disk has room again.
const DISK_RECOVERY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Watch {
    pub topology: Option<Arc<Topology>>,
    pub reigns: Arc<Mutex<Vec<Reign>>>,
    /// By the shard that they were in when the cluster formed.
    pub first_keys: Vec<Keys>,
    /// The epochs whose primary an operator has asked to step down.
    pub asked_to_hand_over: BTreeSet<(ShardId, Epoch)>,
    /// Until then, the sentinels hold a cluster of their own.
    pub awaits_rebuild: bool,
    /// Indexes the cluster's lives.
    incarnations: BTreeMap<Incarnation, usize>,
    shards: BTreeMap<ShardId, ShardWatch>,
}

#[derive(Default)]
struct ShardWatch {
    changed_at: Duration,
    /// Indexes the history's calms.
    calm: Option<usize>,
}

impl Watch {
    /// Turns one process's answers to the lease check into reigns.
    pub fn lease_recorder(&self, node: Machine) -> impl FnMut(Duration, Option<(ShardId, Epoch)>) + use<> {
        let reigns = Arc::clone(&self.reigns);
        move |now, leased| {
            let Some((shard, epoch)) = leased else { return };
            let mut reigns = reigns.lock();
            match reigns.iter_mut().rfind(|it| (it.shard, it.epoch, it.node) == (shard, epoch, node)) {
                Some(reign) => reign.to = now,
                None => reigns.push(Reign { shard, epoch, node, from: now, to: now }),
            }
        }
    }

    /// A process that is killed in a pause never reaches the time that it had run ahead to.
    pub fn end_reigns(&self, node: Machine, now: Duration) {
        self.reigns.lock().retain_mut(|reign| {
            if reign.node == node {
                reign.to = reign.to.min(now);
            }
            reign.from <= reign.to
        });
    }
}

impl Cluster {
    pub(super) fn life_of(&self, incarnation: Incarnation) -> &Life {
        &self.lives[self.watch.incarnations[&incarnation]]
    }

    pub(super) fn read_logs(&mut self) {
        for entry in timeline::take_logged() {
            if entry.text.starts_with(FULL_SYNC) {
                self.tally.add("full syncs", 1);
                let life = entry.machine.and_then(|machine| self.host(machine).running);
                life.into_iter().for_each(|life| self.lives[life].holding = Some(Holding::Uncertain));
            } else if entry.text.starts_with(RESUME) {
                self.tally.add("resumes", 1);
            }
            self.timeline.push(entry);
        }
    }

    pub(super) fn observe(&mut self) {
        let own = self.hosts.iter().filter(|host| !host.is_stranger);
        let running = own.filter_map(|host| Some((host.role, &self.lives[host.running?])));
        let mut topologies = Vec::new();
        for (role, life) in running {
            match role {
                Role::Sentinel => topologies.extend(life.topology()),
                _ => life.process.inspect(),
            }
        }
        topologies.retain(|topology| !self.watch.awaits_rebuild || !topology.is_vacant());
        topologies.sort_by_key(|topology| topology.version);
        topologies.into_iter().for_each(|topology| self.adopt(topology));
        if let Err(violation) = check::no_overlap(&self.watch.reigns.lock()) {
            panic!("{violation}");
        }
        let Some(topology) = self.watch.topology.clone() else { return };
        for (id, shard) in topology.shards() {
            for copy in shard.copies() {
                let holding = Holding::CopyUntil(shard.epoch, self.now());
                self.lives[self.watch.incarnations[&copy.incarnation]].holding = Some(holding);
            }
            self.watch_calm(&topology, id, shard);
        }
    }

    fn adopt(&mut self, topology: Arc<Topology>) {
        let known = self.watch.topology.clone();
        if let Some(known) = known.as_ref().filter(|known| known.version >= topology.version) {
            let agree =
                known.version > topology.version || Arc::ptr_eq(known, &topology) || *known == topology;
            assert!(
                agree && known.cluster == topology.cluster,
                "sentinels committed {known:?} and {topology:?}"
            );
            return;
        }
        for member in topology.members.values() {
            let life = self.lives.iter().position(|life| life.process.drew(member.boot));
            let life = life.filter(|life| !self.host(self.lives[*life].process.machine).is_stranger);
            let life = life.expect("members are this cluster's nodes");
            if self.watch.incarnations.insert(member.incarnation, life).is_none() {
                self.lives[life].holding =
                    (self.shape.keeping != Keeping::Nothing).then_some(Holding::Uncertain);
            }
        }
        if self.watch.first_keys.is_empty() {
            self.watch.first_keys = topology.shards.iter().map(Keys::of).collect();
        }
        self.on_migration(known.as_ref().and_then(|known| known.migration.as_ref()), &topology);
        self.watch.topology = Some(Arc::clone(&topology));
        for (id, shard) in topology.shards() {
            let before = known.as_ref().and_then(|known| known.shard(id));
            if before != Some(shard) {
                self.on_shard_change(&topology, id, before, shard);
            }
        }
    }

    fn on_migration(&mut self, before: Option<&Migration>, topology: &Topology) {
        match &topology.migration {
            now if now.as_ref() == before => {}
            Some(now) if now.is_committed => {
                self.tally.add("migrations committed", 1);
                self.history.migrations.push((self.now(), now.clone()));
            }
            _ => self.tally.add("migrations aborted", before.is_some_and(|it| !it.is_committed).into()),
        }
        for migration in before.into_iter().chain(&topology.migration) {
            for party in [migration.of.source, migration.of.target] {
                self.watch.shards.entry(party).or_default().changed_at = self.now();
            }
        }
    }

    fn on_shard_change(&mut self, topology: &Topology, id: ShardId, before: Option<&Shard>, shard: &Shard) {
        let Shard { version, epoch, succession, .. } = *shard;
        let eligible: Vec<_> = self.eligible(id).into_iter().map(|replica| self.name(replica)).collect();
        let primary = self.name(self.primary(id));
        self.note(format!(
            "shard {id} v{version}: epoch {epoch} ({succession:?}), {primary}, eligible {eligible:?}"
        ));
        self.watch.shards.entry(id).or_default().changed_at = self.now();
        self.history.successions.insert((id, epoch), succession);
        let Some(before) = before else { return };
        if before.epoch == epoch {
            let left = |from: &Shard, to: &Shard| {
                from.eligible.iter().filter(|it| !to.eligible.contains(it)).count()
            };
            self.tally.add("removals", left(before, shard));
            self.tally.add("additions", left(shard, before));
            return;
        }
        match succession {
            Succession::Formation | Succession::Promotion => self.tally.add("promotions", 1),
            Succession::HandOver => self.tally.add("hand-overs", 1),
            Succession::Restart => self.on_restart(topology, id, before, shard),
        }
    }

    fn on_restart(&mut self, topology: &Topology, id: ShardId, before: &Shard, shard: &Shard) {
        let since = self.now().saturating_sub(self.shape.failover_timeout * SETTLING + crate::ms(2000));
        let sentinels = self.sentinels();
        let is_sound = |life: &Life| life.process.is_alive() && life.process.troubled_until() < since;
        let is_reachable_copy = |life: &&Life| {
            matches!(life.holding, Some(Holding::CopyUntil(..)))
                && is_sound(life)
                && !life.is_stopping
                && sentinels.iter().all(|sentinel| {
                    self.world.clear_from(life.process.machine, *sentinel) < since
                        && self.life_on(*sentinel).is_none_or(is_sound)
                })
        };
        let mut copies = before.copies().map(|copy| self.life_of(copy.incarnation));
        let mut members = topology.members_of(id).map(|(_, member)| self.life_of(member.incarnation));
        let restart = Restart {
            shard: id,
            epoch: shard.epoch,
            live_copy: copies
                .find(|life| life.process.is_alive() && !life.is_given_up)
                .map(|life| life.process.machine),
            reachable_copy: members.find(is_reachable_copy).map(|life| life.process.machine),
            chosen: self.life_of(shard.primary.incarnation).holding,
        };
        self.tally.add("restarts", 1);
        self.tally.add("restarts from a surviving copy", restart.chosen.is_some().into());
        self.history.restarts.push(restart);
    }

    fn watch_calm(&mut self, topology: &Topology, id: ShardId, shard: &Shard) {
        let (now, primary) = (self.now(), self.primary(id));
        let is_leased = self.lease_holder(id) == Some(primary);
        let settled_at =
            self.whole_since(topology, id, shard).map(|at| at + self.shape.failover_timeout * SETTLING);
        let (watch, calms) = (self.watch.shards.entry(id).or_default(), &mut self.history.calms);
        match watch.calm {
            _ if settled_at.is_none_or(|at| now < at) => watch.calm = None,
            Some(index) => {
                calms[index].span.end = now;
                calms[index].lapse = calms[index].lapse.or((!is_leased).then_some(now));
            }
            None if is_leased => {
                watch.calm = Some(calms.len());
                calms.push(Calm { shard: id, primary, span: now..now, lapse: None });
            }
            None => {}
        }
    }

    /// Since when the shard's members have been running, unchanged and able to reach each other.
    fn whole_since(&self, topology: &Topology, id: ShardId, shard: &Shard) -> Option<Duration> {
        let is_moving = |it: &Migration| !it.is_committed && [it.of.source, it.of.target].contains(&id);
        if self.watch.asked_to_hand_over.contains(&(id, shard.epoch))
            || topology.migration.as_ref().is_some_and(is_moving)
            || topology.current(&shard.primary).is_some_and(|primary| primary.is_draining)
            || shard.copies().any(|copy| topology.current(copy).is_none())
        {
            return None;
        }
        let (primary, mut since) = (self.primary(id), self.watch.shards[&id].changed_at);
        for (_, member) in topology.members_of(id) {
            let life = Some(self.life_of(member.incarnation))
                .filter(|it| it.process.is_alive() && !it.is_stopping)?;
            since = since
                .max(life.process.troubled_until())
                .max(
                    Some(life.process.disk.full_until())
                        .filter(|it| !it.is_zero())
                        .map_or(since, |it| it + DISK_RECOVERY),
                )
                .max(self.world.clear_from(primary, life.process.machine));
        }
        Some(since)
    }
}
