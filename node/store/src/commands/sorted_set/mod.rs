//! Sorted sets.

mod combine;
mod range;

use std::cmp::Ordering;

use range::{By, Query};
use seawall_wire::command::table::SortedSetCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use smallvec::SmallVec;

use super::combination::Operation::{Difference, Intersection, Union};
use super::pop::{self, Shape};
use super::{Outcome, listing, scan, words};
use crate::collections::{Builder, Edit, End, Scored, SortedSet};
use crate::db::{Call, Db};
use crate::job::{Built, Pace, cost};

const ENDS: [&str; 2] = ["min", "max"];

#[inline]
pub fn run(command: SortedSetCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use End::{Back, Front};
    use SortedSetCommand as C;
    let fixed = |by, from| Query::parse(call.from(2), Some((by, from)), false);
    match command {
        C::ZCard => reply.count(db.view::<SortedSet>(call.key(0))?.len()),
        C::ZScore => score_or_null(db.view::<SortedSet>(call.key(0))?.score(&call[2]), reply),
        C::ZMScore => {
            let set = db.view::<SortedSet>(call.key(0))?;
            reply.array(call.len() - 2);
            call.from(2).iter().for_each(|member| score_or_null(set.score(member), reply));
        }
        C::ZRank => rank(db, call, reply, Front, "zrank")?,
        C::ZRevRank => rank(db, call, reply, Back, "zrevrank")?,
        C::ZCount => reply.count(fixed(By::Score, Front)?.ranks(db.view(call.key(0))?).len()),
        C::ZLexCount => reply.count(fixed(By::Name, Front)?.ranks(db.view(call.key(0))?).len()),
        C::ZRandMember => listing::random::<SortedSet>(db, call, reply, Some("withscores"))?,
        C::ZScan => scan::members::<SortedSet>(db, call, reply)?,
        C::ZRange => Query::parse(call.from(2), None, false)?.reply(db, call, reply)?,
        C::ZRevRange => fixed(By::Rank, Back)?.reply(db, call, reply)?,
        C::ZRangeByScore => fixed(By::Score, Front)?.reply(db, call, reply)?,
        C::ZRevRangeByScore => fixed(By::Score, Back)?.reply(db, call, reply)?,
        C::ZRangeByLex => fixed(By::Name, Front)?.reply(db, call, reply)?,
        C::ZRevRangeByLex => fixed(By::Name, Back)?.reply(db, call, reply)?,
        C::ZRangeStore => Query::parse(call.from(3), None, true)?.store(db, call, reply)?,
        C::ZRemRangeByRank => reply.count(fixed(By::Rank, Front)?.remove(db, call, "zremrangebyrank")?),
        C::ZRemRangeByScore => reply.count(fixed(By::Score, Front)?.remove(db, call, "zremrangebyscore")?),
        C::ZRemRangeByLex => reply.count(fixed(By::Name, Front)?.remove(db, call, "zremrangebylex")?),
        C::ZAdd => add(db, call, reply, AddOptions::default())?,
        C::ZIncrBy => add(db, call, reply, AddOptions { increments: true, ..AddOptions::default() })?,
        C::ZRem => reply.count(remove(db, call)?),
        C::ZPopMin => pop_one_key(db, call, reply, Front)?,
        C::ZPopMax => pop_one_key(db, call, reply, Back)?,
        C::ZMPop => pop::multiple::<SortedSet>(db, call, reply, ENDS, false)?,
        C::BZMPop => pop::multiple::<SortedSet>(db, call, reply, ENDS, true)?,
        C::BZPopMin => pop::blocking::<SortedSet>(db, call, reply, Front)?,
        C::BZPopMax => pop::blocking::<SortedSet>(db, call, reply, Back)?,
        C::ZInter => combine::combine(db, call, reply, Intersection, "zinter")?,
        C::ZUnion => combine::combine(db, call, reply, Union, "zunion")?,
        C::ZDiff => combine::combine(db, call, reply, Difference, "zdiff")?,
        C::ZInterStore => combine::combine(db, call, reply, Intersection, "zinterstore")?,
        C::ZUnionStore => combine::combine(db, call, reply, Union, "zunionstore")?,
        C::ZDiffStore => combine::combine(db, call, reply, Difference, "zdiffstore")?,
        C::ZInterCard => combine::count_common(db, call, reply)?,
    }
    Ok(())
}

/// The order of a sorted set.
#[inline]
pub fn by_score(one: &Scored<'_>, other: &Scored<'_>) -> Ordering {
    one.partial_cmp(other).expect("no score is NaN")
}

