//! P2 to P5, from lists that only grow: a read shows exactly which writes it is missing.
//!
//! A write counts as acknowledged once its reply, or any read that shows it, has arrived.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use seawall_wire::topology::{Epoch, Succession};

use super::{Promise, Verdict, drift_over};
use crate::history::{Command, History, Operation, Value};

/// The ids in a list or a large value. What is not an id becomes one that no operation has.
pub fn ids(value: &Value) -> impl Iterator<Item = usize> {
    value.text().unwrap_or_default().split_terminator(',').map(|id| id.parse().unwrap_or(usize::MAX))
}

struct Read<'a> {
    operation: &'a Operation,
    epochs: RangeInclusive<Epoch>,
    ids: BTreeSet<usize>,
}

struct Write<'a> {
    operation: &'a Operation,
    acknowledged: Duration,
    /// The earliest epoch in which it can have run.
    epoch: Epoch,
}

pub fn check(history: &History) -> Verdict {
    for operations in history.by_key(is_on_a_list).values() {
        let reads: Vec<_> = operations.iter().filter_map(|operation| as_read(history, operation)).collect();
        for write in operations.iter().filter_map(|operation| as_write(history, operation, &reads)) {
            let later = reads.iter().filter(|read| read.operation.called >= write.acknowledged);
            for read in later.filter(|read| !read.ids.contains(&write.operation.id)) {
                judge_absence(history, &write, read, &reads)?;
            }
        }
    }
    Ok(())
}

/// How many acknowledged writes the last read of their list lacks.
pub fn lost_writes(history: &History) -> usize {
    let lost = |operations: &Vec<&Operation>| {
        let last = operations.iter().rev().find_map(|operation| as_read(history, operation))?;
        let writes = operations.iter().filter(|it| it.command == Command::Append && it.reply().is_some());
        Some(
            writes
                .filter(|write| write.ended <= last.operation.called && !last.ids.contains(&write.id))
                .count(),
        )
    };
    history.by_key(is_on_a_list).values().filter_map(lost).sum()
}

fn is_on_a_list(command: &Command) -> bool {
    matches!(command, Command::Append | Command::ReadList)
}

fn as_read<'a>(history: &History, operation: &'a Operation) -> Option<Read<'a>> {
    let reply = operation.reply().filter(|_| operation.command == Command::ReadList)?;
    Some(Read { operation, epochs: history.epochs_of(operation)?, ids: ids(reply).collect() })
}

fn as_write<'a>(history: &History, operation: &'a Operation, reads: &[Read]) -> Option<Write<'a>> {
    let seen = reads.iter().filter(|read| read.ids.contains(&operation.id)).map(|read| read.operation.ended);
    let replied = operation.reply().filter(|_| operation.command == Command::Append).map(|_| operation.ended);
    let acknowledged = seen.chain(replied).min()?;
    let epoch = *history.epochs(operation.shard, operation.called, acknowledged)?.start();
    Some(Write { operation, acknowledged, epoch })
}

fn judge_absence(history: &History, write: &Write, read: &Read, reads: &[Read]) -> Verdict {
    let shard = write.operation.shard;
    let passed = |succession, read: &Read| history.passed(succession, shard, write.epoch, *read.epochs.end());
    let broken = |promise: Promise, why: String| {
        promise.broken(format!("{} lacks {}, {why}", read.operation, write.operation))
    };
    if !history.faulted && *read.epochs.end() > write.epoch {
        return broken(Promise::PlannedChangesLoseNothing, "though every change was planned".into());
    }
    if history.is_durable
        && write.operation.reply().is_some()
        && read.operation.called >= write.operation.ended
    {
        return broken(Promise::Durability, "though every write was synced".into());
    }
    if passed(Succession::Restart, read) {
        return Ok(());
    }
    if !passed(Succession::Promotion, read) {
        return match passed(Succession::HandOver, read) {
            true => broken(Promise::PlannedChangesLoseNothing, "after nothing but a hand-over".into()),
            false => broken(Promise::FreshReads, "with no failover between them".into()),
        };
    }
    let shows_it = |other: &&Read| {
        other.operation.called >= read.operation.ended
            && other.ids.contains(&write.operation.id)
            && !passed(Succession::Restart, other)
    };
    if let Some(later) = reads.iter().find(shows_it) {
        return broken(Promise::FreshReads, format!("which was not lost, as {} shows", later.operation));
    }
    if write.operation.is_confirmed() {
        return broken(Promise::ConfirmedWritesSurvive, "which was confirmed".into());
    }
    let bound = write.acknowledged + history.failover_timeout + drift_over(history.failover_timeout);
    for next in later_writes_of_its_primary(history, write) {
        if next.command.is_confirmed_by_default() {
            return broken(
                Promise::ConfirmedWritesSurvive,
                format!("though {next} confirmed the log after it"),
            );
        }
        if next.called > bound {
            return broken(Promise::BoundedLoss, format!("though its primary went on to acknowledge {next}"));
        }
    }
    Ok(())
}

