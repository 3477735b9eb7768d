//! The two ends of a lease link. The replica dials; the primary asks and the replica promises.

use std::io;
use std::sync::Arc;

use seawall_wire::io::Platform;
use seawall_wire::peer::{Link, Pairing, Purpose};

use crate::accept::NewLink;
use crate::failover::Duty;
use crate::shared::Shared;
use crate::uplink;

/// The primary's end.
pub async fn keep_asking<P: Platform>(shared: Arc<Shared<P>>, new: NewLink<P>) {
    let pairing = new.pairing;
    let Ok(Link { mut reader, mut writer }) = new.link.open(&shared.platform) else { return };
    let asking = async {
        let mut due = shared.ask_now.subscribe();
        while shared.inspect(|agent| agent.leads(pairing)) {
            if let Some(ask) = shared.inspect(|agent| agent.ask(shared.platform.now(), pairing)) {
                writer.send(&ask).await.ok()?;
            }
            due.changed().await.ok()?;
        }
        Some(())
    };
    let listening = async {
        while let Ok(promise) = reader.receive().await {
            shared.step(|agent, now| agent.on_promise(now, pairing, promise));
        }
    };
    tokio::select! { _ = asking => {}, () = listening => {} }
}

/// The replica's end, for whichever primary the node follows.
pub async fn keep_promising<P: Platform>(shared: Arc<Shared<P>>) {
    let mut orders = shared.orders.subscribe();
    loop {
        let duty = orders.borrow_and_update().duty.clone();
        let promising = async {
            let Duty::Follow { pairing, primary } = &duty else { return std::future::pending().await };
            uplink::keep(&shared, primary, Purpose::Lease(*pairing), async |link| {
                promise(&shared, link, *pairing).await
            })
            .await
        };
        tokio::select! { _ = orders.wait_for(|orders| orders.duty != duty) => {}, never = promising => never }
    }
}

async fn promise<P: Platform>(
    shared: &Shared<P>,
    mut link: Link<P::Stream>,
    pairing: Pairing,
) -> io::Result<!> {
    let timeout = shared.timeout();
    loop {
        let exchange = async {
            let ask = link.receive().await?;
            match shared.step(|agent, now| agent.on_ask(now, pairing, ask)) {
                Some(promise) => link.send(&promise).await,
                None => Ok(()),
            }
        };
        shared.platform.timeout(timeout, exchange).await??;
    }
}
