//! The replication thread. As a primary it cuts the lanes into frames and feeds them to replicas;
//! as a replica it receives frames and hands them to the workers.
//!
//! One duty ends before the next begins, on this one thread. So once a replica is promoted it
//! acknowledges nothing more, and all that it has acknowledged gets applied.

mod apply;
mod backlog;
mod export;
mod feed;
mod follow;
mod import;
mod lead;
mod messages;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use apply::{Appliers, Job, apply_jobs};
use backlog::Backlog;
pub use backlog::budget_bytes;
use seawall_wire::io::Platform;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::accept::NewLink;
use crate::failover::Duty;
use crate::shared::Shared;

/// What outlasts a duty.
struct Replicator<P: Platform> {
    shared: Arc<Shared<P>>,
    backlog: RefCell<Backlog>,
    appliers: Appliers,
}

pub async fn run<P: Platform>(
    shared: Arc<Shared<P>>,
    mut new_links: UnboundedReceiver<NewLink<P>>,
    appliers: Appliers,
) {
    let backlog = Backlog::new(budget_bytes(shared.config.maxmemory)).into();
    let replicator = Rc::new(Replicator { shared: shared.clone(), backlog, appliers });
    shared.platform.spawn(show_life(shared.clone()));
    let mut orders = shared.orders.subscribe();
    loop {
        let duty = orders.borrow_and_update().duty.clone();
        let working = async {
            match &duty {
                Duty::Idle => std::future::pending().await,
                Duty::Forget => {
                    replicator.start_empty().await;
                    std::future::pending().await
                }
                Duty::Follow { pairing, primary } => follow::follow(&replicator, *pairing, primary).await,
                Duty::Lead { epoch, is_restart } => {
                    lead::lead(&replicator, *epoch, *is_restart, &mut new_links).await
                }
            }
        };
        tokio::select! { biased; _ = orders.wait_for(|orders| orders.duty != duty) => {}, never = working => match never {} }
        if let Duty::Lead { epoch, .. } = duty {
            lead::step_down(&replicator, epoch);
        }
    }
}

async fn show_life<P: Platform>(shared: Arc<Shared<P>>) {
    loop {
        shared.stats.replication_heartbeat.add(1);
        shared.platform.sleep(shared.timeout()).await;
    }
}
