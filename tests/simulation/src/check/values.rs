//! Every value that is read was written: once, whole and in order.

use std::collections::{BTreeMap, BTreeSet};

use super::lists::ids;
use super::{Promise, Verdict};
use crate::history::{Command, History, Operation, Value};

pub fn check(history: &History) -> Verdict {
    for operations in history.by_key(|_| true).values() {
        let ran = operations.iter().filter(|operation| operation.may_have_run());
        let ran: BTreeMap<_, _> = ran.map(|operation| (operation.id, *operation)).collect();
        for operation in operations {
            let source = |id| ran.get(&id).copied().filter(|write| write.called <= operation.ended);
            let fault = match (&operation.command, operation.reply()) {
                (Command::ReadList, Some(list)) => list_fault(list, source),
                (Command::ReadLarge, Some(value)) => large_fault(value, source),
                (Command::Incr, Some(Value::Int(count))) => {
                    let sent = ran.values().filter(|other| other.called <= operation.ended).count();
                    (*count > sent as i64).then(|| format!("counts more than the {sent} that were sent"))
                }
                _ => None,
            };
            if let Some(fault) = fault {
                return Promise::Integrity.broken(format!("{operation} {fault}"));
            }
        }
    }
    Ok(())
}

fn list_fault<'a>(list: &Value, source: impl Fn(usize) -> Option<&'a Operation>) -> Option<String> {
    let (mut seen, mut last_called) = (BTreeSet::new(), Default::default());
    for id in ids(list) {
        let Some(write) = source(id) else { return Some(format!("shows #{id}, which never ran")) };
        if !seen.insert(id) {
            return Some(format!("shows #{id} twice"));
        }
        if write.reply().is_some() && write.ended <= last_called {
            return Some(format!("shows #{id} after a write that began later"));
        }
        last_called = write.called.max(last_called);
    }
    None
}

fn large_fault<'a>(value: &Value, source: impl Fn(usize) -> Option<&'a Operation>) -> Option<String> {
    let (id, text) = (ids(value).next()?, value.text()?);
    let is_whole = |write: &Operation| matches!(write.command, Command::SetLarge { repeats } if text == format!("{id},").repeat(repeats));
    (!source(id).is_some_and(is_whole)).then(|| "is not a value that was written".into())
}

#[cfg(test)]
mod tests {
    use crate::check::Promise::Integrity;
    use crate::check::story::Story;
    use crate::history::Command::{Append, Incr, ReadLarge, SetLarge};
    use crate::history::Outcome::Refused;

    #[test]
    fn a_list_with_a_repeated_reordered_or_invented_write_is_caught() {
        let story = Story::new().append(100).append(200);
        assert_eq!(story.clone().read(300, "0,1,").broken(), None);
        for list in ["0,1,1,", "1,0,", "0,1,7,", "0,1,x"] {
            assert_eq!(story.clone().read(300, list).broken(), Some(Integrity), "{list}");
        }
    }

    #[test]
    fn a_refused_write_that_ran_is_caught() {
        let story = Story::new().outcome(100, Append, Refused("MOVED".into())).read(200, "0,");
        assert_eq!(story.broken(), Some(Integrity));
    }

    #[test]
    fn an_increment_applied_twice_is_caught() {
        assert_eq!(Story::new().unknown(100, Incr).int(200, Incr, 2).broken(), None);
        assert_eq!(Story::new().unknown(100, Incr).int(200, Incr, 3).broken(), Some(Integrity));
    }

    #[test]
    fn a_torn_large_value_is_caught() {
        let story = Story::new().text(100, SetLarge { repeats: 3 }, "OK");
        assert_eq!(story.clone().text(200, ReadLarge, "0,0,0,").broken(), None);
        assert_eq!(story.text(200, ReadLarge, "0,0,").broken(), Some(Integrity));
    }
}
