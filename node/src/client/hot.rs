//! A connection's part in hot keys: sampling, waiting for recalls, and reads from copies.

use std::hash::{DefaultHasher, Hash, Hasher};

use seawall_wire::address::Name;
use seawall_wire::answers::Mode;
use seawall_wire::command::table::TransactionCommand;
use seawall_wire::command::{Command, Flags};
use seawall_wire::database::home;
use seawall_wire::error::CommandError;
use seawall_wire::hot::{HotKey, LARGE_REPLY_BYTES, Sample, copyable_key};
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Requests};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use super::batch::Batch;
use super::connection::Connection;
use super::dispatch::Request;
use super::route::Route;
use super::run::{Halt, Run};

/// Every large reply is sampled, so that is where a batch of them is cut short.
const MAX_BATCH_OUTPUT_BYTES: usize = 16 << 20;

impl<P: Platform> Connection<P> {
    /// Follows a request that is to be sampled, or that ran during a recall. Its reply starts at `from`.
    #[cold]
    #[inline(never)]
    pub(super) fn observe(
        &mut self,
        run: &Run<'_, '_>,
        batch: &mut Batch,
        requests: &Requests,
        from: usize,
    ) -> Result<(), Halt> {
        let reply_bytes = self.reply.out.len() - from;
        let weight = self.worker.sampler.take(reply_bytes, run.now);
        let at = batch.next;
        if let Some(request) = batch.peek().map(|(spec, keys)| Request { spec, args: requests.get(at), keys })
        {
            if weight > 0
                && !request.keys.is_empty()
                && self.session.login.permits(request.spec, request.args)
            {
                let route = self.route(run, Flags::READONLY, request.keys);
                self.sample(request, reply_bytes, weight, !matches!(route, Route::Run), run.now);
            }
            if self.worker.shared.hot.is_recalling() {
                self.await_recalls_for(request, from, run.now);
            }
        }
        if self.awaited.is_some() {
            batch.next += 1;
            return Err(Halt::Held);
        }
        if self.reply.out.len() > MAX_BATCH_OUTPUT_BYTES {
            batch.next += 1;
            return Err(Halt::Later);
        }
        Ok(())
    }

    /// Holds the replies from `from` on, and further commands, until no holder can contradict them.
    pub(super) fn await_recalls(&mut self, slot: Option<Slot>, from: usize, now: Mono) {
        let slot = slot.filter(|_| self.awaited.is_none());
        if let Some(awaited) = self.worker.shared.hot.lender(|lender| lender.awaited(slot, now)) {
            self.awaited = Some(awaited);
            self.held.bar(from);
        }
    }

    /// The same for what has been written since `from` outside a command: a push, or a late reply.
    #[inline]
    pub(super) fn await_all_recalls(&mut self, from: usize) {
        if self.worker.shared.hot.is_recalling() && self.reply.out.len() > from {
            self.await_recalls(None, from, self.worker.shared.platform.now());
        }
    }

    #[inline]
    pub(super) fn awaits_recalls(&mut self) -> bool {
        let Some(awaited) = self.awaited else { return false };
        let (shared, now) = (&self.worker.shared, self.worker.shared.platform.now());
        if shared.hot.lender(|lender| lender.is_over(awaited, now)) {
            self.awaited = None;
            self.held.lift_bar();
        }
        self.awaited.is_some()
    }

    /// Answers a read that came after `ASKING` for another primary's key, if there is a lease for it.
    #[cold]
    pub(super) fn read_copy(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Option<()> {
        let (Request { spec, args, .. }, worker) = (request, self.worker.clone());
        let (Command::Data(command), true) = (spec.command, self.is_plain()) else { return None };
        self.session.login.permits(spec, args).then_some(())?;
        let (hot, from) = (&worker.shared.hot, self.reply.out.len());
        let copy = hot.copy_of(copyable_key(spec, args)?)?;
        let outcome = if let Some(annex) = copy.annex(hot) {
            let (mut db, mut keys) = (annex.open(worker.index), Vec::new());
            annex.locate(0, spec, args, &mut keys);
            db.begin_atomic(keys.iter().map(|key| (0, key.slot)));
            worker.stats().commands[spec.id].calls.add(1);
            db.execute(command, args, &keys, &mut self.reply)
        } else {
            run.db.allow_again(false);
            let called = self.call_for(None, run, request);
            run.db.allow_again(true);
            called.ok()?
        };
        outcome.unwrap_or_else(|error| self.reply.error(&error));
        if !copy.stands(run.now) {
            self.reply.out.truncate(from);
            self.suspended = None;
            return None;
        }
        Some(())
    }

    /// Answers `ASK` to a read that is known to be costly, if it is another node's turn.
    ///
    /// Only a request that came alone is sent on, since clients repeat it after the rest of a
    /// pipeline. Only primaries are named, since some clients know no replica.
    #[cold]
    pub(super) fn redirect_costly_read(&mut self, batch: &mut Batch, requests: &Requests) -> Option<()> {
        let (spec, keys) = batch.peek().filter(|_| batch.is_single() && self.may_be_redirected())?;
        let (args, worker) = (requests.get(batch.next), self.worker.clone());
        self.session.login.permits(spec, args).then_some(())?;
        let key = HotKey { database: 0, name: copyable_key(spec, args)?.to_vec() };
        let (now, view) = (worker.shared.platform.now(), worker.view());
        let topology = view.map.as_ref().filter(|_| view.mode == Mode::Cluster)?.topology();
        let is_primary = |name: &Name| topology.shards.iter().any(|shard| shard.primary.name == *name);
        let (holder, reply_bytes) =
            worker.shared.hot.lender(|lender| lender.redirect(&key, digest(args), is_primary, now))?;
        self.reply.error(&CommandError::ask(key.slot(), &topology.members.get(&holder)?.address));
        // The key stays as hot as it would be without the redirects.
        self.sample(Request { spec, args, keys }, reply_bytes, 1, false, now);
        batch.next += 1;
        Some(())
    }

    fn sample(&self, request: Request<'_>, reply_bytes: usize, weight: u32, is_from_copy: bool, now: Mono) {
        let (Request { spec, args, .. }, hot) = (request, &self.worker.shared.hot);
        let database = self.session.database;
        hot.sketch.lock().add(Sample { database, spec, args, reply_bytes, weight, is_from_copy }, now);
        if reply_bytes >= LARGE_REPLY_BYTES
            && self.may_be_redirected()
            && let Some(name) = copyable_key(spec, args)
        {
            let key = HotKey { database, name: name.to_vec() };
            hot.lender(|lender| lender.on_costly_read(&key, digest(args), reply_bytes, now));
        }
    }

    fn await_recalls_for(&mut self, Request { spec, keys, .. }: Request<'_>, from: usize, now: Mono) {
        let slot = keys.first().map(|key| key.slot).filter(|slot| keys.iter().all(|key| key.slot == *slot));
        let slot = home(self.session.database, false).or(slot);
        match spec.command {
            Command::Data(_) if !spec.is(Flags::ROAMING) => self.await_recalls(slot, from, now),
            Command::Data(_) | Command::Script(_) | Command::Transaction(TransactionCommand::Exec) => {
                self.await_recalls(None, from, now)
            }
            _ => {}
        }
    }

    fn is_plain(&self) -> bool {
        self.session.database == 0 && self.modes.is_none() && self.transaction.queued().is_none()
    }

    fn may_be_redirected(&self) -> bool {
        self.is_plain()
            && !self.transaction.is_watching()
            && !self.session.is_router
            && !self.session.needs_moved
    }
}

fn digest(args: Args<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    args.iter().for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}
