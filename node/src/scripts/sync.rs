//! Takes the catalog's edits to the sentinels, and fetches what the catalog lacks.
//!
//! It dials only when there is something to do, and never uses the links that carry probes, which
//! a large script would hold up.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_wire::address::Address;
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Link, Purpose};
use seawall_wire::topology::scripts::{EXCHANGE_LIMIT, Inquiry, Update};

use crate::shared::Shared;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub async fn run<P: Platform>(shared: Arc<Shared<P>>) {
    let scripts = &shared.scripts;
    let (mut asked, mut failures) = (0, 0);
    loop {
        let (cluster, me) = shared.inspect(|agent| {
            let me = agent.topology().and_then(|known| known.members.get(&shared.identity.name));
            let me = me.filter(|member| member.boot == shared.identity.boot);
            (agent.topology().map(|known| known.cluster), me.map_or(0, |member| member.incarnation))
        });
        let inquiry = scripts.catalog.lock().inquiry(me, scripts.announced.load(Relaxed));
        let Some(inquiry) = inquiry else {
            scripts.sync_wanted.notified().await;
            continue;
        };
        let sentinels = sentinels(&shared);
        asked %= sentinels.len();
        match ask(&shared, &sentinels[asked], &Hello { cluster, purpose: Purpose::Scripts }, &inquiry).await {
            Ok(Some(update)) if update.version > inquiry.known_version || !inquiry.edits.is_empty() => {
                scripts.catalog.lock().on_update(update);
                failures = 0;
            }
            outcome => {
                tracing::debug!(sentinel = %sentinels[asked], error = ?outcome.err(), "no update of the scripts");
                (asked, failures) = (asked + 1, failures + 1);
            }
        }
        scripts.is_cut_off.store(failures >= sentinels.len(), Relaxed);
        shared.wake_held();
        if failures >= sentinels.len() {
            shared.platform.sleep(RETRY_PAUSE).await;
        }
    }
}

/// Those of the topology, and then the rest of `--join`.
fn sentinels<P: Platform>(shared: &Shared<P>) -> Vec<Address> {
    let known = shared.inspect(|agent| agent.topology().map(|known| known.sentinels.addresses.clone()));
    let known = known.unwrap_or_default();
    known
        .iter()
        .chain(shared.config.join.iter().filter(|address| !known.contains(address)))
        .cloned()
        .collect()
}

async fn ask<P: Platform>(
    shared: &Shared<P>,
    sentinel: &Address,
    hello: &Hello,
    inquiry: &Inquiry,
) -> io::Result<Option<Update>> {
    let exchange = async {
        let mut link = Link::dial(&shared.dialer, sentinel, hello).await?;
        link.send(inquiry).await?;
        link.receive().await
    };
    shared.platform.timeout(EXCHANGE_LIMIT, exchange).await?
}
