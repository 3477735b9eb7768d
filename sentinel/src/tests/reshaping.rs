use seawall_wire::database::{PLACES, database_slot};
use seawall_wire::peer::Memory;
use seawall_wire::topology::Move;

use super::*;
use crate::balance;
use crate::change::MigrationChange::{Abort, Commit, Finish};
use crate::plan::{self, Refusal};
use crate::reshaper::FORGET_AFTER;

impl Leader {
    /// Adds a shard with the primary `d`, and begins to move slots to it.
    fn migrating() -> (Self, u64) {
        let mut leader = Self::of_one_shard();
        assert!(leader.commit(&Change::Resize { version: leader.topology.version, shards: 2, replicas: 0 }));
        let group = vec![leader.start("d")];
        assert!(leader.commit(&Change::AddShard { id: 1, group }));
        let of = Move { slots: 100..=199, source: 0, target: 1 };
        assert!(leader.commit(&Change::Migrate { version: leader.topology.version, of }));
        let id = leader.topology.version;
        (leader, id)
    }
}

#[test]
fn the_first_of_a_commit_an_abort_and_a_new_epoch_decides_a_migration() {
    let (mut leader, id) = Leader::migrating();
    let steps = [Finish, Commit, Abort, Commit, Finish]
        .map(|change| leader.commit(&Change::Migration { id, change }));
    assert_eq!(steps, [false, true, false, false, true]);
    assert_eq!(leader.shard().slots, [0..=99, 200..=16383]);

    let (mut leader, id) = Leader::migrating();
    assert!(leader.commit(&leader.on_shard(ShardChange::Promote(leader.process("b")))));
    assert!(!leader.commit(&Change::Migration { id, change: Commit }));
    assert_eq!((leader.shard().slot_count(), &leader.topology.migration), (16384, &None));
}

#[test]
fn a_plan_moves_only_what_the_new_shards_need_in_one_range_each() {
    let moves = plan::moves(&Leader::of_one_shard().topology, 3);
    let to = |target, slots| Move { slots, source: 0, target };
    assert_eq!(moves, [to(1, 10922..=16383), to(2, 5461..=10921)]);
}

fn of_three_shards(is_unsharded: bool) -> Leader {
    let mut leader = Leader::without_nodes(3, 0);
    leader.topology.settings.is_unsharded = is_unsharded;
    let groups = ["a", "b", "c"].map(|name| vec![leader.start(name)]);
    assert!(leader.commit(&Change::Form(groups.into())));
    leader
}

/// Commits every planned move.
fn carry_out(leader: &mut Leader) {
    while let Some(of) = leader.topology.moves.first().cloned() {
        let of = Move { slots: plan::top(&of.slots, 1000), ..of };
        assert!(leader.commit(&Change::Migrate { version: leader.topology.version, of }));
        let id = leader.topology.version;
        assert!([Commit, Finish].into_iter().all(|change| leader.commit(&Change::Migration { id, change })));
    }
}

/// Returns the shards' weights afterwards.
fn rebalance(leader: &mut Leader, weights: &[u64]) -> Vec<u64> {
    let moves = balance::moves(&leader.topology, weights);
    assert!(leader.commit(&Change::Rebalance { version: leader.topology.version, moves }));
    carry_out(leader);
    let load = |shard: &Shard| shard.places().map(|place| weights[usize::from(place)]).sum();
    leader.topology.shards.iter().map(load).collect()
}

#[test]
fn a_shard_that_goes_gives_its_databases_to_those_with_the_fewest() {
    for is_unsharded in [false, true] {
        let mut leader = of_three_shards(is_unsharded);
        assert_eq!(leader.topology.shards[2].databases, [2, 5, 8, 11, 14]);
        assert!(leader.commit(&Change::Resize { version: leader.topology.version, shards: 2, replicas: 0 }));
        assert!(!leader.commit(&Change::RemoveShard { version: leader.topology.version }));
        carry_out(&mut leader);
        assert!(leader.commit(&Change::RemoveShard { version: leader.topology.version }));
        let held: Vec<_> =
            leader.topology.shards.iter().map(|it| (it.slot_count(), it.databases.len())).collect();
        assert_eq!(held, if is_unsharded { [(16384, 8), (0, 7)] } else { [(8192, 8), (8192, 7)] });
    }
}

#[test]
fn a_rebalance_evens_out_the_weight_in_few_ranges_and_then_has_nothing_to_do() {
    let (mut leader, mut weights) = (of_three_shards(false), vec![0; PLACES]);
    weights[..3000].iter_mut().step_by(10).for_each(|weight| *weight = 10);
    assert_eq!(rebalance(&mut leader, &weights), [1000; 3]);
    assert!(leader.topology.shards.iter().all(|shard| shard.slots.len() <= 3));
    assert_eq!(balance::moves(&leader.topology, &weights), []);

    assert!(leader.commit(&Change::Resize { version: leader.topology.version, shards: 3, replicas: 1 }));
    assert_eq!(leader.topology.moves, [], "more replicas are no reason to undo it");
}

#[test]
fn a_rebalance_leaves_a_slot_that_is_too_heavy_and_moves_databases() {
    let (mut leader, mut weights) = (of_three_shards(false), vec![1; PLACES]);
    weights[5000] = 1_000_000;
    let loads = rebalance(&mut leader, &weights);
    assert!(loads[0] < 1_000_010 && leader.shard().slots.contains(&(5000..=5000)), "{loads:?}");

    let (mut leader, mut weights) = (of_three_shards(true), vec![0; PLACES]);
    [7, database_slot(3), database_slot(6)].into_iter().for_each(|place| weights[usize::from(place)] = 100);
    assert_eq!(rebalance(&mut leader, &weights), [100; 3]);
    assert_eq!(leader.shard().slot_count(), 16384);
}

#[test]
fn a_rebalance_that_names_another_shards_slots_or_one_twice_is_turned_down() {
    let mut leader = of_three_shards(false);
    let of = |slots| Move { slots, source: 0, target: 1 };
    for moves in [vec![of(5000..=6000)], vec![of(1..=5), of(5..=9)], vec![of(60_000..=60_000)]] {
        assert!(!leader.commit(&Change::Rebalance { version: leader.topology.version, moves }));
    }
}

#[test]
fn data_that_would_not_fit_is_refused_with_the_node_and_the_sizes() {
    let mut leader = Leader::of_one_shard();
    leader.start("d");
    let check = |room| {
        let reports = [("a", 1000), ("d", 0)].map(|(name, data_bytes)| {
            let memory = Memory { data_bytes, capacity_bytes: Some(room), ..Memory::default() };
            (name.parse().unwrap(), Report { memory, ..leader.report(name, Stance::Serving, 0) })
        });
        plan::check_resize(&leader.topology, &reports.into(), 2, 0)
    };
    assert_eq!(check(500), Ok(()));
    assert_eq!(check(499), Err(Refusal::TooLarge { node: "d".parse().unwrap(), needed: 500, room: 499 }));
}

#[test]
fn a_spare_is_forgotten_after_a_long_silence() {
    let mut leader = Leader::of_one_shard();
    let spare = leader.start("d");
    assert_eq!(leader.decide(), []);
    leader.pass(T * (FORGET_AFTER - 1));
    assert_eq!(leader.decide(), []);
    leader.pass(T);
    assert_eq!(leader.decide(), [Change::Forget(spare)]);
}
