//! `resize` and `drain`. They hand the sentinels a goal, and only watch the work.

use std::sync::Arc;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};
use seawall_sentinel::admin::{self, Request};
use seawall_sentinel::plan::{self, Refusal, Reports};
use seawall_wire::topology::{Move, Topology};
use serde_json::json;

use super::Admin;
use crate::cli::{Drain, Manner, Resize};
use crate::process::print;

pub async fn resize(Resize { shards, replicas, manner }: Resize) -> anyhow::Result<()> {
    let admin = Admin::new(manner.sentinels.join.clone());
    let (before, reports) = survey(&admin).await?;
    let replicas = replicas.unwrap_or(before.settings.replicas);
    plan::check_resize(&before, &reports, shards, replicas)?;
    let moves = plan::moves(&before, shards);
    let total = slot_count(&moves);
    if !manner.dry_run {
        admin.request(Request::Resize { shards, replicas }).await?;
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} slots, {elapsed}")?;
        let bar = ProgressBar::new(total).with_style(style);
        let is_ours = |now: &Topology| (now.settings.shards, now.settings.replicas) == (shards, replicas);
        let is_over = |now: &Topology| {
            bar.set_position(total.saturating_sub(slot_count(&plan::moves(now, shards))));
            !is_ours(now) || plan::is_done(now)
        };
        let after = admin.wait_for(|status| status.topology.as_deref().is_some_and(is_over)).await;
        bar.finish_and_clear();
        ensure!(after.topology.as_deref().is_some_and(is_ours), "a later resize has replaced this one");
    }
    let verb = if manner.dry_run { "would move" } else { "moved" };
    let line = |Move { slots, source, target }: &Move| {
        format!("slots {}-{}: shard {source} to shard {target}\n", slots.start(), slots.end())
    };
    let lines: String = moves.iter().map(line).collect();
    let moves: Vec<_> = moves
        .iter()
        .map(|it| json!({"first": it.slots.start(), "last": it.slots.end(), "from": it.source, "to": it.target}))
        .collect();
    conclude(
        &manner,
        &format!("{lines}{verb} {total} slots: shards {shards}, replicas {replicas}"),
        json!({"shards": shards, "replicas": replicas, "slots": total, "moves": moves}),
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

async fn survey(admin: &Admin) -> anyhow::Result<(Arc<Topology>, Reports)> {
    let status = admin.status().await?;
    ensure!(!status.stale, admin::Error::NoLeader);
    Ok((status.topology.ok_or(Refusal::Unformed)?, status.reports))
}

fn slot_count(moves: &[Move]) -> u64 {
    moves.iter().map(|it| it.slots.len() as u64).sum()
}

pub fn conclude(manner: &Manner, text: &str, mut json: serde_json::Value) -> anyhow::Result<()> {
    json["dry_run"] = manner.dry_run.into();
    Ok(if manner.json { print(&json.to_string()) } else { print(text) }?)
}
