//! The commands that search a list.
//!
//! Replicas are spared the search of a long one: the log has `AT` and the ranks, which no client can give.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, OwnedArgs, Reply};
use smallvec::SmallVec;

use crate::collections::pack::{push_number, take_number};
use crate::collections::tree::{Query, Ranks};
use crate::collections::{Collection, Edit, End, List, View};
use crate::commands::{Outcome, listing, words};
use crate::db::{Authority, Call, Db, Searching};
use crate::entry::Entry;
use crate::events::Class;
use crate::job::{self, Built, Job, MAX_CHANGES_AT_ONCE, Pace, Product, Sources, Target, cost};
use crate::log::Words;

fn or_all(limit: i64) -> usize {
    if limit == 0 { usize::MAX } else { limit.unsigned_abs() as usize }
}

fn end_by(sign: i64) -> End {
    if sign < 0 { End::Back } else { End::Front }
}

/// `LPOS key element [RANK rank] [COUNT count] [MAXLEN length]`
pub fn position(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut nth, mut count, mut max_len) = (1, None, 0);
    for at in (3..call.len()).step_by(2) {
        match call.get(at + 1) {
            Some(word) if call.is(at, "rank") => nth = words::signed(word)?,
            Some(word) if call.is(at, "count") => {
                count = Some(words::int_in(word, 0.., "ERR COUNT can't be negative")?)
            }
            Some(word) if call.is(at, "maxlen") => {
                max_len = words::int_in(word, 0.., "ERR MAXLEN can't be negative")?
            }
            _ => return Err(CommandError::SYNTAX),
        }
        if nth == 0 {
            return Err(CommandError::new(
                "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
                 negative to start from the end of the list",
            ));
        }
    }
    let (skip, limit) = (nth.unsigned_abs() as usize - 1, count.map_or(1, or_all));
    let query = Query { record: &call[2], from: end_by(nth), depth: or_all(max_len), skip, limit };
    let mut searching = db.take_searching();
    let found = match searching {
        // Only the first step counts as a read.
        Searching::Begun(_) => db.entry(call.key(0)).view().map(|list| searching.find(list, query)),
        _ => db.view(call.key(0)).map(|list| searching.find(list, query)),
    };
    db.end_searching(searching, found != Ok(None));
    match (found?, count) {
        (Some(ranks), Some(_)) => return list_ranks(db, ranks, reply),
        (Some(ranks), None) if ranks.is_empty() => reply.null(),
        (Some(ranks), None) => reply.count(ranks[0]),
        (None, _) => {}
    }
    Ok(())
}

fn list_ranks(db: &mut Db<'_>, ranks: Ranks, reply: &mut Reply) -> Outcome {
    let (from, mut done) = (reply.out.len(), 0);
    reply.array(ranks.len());
    let mut step = move |_: &mut Db<'_>, reply: &mut Reply| {
        done += listing::write_some(ranks[done..].iter(), reply, |&rank, reply| reply.count(rank));
        done < ranks.len()
    };
    if step(db, reply) { db.finish(Some(Box::new(step)), from, reply) } else { Ok(()) }
}

/// Calls `change` with what the query finds, unless that takes more steps.
#[inline]
fn with_found(
    db: &mut Db<'_>,
    call: &Call<'_>,
    query: Query<'_>,
    change: impl FnOnce(Entry<'_, '_>, Ranks) -> Outcome,
) -> Outcome {
    let mut searching = db.take_searching();
    let entry = db.entry(call.key(0));
    let found = entry.view().map(|list| searching.find(list, query));
    let is_done = found != Ok(None);
    let outcome = found.and_then(|ranks| ranks.map_or(Ok(()), |ranks| change(entry, ranks)));
    db.end_searching(searching, is_done);
    outcome
}

fn is_long(entry: &Entry<'_, '_>) -> bool {
    matches!(entry.view(), Ok(View::Large(List(tree))) if tree.records_per_step() < tree.len())
}

fn is_from_log(db: &Db<'_>, call: &Call<'_>) -> bool {
    db.context.authority == Authority::Replica && call.is(2, "at")
}

/// `LINSERT key BEFORE|AFTER pivot element`, and in the log `LINSERT key AT rank element`.
pub fn insert(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let insert = |mut entry: Entry<'_, '_>, rank: usize, command: Words<'_>| {
        entry.edit("linsert", command, |list: &mut Edit<'_, List>| {
            let len = Some(list.view().len()).filter(|&len| rank <= len).ok_or(CommandError::SYNTAX)?;
            list.insert(rank, &call[4]);
            Ok(len + 1)
        })?
    };
    if is_from_log(db, call) {
        return insert(db.entry(call.key(0)), call.int(3)? as usize, call.args.into()).map(drop);
    }
    let is_after = words::end(&call[2], ["before", "after"])? == End::Back;
    with_found(db, call, Query::first(&call[3]), |entry, ranks| {
        let Some(rank) = ranks.first().map(|pivot| pivot + usize::from(is_after)) else {
            reply.int(if entry.exists() { -1 } else { 0 });
            return Ok(());
        };
        let len = if is_long(&entry) {
            let digits = rank.to_string();
            insert(entry, rank, Words(&[b"linsert", &call[1], b"at", digits.as_bytes()], call.from(4)))
        } else {
            insert(entry, rank, call.args.into())
        };
        len.map(|len| reply.count(len))
    })
}

