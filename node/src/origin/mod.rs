//! The thread that talks to origins: it loads keys, writes rows, and follows the databases' logs.
//!
//! It sees the node through [`Host`] and the databases through [`Origins`].

mod breaker;
mod counters;
mod flush;
mod follow;
mod host;
mod invalidate;
mod load;
mod pool;
mod write;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use counters::Counters;
use host::Host;
use pool::Pool;
use seawall_origin::{Fault, Origins};
use seawall_store::Errand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::topology::binding::Binding;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::accept::ParkedLink;
use crate::shared::Shared;

const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const DRAIN_RECHECK: Duration = Duration::from_millis(10);

struct Engine {
    host: Box<dyn Host>,
    origins: Arc<dyn Origins>,
    pools: RefCell<BTreeMap<String, Rc<Pool>>>,
    /// By the patterns of their rules.
    backlogs: RefCell<BTreeMap<String, Rc<flush::Backlog>>>,
}

pub fn start<P: Platform>(shared: &Arc<Shared<P>>, mut links: UnboundedReceiver<ParkedLink<P>>) {
    let Some(origins) = shared.config.origins.clone() else { return };
    let ((to_run, errands), node) = (unbounded_channel(), shared.clone());
    shared.store.errands.get_or_init(|| Box::new(move |errand| _ = to_run.send(errand)));
    shared.platform.spawn_thread("origins", move || async move {
        let engine = Engine::start(Box::new(node.clone()), origins, errands);
        while let Some(link) = links.recv().await {
            node.platform.spawn(host::serve_follower(node.clone(), engine.clone(), link));
        }
    });
}

/// Ends once nothing is dirty, or there is no use in waiting for that.
pub async fn drain<P: Platform>(shared: &Shared<P>) {
    let (began, failures) = (shared.platform.now(), shared.origins.write_failures.get());
    shared.store.drain();
    while shared.store.dirty_keys() > 0 {
        let Some(lease) = shared.view.borrow().gate.lease().cloned() else { return };
        let is_for_successor =
            !lease.acknowledged.is_empty() && shared.origins.write_failures.get() > failures;
        if is_for_successor || shared.platform.now().since(began) > DRAIN_LIMIT {
            return tracing::warn!(
                keys = shared.store.dirty_keys(),
                "stopping with writes that an origin lacks"
            );
        }
        shared.platform.sleep(DRAIN_RECHECK).await;
    }
}

impl Engine {
    fn start(
        host: Box<dyn Host>,
        origins: Arc<dyn Origins>,
        mut errands: UnboundedReceiver<Errand>,
    ) -> Rc<Self> {
        let engine = Rc::new(Self { host, origins, pools: RefCell::default(), backlogs: RefCell::default() });
        engine.spawn(|it| it.find_dirty_keys());
        engine.spawn(|it| it.keep_followers());
        engine.spawn(|it| it.forget_loaded_files());
        engine.spawn(|engine| async move {
            while let Some(errand) = errands.recv().await {
                match errand {
                    Errand::Fetch(load) => engine.spawn(|it| it.load(load)),
                    Errand::Flush(key, binding) => engine.flush_soon(key, binding),
                    Errand::Commit(commit, waiter) => engine.spawn(|it| it.write_through(commit, waiter)),
                }
            }
        });
        engine
    }

    fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, task: impl FnOnce(Rc<Self>) -> F) {
        self.host.spawn(Box::pin(task(self.clone())));
    }

    fn counters(&self) -> &Counters {
        self.host.counters()
    }

    fn bindings(&self) -> Vec<Arc<Binding>> {
        self.host.store().rules.book().rules().iter().filter_map(|rule| rule.binding.clone()).collect()
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.host.sleep(limit) => Err(Fault::down("timed out")),
        }
    }
}

fn error_reply(binding: &Binding, cause: impl std::fmt::Display) -> CommandError {
    format!("ORIGIN {}: {cause}", binding.origin).into()
}
