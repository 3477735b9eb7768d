//! One shard's nodes, the sentinels' shipped [`Supervisor`] and changes, and all that can happen next.
//!
//! Raft is a set of proposed changes, any of which may commit at any time. A node learns the newest
//! topology at any time, or never. A message that is lost is an action that is not taken.
//!
//! The leader takes each answer as if it were the only one that it had heard in the epoch. More
//! answers could only make it wait, or choose among the same nodes, so this covers every leader.

use std::sync::Arc;
use std::time::Duration;

use seawall_node::failover::{Ack, Need, Promise, Release};
use seawall_sentinel::change::Change;
use seawall_sentinel::supervisor::Supervisor;
use seawall_wire::peer::Pairing;
use seawall_wire::time::Mono;
use seawall_wire::topology::{ClusterId, Epoch, Settings, Succession, Topology};

use crate::node::{Node, Writes};

const T: Duration = Duration::from_millis(500);

/// How many more times each thing may happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Budget {
    pub waits: u8,
    pub commits: u8,
    pub writes: u8,
    pub suspicions: u8,
    pub slow_promises: u8,
    pub hand_overs: u8,
    pub stops: u8,
    pub crashes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A failover timeout passes.
    Wait,
    Commit(usize),
    Learn(usize),
    /// The leader probes a node and takes its answer.
    Probe(usize),
    ProbeForHandOver(usize),
    Write(usize),
    /// A primary goes through enough ticks to suspect whoever has not answered since.
    Suspect(usize),
    /// A replica is asked for a promise, which arrives at once.
    Promise(usize),
    PromiseSlowly(usize),
    DeliverSlowPromise,
    /// A replica gets the rest of its primary's log, or a new copy, and acknowledges it.
    Replicate(usize),
    Stop(usize),
    /// A node is replaced by an empty process of the same name.
    Crash(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    pub now: Mono,
    pub budget: Budget,
    pub topology: Arc<Topology>,
    pub nodes: Vec<Arc<Node>>,
    /// Has seen the time pass and the topology change, and has heard nothing.
    supervisor: Arc<Supervisor>,
    proposed: Vec<Arc<Change>>,
    slow_promise: Option<(Pairing, Promise)>,
    /// Each write's node, and what its confirmation needs.
    writes: Vec<(usize, Need)>,
    /// Executed at least T ago.
    aged: Writes,
    pub acknowledged: Writes,
    /// Executed T before their primary acknowledged some write.
    pub outlasted: Writes,
    pub confirmed: Writes,
    /// The highest epoch in which a node has passed the lease check.
    pub served_epoch: Epoch,
    pub has_failed_over: bool,
}

impl Shard {
    /// A shard that has formed in the shipped way, and whose primary has just got its lease.
    pub fn formed(replicas: u16, budget: Budget) -> Self {
        let settings = Settings::new(1, replicas, T);
        let count = settings.nodes();
        let mut shard = Self {
            now: Mono(0) + T,
            budget,
            topology: Arc::new(Topology::new(ClusterId(0), settings)),
            nodes: (0..count).map(|index| Arc::new(Node::new(index, 0))).collect(),
            supervisor: Arc::default(),
            proposed: Vec::new(),
            slow_promise: None,
            writes: Vec::new(),
            aged: 0,
            acknowledged: 0,
            outlasted: 0,
            confirmed: 0,
            served_epoch: 0,
            has_failed_over: false,
        };
        while shard.served_epoch == 0 {
            shard.budget.commits = 1;
            shard.hear_everyone();
            let steps = [Action::Commit, Action::Learn, Action::Replicate, Action::Promise];
            for action in steps.iter().flat_map(|step| (0..count).map(step)) {
                shard = shard.after(action).unwrap_or(shard);
            }
        }
        Self { budget, ..shard }
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        use Action::*;
        let of_a_node =
            [Learn, Probe, ProbeForHandOver, Write, Suspect, Promise, PromiseSlowly, Replicate, Stop, Crash];
        let of_nodes = of_a_node.into_iter().flat_map(|action| (0..self.nodes.len()).map(action));
        of_nodes.chain((0..self.proposed.len()).map(Commit)).chain([Wait, DeliverSlowPromise])
    }

