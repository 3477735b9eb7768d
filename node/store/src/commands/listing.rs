//! Replies that list a collection. A long one is written in steps, from a frozen copy.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::{Outcome, words};
use crate::clock::Deadline;
use crate::collections::{Collection, Detail, End, List, Member, Members, Sequence, View};
use crate::db::{Call, Db, Steps};
use crate::key::Key;
use crate::reply_limit::FRAMING_BYTES;
use crate::value::Object;

const STEP_ELEMENTS: usize = 1024;
const STEP_BYTES: usize = 128 << 10;

#[inline]
pub fn name((name, _): Member<'_>, reply: &mut Reply) {
    reply.bulk(name);
}

#[inline]
pub fn detail((_, detail): Member<'_>, reply: &mut Reply) {
    match detail {
        Detail::None => {}
        Detail::Value(value) => reply.bulk(value),
        Detail::Score(score) => reply.double(score),
    }
}

/// One of [`Reply::pairs`].
#[inline]
pub fn pair(member: Member<'_>, reply: &mut Reply) {
    reply.pair();
    name(member, reply);
    detail(member, reply);
}

/// Starts an array of members with or without their details, and returns what writes each.
#[inline]
pub fn start(len: usize, with_details: bool, reply: &mut Reply) -> fn(Member<'_>, &mut Reply) {
    if with_details {
        reply.pairs(len);
        pair
    } else {
        reply.array(len);
        name
    }
}

