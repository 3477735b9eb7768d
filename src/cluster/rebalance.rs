//! `rebalance`: weighs the slots on the primaries, and hands the sentinels the moves that even them out.

use std::time::Duration;

use anyhow::Context;
use seawall_sentinel::admin::Request;
use seawall_sentinel::{balance, plan};
use seawall_wire::database::PLACES;
use seawall_wire::io::{Os, Platform};
use seawall_wire::resp::parse_int;
use seawall_wire::topology::Topology;

use super::Admin;
use super::reshape::{report, survey, watch};
use crate::cli::{Rebalance, Weight};
use crate::client::ask;

const TRAFFIC_SAMPLE: Duration = Duration::from_secs(2);

/// By hash slot and pseudo-slot.
struct Weights {
    bytes: Vec<u64>,
    cpu: Vec<u64>,
}

pub async fn rebalance(Rebalance { by, manner }: Rebalance) -> anyhow::Result<()> {
    let admin = Admin::new(manner.sentinels.join.clone());
    let (topology, reports) = survey(&admin).await?;
    plan::check_at_rest(&topology)?;
    let (settings, first) = (topology.settings, weigh(&topology)?);
    let moves = match by {
        Weight::Slots => plan::moves(&topology, settings.shards),
        Weight::Memory => balance::moves(&topology, &first.bytes),
        Weight::Traffic => {
            Os.sleep(TRAFFIC_SAMPLE).await;
            let readings = first.cpu.iter().zip(weigh(&topology)?.cpu);
            let spent: Vec<_> = readings.map(|(first, second)| second.saturating_sub(*first)).collect();
            balance::moves(&topology, &spent)
        }
    };
    plan::check_growth(&topology, &reports, &plan::sizes_after(&topology, &first.bytes, &moves))?;
    if !manner.dry_run && !moves.is_empty() {
        admin.request(Request::Rebalance(moves.clone())).await?;
        watch(&admin, settings, &moves).await?;
    }
    report(&manner, &moves, settings.shards, settings.replicas)
}

fn weigh(topology: &Topology) -> anyhow::Result<Weights> {
    let mut weights = Weights { bytes: vec![0; PLACES], cpu: vec![0; PLACES] };
    for (id, shard) in topology.shards() {
        let node = &topology.current(&shard.primary).ok_or(plan::Refusal::Silent(id))?.address;
        let values = ask(node, &format!("CLUSTER SLOT-STATS SLOTSRANGE 0 {}", PLACES - 1));
        let values = values.with_context(|| format!("cannot ask {node} for its slots' statistics"))?;
        let number = |text: &[u8]| parse_int(text).map(|it| it as u64).context("a statistic is not a number");
        for [place, _, _keys, _, bytes, _, cpu] in values.as_chunks().0 {
            let place = number(place)? as usize;
            anyhow::ensure!(place < PLACES, "{node} has an unknown slot, {place}");
            (weights.bytes[place], weights.cpu[place]) = (number(bytes)?, number(cpu)?);
        }
    }
    Ok(weights)
}
