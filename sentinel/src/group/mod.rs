//! Finds out who is at each address that it knows, and keeps the Raft group's membership in step.

mod plan;
mod regroup;
mod roster;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::async_runtime::WatchReceiver;
use openraft::{AsyncRuntime, ChangeMembers};
pub use plan::Card;
use plan::{Obstacle, Standing, Step, plan};
use roster::Entry;
pub use roster::Roster;
use seawall_wire::address::Address;
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Link, Purpose, Release};
use seawall_wire::topology::ClusterId;

use crate::change::Change;
use crate::raft::rpc::Call;
use crate::raft::{Admission, Command, cluster_of};
use crate::sentinel::Core;

/// How often a peer is asked for its card: while both sides are voters, and until then.
const SETTLED_INTERVAL: Duration = Duration::from_secs(1);
const UNSETTLED_INTERVAL: Duration = Duration::from_millis(50);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// A link that stays unsettled is dialled again, in case DNS was late and it leads to a stranger.
const UNSETTLED_LINK_LIMIT: Duration = Duration::from_secs(3);
const STEP_LIMIT: Duration = Duration::from_secs(2);
/// Starting a group takes a moment, so an obstacle is logged only once it has lasted this long.
const OBSTACLE_PATIENCE: Duration = Duration::from_secs(2);

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub fn card(&self) -> Card {
        let id = self.identity.id;
        let (standing, cluster) = self.with_metrics(|metrics| {
            let membership = metrics.membership_config.membership();
            let standing = match cluster_of(membership) {
                None if metrics.current_term == 0 => Standing::Blank,
                None => Standing::Voted,
                Some(_) if membership.voter_ids().any(|voter| voter == id) => Standing::Voter,
                Some(_) if membership.get_node(&id).is_some() => Standing::Learner,
                Some(_) => Standing::Outside,
            };
            (standing, cluster_of(membership))
        });
        let sees = self.roster.answering();
        Card {
            id,
            name: self.identity.name.clone(),
            announce: self.config.announce.clone(),
            cluster,
            standing,
            sees,
            release: Release::current(),
        }
    }

    pub async fn dial_sentinel(&self, address: &Address) -> io::Result<Link<P::Stream>> {
        Link::dial(&self.dialer, address, &Hello { cluster: self.cluster(), purpose: Purpose::Sentinel })
            .await
    }

    /// Who is at an address, whichever group it is in.
    pub async fn introduce(&self, address: &Address) -> io::Result<Card> {
        let hello = Hello { cluster: None, purpose: Purpose::Sentinel };
        self.ask_for_card(&mut Link::dial(&self.dialer, address, &hello).await?).await
    }

    pub async fn keep_group(&self) -> ! {
        tokio::join!(biased; self.keep_surveying(), self.follow_plan()).1
    }

    async fn keep_surveying(&self) -> ! {
        let (mut surveys, mut metrics) = (FuturesUnordered::new(), self.raft.server_metrics());
        loop {
            let membership = metrics.borrow_and_update().membership_config.clone();
            let seats: Vec<_> = membership.nodes().map(|(_, seat)| &seat.address).collect();
            surveys.extend(self.roster.follow(&seats).into_iter().map(|entry| self.survey(entry)));
            tokio::select! {
                biased;
                Some(()) = surveys.next() => {}
                Ok(()) = metrics.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn survey(&self, entry: Rc<Entry>) {
        let mut last_failure = None;
        while entry.is_wanted.get() {
            let Err(error) = self.collect_cards(&entry).await else { continue };
            let answered =
                entry.found.borrow_mut().as_mut().is_some_and(|(_, answers)| std::mem::take(answers));
            let is_new = last_failure.replace(error.kind()) != Some(error.kind());
            let is_refusal =
                matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported);
            if answered || (is_new && is_refusal) {
                tracing::warn!(peer = %entry.address, %error, "no link to a sentinel; retrying");
                self.roster.changed.notify_one();
            }
            self.platform.sleep(REDIAL_PAUSE).await;
        }
    }

    async fn ask_for_card(&self, link: &mut Link<P::Stream>) -> io::Result<Card> {
        let exchange = async {
            link.send(&Call::<R>::Introduce).await?;
            link.receive().await
        };
        self.platform.timeout(ANSWER_LIMIT, exchange).await?
    }

    async fn collect_cards(&self, entry: &Entry) -> io::Result<()> {
        let mut link = self.dial_sentinel(&entry.address).await?;
        let redial_at = self.platform.now() + UNSETTLED_LINK_LIMIT;
        loop {
            let card = self.ask_for_card(&mut link).await?;
            let is_settled = |card: &Card| card.standing == Standing::Voter || self.is_removed(card.id);
            let settled = is_settled(&card) && is_settled(&self.card());
            let found = Some((card, true));
            if entry.found.replace(found.clone()) != found {
                self.roster.changed.notify_one();
            }
            if !entry.is_wanted.get() || !settled && self.platform.now() >= redial_at {
                return Ok(());
            }
            // Nothing is due on the link, so reading it only shows at once that it has closed.
            let interval = if settled { SETTLED_INTERVAL } else { UNSETTLED_INTERVAL };
            if let Ok(unasked) = self.platform.timeout(interval, link.receive::<Card>()).await {
                return Err(unasked.err().unwrap_or(io::ErrorKind::InvalidData.into()));
            }
        }
    }

    async fn follow_plan(&self) -> ! {
        let mut blocked: Option<(Obstacle, Option<_>)> = None;
        loop {
            let membership = self.with_metrics(|metrics| metrics.membership_config.clone());
            let card = self.card();
            let removed = self.topology().map(|known| known.sentinels.removed.clone()).unwrap_or_default();
            let next =
                plan(&card, self.raft.is_leader(), membership.membership(), &self.roster.survey(removed));
            self.set_voter(card.standing == Standing::Voter && !self.is_removed(card.id));
            let now = self.platform.now();
            blocked.take_if(|(earlier, _)| next.as_ref().err() != Some(earlier));
            let pause = match next {
                Ok(Some(step)) => {
                    if let Ok(Err(error)) = self.platform.timeout(STEP_LIMIT, self.take_step(step)).await {
                        tracing::debug!(%error, "a change to the sentinel group will be tried again");
                    }
                    UNSETTLED_INTERVAL
                }
                Ok(None) => SETTLED_INTERVAL,
                Err(obstacle) => {
                    let (obstacle, log_at) = blocked.get_or_insert((obstacle, Some(now + OBSTACLE_PATIENCE)));
                    if log_at.take_if(|log_at| *log_at <= now).is_some() {
                        tracing::warn!("{obstacle}");
                    }
                    SETTLED_INTERVAL
                }
            };
            let _ = self.platform.timeout(pause, self.roster.changed.notified()).await;
        }
    }

    async fn take_step(&self, step: Step) -> Result<(), Box<dyn std::error::Error>> {
        match step {
            Step::Found(cards) => {
                let cluster = ClusterId(self.platform.random());
                let seats = cards.iter().map(|card| (card.id, card.seat(cluster, Admission::Found)));
                self.raft.initialize(seats.collect::<BTreeMap<_, _>>()).await?;
            }
            Step::AddLearner(id, seat) => {
                let name = seat.name.clone();
                self.raft
                    .change_membership(ChangeMembers::AddNodes(BTreeMap::from([(id, seat)])), true)
                    .await?;
                tracing::info!("sentinel {name} was not in the group; sending it the log");
            }
            Step::RemoveLearner(id) => {
                self.raft.change_membership(ChangeMembers::RemoveNodes(BTreeSet::from([id])), true).await?;
            }
            Step::Reseat(id, seat) => {
                self.raft
                    .change_membership(ChangeMembers::SetNodes(BTreeMap::from([(id, seat)])), true)
                    .await?;
            }
            Step::MarkRemoved(id) => {
                self.raft.client_write(Command::Change(Change::RemoveSentinel(id))).await?;
            }
            Step::PassLead => self.transfer_leadership().await,
            Step::SetVoters(voters) => {
                self.raft.change_membership(ChangeMembers::ReplaceAllVoters(voters), false).await?;
                let voters = self.sentinels(None).into_iter().filter(|one| one.votes);
                let names: Vec<_> = voters.map(|one| one.name.to_string()).collect();
                tracing::info!("the sentinels are now {}", names.join(", "));
            }
        }
        Ok(())
    }
}
