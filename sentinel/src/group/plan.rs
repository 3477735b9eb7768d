//! Decides the next change to the sentinel group from who answers at the `--peers` addresses and at
//! those of its members.
//!
//! A group is founded only when all its sentinels answer and none has a log, so a sentinel that
//! lost its disk cannot start a second history. It has a new id, and so no vote, until the leader
//! has sent it the log and put it in the place of the voter that vanished.

use std::collections::BTreeSet;

use seawall_wire::address::{Address, Name};
use seawall_wire::peer::Release;
use seawall_wire::topology::ClusterId;
use serde::{Deserialize, Serialize};

use crate::raft::{Admission, Membership, Seat, SentinelId};

/// How a sentinel introduces itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub id: SentinelId,
    pub name: Name,
    pub announce: Address,
    /// `None` until it has a log.
    pub cluster: Option<ClusterId>,
    pub standing: Standing,
    /// Who answers at its own `--peers`. Only sentinels that list each other come together.
    pub sees: BTreeSet<SentinelId>,
    pub release: Release,
}

impl Card {
    pub fn seat(&self, cluster: ClusterId, admission: Admission) -> Seat {
        Seat { name: self.name.clone(), cluster, address: self.announce.clone(), admission }
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    /// Each `--peers` address, with the card of whoever answers there.
    pub peers: Vec<(Address, Option<Card>)>,
    /// Who answers at the members' other addresses.
    pub elsewhere: Vec<Card>,
    pub removed: Vec<SentinelId>,
}

/// A sentinel's place in the group, by its own log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Blank,
    /// It has voted, which Raft does not let a founder have done, but it has no log.
    Voted,
    Outside,
    Learner,
    Voter,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Found(Vec<Card>),
    AddLearner(SentinelId, Seat),
    RemoveLearner(SentinelId),
    SetVoters(BTreeSet<SentinelId>),
    /// A member announces another address.
    Reseat(SentinelId, Seat),
    /// Its replacement votes.
    MarkRemoved(SentinelId),
    PassLead,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("waiting for the sentinel at {0}: a new group starts once all of --peers answer")]
    Silent(Address),
    #[error("the sentinel at {0} does not reach the same sentinels as this one; give all the same --peers")]
    OtherPeers(Address),
    #[error("no address in --peers leads to this sentinel; list the whole group, this one included")]
    NotListed,
    #[error("{0} and {1} in --peers are one sentinel, or copies of one --dir; list each sentinel once")]
    SameSentinel(Address, Address),
    #[error("the sentinels at {0} and {1} are both named {2}; give each its own --name")]
    SameName(Address, Address, Name),
    #[error(
        "waiting to be admitted to the group, which needs a majority of its sentinels to be up, and `seawall cluster add-sentinel` if this one is new to them"
    )]
    NotAdmitted,
    #[error("this sentinel has been removed from the group, and can be stopped")]
    Removed,
}

pub fn plan(
    me: &Card,
    leads: bool,
    membership: &Membership,
    survey: &Survey,
) -> Result<Option<Step>, Obstacle> {
    // An earlier leader stopped between the two halves of a change of voters.
    if let (true, [_, .., goal]) = (leads, &membership.get_joint_config()[..]) {
        return Ok(Some(Step::SetVoters(goal.clone())));
    }
    if survey.removed.contains(&me.id) {
        return if leads { Ok(Some(Step::PassLead)) } else { Err(Obstacle::Removed) };
    }
    let may_belong = |card: &Card| {
        me.cluster.zip(card.cluster).is_none_or(|(ours, theirs)| ours == theirs)
            && !survey.removed.contains(&card.id)
    };
    let answers = survey.peers.iter().filter_map(|(address, card)| Some((address, card.as_ref()?)));
    let answers: Vec<_> = answers.filter(|(_, card)| may_belong(card)).collect();
    check_distinct(&answers)?;
    match me.cluster {
        None => found(me, &survey.peers, &answers),
        Some(_) if me.standing != Standing::Voter => Err(Obstacle::NotAdmitted),
        Some(cluster) if leads => {
            let elsewhere = survey.elsewhere.iter().filter(|card| may_belong(card));
            let cards = [me].into_iter().chain(answers.iter().map(|(_, card)| *card)).chain(elsewhere);
            let (cards, answering_peers) = (cards.collect(), answers.len());
            Ok(Mending { me, cluster, membership, survey, cards, answering_peers }.next())
        }
        Some(_) => Ok(None),
    }
}

/// Whether a majority of `voters` answers, without which the group would stop.
pub fn can_decide(voters: &BTreeSet<SentinelId>, answers: impl Fn(SentinelId) -> bool) -> bool {
    2 * voters.iter().filter(|id| answers(**id)).count() > voters.len()
}

