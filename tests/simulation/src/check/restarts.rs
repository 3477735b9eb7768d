//! P7: a shard restarts only when it has lost every current copy, from a member that has data if one
//! can be reached, and with all that this member held.
//!
//! A node that came back empty and led in any other way would lose writes, which P2 and P3 catch.

use std::time::Duration;

use seawall_wire::topology::{Epoch, Succession};

use super::lists::ids;
use super::{Promise, Verdict};
use crate::history::{Command, History, Holding, Operation, Restart};

pub fn check(history: &History) -> Verdict {
    for restart in &history.restarts {
        let fault = match (restart.live_copy, restart.reachable_copy, restart.chosen) {
            (Some(_), ..) => Some("while a current copy was alive".into()),
            (_, Some(_), None) => Some("from an empty node, though a complete copy could be reached".into()),
            (.., Some(Holding::CopyUntil(epoch, until))) => dropped_write(history, restart, epoch, until),
            _ => None,
        };
        if let Some(fault) = fault {
            let Restart { shard, epoch, .. } = restart;
            return Promise::EmptyNeverOverwrites
                .broken(format!("shard {shard} restarted in epoch {epoch} {fault}"));
        }
    }
    Ok(())
}

fn dropped_write(history: &History, restart: &Restart, epoch: Epoch, until: Duration) -> Option<String> {
    let was_held = |write: &&&Operation| {
        write.confirmed_at().is_some_and(|at| at < until)
            && history.epochs_of(write).is_some_and(|epochs| {
                *epochs.end() <= epoch
                    && !history.passed(Succession::Restart, write.shard, *epochs.start(), epoch)
            })
    };
    let follows = |read: &&Operation| {
        (read.shard, &read.command) == (restart.shard, &Command::ReadList)
            && history.epochs_of(read) == Some(restart.epoch..=restart.epoch)
    };
    let writes = history.by_key(|command| *command == Command::Append);
    history.operations.iter().filter(follows).find_map(|read| {
        let list: Vec<_> = ids(read.reply()?).collect();
        let write =
            writes.get(read.key.as_str())?.iter().filter(was_held).find(|write| !list.contains(&write.id))?;
        Some(format!("from a copy that had {write}, yet {read} lacks it"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Promise::EmptyNeverOverwrites;
    use crate::check::story::Story;
    use crate::ms;
    use crate::platform::Machine;

    const TOTAL_LOSS: Restart =
        Restart { shard: 0, epoch: 2, live_copy: None, reachable_copy: None, chosen: None };

    fn emptied_by(restart: Restart) -> Option<Promise> {
        let mut story = Story::new().append(100).waited().then(Succession::Restart, 1000).read(1100, "");
        story.0.restarts.push(restart);
        story.broken()
    }

    #[test]
    fn a_shard_may_restart_empty_only_if_no_copy_is_to_be_had() {
        let node = Some(Machine(3));
        assert_eq!(emptied_by(TOTAL_LOSS), None);
        assert_eq!(emptied_by(Restart { live_copy: node, ..TOTAL_LOSS }), Some(EmptyNeverOverwrites));
        assert_eq!(emptied_by(Restart { reachable_copy: node, ..TOTAL_LOSS }), Some(EmptyNeverOverwrites));
    }

    #[test]
    fn a_restart_keeps_what_was_confirmed_while_its_primary_was_eligible() {
        let eligible_until = |at| Restart { chosen: Some(Holding::CopyUntil(1, ms(at))), ..TOTAL_LOSS };
        assert_eq!(emptied_by(eligible_until(50)), None);
        assert_eq!(emptied_by(eligible_until(500)), Some(EmptyNeverOverwrites));
    }
}
