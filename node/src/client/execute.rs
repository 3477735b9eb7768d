//! Executes a prepared batch, in as few runs as it can, and accounts for their time.

use std::sync::atomic::Ordering::Relaxed;

use seawall_store::Progress;
use seawall_wire::command::Flags;
use seawall_wire::io::Platform;
use seawall_wire::resp::Requests;
use seawall_wire::time::Mono;

use super::Pause;
use super::batch::Batch;
use super::connection::Connection;
use super::dispatch::Request;
use super::run::{Halt, Run};
use super::timing::{BRIEF, Lap};

/// One in this many runs is charged to a slot, for all of them.
const RUNS_PER_CHARGE: u64 = 8;
/// Makes a time as good as a random number.
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;

impl<P: Platform> Connection<P> {
    /// Runs until the batch ends or a command is suspended. Returns what to wait for if one cannot run yet.
    #[inline]
    pub(super) fn execute(&mut self, batch: &mut Batch, requests: &Requests) -> Option<Pause> {
        let mut is_exclusive = false;
        if self.awaits_recalls() {
            return Some(Pause::Role);
        }
        if self.worker.shared.hot.is_redirecting() && self.progress.is_none() {
            self.redirect_costly_read(batch, requests);
        }
        while self.may_go_on(batch) {
            let (first, mut lap) = (batch.next, Lap { began: Mono::PAST, first: batch.next });
            let was_holding = self.progress.as_ref().is_some_and(Progress::holds_back_writers);
            let ((halt, began), nanos) = self.run(is_exclusive, |this, run| {
                lap.began = run.now;
                this.card.last_active.store(run.now.0, Relaxed);
                this.choose_path();
                run.db.allow_again(true);
                requests.shared().inspect(|request| run.db.offer(request));
                (this.execute_some(run, batch, requests, &mut lap), run.now)
            });
            let last_lap = began.0 + nanos - lap.began.0;
            if self.progress.is_some() {
                self.progress_nanos += last_lap;
            } else if self.worker.shared.oversight.is_slow(last_lap) {
                self.blame(batch, requests, lap.first..batch.next, last_lap);
            }
            if batch.next > first
                && let Some(timed) = batch.spec(first + nanos as usize / 8 % (batch.next - first))
            {
                self.worker.stats().commands[timed.id].nanos.add(nanos);
                self.worker.stats().time_batch(batch.next - first, nanos);
                let last = batch.spec(batch.next - 1).unwrap_or(timed);
                self.card.last_command.store(last.id, Relaxed);
            }
            if began.0.wrapping_mul(SCRAMBLE) < u64::MAX / RUNS_PER_CHARGE
                && let Some(key) = batch.some_key(nanos as usize / 8)
            {
                self.worker.shared.store.charge(key, nanos * RUNS_PER_CHARGE);
            }
            if was_holding && !self.progress.as_ref().is_some_and(Progress::holds_back_writers) {
                self.worker.shared.wake_held();
            }
            match halt {
                Err(Halt::Held) => return Some(Pause::Role),
                Err(Halt::Later) => return Some(Pause::Turn),
                _ => is_exclusive = matches!(halt, Err(Halt::NeedsEveryLane)),
            }
        }
        None
    }

    #[inline]
    fn may_go_on(&self, batch: &Batch) -> bool {
        !batch.is_done() && !self.session.quitting && self.suspended.is_none()
    }

    #[inline]
    fn execute_some(
        &mut self,
        run: &mut Run<'_, '_>,
        batch: &mut Batch,
        requests: &Requests,
        lap: &mut Lap,
    ) -> Result<(), Halt> {
        let worker = self.worker.clone();
        let (sampler, hot) = (&worker.sampler, &*worker.shared.hot);
        while self.may_go_on(batch) {
            let from = self.reply.out.len();
            match batch.peek() {
                Some((spec, keys)) if spec.is(self.unattended) => {
                    let request = Request { spec, args: requests.get(batch.next), keys };
                    let dispatched = self.dispatch(run, request, false);
                    self.settle(run, request, dispatched)?;
                }
                _ => self.attend(run, batch, requests, lap)?,
            }
            if sampler.is_due(self.reply.out.len() - from) | hot.is_recalling() {
                self.observe(run, batch, requests, from)?;
            }
            batch.next += 1;
        }
        Ok(())
    }

    /// Decides which commands may take the quick path. It is called under the lane.
    #[inline]
    pub fn choose_path(&mut self) {
        let shared = &*self.worker.shared;
        let is_plain = self.modes.is_none()
            & self.progress.is_none()
            & !shared.oversight.is_on()
            & !shared.scripts.is_busy();
        self.unattended = if is_plain { BRIEF } else { Flags::empty() };
    }
}
