//! What the leader decides from the reports that it gets, and from their absence.

use seawall_wire::peer::Stance::{Abstaining, Offering, Serving, Trusting};

use super::*;
use crate::supervisor::Refusal;

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn shards_form_only_from_nodes_that_answer() {
    let mut leader = Leader::without_nodes(1, 1);
    for (name, answers) in [("a", false), ("b", true), ("c", true)] {
        assert!(!leader.act());
        leader.start(name);
        if answers {
            leader.hear(name, Abstaining, 0);
        }
    }
    assert!(leader.act());
    assert_eq!(leader.copies(), ["b", "c"]);
}

#[test]
fn the_most_advanced_replica_is_promoted_a_timeout_after_the_primary_last_served() {
    let mut leader = Leader::of_one_shard();
    leader.pass(T);
    leader.hear("a", Serving, 9);
    leader.pass(T - MOMENT);
    leader.hear("b", Offering, 8);
    leader.hear("c", Offering, 7);
    assert!(!leader.act());
    leader.pass(MOMENT);
    assert!(leader.act());
    assert_eq!((leader.copies(), leader.shard().epoch), (vec!["b", "c"], 2));
}

#[test]
fn a_new_leader_watches_for_a_whole_timeout_before_it_promotes() {
    let mut leader = Leader::of_one_shard();
    leader.supervisor = Supervisor::default();
    for is_due in [false, true] {
        leader.pass(T);
        leader.hear("b", Offering, 1);
        assert_eq!(leader.act(), is_due);
    }
}

#[test]
fn a_replica_that_trusts_the_primary_or_lags_in_the_topology_holds_off_a_promotion() {
    let mut leader = Leader::of_one_shard();
    leader.pass(T);
    leader.hear("b", Offering, 1);
    leader.hear("c", Trusting, 1);
    assert!(!leader.act());
    leader.receive(Report { shard_version: 0, ..leader.report("c", Offering, 1) });
    assert!(!leader.act());

    leader.pass(T / 2);
    leader.hear("b", Offering, 1);
    assert!(leader.act());
    assert_eq!(leader.copies(), ["b", "c"]);
}

#[test]
fn nobody_is_promoted_without_an_eligible_replica() {
    let mut leader = Leader::of_one_shard();
    assert!(leader.commit(&leader.proposed("a", leader.eligible(&[]))));
    leader.pass(10 * T);
    leader.hear("b", Offering, 1);
    assert!(!leader.act());
}

#[test]
fn a_primary_that_echoes_an_old_probe_neither_removes_nor_counts_as_serving() {
    let mut leader = Leader::of_one_shard();
    leader.pass(T / 2);
    let removal = Report { proposal: Some(leader.eligible(&[])), ..leader.report("a", Serving, 1) };
    leader.pass(T / 2);
    assert_eq!(leader.receive(removal.clone()), None);
    leader.hear("b", Offering, 1);
    assert_eq!(leader.decide(), [leader.on_shard(ShardChange::Promote(leader.process("b")))]);

    let fresh = leader.receive(Report { nonce: leader.now, ..removal });
    assert_eq!(fresh, Some(leader.proposed("a", leader.eligible(&[]))));
    assert!(!leader.act());
}

#[test]
fn a_hand_over_is_asked_for_until_the_epoch_ends_or_patience_does() {
    let asked = |leader: &Leader| leader.supervisor.probe(leader.now).hand_overs;
    let request = |leader: &mut Leader| leader.supervisor.request_hand_over(leader.now, &leader.topology, 0);
    let mut leader = Leader::of_one_shard();
    assert_eq!((request(&mut leader), asked(&leader)), (Ok(1), vec![(0, 1, None)]));
    assert!(leader.commit(&leader.proposed("a", Proposal::HandOver(leader.process("b").incarnation))));
    assert_eq!((leader.act(), asked(&leader)), (false, vec![]));

    assert_eq!(request(&mut leader), Ok(2));
    leader.pass(6 * T);
    assert_eq!(asked(&leader), []);
    for name in ["a", "c"] {
        leader.start(name);
    }
    assert_eq!(request(&mut leader), Err(Refusal::NoSuccessor(0)));
}

#[test]
fn a_lost_shard_waits_a_timeout_and_restarts_from_the_best_complete_copy() {
    let mut leader = Leader::of_one_shard();
    assert!(leader.commit(&leader.proposed("a", leader.eligible(&["c"]))));
    let unaware = leader.report("b", Abstaining, 5);
    for name in ["a", "c"] {
        leader.start(name);
    }
    assert!(!leader.act());
    leader.pass(T - MOMENT);
    leader.hear("a", Abstaining, 0);
    leader.receive(Report { position: None, ..leader.report("c", Abstaining, 0) });
    assert!(!leader.act());

    leader.pass(MOMENT);
    leader.receive(Report { nonce: leader.now, ..unaware });
    assert!(!leader.act());
    leader.hear("b", Abstaining, 5);
    assert!(leader.act());
    assert_eq!((leader.copies(), leader.shard().restarts), (vec!["b"], 1));
}

#[test]
fn abandon_needs_silent_copies_and_a_timeout_without_service_and_then_takes_a_spare() {
    let abandon = |leader: &mut Leader| leader.supervisor.abandon(leader.now, &leader.topology, 0);
    let mut leader = Leader::of_one_shard();
    leader.pass(T);
    leader.hear("a", Serving, 1);
    assert_eq!(abandon(&mut leader), Err(Refusal::StillAlive(0, "a".into())));
    leader.pass(T - MOMENT);
    assert_eq!(abandon(&mut leader), Err(Refusal::TooEarly(0)));
    leader.pass(MOMENT);
    let change = abandon(&mut leader).unwrap();
    assert!(leader.commit(&change) && leader.topology.members.is_empty());

    leader.start("spare");
    for _assigns_and_then_restarts in 0..2 {
        leader.hear("spare", Abstaining, 0);
        assert!(leader.act());
        leader.pass(T);
    }
    assert_eq!(leader.copies(), ["spare"]);
}
