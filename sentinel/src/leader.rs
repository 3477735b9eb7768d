//! Drives a [`Supervisor`] for as long as this sentinel leads, and proposes what it decides.
//!
//! A leader that has been cut off does not know it, and goes on. That is harmless, because its
//! proposals cannot commit and each names the state that it acted on.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::async_runtime::WatchReceiver;
use openraft::{AsyncRuntime, Instant};
use seawall_wire::io::Platform;
use seawall_wire::peer::{Probe, Proposal, Stance, ToSentinel};
use seawall_wire::time::Mono;
use seawall_wire::topology::{Settings, Topology};
use tokio::sync::{Notify, mpsc, watch};

use crate::change::{Change, ShardChange};
use crate::raft::Command;
use crate::sentinel::{Core, Metrics};
use crate::supervisor::Supervisor;
use crate::timeline::Kind;

const MAX_PROPOSALS: usize = 1024;
const CREATION_RETRY: Duration = Duration::from_millis(20);
/// A leader that a majority has not answered for this long stops calling itself one.
const QUORUM_SILENCE_LIMIT: Duration = Duration::from_millis(500);
const TRANSFER_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Leadership {
    term: RefCell<Option<Term>>,
    /// The latest probe, for every member's link to send.
    pub probes: watch::Sender<Option<Probe>>,
    /// A report has come that should not wait for the next tick.
    urgent: Notify,
}

struct Term {
    supervisor: Supervisor,
    in_flight: Vec<Change>,
    proposals: mpsc::Sender<Change>,
}

impl Term {
    /// A change that finds no room is dropped: whatever asked for it asks again.
    fn propose(&mut self, change: Change) {
        if self.in_flight.len() < MAX_PROPOSALS
            && !self.in_flight.contains(&change)
            && self.proposals.try_send(change.clone()).is_ok()
        {
            self.in_flight.push(change);
        }
    }
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    /// Runs `act` on this term's supervisor, if there is one.
    pub fn supervise<T>(&self, act: impl FnOnce(&mut Supervisor, Mono, &Topology) -> T) -> Option<T> {
        self.in_term(|term, topology| act(&mut term.supervisor, self.platform.now(), topology))
    }

    pub fn on_answer(&self, answer: ToSentinel) {
        self.in_term(|term, topology| {
            let is_between_moves =
                topology.migration.as_ref().map_or(!topology.moves.is_empty(), |it| it.is_committed);
            if matches!(&answer, ToSentinel::Report(report) if is_between_moves || report.stance == Stance::Offering) {
                self.leadership.urgent.notify_one();
            }
            if let Some(change) = term.supervisor.on_answer(self.platform.now(), topology, answer) {
                self.note_spreading(&change, topology);
                term.propose(change);
            }
        });
    }

    /// The committed hand-over will not show that the leader asked for it.
    fn note_spreading(&self, change: &Change, topology: &Topology) {
        if let Change::Shard {
            id, change: ShardChange::Proposed { proposal: Proposal::HandOver(_), .. }, ..
        } = change
            && let Some(probe) = &*self.leadership.probes.borrow()
            && probe.hand_overs.iter().any(|(asked, _, successor)| asked == id && successor.is_some())
        {
            let text = format!("shard {id}: the sentinels ask for a hand-over, to spread the primaries");
            self.applied.timeline.add(topology.version, Kind::Routine, text, true);
        }
    }

    /// Leads whenever Raft says so. Returns when Raft has stopped.
    pub async fn lead_when_elected(&self) {
        let mut metrics = self.raft.server_metrics();
        let mut leading_as = async |wanted: &dyn Fn(Option<_>) -> bool| loop {
            let vote = {
                let metrics = metrics.borrow_and_update();
                metrics.state.is_leader().then_some(metrics.vote)
            };
            if wanted(vote) {
                return Some(vote);
            }
            metrics.changed().await.ok()?;
        };
        while let Some(vote) = leading_as(&|vote| vote.is_some()).await {
            tracing::info!("this sentinel leads");
            self.applied.narrates.store(true, Ordering::Relaxed);
            let is_over = |now| now != vote;
            tokio::select! {
                biased;
                _ = leading_as(&is_over) => {}
                never = self.lead() => match never {},
            }
            self.applied.narrates.store(false, Ordering::Relaxed);
            self.leadership.term.take();
            self.leadership.probes.send_replace(None);
            self.set_leader(false);
        }
    }

