//! The one way to an origin, which limits what reaches it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use seawall_origin::{Blame, Fault, Origin, Session};
use seawall_wire::topology::binding::Binding;
use tokio::sync::Semaphore;

use super::Engine;
use super::breaker::Breaker;

pub struct Pool {
    origin: Rc<dyn Origin>,
    seats: Semaphore,
    /// The calls that have a seat or wait for one.
    calls: Cell<usize>,
    idle: RefCell<Vec<Box<dyn Session>>>,
    breaker: RefCell<Breaker>,
    /// The origin whose address was read last.
    latest: RefCell<Option<Rc<dyn Origin>>>,
}

impl Engine {
    /// Runs `work` on a session, within the binding's timeout, which includes the wait for one. If an old
    /// session turns out to be dead it runs again, unless `is_repeatable` has become false.
    pub(super) async fn call<T>(
        &self,
        binding: &Binding,
        is_repeatable: &Cell<bool>,
        work: impl AsyncFn(&mut dyn Session) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (pool, name) = (self.pool(&binding.origin)?, &binding.origin);
        let limits = pool.origin.limits();
        let refuse = |cause| {
            self.counters().refused_calls.add(1);
            Fault::down(cause)
        };
        if pool.calls.get() >= limits.concurrency + limits.queue {
            return Err(refuse("too many calls wait for it"));
        }
        let seated_at = Cell::new(None);
        let attempts = async {
            let _seat = pool.seats.acquire().await;
            if !pool.breaker.borrow_mut().admits(self.host.now()) {
                return Err(refuse("it has failed repeatedly, and is left alone for a second"));
            }
            seated_at.set(Some(self.host.now()));
            loop {
                let old = pool.idle.borrow_mut().pop();
                let is_old = old.is_some();
                let mut session = match old {
                    Some(session) => session,
                    None => self.connect(&pool, name).await?,
                };
                let outcome = work(&mut *session).await;
                if !is_down(&outcome) {
                    pool.idle.borrow_mut().push(session);
                } else if is_old && is_repeatable.get() {
                    pool.idle.borrow_mut().clear();
                    continue;
                }
                return outcome;
            }
        };
        pool.calls.update(|calls| calls + 1);
        let began = self.host.now();
        let outcome = self.within(binding.timeout(), attempts).await;
        pool.calls.update(|calls| calls - 1);
        // One that has spent most of its time in the queue says nothing against the database.
        if seated_at.get().is_some_and(|at| !is_down(&outcome) || at.since(began) < binding.timeout() / 2) {
            self.judge(&pool, name, outcome.as_ref().err().filter(|_| is_down(&outcome)));
        }
        outcome
    }

    fn pool(&self, name: &str) -> Result<Rc<Pool>, Fault> {
        if let Some(pool) = self.pools.borrow().get(name) {
            return Ok(pool.clone());
        }
        let origin = self.origins.find(name)?;
        let (seats, latest) = (Semaphore::new(origin.limits().concurrency), Some(origin.clone()).into());
        let (calls, idle, breaker) = Default::default();
        let pool = Rc::new(Pool { origin, seats, calls, idle, breaker, latest });
        Ok(self.pools.borrow_mut().entry(name.into()).or_insert(pool).clone())
    }

    /// After a failure the address is read again, since its file may have a new password.
    async fn connect(&self, pool: &Pool, name: &str) -> Result<Box<dyn Session>, Fault> {
        let latest = pool.latest.borrow().clone();
        let origin = latest.map_or_else(|| self.origins.find(name), Ok)?;
        let outcome = origin.connect().await;
        pool.latest.replace(outcome.is_ok().then_some(origin));
        outcome
    }

    fn judge(&self, pool: &Pool, origin: &str, fault: Option<&Fault>) {
        let was_open = pool.breaker.borrow().is_open();
        pool.breaker.borrow_mut().on_outcome(fault.is_none(), self.host.now());
        match fault {
            _ if was_open == pool.breaker.borrow().is_open() => return,
            Some(fault) => tracing::warn!(origin, %fault, "an origin keeps failing, so its breaker opens"),
            None => tracing::info!(origin, "an origin answers again"),
        }
        self.counters().breaker_trips.add(usize::from(!was_open));
        let open = self.pools.borrow().values().filter(|pool| pool.breaker.borrow().is_open()).count();
        self.counters().open_breakers.set(open);
    }
}

fn is_down<T>(outcome: &Result<T, Fault>) -> bool {
    outcome.as_ref().is_err_and(|fault| fault.blame == Blame::Database)
}
