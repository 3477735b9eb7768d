//! Two primaries, each with one replica. Only the primary's CPU is counted.

use anyhow::Context;

use crate::Options;
use crate::servers::{Cluster, Contender, Cores, await_replica, peer};

pub fn primaries(options: &Options) -> anyhow::Result<Vec<Contender>> {
    // The replica shares a core with the load. Valkey would drop it for lagging, and pay for a full sync.
    let valkey = peer(&options.valkey, "--client-output-buffer-limit replica 0 0 0", Cores::Measured)?;
    let replica = peer(&options.valkey, &format!("--replicaof 127.0.0.1 {}", valkey.port), Cores::Other)?;

    let mut cluster = Cluster::start(options, 1, 1, "", Cores::Other)?;
    let primary =
        cluster.nodes.iter().position(|node| node.call("SET settled 1").is_ok_and(|reply| reply == "+OK"));
    let primary = cluster.nodes.remove(primary.context("no node takes writes")?);
    Cores::Measured.pin(primary.pid())?;

    let contenders = [
        Contender::new("valkey", valkey, vec![replica]),
        Contender::new("seawall", primary, cluster.into_processes()),
    ];
    contenders.iter().try_for_each(|contender| await_replica(&contender.measured, "settled"))?;
    Ok(contenders.map(|contender| Contender { has_replica: true, ..contender }).into())
}
