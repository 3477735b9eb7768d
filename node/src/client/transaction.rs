//! `MULTI`, `EXEC` and `WATCH`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use seawall_store::{Db, KeyRef, Listener, REPLY_TOO_LARGE};
use seawall_wire::command::table::TransactionCommand;
use seawall_wire::command::{Command, Flags, Spec};
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, OwnedArgs};
use seawall_wire::slot::Slot;

use super::connection::Connection;
use super::dispatch::{Outcome, Request, selected_by};
use super::run::{Halt, OUT_OF_MEMORY, Run};

/// For the queued commands, and for the watched keys. Each word counts as a little more than its bytes.
const MAX_BYTES: usize = 1 << 30;
const WORD_OVERHEAD_BYTES: usize = 32;
/// A reply of this size is hardly longer than the error that would take its place.
const MAX_KEPT_REPLY_BYTES: usize = 128;

const REPLY_DROPPED: CommandError = CommandError::new(
    "ERR the command has run, but with its reply the transaction's would exceed 1 GiB or this node's maxmemory",
);

#[derive(Default)]
pub struct Transaction {
    queue: Option<Box<Queue>>,
    watch: Option<Box<Watch>>,
}

#[derive(Default)]
struct Queue {
    /// Each command with its words and its keys.
    commands: Vec<(&'static Spec, Range<usize>, Range<usize>)>,
    words: OwnedArgs,
    keys: Vec<KeyRef>,
    bytes: usize,
    is_spoiled: bool,
}

#[derive(Default)]
struct Watch {
    keys: BTreeMap<(Database, Vec<u8>), Slot>,
    bytes: usize,
    alarm: Arc<Alarm>,
}

#[derive(Default)]
struct Alarm(AtomicBool);

impl Listener for Alarm {
    fn on_change(&self, _: Option<&[u8]>, _: u64) {
        self.0.store(true, Relaxed);
    }
}

impl Transaction {
    /// Whether this command is to be queued rather than run.
    #[inline]
    pub fn queues(&self, spec: &Spec) -> bool {
        self.queue.is_some() && spec.is_queued_in_a_transaction()
    }

    /// How many commands it has queued, if it is open.
    pub fn queued(&self) -> Option<usize> {
        Some(self.queue.as_ref()?.commands.len())
    }

    #[inline]
    pub fn queued_bytes(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.bytes)
    }

    pub fn specs(&self) -> impl Iterator<Item = &'static Spec> {
        self.queue.iter().flat_map(|queue| &queue.commands).map(|(spec, ..)| *spec)
    }

    pub fn watched(&self) -> usize {
        self.watch.as_ref().map_or(0, |watch| watch.keys.len())
    }

    pub fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    pub fn discard(&mut self, db: &mut Db<'_>) {
        self.queue = None;
        self.unwatch(db);
    }

    /// Returns whether any watched key has changed.
    pub fn unwatch(&mut self, db: &mut Db<'_>) -> bool {
        let Some(watch) = self.watch.take() else { return false };
        let (selected, listener): (_, Arc<dyn Listener>) = (db.database(), watch.alarm.clone());
        for (database, key) in watch.keys.keys() {
            db.select(*database);
            db.stop_listening(key, &listener);
        }
        db.select(selected);
        watch.alarm.0.load(Relaxed)
    }

    fn watch(&mut self, db: &mut Db<'_>, request: Request<'_>) -> Outcome {
        let watch = self.watch.get_or_insert_default();
        if watch.bytes + weigh(request.args) > MAX_BYTES {
            return Err(CommandError::new("ERR the watched keys cannot exceed 1 GiB"));
        }
        let listener: Arc<dyn Listener> = watch.alarm.clone();
        for (key, located) in request.args.from(1).iter().zip(request.keys) {
            if watch.keys.insert((db.database(), key.to_vec()), located.slot).is_none() {
                watch.bytes += key.len() + WORD_OVERHEAD_BYTES;
                db.listen(key, &listener);
            }
        }
        Ok(())
    }
}

impl Queue {
    fn requests(&self) -> impl Iterator<Item = Request<'_>> {
        self.commands.iter().map(|(spec, words, keys)| Request {
            spec,
            args: self.words.args().from(words.start).first(words.len()),
            keys: &self.keys[keys.clone()],
        })
    }
}

pub fn weigh(args: Args<'_>) -> usize {
    args.iter().map(|word| word.len() + WORD_OVERHEAD_BYTES).sum()
}

impl<P: Platform> Connection<P> {
    pub fn queue(&mut self, Request { spec, args, keys }: Request<'_>) -> Result<(), Halt> {
        let queue = self.transaction.queue.as_mut().expect("a transaction is open");
        if spec.is(Flags::NO_MULTI) {
            return Err(Halt::Refused(CommandError::new("ERR Command not allowed inside a transaction")));
        }
        if !queue.is_spoiled {
            queue.bytes += weigh(args);
            if queue.bytes > MAX_BYTES {
                return Err(Halt::Refused(CommandError::new("ERR a transaction cannot exceed 1 GiB")));
            }
            let (first_word, first_key) = (queue.words.args().len(), queue.keys.len());
            args.iter().for_each(|word| queue.words.push(word));
            queue.keys.extend_from_slice(keys);
            queue.commands.push((spec, first_word..first_word + args.len(), first_key..queue.keys.len()));
        }
        self.show_transaction();
        self.reply.status("QUEUED");
        Ok(())
    }

