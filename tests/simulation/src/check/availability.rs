//! P6: while nothing is wrong within a shard, its primary keeps its lease and answers.

use super::{Promise, Verdict};
use crate::history::{History, Operation, Outcome};

pub fn check(history: &History) -> Verdict {
    for calm in &history.calms {
        let broken = |what: String| {
            let (shard, span) = (calm.shard, &calm.span);
            Promise::ShardsStandAlone.broken(format!("shard {shard} was whole during {span:.3?}, yet {what}"))
        };
        if let Some(at) = calm.lapse {
            return broken(format!("its lease lapsed at {at:.3?}"));
        }
        let is_owed_a_reply = |operation: &&Operation| {
            (operation.shard, operation.server) == (calm.shard, calm.primary)
                && operation.clear_path
                && calm.span.contains(&operation.called)
                && calm.span.contains(&operation.ended)
        };
        let mut owed = history.operations.iter().filter(is_owed_a_reply);
        if let Some(operation) =
            owed.find(|operation| operation.reply().is_none() && !is_sent_to_a_holder(operation))
        {
            return broken(format!("its primary did not serve {operation}"));
        }
    }
    Ok(())
}

fn is_sent_to_a_holder(operation: &Operation) -> bool {
    !operation.command.is_write()
        && matches!(&operation.outcome, Outcome::Refused(error) if error.starts_with("ASK"))
}

#[cfg(test)]
mod tests {
    use crate::check::Promise::ShardsStandAlone;
    use crate::check::story::Story;
    use crate::history::Command::Append;
    use crate::history::{Calm, Outcome};
    use crate::ms;
    use crate::platform::Machine;

    fn calm(lapse: Option<u64>) -> Story {
        let mut story = Story::new();
        let calm = Calm { shard: 0, primary: Machine(1), span: ms(1000)..ms(2000), lapse: lapse.map(ms) };
        story.0.calms.push(calm);
        story
    }

    #[test]
    fn a_lapse_of_the_lease_in_a_whole_shard_is_caught() {
        assert_eq!(calm(None).broken(), None);
        assert_eq!(calm(Some(1500)).broken(), Some(ShardsStandAlone));
    }

    #[test]
    fn a_refusal_or_silence_is_caught_while_the_shard_is_whole() {
        let down = Outcome::Refused("CLUSTERDOWN".into());
        assert_eq!(calm(None).outcome(1500, Append, down).broken(), Some(ShardsStandAlone));
        assert_eq!(calm(None).unknown(1500, Append).broken(), Some(ShardsStandAlone));
        assert_eq!(calm(None).unknown(1998, Append).broken(), None);
    }
}
