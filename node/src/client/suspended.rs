//! A command that has not finished: a long reply that goes out in steps, or a blocked command.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use seawall_store::{Steps, Suspension, Waiter, Wake};
use seawall_wire::command::Flags;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::time::Mono;
use tokio::sync::watch;

use super::connection::Connection;
use super::route::Route;
use super::run::{Halt, Run};
use super::script::{Paused, Registering};
use super::{HOLD_RECHECK, Pause};
use crate::failover::Need;
use crate::roster::Blocking;

pub enum Suspended {
    Steps(Steps),
    Blocked(Blocked),
    Script(Paused),
    Registering(Registering),
    /// `SAVE`, with the number of its request.
    Saving(u64),
}

pub struct Blocked {
    waiter: Arc<Waiter>,
    deadline: Mono,
    /// A new map may give its keys to another node.
    maps: watch::Receiver<()>,
}

/// How a blocked command stands, unless it has been served.
enum Standing {
    WaitsUntil(Mono),
    TimedOut,
    Refused(CommandError),
}

impl<P: Platform> Connection<P> {
    #[cold]
    pub fn suspend(&mut self, suspension: Suspension, now: Mono) -> Result<(), Halt> {
        if matches!(suspension, Suspension::Blocked(..)) {
            *self.card.blocking.lock() = Blocking::Waiting;
        }
        self.suspended = Some(Box::new(match suspension {
            Suspension::Steps(steps) => Suspended::Steps(steps),
            Suspension::Blocked(waiter, timeout) => Suspended::Blocked(Blocked {
                waiter,
                deadline: timeout.map_or(Mono::NEVER, |timeout| now + timeout),
                maps: self.worker.shared.new_map.subscribe(),
            }),
            Suspension::Again(progress) => {
                self.progress = Some(progress);
                return Err(Halt::Later);
            }
        }));
        Ok(())
    }

    /// Goes on with the suspended command. Returns `None` once there is none.
    #[inline]
    pub(super) fn resume(&mut self) -> Option<Pause> {
        self.suspended.as_ref()?;
        let (mut suspended, from, mut nanos) = (self.suspended.take()?, self.reply.out.len(), 0);
        let pause = match &mut *suspended {
            Suspended::Steps(_) if self.is_backed_up() => Some(Pause::Output),
            Suspended::Steps(steps) => {
                let step = |this: &mut Self, run: &mut Run<'_, '_>| {
                    run.touch(this.reply.out.len(), Flags::READONLY);
                    steps(&mut run.db, &mut this.reply)
                };
                let has_more;
                (has_more, nanos) = self.run(false, step);
                has_more.then_some(Pause::Turn)
            }
            Suspended::Script(paused) => {
                let pause;
                (pause, nanos) = self.resume_script(paused);
                pause
            }
            Suspended::Saving(request) => self.resume_saving(*request),
            Suspended::Registering(registering) => self.resume_registering(registering),
            Suspended::Blocked(blocked) => self.look_again(blocked).map(Pause::Blocked),
        };
        match pause {
            Some(_) => self.suspended = Some(suspended),
            None => *self.card.blocking.lock() = Blocking::No,
        }
        self.attend_resumed(from, nanos);
        self.await_all_recalls(from);
        pause
    }

    /// Whether a command has read keys and has yet to finish its reply.
    pub(super) fn is_replying(&self) -> bool {
        matches!(self.suspended.as_deref(), Some(Suspended::Steps(_) | Suspended::Script(_)))
    }

    /// Ends when a blocked command should look again.
    pub fn woken(&self) -> impl Future<Output = ()> + use<P> {
        let blocked = match self.suspended.as_deref() {
            Some(Suspended::Blocked(blocked)) => {
                Some((blocked.waiter.clone(), blocked.maps.clone(), self.card.clone()))
            }
            _ => None,
        };
        async move {
            let Some((waiter, mut maps, card)) = blocked else { return std::future::pending().await };
            // `CLIENT UNBLOCK` wakes the task through its card.
            let woken = poll_fn(|cx| {
                if *card.blocking.lock() == Blocking::Waiting {
                    waiter.poll_woken(cx)
                } else {
                    Poll::Ready(())
                }
            });
            tokio::select! { biased; () = woken => {}, _ = maps.changed() => {} }
        }
    }

    /// For a connection that is about to close.
    pub fn abandon_suspended(&mut self) {
        if let Some(progress) = self.progress.take() {
            self.worker.shared.store.open(self.worker.index).abandon(progress);
        }
        if matches!(self.suspended.as_deref(), Some(Suspended::Script(_))) {
            self.end_slow_script();
        }
        if let Some(Suspended::Blocked(blocked)) = self.suspended.take().as_deref() {
            self.worker.shared.store.open(self.worker.index).unblock(&blocked.waiter);
        }
    }

    /// Replies if it can. Otherwise returns when to look again.
    fn look_again(&mut self, blocked: &mut Blocked) -> Option<Mono> {
        let mut wake = blocked.waiter.take_wake();
        loop {
            if let Some(Wake::Served(mut reply, epoch)) = wake {
                let (from, now) = (self.reply.out.len(), self.worker.shared.platform.now());
                self.reply.out.append(&mut reply);
                let wrote = blocked.waiter.is_write();
                epoch.inspect(|&(epoch, frame)| self.gate_replies(Need { epoch, wrote, frame }, from, now));
                return None;
            }
            blocked.maps.mark_unchanged();
            let (standing, _) = self.run(false, |this, run| {
                let asked = *this.card.blocking.lock();
                let flags = if blocked.waiter.is_write() { Flags::WRITE } else { Flags::READONLY };
                blocked.retry(
                    run,
                    this.route(run, flags, blocked.waiter.keys()),
                    asked,
                    this.worker.shared.scripts.is_busy(),
                )
            });
            wake = blocked.waiter.take_wake();
            match (&wake, standing) {
                (Some(Wake::Served(..)), _) | (Some(Wake::Retry), Standing::WaitsUntil(_)) => continue,
                (None, Standing::WaitsUntil(time)) => return Some(time),
                (_, Standing::TimedOut) => blocked.waiter.give_up(&mut self.reply),
                (_, Standing::Refused(error)) => self.reply.error(&error),
            }
            return None;
        }
    }
}

impl Blocked {
    fn retry(&self, run: &mut Run<'_, '_>, route: Route, asked: Blocking, is_busy: bool) -> Standing {
        let standing = match route {
            _ if self.waiter.is_committing() && asked == Blocking::Waiting && run.now < self.deadline => {
                return Standing::WaitsUntil(self.deadline);
            }
            _ if self.waiter.is_committing() => Standing::TimedOut,
            Route::Refuse(error) => Standing::Refused(error),
            _ if asked == Blocking::Fail => Standing::Refused(CommandError::UNBLOCKED),
            _ if asked == Blocking::TimeOut => Standing::TimedOut,
            route => {
                // It tries once more at its deadline, since a lease may have ended just before.
                let may_run = matches!(route, Route::Run) && !is_busy;
                let pause = if may_run { run.db.retry(&self.waiter) } else { Some(HOLD_RECHECK) };
                if run.now < self.deadline {
                    return Standing::WaitsUntil(
                        pause.map_or(self.deadline, |it| self.deadline.min(run.now + it)),
                    );
                }
                Standing::TimedOut
            }
        };
        run.db.unblock(&self.waiter);
        standing
    }
}