fn check_distinct(answers: &[(&Address, &Card)]) -> Result<(), Obstacle> {
    for (index, &(address, card)) in answers.iter().enumerate() {
        for &(earlier, other) in &answers[..index] {
            if other.id == card.id {
                return Err(Obstacle::SameSentinel(earlier.clone(), address.clone()));
            }
            if other.name == card.name {
                return Err(Obstacle::SameName(earlier.clone(), address.clone(), card.name.clone()));
            }
        }
    }
    Ok(())
}

fn found(
    me: &Card,
    survey: &[(Address, Option<Card>)],
    answers: &[(&Address, &Card)],
) -> Result<Option<Step>, Obstacle> {
    if answers.iter().any(|(_, card)| card.cluster.is_some()) {
        return Err(Obstacle::NotAdmitted);
    }
    if let Some((address, _)) = survey.iter().find(|(_, card)| card.is_none()) {
        return Err(Obstacle::Silent(address.clone()));
    }
    if !survey.is_empty() && answers.iter().all(|(_, card)| card.id != me.id) {
        return Err(Obstacle::NotListed);
    }
    let others = answers.iter().filter(|(_, card)| card.id != me.id);
    if let Some((address, _)) = others.clone().find(|(_, card)| card.sees != me.sees) {
        return Err(Obstacle::OtherPeers((*address).clone()));
    }
    let all = others.map(|(_, card)| *card).chain([me]);
    let founder = all.clone().filter(|card| card.standing == Standing::Blank).map(|card| card.id).min();
    Ok((founder == Some(me.id)).then(|| Step::Found(all.cloned().collect())))
}

/// What the leader knows.
struct Mending<'a> {
    me: &'a Card,
    cluster: ClusterId,
    membership: &'a Membership,
    survey: &'a Survey,
    /// All who answer, but for strangers and those that have been removed.
    cards: Vec<&'a Card>,
    answering_peers: usize,
}

impl Mending<'_> {
    fn next(&self) -> Option<Step> {
        let voters: BTreeSet<_> = self.membership.voter_ids().collect();
        let is_found =
            |id: &SentinelId| self.seat(*id).is_some_and(|seat| seat.admission == Admission::Found);
        // An operator's choice is waited for, however long it is down.
        let is_gone =
            |id: &SentinelId| self.survey.removed.contains(id) || is_found(id) && !self.answers(*id);
        if let Some(id) = self.membership.non_write_voter_ids().find(is_gone) {
            return Some(Step::RemoveLearner(id));
        }
        let newcomers = self.cards.iter().filter(|card| !voters.contains(&card.id));
        { newcomers }.find_map(|card| self.admit(card, &voters)).or_else(|| self.remove(&voters)).or_else(
            || {
                self.cards.iter().find_map(|card| {
                    let seat = self.seat(card.id).filter(|seat| seat.address != card.announce)?;
                    // An earlier process's card can linger at another address.
                    let agree =
                        self.cards.iter().all(|other| other.id != card.id || other.announce == card.announce);
                    agree.then(|| Step::Reseat(card.id, card.seat(self.cluster, seat.admission)))
                })
            },
        )
    }

    fn admit(&self, card: &Card, voters: &BTreeSet<SentinelId>) -> Option<Step> {
        let replaced = match self.seat(card.id).map(|seat| seat.admission) {
            Some(Admission::Added { .. }) => None,
            _ if !card.sees.contains(&self.me.id) => return None,
            None => return Some(Step::AddLearner(card.id, card.seat(self.cluster, Admission::Found))),
            Some(Admission::Found) => {
                let mut missing = voters.iter().copied().filter(|id| !self.answers(*id));
                let is_heir = |seat: &Seat| seat.name == card.name || seat.address == card.announce;
                match missing.clone().find(|id| self.seat(*id).is_some_and(is_heir)) {
                    Some(forebear) => Some(forebear),
                    None if voters.len() < self.survey.peers.len() => None,
                    // While an address is silent, a missing voter may merely be down.
                    None if self.answering_peers < self.survey.peers.len() => return None,
                    None => missing.next(),
                }
            }
        };
        let kept = voters.iter().copied().filter(|voter| Some(*voter) != replaced);
        (card.standing == Standing::Learner).then(|| Step::SetVoters(kept.chain([card.id]).collect()))
    }

    fn remove(&self, voters: &BTreeSet<SentinelId>) -> Option<Step> {
        let removed = &self.survey.removed;
        let mut replaced = voters.iter().filter_map(|id| match self.seat(*id)?.admission {
            Admission::Added { replaces } => replaces,
            Admission::Found => None,
        });
        if let Some(id) = replaced.find(|id| self.seat(*id).is_some() && !removed.contains(id)) {
            return Some(Step::MarkRemoved(id));
        }
        let staying: BTreeSet<_> = voters.iter().copied().filter(|id| !removed.contains(id)).collect();
        (staying != *voters && can_decide(&staying, |id| self.answers(id)))
            .then_some(Step::SetVoters(staying))
    }

    fn seat(&self, id: SentinelId) -> Option<&Seat> {
        self.membership.get_node(&id)
    }

    fn answers(&self, id: SentinelId) -> bool {
        self.cards.iter().any(|card| card.id == id)
    }
}