/// Replies with every member of the collection at `key`, after what `head` writes for their number.
#[inline]
pub fn all_members<C: Members>(
    db: &mut Db<'_>,
    key: Key<'_>,
    reply: &mut Reply,
    head: fn(&mut Reply, usize),
    write: impl Fn(Member<'_>, &mut Reply) + 'static,
) -> Outcome {
    let (from, now) = (reply.out.len(), db.clock().shard_ms);
    let view = db.view::<C>(key)?;
    head(reply, C::count(view, now));
    let steps = members(view, now, reply, write);
    db.finish(steps, from, reply)
}

#[inline]
pub fn members<C: Members>(
    view: View<'_, C>,
    now: Deadline,
    reply: &mut Reply,
    write: impl Fn(Member<'_>, &mut Reply) + 'static,
) -> Option<Steps> {
    match view {
        View::Large(large) if large.dict().footprint() > STEP_BYTES => {
            let mut page = 0;
            Some(in_steps(large.clone(), move |large, reply| {
                let (pairs, next) = large.dict().page_records(page);
                pairs.filter_map(|pair| large.member(pair, now)).for_each(|member| write(member, reply));
                next.map(|next| page = next).is_some()
            }))
        }
        _ => {
            view.members(now).for_each(|member| write(member, reply));
            None
        }
    }
}

/// Writes the records of some ranks, starting from one end.
#[inline]
pub fn records<C: Sequence>(
    view: View<'_, C>,
    mut ranks: Range<usize>,
    from: End,
    reply: &mut Reply,
    write: impl Fn(&[u8], &mut Reply) + 'static,
) -> Option<Steps> {
    let mut step =
        move |view: View<'_, C>, reply: &mut Reply| write_inward(view, &mut ranks, from, reply, &write);
    // A pack is short enough for one step.
    let (true, View::Large(large)) = (step(view, reply), view) else { return None };
    Some(in_steps(large.clone(), move |large, reply| step(View::Large(large), reply)))
}

/// Writes what `head` does, and then the records of some ranks of a tree that belongs to no key.
pub fn removed(
    frozen: List,
    mut ranks: Range<usize>,
    from: End,
    head: impl FnOnce(&mut Reply) + 'static,
    write: impl Fn(&[u8], &mut Reply) + 'static,
) -> Steps {
    let mut head = Some(head);
    in_steps(frozen, move |list, reply| {
        head.take().into_iter().for_each(|head| head(reply));
        write_inward(View::Large(list), &mut ranks, from, reply, &write)
    })
}

/// Takes what it writes out of `ranks`, and returns whether any are left.
#[inline]
fn write_inward<C: Sequence>(
    view: View<'_, C>,
    ranks: &mut Range<usize>,
    from: End,
    reply: &mut Reply,
    write: impl Fn(&[u8], &mut Reply),
) -> bool {
    let written = write_some(from.inward(view.records(ranks.clone())), reply, write);
    if from == End::Front {
        ranks.start += written
    } else {
        ranks.end -= written
    }
    ranks.start < ranks.end
}

/// `SRANDMEMBER key [count]`, and the like with an option that adds each member's detail.
pub fn random<C: Members>(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    option: Option<&str>,
) -> Outcome {
    let (from, now, mut random) = (reply.out.len(), db.clock().shard_ms, db.random());
    let store = db.context.store;
    let asked = parse_random(call.args, option)?;
    let view = db.view::<C>(call.key(0))?;
    let len = C::count(view, now);
    let Some((count, with_details)) = asked else {
        reply.bulk_or_null(view.pick(len, now, random).map(|(name, _)| name));
        return Ok(());
    };
    let mut left = if count < 0 && len > 0 { count.unsigned_abs() as usize } else { len.min(count as usize) };
    if left > len {
        let stored = match view {
            View::Packed(pack) => pack.0.len(),
            View::Large(large) => large.dict().footprint(),
        };
        store.check_reply(left.saturating_mul(stored / len + FRAMING_BYTES))?;
    }
    let write = start(left, with_details, reply);
    let steps = if count >= 0 && left < len {
        view.sample(left, now, random).into_iter().for_each(|member| write(member, reply));
        None
    } else if count >= 0 || len == 0 {
        members(view, now, reply, write)
    } else {
        let mut step = move |view: View<'_, C>, reply: &mut Reply| {
            left -= write_some(view.draws(now, random.fork()).take(left), reply, write);
            left > 0
        };
        step(view, reply).then(|| {
            let frozen = match view {
                View::Packed(pack) => C::from_pack(pack, store.hasher.clone()),
                View::Large(large) => large.clone(),
            };
            in_steps(frozen, move |large, reply| step(View::Large(large), reply))
        })
    };
    db.finish(steps, from, reply)
}

fn parse_random(args: Args<'_>, option: Option<&str>) -> Result<Option<(i64, bool)>, CommandError> {
    if option.is_none() && args.len() > 3 {
        return Err(CommandError::SYNTAX);
    }
    let Some(count) = args.get(2).map(words::signed).transpose()? else { return Ok(None) };
    let with_details = args.len() == 4 && option.is_some_and(|option| args.is(3, option));
    if args.len() > 3 && !with_details {
        return Err(CommandError::SYNTAX);
    }
    if with_details && count.abs() > i64::MAX / 2 {
        return Err(CommandError::new("ERR value is out of range"));
    }
    Ok(Some((count, with_details)))
}

/// Returns how many it wrote.
#[inline]
pub fn write_some<T>(
    elements: impl Iterator<Item = T>,
    reply: &mut Reply,
    write: impl Fn(T, &mut Reply),
) -> usize {
    let (limit, mut written) = (reply.out.len() + STEP_BYTES, 0);
    for element in elements.take(STEP_ELEMENTS) {
        write(element, reply);
        written += 1;
        if reply.out.len() > limit {
            break;
        }
    }
    written
}

fn in_steps<C: Collection>(frozen: C, step: impl FnMut(&C, &mut Reply) -> bool + 'static) -> Steps {
    in_steps_of(frozen, C::into_object, step)
}

pub fn in_steps_of<T: 'static>(
    frozen: T,
    into_object: fn(T) -> Object,
    mut step: impl FnMut(&T, &mut Reply) -> bool + 'static,
) -> Steps {
    let mut frozen = Some(frozen);
    Box::new(move |db, reply| {
        if let Some(finished) = frozen.take_if(|frozen| !step(frozen, reply)) {
            // The key may have been deleted meanwhile, and then this is the last copy.
            db.context.store.litter.discard(into_object(finished));
        }
        frozen.is_some()
    })
}
