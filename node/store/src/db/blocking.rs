//! Blocked commands.
//!
//! A blocked command queues on its keys. Whoever changes one of them runs the queued writes again
//! in their order of arrival, before letting go of the slot, and leaves each its reply. Reads, and
//! everything on a replica, are only woken, and try again on their own workers.
//!
//! So is the first who waits for a lock, since one may expire where nothing may be granted. A free
//! lock is kept for that waiter.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use seawall_wire::command::table::{CacheCommand, LimitCommand, StringCommand};
use seawall_wire::command::{self, DataCommand, Flags};
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::output::Output;
use seawall_wire::resp::{OwnedArgs, Protocol, Reply};
use seawall_wire::slot::Slot;
use seawall_wire::topology::Epoch;

use super::bound::{Awaited, UNKNOWN_OUTCOME};
use super::{Authority, Call, Context, Db, Errand, Suspension};
use crate::clock::Deadline;
use crate::commands;
use crate::events::{Class, Observer};
use crate::interests::Interest;
use crate::key::{Key, KeyRef};
use crate::value::Type;

/// The commands that wait for the holder of a lease or lock.
const FILL: DataCommand = DataCommand::Cache(CacheCommand::Get);
const GET: DataCommand = DataCommand::String(StringCommand::Get);
const LOCK: DataCommand = DataCommand::Limit(LimitCommand::Acquire);

const MAX_SERVED_AT_ONCE: usize = 256;

/// What a command that has found nothing wants to wait for.
pub struct Block {
    /// It runs again when a key changes and has this type, or with `None` on any change.
    pub kind: Option<Type>,
    pub timeout: Option<Duration>,
    /// What to run again, if not the request itself. Its keys are the same words.
    pub request: Option<OwnedArgs>,
    pub origin: Option<Awaited>,
}

pub struct Waiter {
    ticket: u64,
    client: u64,
    database: Database,
    protocol: Protocol,
    command: DataCommand,
    is_write: bool,
    request: OwnedArgs,
    keys: Vec<KeyRef>,
    kind: Option<Type>,
    /// Set if it waits for an origin: its reply once its time is up.
    origin_error: Option<CommandError>,
    is_committing: AtomicBool,
    mailbox: Mutex<(Option<Wake>, Option<Waker>)>,
}

pub enum Wake {
    /// [`Db::retry`] may now succeed.
    Retry,
    /// It has run, and has left its queues. On a primary it tells the epoch, and the frame that must be confirmed or 0.
    Served(Output, Option<(Epoch, u64)>),
}

impl Waiter {
    pub fn keys(&self) -> &[KeyRef] {
        &self.keys
    }

    pub fn is_write(&self) -> bool {
        self.is_write
    }

    /// Whether it has run and waits for its origin's commit, so that it must not be sent anywhere else.
    pub fn is_committing(&self) -> bool {
        self.is_committing.load(Relaxed)
    }

