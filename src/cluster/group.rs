//! Changes to the sentinel group, and rebuilding it.

use std::time::Duration;

use anyhow::{bail, ensure};
use seawall_sentinel::admin::{self, Regroup, Request, Response, Status, rebuild};
use seawall_wire::address::{Address, Name};
use seawall_wire::io::{Os, Platform};
use serde_json::json;

use super::Admin;
use super::reshape::conclude;
use crate::cli::{Manner, Rebuild};

/// How long the outcome is waited for. The sentinels go on after that.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn regroup(add: Option<Address>, remove: Option<Name>, manner: Manner) -> anyhow::Result<()> {
    let mut admin = Admin::new(manner.sentinels.join.clone());
    let mut status = admin.status().await?;
    let request = Regroup { add: add.clone(), remove, dry_run: manner.dry_run };
    let Response::Regrouping { added, removed } = admin.request(Request::Regroup(request)).await? else {
        bail!("a sentinel gave the answer to another request");
    };
    if !manner.dry_run {
        // All of `--join` may be about to leave.
        admin.sentinels.extend(
            status.sentinels.iter().filter(|it| it.reachable).map(|it| it.address.clone()).chain(add),
        );
        let is_done = |status: &Status| {
            let seat = |id| status.sentinels.iter().find(|it| it.id == id);
            added.iter().all(|(id, _)| seat(*id).is_some_and(|it| it.votes))
                && removed.iter().all(|(id, _)| seat(*id).is_none())
        };
        let Ok(after) = Os.timeout(PATIENCE, admin.wait_for(is_done)).await else {
            bail!(
                "the request was accepted, but is not done after {PATIENCE:?}; see `seawall cluster status`"
            );
        };
        status = after;
    }
    let [added, removed] = [added, removed].map(|it| it.map(|(_, name)| name));
    let verbs = if manner.dry_run { ["would add", "would remove"] } else { ["added", "removed"] };
    let lines = verbs
        .iter()
        .zip([&added, &removed])
        .filter_map(|(verb, name)| Some(format!("{verb} {}\n", name.as_ref()?)));
    let addresses: Vec<_> = status.sentinels.iter().map(|it| it.address.to_string()).collect();
    conclude(
        &manner,
        &format!(
            "{}the sentinels, for --join and --peers, are {}",
            lines.collect::<String>(),
            addresses.join(",")
        ),
        json!({"added": added, "removed": removed, "sentinels": addresses}),
    )
}

pub async fn rebuild(Rebuild { from, without, manner }: Rebuild) -> anyhow::Result<()> {
    let admin = Admin::new(manner.sentinels.join.clone());
    let status = admin.status().await?;
    status.topology.as_deref().map(rebuild::check_vacant).transpose()?;
    ensure!(!status.stale, admin::Error::NoLeader);
    let rebuild::Gathered { copy, answered } = rebuild::gather(&admin.dialer, &from, &without).await?;
    let (topology, scripts) = (copy.topology.clone(), copy.scripts.len());
    if !manner.dry_run {
        admin.request(Request::Restore(copy)).await?;
        let all_report = |status: &Status| answered.iter().all(|name| status.reports.contains_key(name));
        ensure!(
            Os.timeout(PATIENCE, admin.wait_for(all_report)).await.is_ok(),
            "the sentinels have the cluster, but not all its nodes have found them; \
             add a sentinel at an address that the lost group had"
        );
    }
    let (cluster, shards, nodes) = (topology.cluster.to_string(), topology.shards.len(), answered.len());
    let verb = if manner.dry_run { "would take" } else { "took" };
    conclude(
        &manner,
        &format!(
            "the sentinels {verb} over cluster {cluster}: shards {shards}, nodes {nodes}, scripts {scripts}"
        ),
        json!({"cluster": cluster, "shards": shards, "nodes": answered, "scripts": scripts}),
    )
}
