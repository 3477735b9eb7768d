//! The requests for unions, intersections and differences of sorted sets.

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use crate::commands::combination::{AGGREGATES, Combination, Goal, Operation};
use crate::commands::{Outcome, words};
use crate::db::{Call, Db};
use crate::job;
use crate::value::Type;

/// Combines the sources that `numkeys key...` names, for the goal that `parse` finds in the options
/// after them, given their number.
fn run(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    operation: Operation,
    name: &'static str,
    parse: impl FnOnce(Args<'_>, usize) -> Result<Goal, CommandError>,
) -> Outcome {
    let event = name.ends_with("store").then_some(name);
    let word = 1 + usize::from(event.is_some());
    let count = call.int(word)?;
    if count < 1 {
        return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
    }
    if count as usize >= call.len() - word {
        return Err(CommandError::SYNTAX);
    }
    job::run(db, call, reply, word - 1..call.keys.len(), |sources| {
        if sources.iter().flatten().any(|value| !matches!(value.kind(), Type::Set | Type::SortedSet)) {
            return Err(CommandError::WRONG_TYPE);
        }
        Ok(Combination {
            operation,
            event,
            goal: parse(call.from(word + 1 + count as usize), sources.len())?,
        })
    })
}

/// `ZUNION[STORE destination] numkeys key... [WEIGHTS weight...] [AGGREGATE how] [WITHSCORES]`
pub fn combine(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    operation: Operation,
    name: &'static str,
) -> Outcome {
    run(db, call, reply, operation, name, |mut options, sources| {
        let (mut weights, mut aggregate, mut with_scores) = (Vec::new(), AGGREGATES[0].1, false);
        let is_weighted = operation != Operation::Difference;
        while !options.is_empty() {
            let taken = if is_weighted && options.is(0, "weights") && options.len() > sources {
                let parsed: Result<_, _> = options.from(1).iter().take(sources).map(words::double).collect();
                weights = parsed.map_err(|_| CommandError::new("ERR weight value is not a float"))?;
                1 + sources
            } else if is_weighted && options.is(0, "aggregate") {
                aggregate =
                    AGGREGATES.iter().find(|(name, _)| options.is(1, name)).ok_or(CommandError::SYNTAX)?.1;
                2
            } else if !name.ends_with("store") && options.is(0, "withscores") {
                with_scores = true;
                1
            } else {
                return Err(CommandError::SYNTAX);
            };
            options = options.from(taken);
        }
        Ok(Goal::SortedSet { weights, aggregate, with_scores })
    })
}

/// `ZINTERCARD numkeys key... [LIMIT limit]`
pub fn count_common(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let parse = |options: Args<'_>, _| words::limit(options).map(Goal::Count);
    run(db, call, reply, Operation::Intersection, "zintercard", parse)
}
