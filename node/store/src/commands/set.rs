//! Sets.

mod pop;

use seawall_wire::command::table::SetCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use self::pop::pop;
use super::combination::{Combination, Goal, Operation};
use super::{Outcome, listing, scan, words};
use crate::collections::{Edit, Set};
use crate::db::{Call, Db};
use crate::job;

#[inline]
pub fn run(command: SetCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use Operation::{Difference, Intersection, Union};
    use SetCommand as C;
    let members = call.from(2).iter();
    match command {
        C::SCard => reply.count(db.view::<Set>(call.key(0))?.len()),
        C::SIsMember => reply.int(db.view::<Set>(call.key(0))?.contains(&call[2]).into()),
        C::SMIsMember => {
            let set = db.view::<Set>(call.key(0))?;
            reply.array(members.len());
            members.for_each(|member| reply.int(set.contains(member).into()));
        }
        C::SMembers => listing::all_members::<Set>(db, call.key(0), reply, Reply::set, listing::name)?,
        C::SRandMember => listing::random::<Set>(db, call, reply, None)?,
        C::SScan => scan::members::<Set>(db, call, reply)?,
        C::SAdd => {
            let add = |set: &mut Edit<'_, Set>| members.filter(|member| set.insert(member)).count();
            reply.count(db.entry(call.key(0)).edit("sadd", call.args, add)?);
        }
        C::SRem => {
            let remove = |set: &mut Edit<'_, Set>| members.filter(|member| set.remove(member)).count();
            reply.count(db.entry(call.key(0)).edit("srem", call.args, remove)?);
        }
        C::SPop => pop(db, call, reply)?,
        C::SMove => reply.int(move_member(db, call)?.into()),
        C::SInter => combine(db, call, reply, Intersection, None)?,
        C::SUnion => combine(db, call, reply, Union, None)?,
        C::SDiff => combine(db, call, reply, Difference, None)?,
        C::SInterStore => combine(db, call, reply, Intersection, Some("sinterstore"))?,
        C::SUnionStore => combine(db, call, reply, Union, Some("sunionstore"))?,
        C::SDiffStore => combine(db, call, reply, Difference, Some("sdiffstore"))?,
        C::SInterCard => {
            let count = words::int_in(&call[1], 1.., "ERR numkeys should be greater than 0")? as usize;
            if count > call.len() - 2 {
                return Err(CommandError::new("ERR Number of keys can't be greater than number of args"));
            }
            let limit = words::limit(call.from(2 + count))?;
            run_job(
                db,
                call,
                reply,
                Combination { operation: Intersection, goal: Goal::Count(limit), event: None },
            )?;
        }
    }
    Ok(())
}

fn move_member(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    let (from, to, member) = (call.key(0), call.key(1), &call[3]);
    if !db.entry(from).exists() {
        return Ok(false);
    }
    db.entry(to).view::<Set>()?;
    let is_there = db.entry(from).view::<Set>()?.contains(member);
    if is_there && from.bytes != to.bytes {
        db.entry(from)
            .edit("srem", &[b"srem", from.bytes, member], |set: &mut Edit<'_, Set>| set.remove(member))?;
        db.entry(to)
            .edit("sadd", &[b"sadd", to.bytes, member], |set: &mut Edit<'_, Set>| set.insert(member))?;
    }
    Ok(is_there)
}

/// With an event, it stores the result at the first key.
fn combine(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    operation: Operation,
    event: Option<&'static str>,
) -> Outcome {
    run_job(db, call, reply, Combination { operation, goal: Goal::Set, event })
}

fn run_job(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, combination: Combination) -> Outcome {
    job::run(db, call, reply, combination.event.is_some().into()..call.keys.len(), |sources| {
        sources.iter().flatten().try_for_each(|value| value.view::<Set>().map(drop))?;
        Ok(combination)
    })
}
