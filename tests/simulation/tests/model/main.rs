//! Tries every order of events in one small shard, on the shipped lease and failover state machines.

mod node;
mod shard;

use node::{Node, Writes};
use seawall_wire::topology::Succession;
use shard::{Action, Budget, Shard};
use stateright::{Checker, Model, Property};

type Condition = fn(&Failover, &Shard) -> bool;

struct Failover {
    replicas: u16,
    budget: Budget,
    /// What some order of events must lead to, or the budget is too small to prove anything.
    reaches: Vec<(&'static str, Condition)>,
}

impl Model for Failover {
    type State = Shard;
    type Action = Action;

    fn init_states(&self) -> Vec<Shard> {
        vec![Shard::formed(self.replicas, self.budget)]
    }

    fn actions(&self, shard: &Shard, actions: &mut Vec<Action>) {
        actions.extend(shard.actions());
    }

    fn next_state(&self, shard: &Shard, action: Action) -> Option<Shard> {
        shard.after(action).filter(|next| next != shard)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let promises = [
            Property::always("P1: only the newest primary passes the lease check", |_, shard: &Shard| {
                holders(shard).count() <= 1
                    && holders(shard).all(|it| it.leased(shard.now) == Some(shard.served_epoch))
            }),
            Property::always("P2: it lacks only writes from a last T of writing", |_, shard: &Shard| {
                committed(shard).restarts > 0 || holders_have(shard, shard.outlasted)
            }),
            Property::always("P3: it has every confirmed write", |_, shard: &Shard| {
                committed(shard).restarts > 0 || holders_have(shard, shard.confirmed)
            }),
            Property::always("P5: without a failover it has every acknowledged write", |_, shard: &Shard| {
                shard.has_failed_over || holders_have(shard, shard.acknowledged)
            }),
        ];
        let reached = self.reaches.iter().map(|(what, condition)| Property::sometimes(what, *condition));
        promises.into_iter().chain(reached).collect()
    }
}

fn holders(shard: &Shard) -> impl Iterator<Item = &Node> {
    shard.nodes.iter().map(|node| &**node).filter(|node| node.leased(shard.now).is_some())
}

fn holders_have(shard: &Shard, writes: Writes) -> bool {
    holders(shard).all(|node| node.writes() & writes == writes)
}

fn committed(shard: &Shard) -> &seawall_wire::topology::Shard {
    &shard.topology.shards[0]
}

fn serves_after(shard: &Shard, succession: Succession) -> bool {
    (committed(shard).succession, committed(shard).epoch) == (succession, shard.served_epoch)
}

const PROMOTION: (&str, Condition) = ("a promoted replica serves a confirmed write", |_, shard| {
    serves_after(shard, Succession::Promotion) && shard.confirmed != 0
});
const LOSS: (&str, Condition) =
    ("a failover loses an unconfirmed write", |_, shard| !holders_have(shard, shard.acknowledged));
const BOUND: (&str, Condition) = ("a promotion follows more than T of writing", |_, shard| {
    serves_after(shard, Succession::Promotion) && shard.outlasted != 0
});
const HAND_OVER: (&str, Condition) = ("a successor serves after a hand-over", |_, shard| {
    serves_after(shard, Succession::HandOver) && shard.acknowledged != 0
});
const REMOVAL: (&str, Condition) = ("a write is confirmed without a removed replica", |_, shard| {
    shard.served_epoch == 1 && shard.nodes[1].writes() & shard.confirmed != shard.confirmed
});
const RETURN: (&str, Condition) = ("a replica that was removed and added again is promoted", |_, shard| {
    serves_after(shard, Succession::Promotion) && committed(shard).version == 4
});
const RESTART: (&str, Condition) =
    ("the shard restarts", |_, shard| serves_after(shard, Succession::Restart));

fn explore(replicas: u16, budget: Budget, reaches: &[(&'static str, Condition)]) {
    let checker = Failover { replicas, budget, reaches: reaches.to_vec() }.checker().spawn_bfs().join();
    println!("{} states, up to {} actions deep", checker.unique_state_count(), checker.max_depth());
    checker.assert_properties();
}

fn base() -> Budget {
    Budget { waits: 2, commits: 2, writes: 1, ..Budget::default() }
}

#[test]
fn promotion_races_with_removal_and_a_slow_promise() {
    explore(1, Budget { suspicions: 1, slow_promises: 1, ..base() }, &[PROMOTION, LOSS, REMOVAL]);
}

#[test]
fn a_replica_is_removed_added_again_and_promoted() {
    explore(1, Budget { commits: 3, writes: 2, suspicions: 1, ..base() }, &[RETURN, BOUND]);
}

#[test]
fn a_hand_over_races_with_its_own_timeout_and_with_promotion() {
    explore(1, Budget { waits: 3, hand_overs: 1, ..base() }, &[HAND_OVER, PROMOTION]);
}

#[test]
fn either_node_is_told_to_stop_at_any_moment() {
    explore(1, Budget { stops: 1, ..base() }, &[HAND_OVER, PROMOTION]);
}

#[test]
fn either_node_crashes_at_any_moment() {
    explore(1, Budget { commits: 3, suspicions: 1, crashes: 1, ..base() }, &[PROMOTION, RESTART]);
}

#[test]
fn a_primary_with_two_replicas_hands_over() {
    explore(2, Budget { waits: 1, commits: 1, hand_overs: 1, ..base() }, &[HAND_OVER]);
}

#[test]
fn either_of_two_replicas_is_promoted() {
    explore(2, Budget { waits: 1, ..base() }, &[PROMOTION, LOSS]);
}
