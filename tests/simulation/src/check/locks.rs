//! P3 for locks: nobody gets one before the last holder's time is up, whatever the wall clocks say.

use super::{Promise, Verdict, drift_over};
use crate::history::{Command, History, Operation, Value};
use crate::ms;

pub fn check(history: &History) -> Verdict {
    for attempts in history.by_key(|command| matches!(command, Command::Lock { .. })).values() {
        let granted = |attempt: &&&Operation| attempt.reply().is_some_and(|reply| *reply != Value::Null);
        let holders: Vec<_> = attempts.iter().filter(granted).collect();
        for (index, one) in holders.iter().enumerate() {
            let clashes =
                |other: &&&&Operation| !may_follow(history, one, other) && !may_follow(history, other, one);
            if let Some(other) = holders[..index].iter().find(clashes) {
                return Promise::ConfirmedWritesSurvive
                    .broken(format!("{other} and {one} held one lock together"));
            }
        }
    }
    Ok(())
}

fn may_follow(history: &History, first: &Operation, second: &Operation) -> bool {
    let Command::Lock { ttl } = first.command else { return true };
    // Deadlines are whole milliseconds.
    second.ended + drift_over(ttl) + ms(1) >= first.called + ttl || history.restarted_between(first, second)
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::Succession::{Promotion, Restart};

    use crate::check::Promise::ConfirmedWritesSurvive;
    use crate::check::story::Story;
    use crate::history::Command::Lock;
    use crate::ms;

    #[test]
    fn a_lock_that_is_freed_early_is_caught_unless_its_shard_restarted() {
        let taken_again = |succession, at| {
            let first = Story::new().text(100, Lock { ttl: ms(1000) }, "OK");
            first.then(succession, 500).text(at, Lock { ttl: ms(1000) }, "OK").broken()
        };
        assert_eq!(taken_again(Promotion, 1100), None);
        assert_eq!(taken_again(Promotion, 1050), Some(ConfirmedWritesSurvive));
        assert_eq!(taken_again(Restart, 600), None);
    }
}