    /// Answers a request that will not run. That spoils an open transaction, or if it is `EXEC` ends it.
    #[cold]
    pub fn refuse(&mut self, run: &mut Run<'_, '_>, args: Args<'_>, mut error: CommandError) {
        if args.is(0, "exec") {
            self.transaction.discard(&mut run.db);
            let cause =
                error.as_bytes().strip_prefix(b"ERR ").or((error == OUT_OF_MEMORY).then(|| error.as_bytes()));
            if let Some(cause) = cause {
                error = [b"EXECABORT Transaction discarded because of: ", cause].concat().into();
            }
        } else if let Some(queue) = &mut self.transaction.queue {
            **queue = Queue { is_spoiled: true, ..Queue::default() };
        }
        self.show_transaction();
        self.reply.error(&error);
    }

    pub fn call_transaction(
        &mut self,
        run: &mut Run<'_, '_>,
        command: TransactionCommand,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        use TransactionCommand as C;
        let transaction = &mut self.transaction;
        let outcome = match (command, transaction.queue.is_some()) {
            (C::Exec, true) => return self.exec(run),
            (C::Exec, false) => Err(CommandError::new("ERR EXEC without MULTI")),
            (C::Multi, true) => Err(CommandError::new("ERR MULTI calls can not be nested")),
            (C::Watch, true) => Err(CommandError::new("ERR WATCH inside MULTI is not allowed")),
            (C::Discard, false) => Err(CommandError::new("ERR DISCARD without MULTI")),
            (C::Watch, false) => transaction.watch(&mut run.db, request),
            (C::Multi, false) => {
                transaction.queue = Some(Box::default());
                Ok(())
            }
            (C::Discard, true) | (C::Unwatch, _) => {
                transaction.discard(&mut run.db);
                Ok(())
            }
        };
        Ok(outcome.map(|()| self.reply.ok()))
    }

    fn exec(&mut self, run: &mut Run<'_, '_>) -> Result<Outcome, Halt> {
        let queue = self.transaction.queue.take().expect("a transaction is open");
        if queue.is_spoiled {
            self.transaction.unwatch(&mut run.db);
            return Ok(Err(CommandError::new("EXECABORT Transaction discarded because of previous errors.")));
        }
        if let Err(halt) = self.admit_all(run, &queue) {
            self.transaction.queue = Some(queue);
            return Err(halt);
        }
        let watched = self.transaction.watch.iter().flat_map(|watch| &watch.keys);
        let watched = watched.map(|((database, _), slot)| (*database, *slot));
        run.db.begin_atomic(queue.keys.iter().map(|key| (self.session.database, key.slot)).chain(watched));
        if self.transaction.unwatch(&mut run.db) {
            self.reply.null_array();
        } else {
            self.reply.array(queue.commands.len());
            run.is_nested = true;
            self.run_queued(run, &queue);
            run.is_nested = false;
        }
        run.db.end_atomic();
        Ok(Ok(()))
    }

    /// Once the replies have reached their limit, reads are left out. Writes still run, since it is all or none.
    #[inline]
    fn run_queued(&mut self, run: &mut Run<'_, '_>, queue: &Queue) {
        let (start, mut is_full) = (self.reply.out.len(), false);
        for request in queue.requests() {
            let (from, is_read) = (self.reply.out.len(), request.spec.is(Flags::READONLY));
            let called = if is_full && is_read { Ok(Err(REPLY_TOO_LARGE)) } else { self.call(run, request) };
            let Ok(mut outcome) = called else { unreachable!("nothing halts in a nested run") };
            let end = self.reply.out.len();
            if end - from > MAX_KEPT_REPLY_BYTES
                && (is_full || self.worker.shared.store.check_reply(end - start).is_err())
            {
                self.reply.out.truncate(from);
                outcome = Err(if is_read { REPLY_TOO_LARGE } else { REPLY_DROPPED });
            }
            if let Err(error) = outcome {
                is_full |= error == REPLY_TOO_LARGE || error == REPLY_DROPPED;
                self.reply.error(&error);
            }
        }
    }

    fn admit_all(&mut self, run: &mut Run<'_, '_>, queue: &Queue) -> Result<(), Halt> {
        let specs = || queue.commands.iter().map(|(spec, ..)| spec);
        let flags = specs().fold(Flags::empty(), |flags, spec| flags | spec.flags);
        // Only a transaction that uses no keys goes where its channels belong.
        let uses_keys = specs().any(|spec| spec.uses_data() && !spec.is(Flags::PUBSUB));
        let flags = if uses_keys { flags - Flags::PUBSUB } else { flags };
        let uses_data = specs().any(|spec| spec.uses_data());
        if uses_data {
            let may_write = flags.contains(Flags::MAY_WRITE) && run.router.is_primary();
            self.admit(run, if may_write { flags | Flags::WRITE } else { flags }, &queue.keys)?;
            if flags.intersects(Flags::WRITE | Flags::MAY_WRITE) && run.db.is_held_back(&queue.keys, None) {
                return Err(Halt::Held);
            }
            if may_write {
                self.make_room(run)?;
            }
        }
        // If a `SELECT` failed, the commands behind it would run in the wrong database.
        for request in queue.requests().filter(|_| flags.contains(Flags::ROAMING)) {
            if let Command::Session(command) = request.spec.command
                && let Some(database) = selected_by(command, request.args)
            {
                run.db.check_within_reach(database).map_err(Halt::Refused)?;
            }
        }
        if flags.contains(Flags::ROAMING) && !run.db.is_exclusive() {
            return Err(Halt::NeedsEveryLane);
        }
        if uses_data {
            run.touch(self.reply.out.len(), Flags::empty());
        }
        Ok(())
    }
}