    /// `None` if the action is not possible.
    pub fn after(&self, action: Action) -> Option<Self> {
        let mut budget = self.budget;
        let left = match action {
            Action::Wait => &mut budget.waits,
            Action::Commit(_) => &mut budget.commits,
            Action::Write(_) => &mut budget.writes,
            Action::Suspect(_) => &mut budget.suspicions,
            Action::PromiseSlowly(_) => &mut budget.slow_promises,
            Action::ProbeForHandOver(_) => &mut budget.hand_overs,
            Action::Stop(_) => &mut budget.stops,
            Action::Crash(_) => &mut budget.crashes,
            _ => &mut 1,
        };
        *left = left.checked_sub(1)?;
        let mut next = Self { budget, ..self.clone() };
        next.take(action)?;
        next.settle();
        Some(next)
    }

    fn take(&mut self, action: Action) -> Option<()> {
        let now = self.now;
        match action {
            Action::Wait => {
                (self.now, self.aged) = (now + T, (1 << self.writes.len()) - 1);
                for index in 0..self.nodes.len() {
                    self.change(index, |node| node.has_just_cut = false);
                }
                self.watch();
            }
            Action::Commit(index) => self.commit(index)?,
            Action::Learn(index) => {
                let topology = Some(self.topology.clone())
                    .filter(|it| self.nodes[index].agent.topology() != Some(it))?;
                self.change(index, |node| node.learn(now, topology));
            }
            Action::Probe(index) => self.probe(&mut (*self.supervisor).clone(), index),
            Action::ProbeForHandOver(index) => {
                let mut leader = (*self.supervisor).clone();
                leader.request_hand_over(now, &self.topology, 0).ok()?;
                self.probe(&mut leader, index);
                self.nodes[index].agent.freeze()?;
            }
            Action::Write(index) => {
                let epoch = self.nodes[index].agent.gate().lease().filter(|it| it.admits(now, true))?.epoch;
                let (bit, frame) = (1 << self.writes.len(), self.nodes[index].log.len() as u64 + 1);
                self.change(index, |node| node.open |= bit);
                self.writes.push((index, Need { epoch, wrote: true, frame }));
            }
            Action::Suspect(index) => {
                self.nodes[index].leads()?;
                let ticks = 0..=Settings::TICKS_PER_TIMEOUT / 2;
                self.change(index, |node| ticks.for_each(|_| node.agent.on_tick(now, false)));
            }
            Action::Promise(index) => {
                let promise = self.ask(index)?;
                promise.and_then(|promise| self.deliver(promise));
            }
            Action::PromiseSlowly(index) => self.slow_promise = Some(self.ask(index)??),
            Action::DeliverSlowPromise => {
                let promise = self.slow_promise.take()?;
                self.deliver(promise)?;
            }
            Action::Replicate(index) => self.replicate(index)?,
            Action::Stop(index) => self.change(index, |node| node.agent.on_stop(now)),
            Action::Crash(index) => {
                self.nodes[index] = Arc::new(Node::new(index, u64::from(self.budget.crashes) + 1))
            }
        }
        Some(())
    }

    fn change<T>(&mut self, index: usize, event: impl FnOnce(&mut Node) -> T) -> T {
        let node = Arc::make_mut(&mut self.nodes[index]);
        let outcome = event(node);
        node.obey(self.now);
        outcome
    }

    fn watch(&mut self) {
        let changes = Arc::make_mut(&mut self.supervisor).decide(self.now, &self.topology);
        changes.into_iter().for_each(|change| self.propose(change));
    }

    fn probe(&mut self, leader: &mut Supervisor, index: usize) {
        let (now, probe) = (self.now, leader.probe(self.now));
        let answer = self.change(index, |node| node.agent.on_probe(now, &probe));
        let asked_for = leader.on_answer(now, &self.topology, answer);
        for change in asked_for.into_iter().chain(leader.decide(now, &self.topology)) {
            self.propose(change);
        }
    }

