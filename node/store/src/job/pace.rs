//! How a job counts its work, and what it can reach without the store.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use seawall_wire::resp::Reply;

use crate::collections::{Builder, Collection};
use crate::key::KeyHasher;
use crate::litter::{Kept, Litter};
use crate::value::Object;

pub const STEP_WORK: usize = 500_000;

/// Work is counted in the nanoseconds that it takes on a value too large for the caches, roughly.
pub mod cost {
    /// Of the next element in order.
    pub const VISIT: usize = 25;
    pub const LOOKUP: usize = 150;
    pub const INSERT: usize = 300;
    /// Of one member, when its page is split or rebuilt.
    pub const MOVE: usize = 80;
    /// Of one value of a reply.
    pub const WRITE: usize = 100;

    /// Of copying, hashing or comparing.
    #[inline]
    pub const fn bytes(len: usize) -> usize {
        len / 2
    }
}

/// What a job is lent for one step.
#[derive(Default)]
pub struct Turn {
    work: Cell<usize>,
    reply: RefCell<Reply>,
}

impl Turn {
    /// Returns `None` if the job needs more work than that.
    #[inline]
    pub fn take<F: Future + ?Sized>(
        &self,
        work: usize,
        reply: &mut Reply,
        job: Pin<&mut F>,
    ) -> Option<F::Output> {
        self.work.set(work);
        std::mem::swap(reply, &mut self.reply.borrow_mut());
        let polled = job.poll(&mut Context::from_waker(Waker::noop()));
        std::mem::swap(reply, &mut self.reply.borrow_mut());
        if let Poll::Ready(output) = polled { Some(output) } else { None }
    }
}

pub struct Pace<'a> {
    turn: &'a Turn,
    pub hasher: &'a KeyHasher,
    salt: u64,
    litter: &'a Litter,
    /// Without steps, nothing need be cut into parts.
    pub has_steps: bool,
}

impl<'a> Pace<'a> {
    #[inline]
    pub(super) fn new(
        turn: &'a Turn,
        hasher: &'a KeyHasher,
        salt: u64,
        litter: &'a Litter,
        has_steps: bool,
    ) -> Self {
        Self { turn, hasher, salt, litter, has_steps }
    }

    /// Counts work, and ends the step if that was the last of it.
    #[inline]
    pub fn spend(&self, work: usize) -> impl Future<Output = ()> {
        self.charge(work);
        poll_fn(|_| if self.turn.work.get() == 0 { Poll::Pending } else { Poll::Ready(()) })
    }

    /// Counts work where the step cannot end.
    #[inline]
    pub fn charge(&self, work: usize) {
        self.turn.work.update(|left| left.saturating_sub(work));
    }

    /// Adds to the reply, and counts that.
    #[inline]
    pub fn reply(&self, write: impl FnOnce(&mut Reply)) -> impl Future<Output = ()> {
        let reply = &mut *self.turn.reply.borrow_mut();
        let from = reply.out.len();
        write(reply);
        self.spend(cost::WRITE + cost::bytes(reply.out.len() - from))
    }

    pub fn builder<C: Collection>(&self) -> Builder<'a, C> {
        Builder::with(self.hasher, self.salt, self.litter)
    }

    /// For a large value that is held across an `await`, where the job may be dropped.
    pub fn keep(&self, object: Object) -> Kept<'a> {
        self.litter.keep(object)
    }
}