/// A sorted set of members that come in its order.
pub async fn build(sorted: impl Iterator<Item = Scored<'_>>, pace: &Pace<'_>) -> Built {
    let (mut set, mut len): (Builder<'_, SortedSet>, _) = (pace.builder(), 0);
    for scored in sorted {
        let moved = set.add(|set| set.push(scored));
        len += 1;
        pace.spend(cost::INSERT + moved * cost::MOVE + cost::bytes(2 * scored.1.len())).await;
    }
    Built::of(set, len)
}

fn score_or_null(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

/// `ZRANK key member [WITHSCORE]`
fn rank(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, from: End, name: &str) -> Outcome {
    let with_score = match call.len() {
        3 => false,
        4 if call.is(3, "withscore") => true,
        4 => return Err(CommandError::SYNTAX),
        _ => return Err(CommandError::arity(name)),
    };
    let set = db.view::<SortedSet>(call.key(0))?;
    let Some(score) = set.score(&call[2]) else {
        if with_score {
            reply.null_array()
        } else {
            reply.null()
        }
        return Ok(());
    };
    if with_score {
        reply.array(2);
    }
    let rank = set.rank((score, &call[2]));
    reply.count(if from == End::Front { rank } else { set.len() - 1 - rank });
    if with_score {
        reply.double(score);
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct AddOptions {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_changes: bool,
    increments: bool,
}

impl AddOptions {
    /// Reads options, and returns the scores and members that follow them.
    #[inline]
    fn read<'a>(&mut self, mut words: Args<'a>) -> Result<Args<'a>, CommandError> {
        while words.get(0).is_some_and(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
            let options = [
                ("nx", &mut self.only_new),
                ("xx", &mut self.only_existing),
                ("gt", &mut self.only_greater),
                ("lt", &mut self.only_less),
                ("ch", &mut self.counts_changes),
                ("incr", &mut self.increments),
            ];
            let Some((_, option)) = options.into_iter().find(|(name, _)| words.is(0, name)) else { break };
            (*option, words) = (true, words.from(1));
        }
        Err(if words.is_empty() || !words.len().is_multiple_of(2) {
            CommandError::SYNTAX
        } else if self.only_new && self.only_existing {
            CommandError::new("ERR XX and NX options at the same time are not compatible")
        } else if u8::from(self.only_new) + u8::from(self.only_greater) + u8::from(self.only_less) > 1 {
            CommandError::new("ERR GT, LT, and/or NX options at the same time are not compatible")
        } else if self.increments && words.len() > 2 {
            CommandError::new("ERR INCR option supports a single increment-element pair")
        } else {
            return Ok(words);
        })
    }

    /// The member's new score, if it gets one.
    #[inline]
    fn decide(self, old: Option<f64>, score: f64) -> Result<Option<f64>, CommandError> {
        let Some(old) = old else { return Ok((!self.only_existing).then_some(score)) };
        let new = if self.increments { old + score } else { score };
        if new.is_nan() && !self.only_new {
            return Err(CommandError::new("ERR resulting score is not a number (NaN)"));
        }
        let is_refused = self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        Ok((!is_refused).then_some(new))
    }
}

/// `ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member...`
#[inline]
fn add(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, mut options: AddOptions) -> Outcome {
    let pairs = options.read(call.from(2))?.pairs();
    let scored: SmallVec<_, 4> = pairs
        .map(|(score, member)| Ok((words::double(score)?, member)))
        .collect::<Result<_, CommandError>>()?;
    if options.only_new {
        db.confirm();
    }
    let (mut counted, mut last) = (0, None);
    let event = if options.increments { "zincr" } else { "zadd" };
    db.entry(call.key(0)).edit(event, call.args, |set: &mut Edit<'_, SortedSet>| {
        scored.iter().try_for_each(|&(score, member)| {
            let old = set.view().score(member);
            last = options.decide(old, score)?;
            if last.is_some() {
                counted += usize::from(old.is_none() || (options.counts_changes && old != last));
                set.put(member, old, last);
            }
            Ok::<_, CommandError>(())
        })
    })??;
    if options.increments {
        score_or_null(last, reply)
    } else {
        reply.count(counted)
    }
    Ok(())
}

fn remove(db: &mut Db<'_>, call: &Call<'_>) -> Result<usize, CommandError> {
    db.entry(call.key(0)).edit("zrem", call.args, |set: &mut Edit<'_, SortedSet>| {
        let mut remove = |member: &&[u8]| {
            let old = set.view().score(member);
            set.put(member, old, None);
            old.is_some()
        };
        call.from(2).iter().filter(&mut remove).count()
    })
}

/// `ZPOPMIN key [count]`
fn pop_one_key(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, end: End) -> Outcome {
    if call.len() > 3 {
        return Err(CommandError::SYNTAX);
    }
    let shape = match call.get(2).map(words::count).transpose()? {
        Some(count) if reply.is_resp3() => Shape::Nested(count),
        count => Shape::Array(count.unwrap_or(1)),
    };
    if !pop::from::<SortedSet>(db, call.key(0), end, shape, reply)? {
        reply.array(0);
    }
    Ok(())
}
