//! Gives each slot that has moved a history of its own, so that every checker applies to it.
//!
//! In that history it is one shard, whose epochs are those of its owners in turn. A migration is a
//! hand-over there, and so may lose nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall_wire::slot::{Slot, key_slot};
use seawall_wire::topology::{Epoch, ShardId, Succession};

use crate::FOREVER;
use crate::history::{History, Operation, Reign};

/// The history of all that has stayed in place, and then one for each other slot.
pub fn separate(history: &History) -> Vec<History> {
    let (mut settled, mut moved) = (history.clone(), BTreeMap::<Slot, Vec<Operation>>::new());
    settled.operations.retain(|operation| {
        let slot = key_slot(operation.key.as_bytes());
        let has_moved = history.migrations.iter().any(|(_, migration)| migration.of.slots.contains(&slot));
        if has_moved {
            moved.entry(slot).or_default().push(operation.clone());
        }
        !has_moved
    });
    let moved = moved.into_iter().map(|(slot, operations)| of_slot(history, slot, operations));
    std::iter::once(settled).chain(moved).collect()
}

fn of_slot(whole: &History, slot: Slot, operations: Vec<Operation>) -> History {
    let (failover_timeout, tick, faulted) = (whole.failover_timeout, whole.tick, whole.faulted);
    let shard = operations[0].shard;
    let mut history = History {
        failover_timeout,
        tick,
        faulted,
        operations,
        is_durable: whole.is_durable,
        ..History::default()
    };
    let (mut owner, mut first_epoch, mut since, mut base) = (shard, 1, Duration::ZERO, 1);
    let migrations = whole.migrations.iter().filter(|(_, migration)| migration.of.slots.contains(&slot));
    for end in migrations.map(Some).chain([None]) {
        let (until, last_epoch) = end.map_or((FOREVER, Epoch::MAX), |(at, it)| (*at, it.epochs[0]));
        let renumber = |of: ShardId, epoch: Epoch| {
            (of == owner && (first_epoch..=last_epoch).contains(&epoch)).then(|| base + epoch - first_epoch)
        };
        for reign in &whole.reigns {
            let (from, to) = (reign.from.max(since), reign.to.min(until - Duration::from_nanos(1)));
            let epoch = renumber(reign.shard, reign.epoch).filter(|_| from <= to);
            history.reigns.extend(epoch.map(|epoch| Reign { shard, epoch, node: reign.node, from, to }));
        }
        for (&(of, epoch), &succession) in &whole.successions {
            history.successions.extend(renumber(of, epoch).map(|epoch| ((shard, epoch), succession)));
        }
        history.successions.insert((shard, base), Succession::HandOver);
        if let Some((_, migration)) = end {
            base += last_epoch - first_epoch + 1;
            (owner, first_epoch, since) = (migration.of.target, migration.epochs[1], until);
        }
    }
    history
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::{Migration, Move};

    use super::*;
    use crate::check::Promise::{OneLeaseHolder, PlannedChangesLoseNothing};
    use crate::check::story::Story;
    use crate::ms;

    /// Every slot goes to shard 1 at 200 ms. That has a lease from `served_from` on.
    fn moved(served_from: u64) -> Story {
        let mut story = Story::new().append(100);
        let (of, old) = (Move { slots: 0..=16383, source: 0, target: 1 }, story.0.reigns[0].clone());
        story.0.migrations.push((ms(200), Migration { id: 9, of, epochs: [1, 7], is_committed: true }));
        story.0.reigns.push(Reign { shard: 1, epoch: 7, from: ms(served_from), ..old });
        story
    }

    #[test]
    fn a_migration_may_lose_nothing_and_the_sources_lease_no_longer_counts() {
        assert_eq!(moved(0).read(300, "0,").broken(), None);
        assert_eq!(moved(0).read(300, "").broken(), Some(PlannedChangesLoseNothing));
        let mut late = moved(400).read(300, "0,");
        late.0.operations[1].server = late.0.reigns[0].node;
        assert_eq!(late.broken(), Some(OneLeaseHolder));
    }
}
