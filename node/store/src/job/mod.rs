//! Commands whose work grows with their values, and so may have to go in steps.
//!
//! A [`Job`] is an `async fn` over its sources, and needs no runtime: all that it awaits is the end of a
//! step, in [`Pace::spend`]. A short one runs to its end on the stored values, under their locks. A long
//! one runs on frozen copies, as a [`Task`].
//!
//! A job that only replies has then taken effect, at the moment of the copies. One that stores its
//! result takes effect at its last step; see [`storing`].

mod claims;
mod length;
mod pace;
mod pile;
mod storing;
mod target;
mod task;

use std::ops::Range;
use std::pin::pin;

pub use claims::Claims;
pub use length::{Length, elements_in};
pub use pace::{Pace, cost};
pub use pile::Pile;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use smallvec::SmallVec;
pub use storing::Storing;
pub use target::{Built, MAX_CHANGES_AT_ONCE, Target};

use self::length::MAX_WORK_AT_ONCE;
use self::pace::Turn;
use self::storing::Resumed;
use self::task::Task;
use crate::db::{Call, Db};
use crate::memory::Item;
use crate::value::Value;

/// The values of a command's keys, or `None` for those that are absent.
pub type Sources<'a> = [Option<Value<'a>>];

/// What to store, or `None` if the job has replied. An error comes before any of a reply.
pub type Product = Result<Option<Built>, CommandError>;

pub trait Job: 'static {
    /// It makes many changes to its only source, which does not count as read.
    const IS_EDIT: bool = false;

    /// Where the result goes, unless the job only replies.
    fn target(&self) -> Option<Target> {
        None
    }

    fn length(&self, _sources: &Sources<'_>) -> Length {
        if Self::IS_EDIT { Length::Long } else { Length::Unknown }
    }

    /// It may be dropped at any `await`, and run again.
    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product;
}

/// Runs the job that `plan` makes for the values of some of the request's keys.
#[inline]
pub fn run<J: Job>(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    keys: Range<usize>,
    plan: impl FnOnce(&Sources<'_>) -> Result<J, CommandError>,
) -> Result<(), CommandError> {
    let attempt = match Storing::resume(db, call, reply) {
        Resumed::Stepped(outcome) => return outcome,
        Resumed::Begin(attempt) => attempt,
    };
    let (store, salt, from) = (db.context.store, db.random().u64(..), reply.out.len());
    let (may_suspend, is_logging) = (db.may_suspend(), db.context.journal.is_logging());
    let mut sources = SmallVec::<_, 4>::new();
    match keys.len() {
        _ if J::IS_EDIT => sources.push(db.entry(call.key(keys.start)).into_item().map(Item::value)),
        1 => sources.push(db.read(call.key(keys.start)).map(Item::value)),
        _ => {
            let items = db.read_all(keys.clone().map(|index| call.key(index)));
            sources.extend(items.into_iter().map(|item| item.map(Item::value)));
        }
    }
    let job = plan(&sources)?;
    let target = job.target();
    let may_step = if target.is_some() { attempt.may_step() } else { may_suspend };
    let length = if may_step { job.length(&sources) } else { Length::Short };
    if length != Length::Long {
        let (turn, is_trial) = (Turn::default(), length == Length::Unknown);
        let pace = Pace::new(&turn, &store.hasher, salt, &store.litter, is_trial);
        let work = if is_trial { MAX_WORK_AT_ONCE } else { usize::MAX };
        let product = turn.take(work, reply, pin!(job.run(&sources, &pace)));
        if let Some(product) = product {
            drop(sources);
            return conclude(db, call, reply, from, target.zip(product?));
        }
        reply.out.truncate(from);
    }
    let task = Task::new(job, &sources, store, salt, is_logging);
    drop(sources);
    match target {
        Some(target) => Storing::begin(db, call, task, keys, target, attempt),
        None => db.finish(Some(task.into_steps()), from, reply)?,
    }
    Ok(())
}

/// Runs work that needs the store throughout, and so cannot go in steps.
pub fn at_once<'s>(
    db: &mut Db<'s>,
    call: &Call<'_>,
    reply: &mut Reply,
    target: Option<Target>,
    work: impl AsyncFnOnce(&mut Db<'s>, &Pace<'_>) -> Product,
) -> Result<(), CommandError> {
    let (store, turn, from) = (db.context.store, Turn::default(), reply.out.len());
    let pace = Pace::new(&turn, &store.hasher, db.random().u64(..), &store.litter, false);
    let product = turn.take(usize::MAX, reply, pin!(work(db, &pace))).expect("its turn has no end");
    let built = product.inspect_err(|_| reply.out.truncate(from))?;
    conclude(db, call, reply, from, target.zip(built))
}

#[inline]
fn conclude(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    from: usize,
    result: Option<(Target, Built)>,
) -> Result<(), CommandError> {
    match result {
        Some((target, built)) => target.store(db, call, built, reply),
        // A transaction or script gets its replies whole, and so cannot wait for the client to read them.
        None => {
            db.context.store.check_reply(reply.out.len() - from).inspect_err(|_| reply.out.truncate(from))?
        }
    }
    Ok(())
}
