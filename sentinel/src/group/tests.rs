//! The next step for a group whose `--peers` are three addresses, as the sentinel with id 1 sees it.

use std::collections::{BTreeMap, BTreeSet};

use seawall_wire::address::Address;
use seawall_wire::topology::ClusterId;

use super::plan::Standing::{Blank, Learner, Voter};
use super::plan::{Card, Obstacle, Standing, Step, Survey, plan};
use crate::raft::{Admission, Membership, Seat, SentinelId};

const CLUSTER: ClusterId = ClusterId(7);

fn address(place: u64) -> Address {
    format!("host:{place}").parse().unwrap()
}

fn seat(id: SentinelId) -> Seat {
    Seat {
        name: format!("s{id}").parse().unwrap(),
        cluster: CLUSTER,
        address: address(id),
        admission: Admission::Found,
    }
}

fn card(id: SentinelId, standing: Standing) -> Option<Card> {
    let cluster = (standing != Blank).then_some(CLUSTER);
    Some(Card {
        id,
        name: seat(id).name,
        announce: address(id),
        cluster,
        standing,
        sees: [1, 2, 3].into(),
        release: Default::default(),
    })
}

fn group(configs: &[[SentinelId; 3]], learners: &[SentinelId]) -> Membership {
    let seats: BTreeMap<_, _> = configs.iter().flatten().chain(learners).map(|&id| (id, seat(id))).collect();
    Membership::new(configs.iter().copied().map(BTreeSet::from).collect(), seats).unwrap()
}

/// The first card is its own. It leads if it can.
fn next(membership: &Membership, cards: [Option<Card>; 3]) -> Result<Option<Step>, Obstacle> {
    next_with(membership, cards, Survey::default())
}

fn next_with(
    membership: &Membership,
    cards: [Option<Card>; 3],
    rest: Survey,
) -> Result<Option<Step>, Obstacle> {
    let me = cards[0].clone().unwrap();
    let survey = Survey { peers: (1..).map(address).zip(cards).collect(), ..rest };
    plan(&me, me.standing == Voter, membership, &survey)
}

#[test]
fn the_lowest_id_founds_a_group_once_all_answer_blank() {
    let first = |cards| next(&Membership::default(), cards);
    let everyone = [2, 3, 1].map(|id| card(id, Blank).unwrap()).into();
    assert_eq!(first([1, 2, 3].map(|id| card(id, Blank))), Ok(Some(Step::Found(everyone))));
    assert_eq!(first([2, 1, 3].map(|id| card(id, Blank))), Ok(None));
    assert_eq!(first([card(1, Blank), card(2, Blank), None]), Err(Obstacle::Silent(address(3))));
}

#[test]
fn a_majority_that_lost_its_disks_starts_no_second_history() {
    let cards = [card(1, Blank), card(2, Blank), card(3, Voter)];
    assert_eq!(next(&Membership::default(), cards), Err(Obstacle::NotAdmitted));
}

#[test]
fn an_empty_sentinel_learns_the_log_before_it_takes_the_vanished_voters_place() {
    let with = |newcomer| [card(1, Voter), card(2, Voter), newcomer];
    let (before, learning) = (group(&[[1, 2, 3]], &[]), group(&[[1, 2, 3]], &[4]));
    assert_eq!(next(&before, with(None)), Ok(None));
    assert_eq!(next(&before, with(card(4, Blank))), Ok(Some(Step::AddLearner(4, seat(4)))));
    assert_eq!(next(&learning, with(card(4, Blank))), Ok(None));
    assert_eq!(next(&learning, with(card(4, Learner))), Ok(Some(Step::SetVoters([1, 2, 4].into()))));
    assert_eq!(next(&learning, with(None)), Ok(Some(Step::RemoveLearner(4))));
}

#[test]
fn while_an_address_is_silent_only_a_namesake_is_replaced() {
    let learning = group(&[[1, 2, 3]], &[4]);
    assert_eq!(next(&learning, [card(1, Voter), None, card(4, Learner)]), Ok(None));
    let namesake = card(4, Learner).map(|card| Card { name: seat(3).name, ..card });
    assert_eq!(
        next(&learning, [card(1, Voter), None, namesake]),
        Ok(Some(Step::SetVoters([1, 2, 4].into())))
    );
}

#[test]
fn a_new_leader_finishes_a_half_done_change_of_voters() {
    let step = next(&group(&[[1, 2, 3], [1, 2, 4]], &[]), [card(1, Voter), None, None]);
    assert_eq!(step, Ok(Some(Step::SetVoters([1, 2, 4].into()))));
}

#[test]
fn another_clusters_sentinel_is_not_taken_in() {
    let stranger = card(4, Voter).map(|card| Card { cluster: Some(ClusterId(8)), ..card });
    assert_eq!(next(&group(&[[1, 2, 3]], &[]), [card(1, Voter), card(2, Voter), stranger]), Ok(None));
}

#[test]
fn a_mistake_in_the_peers_is_named() {
    let with = |third| next(&Membership::default(), [card(1, Blank), card(2, Blank), third]).unwrap_err();
    assert_eq!(with(card(2, Blank)), Obstacle::SameSentinel(address(2), address(3)));
    let namesake = card(3, Blank).map(|card| Card { name: seat(2).name, ..card });
    assert_eq!(with(namesake), Obstacle::SameName(address(2), address(3), seat(2).name));
    let loner = card(3, Blank).map(|card| Card { sees: [3].into(), ..card });
    assert_eq!(with(loner), Obstacle::OtherPeers(address(3)));
}

#[test]
fn a_removed_sentinel_leaves_only_while_the_rest_can_decide_and_is_not_taken_back() {
    let (three, all) = (group(&[[1, 2, 3]], &[]), || [1, 2, 3].map(|id| card(id, Voter)));
    let without = |id| Survey { removed: vec![id], ..Survey::default() };
    assert_eq!(next_with(&three, all(), without(3)), Ok(Some(Step::SetVoters([1, 2].into()))));
    assert_eq!(next_with(&three, all(), without(1)), Ok(Some(Step::PassLead)));
    assert_eq!(next_with(&three, [card(1, Voter), None, card(3, Voter)], without(3)), Ok(None));
    assert_eq!(next_with(&group(&[[1, 2, 4]], &[]), all(), without(3)), Ok(None));
}

#[test]
fn a_replacement_is_waited_for_and_votes_before_the_other_leaves() {
    let step = |voters: &[SentinelId], newcomer: Option<Card>| {
        let mut seats: BTreeMap<_, _> = (1..=4).map(|id| (id, seat(id))).collect();
        seats.get_mut(&4).unwrap().admission = Admission::Added { replaces: Some(3) };
        let membership = Membership::new(vec![voters.iter().copied().collect()], seats).unwrap();
        let rest = Survey { elsewhere: newcomer.into_iter().collect(), ..Survey::default() };
        next_with(&membership, [card(1, Voter), card(2, Voter), None], rest).unwrap()
    };
    assert_eq!(step(&[1, 2, 3], None), None);
    assert_eq!(step(&[1, 2, 3], card(4, Learner)), Some(Step::SetVoters([1, 2, 3, 4].into())));
    assert_eq!(step(&[1, 2, 3, 4], card(4, Voter)), Some(Step::MarkRemoved(3)));
}
