use seawall_wire::peer::Memory;
use seawall_wire::topology::Move;

use super::*;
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

#[test]
fn data_that_would_not_fit_is_refused_with_the_node_and_the_sizes() {
    let mut leader = Leader::of_one_shard();
    leader.start("d");
    let check = |room| {
        let reports = [("a", 1000), ("d", 0)].map(|(name, data_bytes)| {
            let memory = Memory { data_bytes, capacity_bytes: Some(room) };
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
