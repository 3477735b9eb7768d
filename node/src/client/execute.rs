//! Executes a prepared batch.

use seawall_store::Authority;
use seawall_wire::answers::Server;
use seawall_wire::command::{self, Command, Flags};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::time::Mono;

use super::route::{Route, Router};
use super::{Client, HOLD_LIMIT, cluster};
use crate::failover::{Access, Need, Release};
use crate::replication::budget_bytes;

const OUT_OF_MEMORY: CommandError =
    CommandError::new("OOM command not allowed when used memory > 'maxmemory'.");

impl<P: Platform> Client<P> {
    /// Returns false if it stopped at a command that is held.
    #[inline]
    pub(super) fn execute(&mut self) -> bool {
        while !self.batch.is_done() && !self.session.quitting {
            let has_run = match self.batch.peek().map(|(spec, _)| spec.command) {
                Some(Command::Data(_)) => self.execute_data(),
                _ => self.execute_other(),
            };
            if !has_run {
                return false;
            }
        }
        true
    }

    /// Runs the data commands that come next, under one hold of the worker's lane.
    #[inline]
    fn execute_data(&mut self) -> bool {
        let Self { worker, session, requests, batch, reply, held_since, .. } = self;
        let (shared, stats) = (&*worker.shared, &worker.stats().commands);
        let (first, replies_from) = (batch.next, reply.out.len());
        // The lane comes before the view, so whoever changes the view and then takes the lane is obeyed.
        let mut db = shared.store.open(worker.index);
        let (view, now) = (worker.view(), shared.platform.now());
        let is_log_full = db.uncut_bytes() > budget_bytes(shared.config.maxmemory);
        let router = Router::new(&view, now, shared.is_clustered(), session.read_only, is_log_full);
        db.act_as(
            if router.is_primary() { Authority::Primary } else { Authority::Replica },
            shared.clock.read(now),
        );
        let is_full = shared.store.is_full(shared.config.maxmemory);

        let (mut ran, mut is_held) = (None, false);
        while let Some((spec, keys)) = batch.peek()
            && let Command::Data(command) = spec.command
        {
            let refusal = match router.route(keys, spec.is(Flags::WRITE)) {
                Route::Run => (is_full && spec.is(Flags::DENYOOM)).then_some(OUT_OF_MEMORY),
                Route::Refuse(error) => Some(error),
                Route::Hold if has_waited_out(held_since, now) => Some(router.give_up(keys)),
                Route::Hold => {
                    is_held = true;
                    break;
                }
            };
            let stats = &stats[spec.id];
            if let Some(error) = refusal {
                stats.rejected.add(1);
                reply.error(&error);
            } else {
                (ran, *held_since) = (Some(ran.unwrap_or(Flags::empty()) | spec.flags), None);
                stats.calls.add(1);
                if let Err(error) = db.execute(command, requests.get(batch.next), keys, reply) {
                    stats.failed.add(1);
                    reply.error(&error);
                }
            }
            batch.next += 1;
        }

        let Some(flags) = ran else { return !is_held };
        let is_confirmed = flags.contains(Flags::CONFIRMED) || db.wants_confirmation();
        let frame = if is_confirmed { shared.store.lanes().open_frame() } else { 0 };
        let epoch = view.gate.lease().map(|lease| lease.epoch);
        let has_started_a_run = db.started_a_run();
        drop((db, view));
        if has_started_a_run {
            shared.cut_soon.notify_one();
        }
        let after = shared.platform.now();
        if let Some(timed) = batch.spec(first + after.0 as usize / 64 % (batch.next - first)) {
            stats[timed.id].nanos.add(after.0 - now.0);
        }
        if let Some(epoch) = epoch {
            self.gate_replies(
                Need { epoch, wrote: flags.contains(Flags::WRITE), frame },
                replies_from,
                after,
            );
        }
        !is_held
    }

    /// Holds the replies from `from` on, unless the lease already covers them.
    #[inline]
    fn gate_replies(&mut self, need: Need, from: usize, now: Mono) {
        if need.wrote {
            self.wrote_in.get_or_insert(need.epoch);
        }
        if self.worker.view().gate.release(need, now) != Release::Now {
            self.held.hold(from, need, now + HOLD_LIMIT);
            if need.frame > 0 {
                self.worker.cut_now();
            }
        }
    }

    fn execute_other(&mut self) -> bool {
        let worker = self.worker.clone();
        let (shared, args) = (&*worker.shared, self.requests.get(self.batch.next));
        let spec = match command::resolve(args) {
            Ok(spec) => spec,
            Err(error) => {
                self.reply.error(&error);
                self.batch.next += 1;
                return true;
            }
        };
        let began = shared.platform.now();
        let outcome = match spec.command {
            Command::Data(_) => unreachable!("data commands run in batches"),
            Command::Session(command) => {
                let is_replica = matches!(worker.view().gate.access, Access::Replica { .. });
                let server =
                    Server { mode: shared.mode(), is_replica, unix_time: shared.platform.unix_time() };
                self.session.execute(command, args, server, &mut self.reply)
            }
            Command::Cluster(command) => cluster::execute(command, args, &worker, &mut self.reply),
            Command::Server(command) => match self.execute_server(command, began) {
                Some(outcome) => outcome,
                None => return false,
            },
        };
        let stats = &worker.stats().commands[spec.id];
        stats.calls.add(1);
        stats.nanos.add(shared.platform.now().0 - began.0);
        if let Err(error) = outcome {
            stats.failed.add(1);
            self.reply.error(&error);
        }
        self.batch.next += 1;
        true
    }
}

/// The limit covers all of a pipeline's commands together.
pub fn has_waited_out(held_since: &mut Option<Mono>, now: Mono) -> bool {
    now.since(*held_since.get_or_insert(now)) >= HOLD_LIMIT
}
