//! `resize` and `drain`. They hand the sentinels a goal, and only watch the work.

use std::sync::Arc;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};
use seawall_sentinel::admin::{self, Request};
use seawall_sentinel::plan::{self, Refusal, Reports};
use seawall_wire::database::database_at;
use seawall_wire::topology::{Move, Settings, Topology};
use serde_json::json;

use super::Admin;
use crate::cli::{Drain, Manner, Resize};
use crate::process::print;

pub async fn resize(Resize { shards, replicas, manner }: Resize) -> anyhow::Result<()> {
    let admin = Admin::new(manner.sentinels.join.clone());
    let (before, reports) = survey(&admin).await?;
    let replicas = replicas.unwrap_or(before.settings.replicas);
    plan::check_resize(&before, &reports, shards, replicas)?;
    let moves = plan::for_resize(&before, shards);
    if !manner.dry_run {
        admin.request(Request::Resize { shards, replicas }).await?;
        watch(&admin, Settings { shards, replicas, ..before.settings }, &moves).await?;
    }
    report(&manner, &moves, shards, replicas)
}

/// Waits until the cluster has the shape in `settings`, with nothing left to move.
pub async fn watch(admin: &Admin, settings: Settings, moves: &[Move]) -> anyhow::Result<()> {
    let total = plan::place_count(moves);
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} slots and databases, {elapsed}")?;
    let bar = ProgressBar::new(total).with_style(style);
    let is_over = |now: &Topology| {
        bar.set_position(total.saturating_sub(plan::place_count(&now.moves)));
        now.settings != settings || plan::is_done(now)
    };
    let after = admin.wait_for(|status| status.topology.as_deref().is_some_and(is_over)).await;
    bar.finish_and_clear();
    ensure!(
        after.topology.is_some_and(|now| now.settings == settings),
        "a later resize has replaced this one"
    );
    Ok(())
}

pub fn report(manner: &Manner, moves: &[Move], shards: u16, replicas: u16) -> anyhow::Result<()> {
    let line = |it: &Move| format!("{}: shard {} to shard {}\n", it.cargo(), it.source, it.target);
    let lines: String = moves.iter().map(line).collect();
    let (mut total, mut ranges, mut databases) = (0, Vec::new(), Vec::new());
    for Move { slots, source, target } in moves {
        if database_at(*slots.start()).is_none() {
            total += slots.len();
            ranges.push(json!({"first": slots.start(), "last": slots.end(), "from": source, "to": target}));
        }
        let moved = slots.clone().filter_map(database_at);
        databases.extend(moved.map(|database| json!({"database": database, "from": source, "to": target})));
    }
    let verb = if manner.dry_run { "would move" } else { "moved" };
    conclude(
        manner,
        &format!("{lines}{verb} {total} slots: shards {shards}, replicas {replicas}"),
        json!({"shards": shards, "replicas": replicas, "slots": total, "moves": ranges, "databases": databases}),
    )
}

pub async fn drain(Drain { node, manner }: Drain) -> anyhow::Result<()> {
    let admin = Admin::new(manner.sentinels.join.clone());
    let (before, reports) = survey(&admin).await?;
    plan::check_drain(&before, &reports, &node)?;
    let shard = before.members[&node].shard;
    if !manner.dry_run {
        admin.request(Request::Drain(node.clone())).await?;
        let spinner = ProgressBar::new_spinner().with_message("a spare is copying the shard");
        let has_left = |now: &Topology| {
            spinner.tick();
            now.members.get(&node).is_none_or(|member| member.shard.is_none())
        };
        admin.wait_for(|status| status.topology.as_deref().is_some_and(has_left)).await;
        spinner.finish_and_clear();
    }
    let text = match shard {
        Some(shard) if manner.dry_run => format!("a spare would replace {node} in shard {shard}"),
        _ => format!("{node} is in no shard, and can be stopped"),
    };
    conclude(&manner, &text, json!({"node": node.as_str(), "shard": shard}))
}

pub async fn survey(admin: &Admin) -> anyhow::Result<(Arc<Topology>, Reports)> {
    let status = admin.status().await?;
    ensure!(!status.stale, admin::Error::NoLeader);
    Ok((status.topology.ok_or(Refusal::Unformed)?, status.reports))
}

pub fn conclude(manner: &Manner, text: &str, mut json: serde_json::Value) -> anyhow::Result<()> {
    json["dry_run"] = manner.dry_run.into();
    Ok(if manner.json { print(&json.to_string()) } else { print(text) }?)
}