fn later_writes_of_its_primary<'a>(
    history: &'a History,
    write: &Write,
) -> impl Iterator<Item = &'a Operation> {
    history.operations.iter().filter(move |next| {
        next.shard == write.operation.shard
            && next.called >= write.acknowledged
            && next.command.is_write()
            && next.reply().is_some()
            && history.epochs_of(next).is_some_and(|epochs| *epochs.end() <= write.epoch)
    })
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::Succession::{HandOver, Promotion, Restart};

    use crate::check::Promise::*;
    use crate::check::story::Story;
    use crate::history::Command::{Append, Del};

    #[test]
    fn a_failover_may_lose_the_last_timeout_of_writing_and_no_more() {
        let lose_both = |last| Story::new().append(100).append(last).then(Promotion, 2000).read(2100, "");
        assert_eq!(lose_both(600).broken(), None);
        assert_eq!(lose_both(620).broken(), Some(BoundedLoss));
    }

    #[test]
    fn a_lost_write_that_was_waited_for_is_caught() {
        let story = Story::new().append(100).waited().then(Promotion, 200).read(300, "");
        assert_eq!(story.broken(), Some(ConfirmedWritesSurvive));
    }

    #[test]
    fn a_confirmed_command_that_changed_nothing_still_confirms_the_writes_before_it() {
        let story = Story::new().append(100).int(110, Del, 0).then(Promotion, 200).read(300, "");
        assert_eq!(story.broken(), Some(ConfirmedWritesSurvive));
    }

    #[test]
    fn a_stale_read_is_caught_unless_it_began_before_the_acknowledgement() {
        assert_eq!(Story::new().append(100).read(104, "").broken(), None);
        assert_eq!(Story::new().append(100).read(105, "").broken(), Some(FreshReads));
    }

    #[test]
    fn a_write_of_unknown_outcome_binds_once_it_has_been_read() {
        let story = Story::new().unknown(100, Append).read(200, "").read(300, "0,");
        assert_eq!(story.broken(), None);
        assert_eq!(story.read(400, "").broken(), Some(FreshReads));
    }

    #[test]
    fn a_lost_write_that_comes_back_is_caught() {
        let story = Story::new().append(100).then(Promotion, 200).read(300, "").read(400, "0,");
        assert_eq!(story.broken(), Some(FreshReads));
    }

    #[test]
    fn a_hand_over_may_lose_nothing() {
        let story = Story::new().append(100).then(HandOver, 200).read(300, "");
        assert_eq!(story.broken(), Some(PlannedChangesLoseNothing));
    }

    #[test]
    fn without_a_fault_not_even_a_restart_may_lose_a_write() {
        let mut story = Story::new().append(100).then(Restart, 200).read(300, "");
        story.0.faulted = false;
        assert_eq!(story.broken(), Some(PlannedChangesLoseNothing));
    }

    #[test]
    fn a_restart_excuses_only_the_writes_before_it() {
        let story = Story::new().append(100).waited().then(Restart, 200).read(300, "");
        assert_eq!(story.broken(), None);
        assert_eq!(story.append(400).read(500, "").broken(), Some(FreshReads));
    }
}
