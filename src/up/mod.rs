//! `seawall up`: a whole cluster on this machine, as child processes.

mod children;
mod plan;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
pub use children::{end_with_parent, sweep};
use seawall_sentinel::admin::Status;
use seawall_wire::io::{Os, Platform};
use seawall_wire::topology::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tracing::level_filters::LevelFilter;

use self::children::Children;
use self::plan::Plan;
use crate::cli;
use crate::cluster::Admin;
use crate::process::{print, stop_signal};

/// The start gets this long, and a few failover timeouts more.
const START_LIMIT: Duration = Duration::from_secs(60);
const LOAD_LIMIT: Duration = Duration::from_mins(30);
const POLL_PAUSE: Duration = Duration::from_millis(25);

pub async fn run(flags: cli::Up, log_level: LevelFilter) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let plan = Plan::new(&flags)?;
    plan.check_ports().await?;
    let mut children = Children::new(flags.dir.as_deref(), log_level)?;
    let serving = async {
        let limit = START_LIMIT + 4 * plan.settings.failover_timeout;
        // Loading takes as long as the data is large.
        let limit = if flags.dir.is_some() { LOAD_LIMIT } else { limit };
        let late = |_| anyhow!("the cluster is not ready after {limit:?}; the log above may say why");
        Os.timeout(limit, start(&plan, &mut children)).await.map_err(late)??;
        print(&summary(&plan, &children))?;
        children.keep_running().await
    };
    let outcome = tokio::select! { () = stop => Ok(()), outcome = serving => outcome };
    children.end().await;
    outcome
}

async fn start(plan: &Plan<'_>, children: &mut Children) -> anyhow::Result<()> {
    let admin = Admin::new(plan.sentinel_addresses());
    plan.sentinels(children.dir()).try_for_each(|sentinel| children.start(sentinel))?;
    let all_vote =
        |status: &Status| status.sentinels.iter().filter(|one| one.votes).count() == plan::SENTINELS;
    let status = children.unless_one_dies(admin.wait_for(all_vote)).await?;
    let stored @ Settings { shards, replicas, failover_timeout, is_unsharded } =
        status.topology.context("no topology")?.settings;
    ensure!(
        stored == plan.settings,
        "--dir holds a cluster with --shards {shards} --replicas {replicas} --failover-timeout {}ms{}; \
         give those flags, or another --dir",
        failover_timeout.as_millis(),
        if is_unsharded { " --unsharded" } else { "" }
    );

    plan.nodes(children.dir())
        .into_iter()
        .chain([plan.router()])
        .try_for_each(|child| children.start(child))?;
    let ready = async {
        admin.wait_for(is_whole).await;
        while !proxy_reaches_every_shard(plan).await.unwrap_or(false) {
            Os.sleep(POLL_PAUSE).await;
        }
    };
    children.unless_one_dies(ready).await
}

/// Whether every shard serves with all its replicas eligible, and every node knows it.
fn is_whole(status: &Status) -> bool {
    let Some(topology) = &status.topology else { return false };
    let replicas = usize::from(topology.settings.replicas);
    let informed = status.reports.values().filter(|report| report.topology_version == topology.version);
    !topology.shards.is_empty()
        && informed.count() >= topology.settings.nodes()
        && topology.shards().all(|(id, shard)| status.serves(id) && shard.eligible.len() == replicas)
}

async fn proxy_reaches_every_shard(plan: &Plan<'_>) -> std::io::Result<bool> {
    let mut proxy = Os.connect(plan.local(plan.proxy_port())).await?;
    proxy.write_all(b"DBSIZE\r\n").await?;
    Ok(proxy.read_u8().await? == b':')
}

fn summary(plan: &Plan<'_>, children: &Children) -> String {
    let mut lines = Vec::new();
    for (child, pid) in children.running() {
        lines.push(format!("{}\t{}\tpid {pid}", child.name, plan.local(child.port)));
    }
    lines.push(format!("\nproxy\t{}\tfor any Redis client", plan.local(plan.proxy_port())));
    lines.push(format!("redirect\t{}\tfor cluster clients", plan.local(plan.redirect_port())));
    lines.push(format!("\nTo see the cluster: seawall cluster status --join {}\nready", plan.join()));
    lines.join("\n")
}
