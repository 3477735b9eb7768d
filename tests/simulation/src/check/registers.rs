//! P3: the confirmed operations on a key are linearizable, across any number of failovers.
//!
//! An unconfirmed write may or may not count, so the model's state is the set of values that the
//! key may hold. A restart is an operation that puts back any value that the key has ever had.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use porcupine_rs::Model;
use seawall_wire::topology::Succession;

use super::{Promise, Verdict};
use crate::history::{Command, History, Operation, Value};

/// The id of the operation that wrote the key, if it exists.
type Content = Option<usize>;

#[derive(Clone, Debug)]
enum Step {
    Confirmed { id: usize, command: Command, reply: Value },
    Perhaps { id: usize, command: Command },
    Restart(BTreeSet<Content>),
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = BTreeSet<Content>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        BTreeSet::from([None])
    }

    fn step(before: &Self::State, step: &Step) -> (bool, Self::State) {
        let after: Self::State = match step {
            Step::Confirmed { id, command, reply } => {
                let results = before.iter().map(|content| execute(*content, *id, command));
                results.filter(|(_, expected)| expected == reply).map(|(content, _)| content).collect()
            }
            Step::Perhaps { id, command } => {
                before.iter().flat_map(|content| [*content, execute(*content, *id, command).0]).collect()
            }
            Step::Restart(contents) => contents.clone(),
        };
        (!after.is_empty(), after)
    }
}

fn execute(content: Content, id: usize, command: &Command) -> (Content, Value) {
    let ok = || Value::Text("OK".into());
    let old = || content.map_or(Value::Null, |id| Value::Text(id.to_string()));
    let existed = Value::Int(content.is_some().into());
    let first = content.or(Some(id));
    match command {
        Command::Set => (Some(id), ok()),
        Command::SetNx => (first, if content.is_none() { ok() } else { Value::Null }),
        Command::SetNxGet => (first, old()),
        Command::MSetNx { .. } => (first, Value::Int(content.is_none().into())),
        Command::Del | Command::ExpireNow => (None, existed),
        Command::GetDel => (None, old()),
        _ => (content, existed),
    }
}

pub fn check(history: &History) -> Verdict {
    let mut registers = BTreeMap::<&str, Vec<&Operation>>::new();
    for operation in history.operations.iter().filter(|operation| operation.may_have_run()) {
        use Command::*;
        let keys = match &operation.command {
            // It changed nothing, and does not say which key was in its way.
            MSetNx { .. } if operation.reply() == Some(&Value::Int(0)) => continue,
            MSetNx { other } => vec![&operation.key, other],
            Set | SetNx | SetNxGet | Del | GetDel | ExpireLater | ExpireNow => vec![&operation.key],
            Append | ReadList | Lock { .. } | Incr | SetLarge { .. } | ReadLarge => continue,
        };
        keys.into_iter().for_each(|key| registers.entry(key).or_default().push(operation));
    }
    for (key, operations) in registers {
        let mut steps: Vec<_> = operations.iter().map(|operation| as_step(operation)).collect();
        steps.extend(restarts(history, &operations));
        if !porcupine_rs::check_operations(&steps) {
            let lines: String = operations.iter().map(|operation| format!("\n  {operation}")).collect();
            return Promise::ConfirmedWritesSurvive.broken(format!("no order explains {key}:{lines}"));
        }
    }
    Ok(())
}

fn as_step(operation: &Operation) -> porcupine_rs::Operation<Register> {
    let (id, command) = (operation.id, operation.command.clone());
    let step = match operation.reply() {
        Some(reply) if operation.is_confirmed() => Step::Confirmed { id, command, reply: reply.clone() },
        _ => Step::Perhaps { id, command },
    };
    timed(step, operation.called, operation.reply().map(|_| operation.ended))
}

fn restarts(history: &History, operations: &[&Operation]) -> Vec<porcupine_rs::Operation<Register>> {
    let shard = operations[0].shard;
    let mut reigns: Vec<_> = history.reigns.iter().filter(|reign| reign.shard == shard).collect();
    reigns.sort_by_key(|reign| reign.epoch);
    let restarted = reigns
        .windows(2)
        .filter(|pair| history.passed(Succession::Restart, shard, pair[0].epoch, pair[1].epoch));
    let restart = |from, to| {
        let earlier = operations.iter().filter(|operation| operation.called < to);
        let contents = earlier.map(|operation| execute(None, operation.id, &operation.command).0);
        timed(Step::Restart(contents.chain([None]).collect()), from, Some(to))
    };
    restarted.map(|pair| restart(pair[0].to, pair[1].from)).collect()
}

fn timed(op: Step, called: Duration, ended: Option<Duration>) -> porcupine_rs::Operation<Register> {
    porcupine_rs::Operation {
        client_id: None,
        // A request takes time to arrive, so it follows a reply that came at the same instant.
        call_time: called.as_nanos() as i64 + 1,
        return_time: ended.map_or(i64::MAX, |ended| ended.as_nanos() as i64),
        op,
        metadata: None,
    }
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::Succession::{Promotion, Restart};

    use crate::check::Promise::ConfirmedWritesSurvive;
    use crate::check::story::Story;
    use crate::history::Command::*;

    #[test]
    fn a_deleted_value_may_come_back_after_a_restart_and_not_after_a_failover() {
        let revived = |succession| {
            Story::new().text(100, SetNx, "OK").int(200, Del, 1).then(succession, 300).text(400, GetDel, "0")
        };
        assert_eq!(revived(Promotion).broken(), Some(ConfirmedWritesSurvive));
        assert_eq!(revived(Restart).broken(), None);
    }

    #[test]
    fn a_restart_excuses_nothing_that_follows_it() {
        let story = Story::new().then(Restart, 100).text(200, SetNx, "OK").text(300, SetNx, "OK");
        assert_eq!(story.broken(), Some(ConfirmedWritesSurvive));
    }

    #[test]
    fn a_plain_write_binds_only_if_it_was_waited_for() {
        let written = Story::new().text(100, Set, "OK");
        let lost = |story: Story| story.then(Promotion, 200).int(300, ExpireLater, 0).broken();
        assert_eq!(lost(written.clone()), None);
        assert_eq!(lost(written.waited()), Some(ConfirmedWritesSurvive));
    }

    #[test]
    fn an_unknown_outcome_may_happen_late_or_never_but_not_twice() {
        let story = Story::new().unknown(100, SetNx).null(200, GetDel);
        assert_eq!(story.broken(), None);
        let story = story.text(300, GetDel, "0");
        assert_eq!(story.broken(), None);
        assert_eq!(story.text(400, SetNxGet, "0").broken(), Some(ConfirmedWritesSurvive));
    }

    #[test]
    fn msetnx_must_set_its_second_key_too() {
        let mut story = Story::new().int(100, MSetNx { other: "second".into() }, 1).int(200, Del, 0);
        story.0.operations[1].key = "second".into();
        assert_eq!(story.broken(), Some(ConfirmedWritesSurvive));
    }
}
