//! Decides the next change to the sentinel group from who answers at the `--peers` addresses.
//!
//! A group is founded only when all its sentinels answer and none has a log, so a sentinel that
//! lost its disk cannot start a second history. It has a new id, and so no vote, until the leader
//! has sent it the log and put it in the place of the voter that vanished.

use std::collections::{BTreeMap, BTreeSet};

use seawall_wire::address::{Address, Name};
use seawall_wire::topology::ClusterId;
use serde::{Deserialize, Serialize};

use crate::raft::{Membership, Seat, SentinelId};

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
    Found(BTreeMap<SentinelId, Name>),
    AddLearner(SentinelId, Seat),
    RemoveLearner(SentinelId),
    SetVoters(BTreeSet<SentinelId>),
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
    #[error("waiting to be admitted to the group, which needs a majority of its sentinels to be up")]
    NotAdmitted,
    #[error("the group has {0} sentinels, and --peers lists fewer; list them all")]
    TooFewPeers(usize),
}

/// `survey` has each `--peers` address, with the card of whoever answers there.
pub fn plan(
    me: &Card,
    leads: bool,
    membership: &Membership,
    survey: &[(Address, Option<Card>)],
) -> Result<Option<Step>, Obstacle> {
    // An earlier leader stopped between the two halves of a change of voters.
    if let (true, [_, .., goal]) = (leads, &membership.get_joint_config()[..]) {
        return Ok(Some(Step::SetVoters(goal.clone())));
    }
    let is_stranger = |card: &Card| me.cluster.zip(card.cluster).is_some_and(|(ours, theirs)| ours != theirs);
    let answers = survey.iter().filter_map(|(address, card)| Some((address, card.as_ref()?)));
    let answers: Vec<_> = answers.filter(|(_, card)| !is_stranger(card)).collect();
    check_distinct(&answers)?;
    if !survey.is_empty() && answers.len() == survey.len() && answers.iter().all(|(_, card)| card.id != me.id)
    {
        return Err(Obstacle::NotListed);
    }
    let voters = membership.voter_ids().count();
    match me.cluster {
        None => found(me, survey, &answers),
        Some(_) if me.standing != Standing::Voter => Err(Obstacle::NotAdmitted),
        Some(_) if voters > survey.len().max(1) && membership.get_joint_config().len() == 1 => {
            Err(Obstacle::TooFewPeers(voters))
        }
        Some(cluster) if leads => Ok(mend(me, cluster, membership, survey.len(), &answers)),
        Some(_) => Ok(None),
    }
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
    let others = answers.iter().filter(|(_, card)| card.id != me.id);
    if let Some((address, _)) = others.clone().find(|(_, card)| card.sees != me.sees) {
        return Err(Obstacle::OtherPeers((*address).clone()));
    }
    let all = others.map(|(_, card)| *card).chain([me]);
    let founder = all.clone().filter(|card| card.standing == Standing::Blank).map(|card| card.id).min();
    Ok((founder == Some(me.id)).then(|| Step::Found(all.map(|card| (card.id, card.name.clone())).collect())))
}

fn mend(
    me: &Card,
    cluster: ClusterId,
    membership: &Membership,
    listed: usize,
    answers: &[(&Address, &Card)],
) -> Option<Step> {
    let is_missing = |id: &SentinelId| *id != me.id && answers.iter().all(|(_, card)| card.id != *id);
    if let Some(id) = membership.non_write_voter_ids().find(is_missing) {
        return Some(Step::RemoveLearner(id));
    }
    let voters: BTreeSet<_> = membership.voter_ids().collect();
    let missing: Vec<_> = voters.iter().copied().filter(is_missing).collect();
    let cards = answers.iter().map(|(_, card)| *card);
    let mut newcomers = cards.filter(|card| !voters.contains(&card.id) && card.sees.contains(&me.id));
    newcomers.find_map(|card| {
        if membership.get_node(&card.id).is_none() {
            return Some(Step::AddLearner(card.id, Seat { name: card.name.clone(), cluster }));
        }
        if card.standing != Standing::Learner {
            return None;
        }
        let namesake = |id: &&SentinelId| membership.get_node(id).is_some_and(|seat| seat.name == card.name);
        let replaced = match missing.iter().find(namesake) {
            Some(namesake) => Some(namesake),
            None if voters.len() < listed => None,
            // While an address is silent, a missing voter may merely be down.
            None if answers.len() < listed => return None,
            None => missing.first(),
        };
        let kept = voters.iter().filter(|voter| Some(*voter) != replaced);
        Some(Step::SetVoters(kept.copied().chain([card.id]).collect()))
    })
}
