//! What a change does when it commits, however late.

use seawall_wire::topology::Succession;

use super::*;

#[test]
fn formation_covers_every_slot_and_happens_once() {
    let mut leader = Leader::without_nodes(3, 0);
    let form = Change::Form(["a", "b", "c"].map(|name| vec![leader.start(name)]).into());
    assert!(leader.commit(&form) && !leader.commit(&form));
    let slots: Vec<_> = leader.topology.shards.iter().flat_map(|shard| shard.slots.clone()).collect();
    assert_eq!(slots, [0..=5460, 5461..=10922, 10923..=16383]);
}

#[test]
fn a_no_op_voids_a_proposal_that_is_still_on_its_way() {
    let mut leader = Leader::of_one_shard();
    let late = leader.proposed("a", leader.eligible(&["b"]));
    assert!(leader.commit(&leader.proposed("a", leader.eligible(&["b", "c"]))));
    assert!(!leader.commit(&late));
    assert_eq!(leader.copies(), ["a", "b", "c"]);
}

#[test]
fn only_the_primarys_current_incarnation_may_propose() {
    let mut leader = Leader::of_one_shard();
    assert!(!leader.commit(&leader.proposed("b", leader.eligible(&[]))));
    let from_the_dead = leader.proposed("a", leader.eligible(&[]));
    leader.start("a");
    assert!(!leader.commit(&from_the_dead));
    assert!(!leader.commit(&leader.proposed("a", leader.eligible(&[]))));
}

#[test]
fn of_a_removal_and_a_promotion_only_the_first_takes_effect() {
    for (order, copies) in [([0, 1], ["a", "c"]), ([1, 0], ["b", "c"])] {
        let mut leader = Leader::of_one_shard();
        let removal = leader.proposed("a", leader.eligible(&["c"]));
        let rivals = [removal, leader.on_shard(ShardChange::Promote(leader.process("b")))];
        assert_eq!(order.map(|index| leader.commit(&rivals[index])), [true, false]);
        assert_eq!(leader.copies(), copies);
    }
}

#[test]
fn a_replica_that_restarts_while_it_is_being_added_is_left_out() {
    let mut leader = Leader::of_one_shard();
    assert!(leader.commit(&leader.proposed("a", leader.eligible(&[]))));
    let addition = leader.proposed("a", leader.eligible(&["b", "c"]));
    leader.start("b");
    assert!(leader.commit(&addition));
    assert_eq!(leader.copies(), ["a", "c"]);
}

#[test]
fn neither_a_removed_nor_a_restarted_replica_can_succeed() {
    let mut leader = Leader::of_one_shard();
    assert!(leader.commit(&leader.proposed("a", leader.eligible(&["c"]))));
    for unfit in [leader.process("b"), leader.process("c"), leader.start("c")] {
        assert!(!leader.commit(&leader.proposed("a", Proposal::HandOver(unfit.incarnation))));
        assert!(!leader.commit(&leader.on_shard(ShardChange::Promote(unfit))));
    }
}

#[test]
fn a_primary_that_hands_over_stays_eligible() {
    let mut leader = Leader::of_one_shard();
    assert!(leader.commit(&leader.proposed("a", Proposal::HandOver(leader.process("c").incarnation))));
    assert_eq!(leader.copies(), ["c", "a", "b"]);
    assert_eq!((leader.shard().epoch, leader.shard().succession), (2, Succession::HandOver));
}

#[test]
fn a_dead_processs_late_registration_supersedes_nobody() {
    let mut leader = Leader::of_one_shard();
    let (first, late) = (leader.process("b"), Change::Register(leader.registration("b")));
    let live = leader.start("b");
    assert!(!leader.commit(&late));
    assert!(live.incarnation > first.incarnation && !leader.shard().is_eligible(live.incarnation));
    assert_eq!(leader.topology.current(&live).unwrap().shard, Some(0));
}

#[test]
fn a_shard_with_a_current_copy_cannot_restart() {
    let mut leader = Leader::of_one_shard();
    let [empty, _] = ["a", "b"].map(|name| leader.start(name));
    let restart = leader.on_shard(ShardChange::Restart(empty));
    assert!(!leader.commit(&restart));
    leader.start("c");
    assert!(leader.commit(&restart) && !leader.commit(&restart));
    assert_eq!((leader.copies(), leader.shard().restarts), (vec!["a"], 1));
}

#[test]
fn a_late_abandon_spares_a_node_that_has_come_back() {
    let mut leader = Leader::of_one_shard();
    let abandon = leader.on_shard(ShardChange::Abandon(leader.shard().copies().cloned().collect()));
    leader.start("b");
    assert!(!leader.commit(&abandon));
}