    /// Ready when [`Waiter::take_wake`] has something.
    pub fn poll_woken(&self, cx: &mut task::Context<'_>) -> Poll<()> {
        let (wake, waker) = &mut *self.mailbox.lock();
        *waker = Some(cx.waker().clone());
        if wake.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn take_wake(&self) -> Option<Wake> {
        self.mailbox.lock().0.take()
    }

    /// The reply once its time is up.
    pub fn give_up(&self, reply: &mut Reply) {
        match self.command {
            _ if self.is_committing() => reply.error(&UNKNOWN_OUTCOME),
            _ if let Some(error) = &self.origin_error => reply.error(error),
            FILL => commands::answer_busy(reply),
            GET | LOCK => reply.null(),
            _ => reply.null_array(),
        }
    }

    pub(super) fn wake_if_behind_holder(&self) {
        if matches!(self.command, FILL | GET | LOCK) || self.origin_error.is_some() {
            self.wake(Wake::Retry);
        }
    }

    pub(super) fn wake(&self, new: Wake) {
        let (wake, waker) = &mut *self.mailbox.lock();
        *wake = Some(new);
        waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Context<'_> {
    /// Tells those who are interested in a key that it has changed.
    pub fn signal(&mut self, slot: Slot, interest: &mut Interest, is_flush: bool) {
        for listener in interest.listeners.drain(..) {
            listener.on_change((!is_flush).then_some(&interest.key), self.client);
        }
        if self.authority == Authority::Replica {
            interest.waiters.values().for_each(|waiter| waiter.wake(Wake::Retry));
        } else if !interest.waiters.is_empty() {
            self.look_again(slot, &interest.key);
        }
    }

    /// Has a primary expire the key if it is due, and serve its waiters, when the command ends.
    #[cold]
    pub fn look_again(&mut self, slot: Slot, key: &[u8]) {
        if self.authority != Authority::Replica
            && self.ready.back().is_none_or(|last| (last.0, &*last.1) != (slot, key))
        {
            self.ready.push_back((slot, key.into()));
        }
    }

    #[inline]
    pub fn announce(&self, class: Class, event: &str, key: Key<'_>) {
        self.observe(class, |observer, _| {
            if self.authority != Authority::Replica {
                observer.on_event(class, event, self.store.spaces.database_of(key.slot), key.bytes);
            }
        });
    }

    /// Calls `tell` with the observer and the present client, if it wants this class.
    #[inline]
    pub fn observe(&self, class: Class, tell: impl FnOnce(&dyn Observer, u64)) {
        if self.observed.intersects(class)
            && let Some(observer) = self.store.observer.get()
        {
            tell(&**observer, self.client);
        }
    }
}

impl Db<'_> {
    /// Returns false inside a transaction or script, where the command must reply at once.
    pub(crate) fn block(&mut self, block: Block) -> bool {
        self.block = (!self.is_atomic).then(|| block.into());
        !self.is_atomic
    }

    /// Like [`Db::block`], until the key changes or its holder's time is up. It also returns false for no time.
    pub(crate) fn block_on_holder(&mut self, timeout: Duration, until: Option<Deadline>) -> bool {
        self.holder_until = until;
        !timeout.is_zero()
            && self.block(Block { kind: None, timeout: Some(timeout), request: None, origin: None })
    }

    /// Whether nobody has waited longer for the key's lock than the present command.
    pub(crate) fn is_next_in_turn(&self, key: Key<'_>) -> bool {
        self.first_in_turn(key).is_none_or(|first| Some(first.ticket) == self.ticket)
    }

    /// Runs a waiter's command again, unless it has been served. Returns when time alone may let it succeed.
    pub fn retry(&mut self, waiter: &Arc<Waiter>) -> Option<Duration> {
        self.holder_until = None;
        self.run_again(waiter);
        let millis =
            self.holder_until.map(|until| until.saturating_sub(self.clock().shard_ms).max(0) as u64 + 1);
        self.unlock();
        millis.map(Duration::from_millis)
    }

    /// Takes a waiter out of its queues. It may have been served just before.
    pub fn unblock(&mut self, waiter: &Waiter) {
        let call = self.reach_keys(waiter);
        self.dequeue(waiter, &call);
        self.unlock();
    }

    #[cold]
    pub(super) fn enqueue(
        &mut self,
        block: Block,
        command: DataCommand,
        call: &Call<'_>,
        protocol: Protocol,
    ) {
        let waiter = Arc::new(Waiter {
            ticket: self.context.store.tickets.fetch_add(1, Relaxed),
            client: self.context.client,
            database: self.database,
            protocol,
            command,
            is_write: command::resolve(call.args).is_ok_and(|spec| spec.is(Flags::WRITE)),
            request: block.request.unwrap_or_else(|| call.iter().collect()),
            keys: call.keys.to_vec(),
            kind: block.kind,
            origin_error: if let Some(Awaited::Turn(error)) = &block.origin {
                Some(error.clone())
            } else {
                None
            },
            is_committing: false.into(),
            mailbox: Mutex::default(),
        });
        self.suspension = Some(Suspension::Blocked(waiter.clone(), block.timeout));
        if self.begin_commit(&waiter, block.origin) {
            return;
        }
        for key in call.keys() {
            let interests = &mut self.slot(key.slot).0.interests;
            interests.update(key, |interest| interest.waiters.insert(waiter.ticket, waiter.clone()));
        }
    }

    /// Returns whether that is what the command waits for.
    fn begin_commit(&self, waiter: &Arc<Waiter>, awaited: Option<Awaited>) -> bool {
        let Some(Awaited::Commit(commit)) = awaited else { return false };
        waiter.is_committing.store(true, Relaxed);
        self.context.store.send(Errand::Commit(commit, waiter.clone()));
        true
    }

    /// The first few reads that wait for the key alone, and were queued before `ticket`.
    pub(super) fn readers_before(&self, key: Key<'_>, ticket: u64) -> Vec<Arc<Waiter>> {
        let interest = self.held(key.slot).and_then(|data| data.interests.get(key));
        let early = interest.into_iter().flat_map(|it| it.waiters.range(..ticket)).take(MAX_SERVED_AT_ONCE);
        let is_reader = |it: &&Arc<Waiter>| !it.is_write && it.origin_error.is_some() && it.keys.len() == 1;
        early.map(|(_, waiter)| waiter).filter(is_reader).cloned().collect()
    }

    #[cold]
    pub(super) fn serve_waiters(&mut self) {
        while let Some((slot, bytes)) = self.context.ready.pop_front() {
            let key = Key { bytes: &bytes, hash: self.context.store.hasher.hash(&bytes), slot };
            self.entry(key);
            let mut from = 0;
            while let Some(waiter) = self.next_waiter(key, from) {
                from = waiter.ticket + 1;
                match (waiter.kind, self.entry(key).item().map(|item| item.value().kind())) {
                    // A consumer that must hear of the deletion may be queued behind a stream's reader.
                    (Some(Type::Stream), None) => {}
                    (Some(_), None) => break,
                    (Some(wanted), Some(found)) if wanted != found => {}
                    _ if waiter.command == LOCK => {
                        waiter.wake(Wake::Retry);
                        break;
                    }
                    _ if waiter.is_write && waiter.origin_error.is_none() => self.run_again(&waiter),
                    _ => waiter.wake(Wake::Retry),
                }
            }
        }
    }

    fn first_in_turn(&self, key: Key<'_>) -> Option<&Arc<Waiter>> {
        self.held(key.slot)?.interests.get(key)?.waiters.values().find(|waiter| waiter.command == LOCK)
    }

    fn next_waiter(&self, key: Key<'_>, from: u64) -> Option<Arc<Waiter>> {
        Some(self.held(key.slot)?.interests.get(key)?.waiters.range(from..).next()?.1.clone())
    }

    pub(super) fn run_again(&mut self, waiter: &Arc<Waiter>) {
        let call = self.reach_keys(waiter);
        let key = call.key(0);
        if self.next_waiter(key, waiter.ticket).is_none_or(|queued| queued.ticket != waiter.ticket) {
            return;
        }
        let (database, client) = (self.database, std::mem::replace(&mut self.context.client, waiter.client));
        self.select(waiter.database);
        let mut reply = Reply::new(waiter.protocol);
        let outer = self.suspension.take();
        let own = (std::mem::take(&mut self.wants_confirmation), self.take_waived());
        self.ticket = Some(waiter.ticket);
        if let Err(error) = self.run(waiter.command, &call, &mut reply) {
            reply.error(&error);
        }
        let frame = if self.wants_confirmation { self.context.store.lanes.open_frame() } else { 0 };
        ((self.wants_confirmation, self.waived), self.ticket) = (own, None);
        // A waiter gets its reply whole.
        if let Some(Suspension::Steps(mut steps)) = std::mem::replace(&mut self.suspension, outer) {
            while steps(self, &mut reply) {}
        }
        if let Some(block) = self.block.take() {
            self.begin_commit(waiter, block.origin).then(|| self.dequeue(waiter, &call));
        } else {
            self.dequeue(waiter, &call);
            let epoch = if let Authority::Primary(epoch) = self.context.authority {
                Some((epoch, frame))
            } else {
                None
            };
            waiter.wake(Wake::Served(reply.out, epoch));
        }
        self.select(database);
        self.context.client = client;
    }

    fn reach_keys<'w>(&mut self, waiter: &'w Waiter) -> Call<'w> {
        let space = self.context.store.spaces.get(waiter.database);
        let call = Call { args: waiter.request.args(), keys: &waiter.keys, space };
        call.keys().for_each(|key| self.reach(key.slot));
        call
    }

    fn dequeue(&mut self, waiter: &Waiter, call: &Call<'_>) {
        for key in call.keys() {
            self.slot(key.slot).0.interests.update(key, |interest| interest.waiters.remove(&waiter.ticket));
            if waiter.command == LOCK {
                self.first_in_turn(key).inspect(|next| next.wake(Wake::Retry));
            }
        }
    }
}
