//! A job that goes in steps and stores its result.
//!
//! Its command is run again for each step, and so is admitted and locks its keys each time. It takes
//! effect in the last one, if no source has changed since it was frozen: the result is then what an
//! atomic command would have computed at that moment.
//!
//! After a change it starts over, and [claims](super::claims) its sources so that it can finish.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, Reply};

use super::Target;
use super::claims::Claim;
use super::task::Task;
use crate::db::{Authority, Call, Db, Progress};
use crate::interests::Listener;

/// A claim does not stop expiry, eviction, a flush or a script's undeclared keys. After this many
/// attempts the job runs in one step.
const MAX_ATTEMPTS: u32 = 8;

pub struct Storing {
    task: Task,
    target: Target,
    /// Which of the request's keys are the sources.
    keys: Range<usize>,
    /// The same, for when the request is gone.
    names: (Database, OwnedArgs),
    watch: Arc<Watch>,
    terms: Terms,
    attempt: Attempt,
}

#[derive(Default)]
struct Watch {
    has_changed: AtomicBool,
}

impl Listener for Watch {
    fn on_change(&self, _: Option<&[u8]>, _: u64) {
        self.has_changed.store(true, Relaxed);
    }
}

/// The node's authority, and whether it logs. A result is stored only under those that it was made for.
#[derive(PartialEq, Eq)]
struct Terms(Authority, bool);

impl Terms {
    fn of(db: &Db<'_>) -> Self {
        Self(db.context.authority, db.context.journal.is_logging())
    }
}

pub struct Attempt {
    /// With this one.
    left: u32,
    claim: Option<Claim>,
}

impl Attempt {
    pub fn may_step(&self) -> bool {
        self.left > 0
    }
}

pub enum Resumed {
    Stepped(Result<(), CommandError>),
    Begin(Attempt),
}

impl Storing {
    pub(super) fn begin(
        db: &mut Db<'_>,
        call: &Call<'_>,
        task: Task,
        keys: Range<usize>,
        target: Target,
        attempt: Attempt,
    ) {
        let watch = Arc::new(Watch::default());
        let listener: Arc<dyn Listener> = watch.clone();
        keys.clone().for_each(|index| db.entry(call.key(index)).listen(&listener));
        let names = (db.database(), keys.clone().map(|index| call.key(index).bytes).collect());
        let storing = Self { task, target, keys, names, watch, terms: Terms::of(db), attempt };
        db.run_again_with(Progress::of_storing(storing.into()));
    }

    /// Does the next step of the present command's job, if it has one that is still good.
    #[inline]
    pub(super) fn resume(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Resumed {
        match db.take_storing() {
            Some(storing) => storing.step(db, call, reply),
            None => Resumed::Begin(Attempt {
                left: if db.may_run_again() { MAX_ATTEMPTS } else { 0 },
                claim: None,
            }),
        }
    }

    fn step(mut self: Box<Self>, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Resumed {
        let (keys, listener): (_, Arc<dyn Listener>) = (self.keys.clone(), self.watch.clone());
        let sources = || keys.clone().map(|index| call.key(index));
        let stop_listening =
            |db: &mut Db<'_>| sources().for_each(|key| db.entry(key).stop_listening(&listener));
        // The lookup deletes a source that has expired, which the watch hears of.
        sources().for_each(|key| _ = db.entry(key));
        if self.watch.has_changed.load(Relaxed) || self.terms != Terms::of(db) {
            stop_listening(db);
            let Attempt { left, claim } = self.attempt;
            let claim = claim.unwrap_or_else(|| db.context.store.claims.add(sources(), db.clock().mono));
            return Resumed::Begin(Attempt { left: left - 1, claim: Some(claim) });
        }
        let Some(product) = self.task.step(reply) else {
            db.run_again_with(Progress::of_storing(self));
            return Resumed::Stepped(Ok(()));
        };
        stop_listening(db);
        Resumed::Stepped(
            product.map(|built| built.into_iter().for_each(|it| self.target.store(db, call, it, reply))),
        )
    }

    pub fn claim(&self) -> Option<&Claim> {
        self.attempt.claim.as_ref()
    }

    /// The `Db` must hold no slot.
    pub fn abandon(self, db: &mut Db<'_>) {
        let ((database, names), selected) = (self.names, db.database());
        let listener: Arc<dyn Listener> = self.watch;
        db.select(database);
        names.args().iter().for_each(|name| db.stop_listening(name, &listener));
        db.select(selected);
    }
}
