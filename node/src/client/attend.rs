//! The slower path of a request: for a command that can take long, a connection in some mode, or a
//! node that is watched or paused.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use seawall_wire::command::table::{PubSubCommand, SessionCommand, TransactionCommand};
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{OwnedArgs, Requests};

use super::batch::Batch;
use super::connection::Connection;
use super::dispatch::{Outcome, Request};
use super::run::{Halt, Run};
use super::suspended::Suspended;
use super::timing::Lap;
use crate::oversight::redacted;
use crate::slowlog::abridge;

/// What is still owed to a suspended command.
#[derive(Default)]
pub struct Unfinished {
    /// For a command that runs in steps: its request, and the time that the steps have taken.
    timed: Option<(OwnedArgs, u64)>,
    is_silent: bool,
    /// A blocked read is answered without listening to its keys, so the answer must not stay cached.
    uncached: Vec<Bytes>,
}

impl<P: Platform> Connection<P> {
    /// Runs the batch's next request, which ends a lap.
    #[inline(never)]
    pub(super) fn attend(
        &mut self,
        run: &mut Run<'_, '_>,
        batch: &Batch,
        requests: &Requests,
        lap: &mut Lap,
    ) -> Result<(), Halt> {
        let args = requests.get(batch.next);
        let request = batch.peek().map(|(spec, keys)| Request { spec, args, keys });
        self.deliver();
        let (from, was_silent) = (self.reply.out.len(), self.is_silent());
        match request {
            Some(request) => {
                self.card.last_command.store(request.spec.id, Relaxed);
                let dispatched = self.dispatch_attended(run, request);
                self.settle(run, request, dispatched)?;
            }
            None => self.refuse(run, args, command::resolve(args).expect_err("it had no row")),
        }
        let began =
            std::mem::replace(lap, Lap { began: self.worker.shared.platform.now(), first: batch.next + 1 });
        let earlier = std::mem::take(&mut self.progress_nanos);
        request.inspect(|request| self.worker.stats().commands[request.spec.id].nanos.add(earlier));
        let nanos = lap.began.0 - began.began.0 + earlier;
        match request {
            Some(request) if self.is_replying() => {
                let timed = Some((abridge(request.args.iter()), nanos));
                self.modes_mut().unfinished = Some(Unfinished { timed, ..Unfinished::default() });
            }
            _ if self.worker.shared.oversight.is_slow(nanos) => {
                self.blame(batch, requests, began.first..lap.first, nanos)
            }
            _ => {}
        }
        if self.modes.is_some() {
            self.conclude(run, request, from, was_silent);
        }
        Ok(())
    }

    fn dispatch_attended(&mut self, run: &mut Run<'_, '_>, request: Request<'_>) -> Result<(), Halt> {
        let Request { spec, args, .. } = request;
        if self.unattended.is_empty() {
            self.admit_while_busy(run, spec)?;
            if self.is_subscriber() && !self.reply.is_resp3() {
                if spec.command == Command::Session(SessionCommand::Ping) && args.len() <= 2 {
                    self.reply.bulks([b"pong", args.get(1).unwrap_or_default()]);
                    return Ok(());
                }
                check_subscribed(spec).map_err(Halt::Refused)?;
            }
            let is_write = match spec.command {
                Command::Transaction(TransactionCommand::Exec) => self.transaction.specs().any(may_write),
                _ => may_write(spec),
            };
            if self.is_monitor() && (is_write || spec.is(Flags::READONLY)) {
                return Err(Halt::Refused(CommandError::new("ERR Replica can't interact with the keyspace")));
            }
            if self.worker.shared.oversight.is_paused(run.now, is_write) {
                return Err(Halt::Held);
            }
        }
        self.dispatch(run, request, true)
    }

    /// [`Connection::call`], with tracking and `MONITOR`.
    #[inline(never)]
    pub(super) fn call_attended(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        let outcome = if self.tracks(request.spec) {
            self.call_tracked(run, request)?
        } else {
            self.call_for(None, run, request)?
        };
        let shared = &*self.worker.shared;
        if shared.oversight.is_monitored() && !request.spec.is(Flags::ADMIN) {
            let client: &dyn Display = if self.is_in_script { &"lua" } else { &self.card.address };
            let source = format!("{} {client}", run.db.database());
            shared.oversight.show(shared.platform.unix_time(), &source, redacted(request.spec, request.args));
        }
        Ok(outcome)
    }

    /// What the connection's modes ask for after a request, whose reply starts at `from`.
    fn conclude(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Option<Request<'_>>,
        from: usize,
        was_silent: bool,
    ) {
        let command = request.map(|request| request.spec.command);
        // To Redis the confirmations of subscriptions are pushes, which are never silenced.
        let is_silent = was_silent && self.is_silent() && !command.is_some_and(changes_subscriptions);
        if is_silent {
            self.reply.out.truncate(from);
            run.touched.iter_mut().for_each(|(start, _)| *start = from.min(*start));
        }
        if let Some(request) = request.filter(|_| self.suspended.is_some()) {
            let is_blocked = matches!(self.suspended.as_deref(), Some(Suspended::Blocked(_)));
            let keys = request.key_names().filter(|_| is_blocked && self.tracks(request.spec));
            let uncached = keys.map(Bytes::copy_from_slice).collect();
            let unfinished = self.modes_mut().unfinished.get_or_insert_default();
            (unfinished.is_silent, unfinished.uncached) = (is_silent, uncached);
        }
        let replies = &mut self.modes_mut().replies;
        *replies = replies.after_a_request();
        self.conclude_tracking(run, command);
        self.deliver();
        self.drop_unused_modes();
    }

    /// After a suspended command has had a turn of `nanos`, in which its reply grew from `from`.
    pub(super) fn attend_resumed(&mut self, from: usize, nanos: u64) {
        let Some(mut unfinished) = self.modes.as_mut().and_then(|modes| modes.unfinished.take()) else {
            return;
        };
        if unfinished.is_silent {
            self.reply.out.truncate(from);
        }
        unfinished.timed.iter_mut().for_each(|(_, total)| *total += nanos);
        if self.suspended.is_some() {
            return self.modes_mut().unfinished = Some(unfinished);
        }
        if let Some((words, nanos)) = unfinished.timed {
            self.record_slow(words, false, nanos);
        }
        self.tracked().inspect(|it| unfinished.uncached.iter().for_each(|key| it.tracker.invalidate(key, 0)));
        self.deliver();
        self.drop_unused_modes();
    }
}

fn changes_subscriptions(command: Command) -> bool {
    use PubSubCommand::{PSubscribe, PUnsubscribe, SSubscribe, SUnsubscribe, Subscribe, Unsubscribe};
    matches!(
        command,
        Command::PubSub(Subscribe | PSubscribe | SSubscribe | Unsubscribe | PUnsubscribe | SUnsubscribe)
    )
}

/// In RESP2 a subscriber could not tell most replies from messages.
fn check_subscribed(spec: &Spec) -> Outcome {
    use SessionCommand::{Ping, Quit, Reset};
    if changes_subscriptions(spec.command) || matches!(spec.command, Command::Session(Ping | Quit | Reset)) {
        return Ok(());
    }
    let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
    Err(format!("ERR Can't execute '{}': {allowed}", spec.name).into())
}

/// What `CLIENT PAUSE WRITE` holds.
fn may_write(spec: &Spec) -> bool {
    spec.is(Flags::WRITE | Flags::MAY_WRITE) || matches!(spec.name, "publish" | "spublish")
}
