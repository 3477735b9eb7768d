//! Hands out the node's copy of what the sentinels hold, from which a lost group is rebuilt.

use std::io;

use seawall_wire::io::Platform;
use seawall_wire::peer::Link;
use seawall_wire::topology::group::{Replicated, Testimony};
use seawall_wire::topology::scripts::EXCHANGE_LIMIT;

use crate::shared::Shared;

pub async fn give<P: Platform>(shared: &Shared<P>, mut link: Link<P::Stream>) -> io::Result<()> {
    let copy = shared.inspect(|agent| agent.topology().cloned()).map(|topology| {
        let (scripts_version, scripts) = shared.scripts.catalog.lock().contents();
        Replicated { topology, scripts_version, scripts }
    });
    let testimony = Testimony { name: shared.identity.name.clone(), copy };
    link.admit().await?;
    shared.platform.timeout(EXCHANGE_LIMIT, link.send(&testimony)).await?
}