    fn hear_everyone(&mut self) {
        let mut leader = Supervisor::default();
        (0..self.nodes.len()).for_each(|index| self.probe(&mut leader, index));
    }

    fn propose(&mut self, change: Change) {
        if self.budget.commits > 0 && !self.proposed.iter().any(|known| **known == change) {
            self.proposed.push(Arc::new(change));
        }
    }

    /// A change stays proposed, so it may commit again, until it no longer takes effect.
    fn commit(&mut self, index: usize) -> Option<()> {
        self.proposed.get(index)?.apply(Arc::make_mut(&mut self.topology)).then_some(())?;
        self.proposed.retain(|change| self.budget.commits > 0 && change.apply(&mut (*self.topology).clone()));
        let succession = self.topology.shard(0).map(|shard| shard.succession);
        self.has_failed_over |= matches!(succession, Some(Succession::Promotion | Succession::Restart));
        self.watch();
        Some(())
    }

    fn primary_of(&self, pairing: Pairing) -> Option<usize> {
        self.nodes.iter().position(|node| node.agent.leads(pairing))
    }

    /// `None` if nobody asks, and `Some(None)` if the replica is asked and does not promise.
    fn ask(&mut self, replica: usize) -> Option<Option<(Pairing, Promise)>> {
        let (now, pairing) = (self.now, self.nodes[replica].follows()?);
        let ask = self.nodes[self.primary_of(pairing)?].agent.ask(now, pairing)?;
        Some(
            self.change(replica, |node| node.agent.on_ask(now, pairing, ask))
                .map(|promise| (pairing, promise)),
        )
    }

    fn deliver(&mut self, (pairing, promise): (Pairing, Promise)) -> Option<()> {
        let now = self.now;
        self.change(self.primary_of(pairing)?, |node| node.agent.on_promise(now, pairing, promise));
        Some(())
    }

    fn replicate(&mut self, replica: usize) -> Option<()> {
        let (now, pairing) = (self.now, self.nodes[replica].follows()?);
        let primary = self.primary_of(pairing)?;
        let may_cut = self.change(primary, |node| {
            node.agent.on_log_opened(now, pairing.epoch).ok().map(|()| node.agent.freeze().is_none())
        })?;
        let leader = &self.nodes[primary];
        let is_current = leader.has_just_cut && leader.log.last().is_some_and(|it| it.epoch == pairing.epoch);
        if may_cut && (leader.open != 0 || !is_current) {
            self.change(primary, |node| node.cut(pairing.epoch));
        }
        let log = self.nodes[primary].log.clone();
        if !log.starts_with(&self.nodes[replica].log) {
            if self.change(primary, |node| node.agent.on_diverged(pairing)) {
                // The copy may never arrive, so dropping the old one is a step of its own.
                self.change(replica, |node| {
                    node.log.clear();
                    node.agent.on_position(None);
                });
            }
            return Some(());
        }
        let ack = Ack { frame: log.len() as u64, cut_at: now };
        self.change(replica, |node| {
            node.log = log;
            node.report_position();
            node.agent.on_attached(pairing);
        });
        self.change(primary, |node| node.agent.on_ack(now, pairing, ack));
        Some(())
    }

    /// Lets every reply leave that may.
    fn settle(&mut self) {
        for (bit, &(node, need)) in self.writes.iter().enumerate() {
            let gate = self.nodes[node].agent.gate();
            let released = |need| Writes::from(gate.release(need, self.now) == Release::Now) << bit;
            if released(Need { frame: 0, ..need }) & !self.acknowledged != 0 {
                let in_its_epoch =
                    (0..).zip(&self.writes).filter(|(_, (_, other))| other.epoch == need.epoch);
                self.outlasted |= self.aged & in_its_epoch.map(|(bit, _)| 1 << bit).sum::<Writes>();
                self.acknowledged |= 1 << bit;
            }
            self.confirmed |= released(need);
        }
        let leased = self.nodes.iter().filter_map(|node| node.leased(self.now));
        self.served_epoch = leased.fold(self.served_epoch, Epoch::max);
    }
}
