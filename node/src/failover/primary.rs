//! One epoch of leading a shard: the lease, removing and adding replicas, and handing over.
//!
//! The primary relies on every replica that is eligible or that a proposal of its own could still
//! make so. It serves only with a promise from each, and confirms only what each has.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall_wire::peer::Proposal;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Incarnation, Settings, Shard, ShardId, Topology};

use super::gate::Lease;
use super::messages::{Ask, Intent, Promise};
use super::peer::{Ack, Peer, Standing};

/// How long commands are held for one attempt at handing over, in failover timeouts.
const HAND_OVER_PATIENCE: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Primary {
    pub epoch: Epoch,
    timeout: Duration,
    /// The shard version that proposals act on.
    version: u64,
    phase: Phase,
    peers: BTreeMap<Incarnation, Peer>,
    log_end: u64,
    log_end_at_last_tick: u64,
    hand_over_attempts: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Phase {
    /// Waiting out its own last promise, and applying what it has received.
    TakingOver {
        not_before: Mono,
    },
    Serving,
    HandingOver {
        to: Incarnation,
        step: Step,
        give_up_at: Mono,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Freezing,
    /// The log ends at this frame.
    Draining(u64),
    /// Every reply so far may leave.
    Sealed,
    /// The successor may be serving already. Only a higher version says otherwise.
    Proposed,
}

impl Primary {
    pub fn new(epoch: Epoch, timeout: Duration, not_before: Mono) -> Self {
        Self {
            epoch,
            timeout,
            version: 0,
            phase: Phase::TakingOver { not_before },
            peers: BTreeMap::new(),
            log_end: 0,
            log_end_at_last_tick: 0,
            hand_over_attempts: 0,
        }
    }

    pub fn on_topology(&mut self, topology: &Topology, id: ShardId, shard: &Shard) {
        let is_newer = std::mem::replace(&mut self.version, shard.version) != shard.version;
        if is_newer && matches!(self.phase, Phase::HandingOver { .. }) {
            self.phase = Phase::Serving;
        }
        let current: Vec<_> = topology.members_of(id).map(|(_, member)| member.incarnation).collect();
        let eligible = shard.eligible.iter().map(|replica| &replica.incarnation);
        for &member in current.iter().chain(eligible).filter(|&&member| member != shard.primary.incarnation) {
            self.peers.entry(member).or_insert_with(|| Peer::new(Standing::Outside));
        }
        self.peers.retain(|member, peer| {
            peer.standing = match peer.standing {
                _ if shard.is_eligible(*member) => Standing::Eligible,
                Standing::Eligible => Standing::Outside,
                Standing::Proposed if is_newer => Standing::Outside,
                unchanged => unchanged,
            };
            // A process that has been superseded is never promoted.
            if !current.contains(member) {
                peer.intent = Intent::Resign;
            }
            current.contains(member) || peer.standing == Standing::Eligible
        });
    }

    /// Starts serving from `log_end`, or says how much longer its last promise runs.
    pub fn on_log_opened(&mut self, now: Mono, log_end: u64) -> Result<(), Duration> {
        match self.phase {
            Phase::TakingOver { not_before } if now < not_before => return Err(not_before.since(now)),
            Phase::TakingOver { .. } => (self.phase, self.log_end) = (Phase::Serving, log_end),
            _ => {}
        }
        Ok(())
    }

    pub fn on_tick(&mut self, now: Mono) {
        if matches!(self.phase, Phase::TakingOver { .. }) {
            return;
        }
        let overdue = std::mem::replace(&mut self.log_end_at_last_tick, self.log_end);
        for peer in self.peers.values_mut() {
            peer.on_tick(now, self.timeout, overdue);
            if matches!(peer.standing, Standing::Joining { .. }) && !peer.is_fit() {
                peer.standing = Standing::Outside;
            }
        }
        self.advance_hand_over(now);
    }

    pub fn ask(&self, now: Mono, replica: Incarnation) -> Option<Ask> {
        Some(Ask {
            asked_at: now,
            healthy: !self.relied_on().any(Peer::is_suspect),
            handing_over: matches!(self.phase, Phase::HandingOver { .. }),
            relied_on: self.peers.get(&replica)?.is_relied_on(),
        })
    }

    pub fn on_promise(&mut self, now: Mono, from: Incarnation, promise: Promise) {
        if let Some(peer) = self.peers.get_mut(&from) {
            peer.on_promise(now, self.timeout, promise);
        }
        self.advance_hand_over(now);
    }

    pub fn on_cut(&mut self, frame: u64) {
        self.log_end = frame;
    }

    /// No cut may be under way, so that the open frame is the one after the last [`Primary::on_cut`].
    pub fn on_ack(&mut self, now: Mono, from: Incarnation, ack: Ack) {
        let Some(peer) = self.peers.get_mut(&from) else { return };
        peer.on_ack(ack);
        let keeps_up =
            now.since(ack.cut_at) < self.timeout / 4 && now + self.timeout / 2 < peer.promised_until;
        if peer.standing == Standing::Outside && peer.is_fit() && keeps_up && self.phase == Phase::Serving {
            // Whatever has been confirmed without it is in the open frame or before.
            peer.standing = Standing::Joining { target: self.log_end + 1 };
        }
        self.advance_hand_over(now);
    }

    /// A replica cannot resume. Returns whether it may drop its copy and start over.
    pub fn on_diverged(&mut self, replica: Incarnation) -> bool {
        let Some(peer) = self.peers.get_mut(&replica) else { return false };
        let may_start_over = matches!(peer.standing, Standing::Outside | Standing::Joining { .. });
        if may_start_over {
            (peer.standing, peer.ack) = (Standing::Outside, None);
        }
        peer.diverged = true;
        may_start_over
    }

    /// Which attempt at handing over, if any, needs the log to stop.
    pub fn freeze(&self) -> Option<u64> {
        matches!(self.phase, Phase::HandingOver { .. }).then_some(self.hand_over_attempts)
    }

    pub fn on_frozen(&mut self, now: Mono, attempt: u64) {
        if let Phase::HandingOver { step: step @ Step::Freezing, .. } = &mut self.phase
            && attempt == self.hand_over_attempts
        {
            *step = Step::Draining(self.log_end);
        }
        self.advance_hand_over(now);
    }

    /// What to propose in the answer to a probe. Proposing only then means that a primary that
    /// hears nothing removes nobody, and holds no commands for a hand-over that cannot commit.
    pub fn on_probe(
        &mut self,
        now: Mono,
        should_hand_over: bool,
        preferred: Option<Incarnation>,
    ) -> Option<Proposal> {
        self.advance_hand_over(now);
        for peer in self.peers.values_mut().filter(|peer| peer.is_fit()) {
            if matches!(peer.standing, Standing::Joining { target } if peer.acked().frame >= target) {
                peer.standing = Standing::Proposed;
            }
        }
        let in_play = || {
            self.peers
                .iter()
                .filter(|(_, peer)| matches!(peer.standing, Standing::Proposed | Standing::Eligible))
        };
        let wanted = Proposal::Eligible(
            in_play().filter(|(_, peer)| peer.is_fit()).map(|(member, _)| *member).collect(),
        );
        if in_play().any(|(_, peer)| peer.standing == Standing::Proposed || !peer.is_fit()) {
            return Some(wanted);
        }
        let successor = in_play()
            .max_by_key(|(member, peer)| (Some(**member) == preferred, peer.acked().frame))
            .map(|(member, _)| *member);
        match &mut self.phase {
            Phase::HandingOver { step: Step::Proposed, give_up_at, .. } if now >= *give_up_at => Some(wanted),
            Phase::HandingOver { to, step: step @ (Step::Sealed | Step::Proposed), .. } => {
                *step = Step::Proposed;
                Some(Proposal::HandOver(*to))
            }
            Phase::Serving if should_hand_over => {
                let give_up_at = now + self.timeout * HAND_OVER_PATIENCE;
                self.phase = Phase::HandingOver { to: successor?, step: Step::Freezing, give_up_at };
                self.hand_over_attempts += 1;
                None
            }
            _ => None,
        }
    }

    pub fn lease(&self) -> Lease {
        let mut lease = Lease { accepting: self.phase == Phase::Serving, ..Lease::unconditional(self.epoch) };
        for (member, peer) in self.peers.iter().filter(|(_, peer)| peer.is_relied_on()) {
            let fresh_until =
                peer.ack.map_or(Mono::PAST, |ack| ack.cut_at + Settings::less_drift(self.timeout));
            lease.held_until = lease.held_until.min(peer.promised_until);
            lease.fresh_until = lease.fresh_until.min(fresh_until);
            lease.confirmed = lease.confirmed.min(peer.acked().frame);
            lease
                .acknowledged
                .extend((peer.standing == Standing::Eligible).then_some((*member, peer.acked().frame)));
        }
        if matches!(
            self.phase,
            Phase::TakingOver { .. } | Phase::HandingOver { step: Step::Sealed | Step::Proposed, .. }
        ) {
            lease.held_until = Mono::PAST;
        }
        lease
    }

    /// Whether the sentinels should leave the shard alone.
    pub fn is_serving(&self, now: Mono) -> bool {
        matches!(self.phase, Phase::TakingOver { .. })
            || self.relied_on().all(|peer| now < peer.promised_until)
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.phase, Phase::HandingOver { step: Step::Sealed | Step::Proposed, .. })
    }

    pub fn knows(&self, replica: Incarnation) -> bool {
        self.peers.contains_key(&replica)
    }

    pub fn is_alone(&self) -> bool {
        self.peers.is_empty()
    }

    /// Whether each other member has said that it is stopping.
    pub fn is_deserted(&self) -> bool {
        self.peers.values().all(|peer| peer.intent != Intent::Stay)
    }

    /// Every other member that could resume has the log up to this frame.
    pub fn log_floor(&self) -> u64 {
        self.peers
            .values()
            .filter(|peer| !peer.diverged)
            .map(|peer| peer.acked().frame)
            .min()
            .unwrap_or(self.log_end)
    }

    fn relied_on(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values().filter(|peer| peer.is_relied_on())
    }

    fn advance_hand_over(&mut self, now: Mono) {
        let Phase::HandingOver { to, step, give_up_at } = self.phase else { return };
        match step {
            Step::Proposed => {}
            _ if now >= give_up_at || !self.peers.get(&to).is_some_and(Peer::is_fit) => {
                self.phase = Phase::Serving
            }
            Step::Draining(end)
                if self.is_serving(now) && self.relied_on().all(|peer| peer.acked().frame >= end) =>
            {
                self.phase = Phase::HandingOver { to, step: Step::Sealed, give_up_at };
            }
            _ => {}
        }
    }
}