/// `LREM key count element`, and in the log `LREM key AT runs`.
pub fn remove(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let remove = |mut entry: Entry<'_, '_>, runs: &[Range<usize>], command: Words<'_>| {
        entry.edit("lrem", command, |list: &mut Edit<'_, List>| {
            runs.iter().rev().for_each(|run| list.remove(run.clone()));
        })
    };
    if is_from_log(db, call) {
        let entry = db.entry(call.key(0));
        let runs = decode_runs(&call[3], entry.view::<List>()?.len()).ok_or(CommandError::SYNTAX)?;
        return remove(entry, &runs, call.args.into());
    }
    let count = words::signed(&call[2])?;
    let query = Query { from: end_by(count), limit: or_all(count), ..Query::first(&call[3]) };
    let remove_many = |db: &mut Db<'_>, reply: &mut Reply| {
        let (key, element) = (call[1].to_vec(), call[3].to_vec());
        let removal = Removal { key, element, from: query.from, limit: query.limit };
        job::run(db, call, reply, 0..1, |sources| View::<List>::of(sources[0]).map(|_| removal))
    };
    if db.is_storing() {
        return remove_many(db, reply);
    }
    let most = if db.may_run_again() { MAX_CHANGES_AT_ONCE } else { usize::MAX - 1 };
    let mut is_many = false;
    with_found(db, call, Query { limit: query.limit.min(most + 1), ..query }, |entry, mut ranks| {
        is_many = ranks.len() > most;
        if is_many {
            return Ok(());
        }
        let runs = into_runs(&mut ranks);
        if is_long(&entry) {
            remove(entry, &runs, Words(&[b"lrem", &call[1], b"at", &encode_runs(&runs)], Args::EMPTY))?;
        } else {
            remove(entry, &runs, call.args.into())?;
        }
        reply.count(ranks.len());
        Ok(())
    })?;
    if is_many { remove_many(db, reply) } else { Ok(()) }
}

/// An `LREM` that finds too many to remove in one step.
struct Removal {
    key: Vec<u8>,
    element: Vec<u8>,
    from: End,
    limit: usize,
}

impl Job for Removal {
    const IS_EDIT: bool = true;

    fn target(&self) -> Option<Target> {
        Some(Target { key: 0, class: Class::LIST, event: "lrem" })
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let list = match View::<List>::of(sources[0])? {
            View::Large(large) => large.clone(),
            View::Packed(pack) => List::from_pack(pack, pace.hasher.clone()),
        };
        let (mut rest, mut ranks, mut count) = (pace.keep(list.clone().into_object()), Vec::new(), 0);
        let is_slight = |count| Built::is_slight(list.footprint(), count);
        for (rank, element) in self.from.inward(list.0.range(0..list.0.len()).enumerate()) {
            if *element == *self.element {
                let at = if self.from == End::Front { rank - count } else { rank };
                List::of_mut(&mut rest).expect("it began as a list").0.remove(at..at + 1);
                ranks.extend(is_slight(count).then_some(rank));
                count += 1;
                if count == self.limit {
                    break;
                }
                pace.charge(cost::INSERT);
            }
            pace.spend(cost::VISIT + cost::bytes(element.len().min(self.element.len()))).await;
        }
        if count == 0 {
            pace.reply(|reply| reply.count(0)).await;
            return Ok(None);
        }
        let command = is_slight(count).then(|| {
            OwnedArgs::from_iter([b"lrem", &self.key[..], b"at", &encode_runs(&into_runs(&mut ranks))])
        });
        Ok(Some(Built::edited((count < list.0.len()).then(|| rest.into_inner()), count, command)))
    }
}

fn into_runs(ranks: &mut [usize]) -> SmallVec<Range<usize>, 4> {
    ranks.sort_unstable();
    ranks.chunk_by(|rank, next| rank + 1 == *next).map(|run| run[0]..run[0] + run.len()).collect()
}

/// Each run of ranks is its distance from the one before, and its length.
fn encode_runs(runs: &[Range<usize>]) -> Vec<u8> {
    let (mut bytes, mut end) = (Vec::new(), 0);
    for run in runs {
        [run.start - end, run.len()].into_iter().for_each(|number| push_number(&mut bytes, number as u64));
        end = run.end;
    }
    bytes
}

fn decode_runs(mut bytes: &[u8], len: usize) -> Option<Vec<Range<usize>>> {
    let (mut runs, mut end) = (Vec::new(), 0usize);
    while !bytes.is_empty() {
        let start = end.checked_add(take_number(&mut bytes)? as usize)?;
        end = start.checked_add(take_number(&mut bytes)? as usize).filter(|&end| end <= len)?;
        runs.push(start..end);
    }
    Some(runs)
}