    /// If this sentinel leads, asks the most advanced voter that answers to take over, and waits for it.
    pub async fn transfer_leadership(&self) {
        let me = self.identity.id;
        let successor = self.with_metrics(|metrics| {
            let progress = metrics.replication.as_ref()?;
            let voters =
                metrics.membership_config.voter_ids().filter(|id| *id != me && !self.is_removed(*id));
            let answering = voters.filter(|id| self.roster.card_of(*id).is_some_and(|(_, answers)| answers));
            answering.max_by_key(|id| progress.get(id).copied().flatten())
        });
        let Some(successor) = successor else { return };
        let transfer = async {
            self.raft.trigger().transfer_leader(successor).await.ok()?;
            let wait = self.raft.wait(None);
            wait.metrics(|now| now.current_leader.is_some_and(|leader| leader != me), "a successor")
                .await
                .ok()
        };
        match self.platform.timeout(TRANSFER_LIMIT, transfer).await {
            Ok(Some(_)) => tracing::info!("another sentinel has taken over the lead"),
            _ => tracing::warn!("no sentinel took over the lead; the others will hold an election"),
        }
    }

    async fn lead(&self) -> ! {
        let settings = self.catch_up().await;
        let (proposals, queue) = mpsc::channel(MAX_PROPOSALS);
        let term = Term { supervisor: Supervisor::default(), in_flight: Vec::new(), proposals };
        self.leadership.term.replace(Some(term));
        tokio::select! {
            biased;
            never = self.keep_ticking(settings.tick()) => never,
            never = self.commit_proposals(queue) => never,
        }
    }

    /// Waits until all that earlier leaders committed has been applied, and creates the cluster if
    /// none of them did.
    async fn catch_up(&self) -> Settings {
        let in_own_term =
            |now: &Metrics<R>| now.last_applied.is_some_and(|id| id.leader_id.term == now.current_term);
        let _ = self.raft.wait(None).metrics(in_own_term, "catching up").await;
        loop {
            if let Some(topology) = self.topology() {
                return topology.settings;
            }
            let cluster = self.cluster().expect("a leader has a membership");
            if self.raft.client_write(Command::Create(cluster, self.config.settings)).await.is_err() {
                self.platform.sleep(CREATION_RETRY).await;
            }
        }
    }

    /// Probes and decisions are stamped with the tick's scheduled time. T is a whole number of ticks,
    /// so a promotion falls due exactly on one, however late the timer fired for either.
    async fn keep_ticking(&self, tick: Duration) -> ! {
        let mut due = self.platform.now();
        loop {
            self.decide(due);
            self.leadership.probes.send_replace(self.in_term(|term, _| term.supervisor.probe(due)));
            self.set_leader(self.hears_from_majority());
            due = due + tick;
            while let wait = due.since(self.platform.now())
                && !wait.is_zero()
            {
                // It waits only for the other answers to the same probe.
                if self.platform.timeout(wait, self.leadership.urgent.notified()).await.is_ok() {
                    self.platform.sleep((tick / 10).min(wait)).await;
                    self.decide(self.platform.now());
                }
            }
            let missed = self.platform.now().since(due).as_nanos() / tick.as_nanos();
            due = due + tick * u32::try_from(missed).unwrap_or(u32::MAX);
        }
    }

    fn decide(&self, now: Mono) {
        self.in_term(|term, topology| {
            term.supervisor.decide(now, topology).into_iter().for_each(|change| term.propose(change));
        });
    }

    /// A proposal has no time limit. It stays in flight until it commits or the term ends.
    async fn commit_proposals(&self, mut queue: mpsc::Receiver<Change>) -> ! {
        let mut writes = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(done) = writes.next() => {
                    self.in_term(|term, _| term.in_flight.retain(|change| *change != done));
                }
                Some(change) = queue.recv() => writes.push(async move {
                    let _ = self.raft.client_write(Command::Change(change.clone())).await;
                    change
                }),
            }
        }
    }

    fn hears_from_majority(&self) -> bool {
        self.with_metrics(|metrics| {
            metrics.membership_config.voter_ids().eq([self.identity.id])
                || metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < QUORUM_SILENCE_LIMIT)
        })
    }

    fn in_term<T>(&self, act: impl FnOnce(&mut Term, &Topology) -> T) -> Option<T> {
        Some(act(self.leadership.term.borrow_mut().as_mut()?, &*self.topology()?))
    }
}
