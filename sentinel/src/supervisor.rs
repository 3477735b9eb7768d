//! What the Raft leader does about what it hears: forming the cluster, promoting and restarting.
//!
//! A state machine without I/O. Each term of leadership starts a new one, which has heard nothing.
//!
//! A former leader may run one unawares, and its changes may commit late, so no timing here is
//! needed for safety but one: a restart waits out the promises of processes that are gone.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall_wire::peer::{Import, Probe, Report, Stance, ToSentinel};
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Incarnation, Member, Position, Process, Shard, ShardId, Topology};

use crate::change::{Change, MigrationChange, ShardChange, is_lost, vacancies};
use crate::placement::{best_spare, form_groups};
use crate::reshaper::Reshaper;
use crate::spread::Spreader;

/// How long a primary is asked to hand over, counted in failover timeouts.
const HAND_OVER_PATIENCE: u32 = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Supervisor {
    reports: BTreeMap<Incarnation, Report>,
    shards: BTreeMap<ShardId, Watch>,
    reshaper: Reshaper,
    spreader: Spreader,
}

/// What is known of one epoch of a shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Watch {
    epoch: Epoch,
    /// When the primary was last seen serving, or else when this watch began.
    serving_at: Mono,
    /// When the shard was first seen with no current copy, and in which topology version.
    lost: Option<(Mono, u64)>,
    hand_over_until: Mono,
    /// Who is to take over, unless the primary may choose.
    successor: Option<Incarnation>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no shard {0}; `seawall cluster status` lists them")]
    NoSuchShard(ShardId),
    #[error("shard {0} has no eligible replica to hand over to")]
    NoSuccessor(ShardId),
    #[error("shard {0} still has a live copy on {1}; stop that node first")]
    StillAlive(ShardId, String),
    #[error("it is too early to tell that shard {0} has stopped; try again")]
    TooEarly(ShardId),
}

impl Supervisor {
    /// The probe to send to every node, once a tick.
    pub fn probe(&self, now: Mono) -> Probe {
        let asked = self.shards.iter().filter(|(_, watch)| now < watch.hand_over_until);
        Probe {
            nonce: now,
            hand_overs: asked.map(|(id, watch)| (*id, watch.epoch, watch.successor)).collect(),
        }
    }

    /// Takes a node's answer to a probe, and returns the change that it asks for.
    pub fn on_answer(&mut self, now: Mono, topology: &Topology, answer: ToSentinel) -> Option<Change> {
        match answer {
            ToSentinel::Register(registration) => Some(Change::Register(registration)),
            ToSentinel::Report(report) => self.on_report(now, topology, report),
            ToSentinel::Alive => None,
        }
    }

    /// The changes that are due. Call it once a tick; it repeats a change until that has committed.
    pub fn decide(&mut self, now: Mono, topology: &Topology) -> Vec<Change> {
        self.reports.retain(|_, report| is_fresh(now, topology, report));
        let mut spares = self.live_spares(topology);
        if topology.shards.is_empty() {
            return form_groups(&topology.settings, spares).map(Change::Form).into_iter().collect();
        }
        let mut changes = Vec::new();
        self.reshaper.note_silence(now, topology, &self.reports);
        for (id, shard) in topology.shards() {
            let change = if is_lost(topology, shard) {
                self.restart(now, topology, id, shard)
            } else {
                self.promote(now, topology, id, shard)
                    .or_else(|| self.release(now, topology, id, shard, !spares.is_empty()))
            };
            changes.extend(change.map(|change| Change::Shard { id, version: shard.version, change }));
            if vacancies(topology, id) > 0
                && let Some(best) = best_spare(topology.members_of(id).map(|(_, member)| member), &spares)
            {
                changes.push(Change::Assign { spare: spares.remove(best).0, shard: id });
            }
        }
        changes.extend(self.reshaper.decide(now, topology, &self.reports, spares));
        for (id, successor) in self.spreader.decide(now, topology, &self.reports) {
            if self.request_hand_over(now, topology, id).is_ok() {
                tracing::info!("shard {id}: handing over to {}, to spread the primaries", successor.name);
                self.watch(now, id, &topology.shards[usize::from(id)]).successor =
                    Some(successor.incarnation);
            }
        }
        changes
    }

    /// Asks a shard's primary, through the next probes, to hand over. Returns the epoch that is to end.
    pub fn request_hand_over(
        &mut self,
        now: Mono,
        topology: &Topology,
        id: ShardId,
    ) -> Result<Epoch, Refusal> {
        let shard = topology.shard(id).ok_or(Refusal::NoSuchShard(id))?;
        if shard.eligible.iter().all(|replica| topology.current(replica).is_none()) {
            return Err(Refusal::NoSuccessor(id));
        }
        let watch = self.watch(now, id, shard);
        watch.hand_over_until = now + topology.settings.failover_timeout * HAND_OVER_PATIENCE;
        watch.successor = None;
        Ok(shard.epoch)
    }

    /// The change that gives up on a shard's silent members, after which it restarts without them.
    pub fn abandon(&mut self, now: Mono, topology: &Topology, id: ShardId) -> Result<Change, Refusal> {
        let shard = topology.shard(id).ok_or(Refusal::NoSuchShard(id))?;
        if let Some(live) = shard.copies().find(|copy| self.heard(now, topology, copy.incarnation).is_some())
        {
            return Err(Refusal::StillAlive(id, live.name.to_string()));
        }
        if now < self.watch(now, id, shard).serving_at + topology.settings.failover_timeout {
            return Err(Refusal::TooEarly(id));
        }
        let silent = processes(topology, Some(id))
            .map(|(process, _)| process)
            .filter(|process| self.heard(now, topology, process.incarnation).is_none());
        Ok(Change::Shard { id, version: shard.version, change: ShardChange::Abandon(silent.collect()) })
    }

    /// A process's latest report, if it is recent enough to call the process reachable.
    pub fn heard(&self, now: Mono, topology: &Topology, from: Incarnation) -> Option<&Report> {
        self.reports.get(&from).filter(|report| is_fresh(now, topology, report))
    }

    fn on_report(&mut self, now: Mono, topology: &Topology, mut report: Report) -> Option<Change> {
        // A node that can send but not receive must neither look alive nor remove its replicas.
        if !is_fresh(now, topology, &report) {
            return None;
        }
        let (by, nonce, version, stance) = (report.from, report.nonce, report.shard_version, report.stance);
        let (proposal, import) = (report.proposal.take(), report.import);
        self.reports.insert(by, report);
        let (id, shard) = topology.shards().find(|(_, shard)| shard.primary.incarnation == by)?;
        if stance == Stance::Serving {
            let watch = self.watch(now, id, shard);
            watch.serving_at = watch.serving_at.max(nonce);
        }
        // Commands are being held, so this does not wait for the next tick.
        if let (None, Some((id, Import::Confirmed))) = (&proposal, import) {
            return Some(Change::Migration { id, change: MigrationChange::Commit });
        }
        let change = ShardChange::Proposed { by, proposal: proposal? };
        (version == shard.version).then_some(Change::Shard { id, version, change })
    }

    fn promote(&mut self, now: Mono, topology: &Topology, id: ShardId, shard: &Shard) -> Option<ShardChange> {
        if now < self.watch(now, id, shard).serving_at + topology.settings.failover_timeout {
            return None;
        }
        let mut offers = Vec::new();
        for replica in shard.eligible.iter().filter(|replica| topology.current(replica).is_some()) {
            let Some(report) = self.reports.get(&replica.incarnation) else { continue };
            match report.stance {
                // It may be the most advanced, and its next report will tell.
                _ if report.shard_version != shard.version => return None,
                Stance::Trusting => return None,
                Stance::Offering => offers.push((report.position, replica)),
                Stance::Serving | Stance::Abstaining => {}
            }
        }
        offers.into_iter().max().map(|(_, replica)| ShardChange::Promote(replica.clone()))
    }

    fn release(
        &mut self,
        now: Mono,
        topology: &Topology,
        id: ShardId,
        shard: &Shard,
        has_spare: bool,
    ) -> Option<ShardChange> {
        let leaver = self.reshaper.leaver(now, topology, &self.reports, id, has_spare)?;
        if leaver == shard.primary {
            self.request_hand_over(now, topology, id).ok()?;
            return None;
        }
        Some(ShardChange::Release(leaver))
    }

    fn restart(&mut self, now: Mono, topology: &Topology, id: ShardId, shard: &Shard) -> Option<ShardChange> {
        let (lost_at, lost_in) = *self.watch(now, id, shard).lost.get_or_insert((now, topology.version));
        if now < lost_at + topology.settings.failover_timeout {
            return None;
        }
        let mut copies = Vec::new();
        for (process, member) in processes(topology, Some(id)) {
            let was_current = shard.copies().any(|copy| copy.name == process.name);
            let report = match self.reports.get(&process.incarnation) {
                Some(report) => report,
                // Its disk may have writes that no other has.
                None if was_current && member.has_disk => return None,
                None => continue,
            };
            // Until it knows that the primary is gone, a late message could still make it start over.
            if report.topology_version < lost_in {
                return None;
            }
            copies.push((report.position, was_current, process));
        }
        copies.into_iter().max().map(|(.., process)| ShardChange::Restart(process))
    }

    fn live_spares<'a>(&self, topology: &'a Topology) -> Vec<(Process, &'a Member)> {
        // One that has left a shard still has to drop its keys.
        let is_empty = |report: &Report| report.position == Some(Position::default());
        processes(topology, None)
            .filter(|(_, member)| {
                !member.is_draining && self.reports.get(&member.incarnation).is_some_and(is_empty)
            })
            .collect()
    }

    fn watch(&mut self, now: Mono, id: ShardId, shard: &Shard) -> &mut Watch {
        let new = Watch {
            epoch: shard.epoch,
            serving_at: now,
            lost: None,
            hand_over_until: Mono::PAST,
            successor: None,
        };
        let watch = self.shards.entry(id).or_insert_with(|| new.clone());
        if watch.epoch != shard.epoch {
            *watch = new;
        }
        watch
    }
}

fn freshness(topology: &Topology) -> Duration {
    topology.settings.failover_timeout / 2
}

fn is_fresh(now: Mono, topology: &Topology, report: &Report) -> bool {
    report.nonce <= now && now < report.nonce + freshness(topology)
}

/// The current processes of one shard, or the spares.
fn processes(topology: &Topology, shard: Option<ShardId>) -> impl Iterator<Item = (Process, &Member)> {
    let members = topology.members.iter().filter(move |(_, member)| member.shard == shard);
    members.map(|(name, member)| (Process { name: name.clone(), incarnation: member.incarnation }, member))
}
