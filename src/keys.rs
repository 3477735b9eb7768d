//! `seawall keys`: what the primaries know about their keys.

use std::cmp::Reverse;
use std::fmt::Write;

use anyhow::Context;
use seawall_wire::address::Address;
use seawall_wire::hot::LARGE_REPLY_BYTES;
use seawall_wire::resp::parse_int;

use crate::cli::Keys;
use crate::client::{ask, quoted};
use crate::cluster::Admin;
use crate::process::print;

pub async fn run(flags: Keys) -> anyhow::Result<()> {
    let nodes = match flags.node {
        Some(node) => vec![node],
        None => primaries(flags.join).await?,
    };
    let (command, heading, if_none) = match flags.hot {
        true => ("MEMORY HOTKEYS".into(), "READS/S\tWRITES/S\tBYTES/S\tHOLDERS", "no key is hot"),
        false => {
            (format!("MEMORY BIGKEYS COUNT {}", flags.count), "BYTES\tTYPE", "no key takes 16 KiB or more")
        }
    };
    let mut found = Vec::new();
    for node in &nodes {
        let values = ask(node, &command).with_context(|| format!("cannot ask {node} for its keys"))?;
        for row in values.chunks_exact(if flags.hot { 6 } else { 4 }) {
            let (rank, cells) = rank(&row[2..]).with_context(|| format!("{node} gave a malformed list"))?;
            let (database, key) = (row[0].escape_ascii(), quoted(&row[1]));
            found.push((Reverse(rank), format!("{cells}\t{database}\t{node}\t{key}")));
        }
    }
    if found.is_empty() {
        return Ok(print(if_none)?);
    }
    found.sort();
    let mut table = format!("{heading}\tDB\tNODE\tKEY");
    for (_, row) in found.iter().take(flags.count.into()) {
        write!(table, "\n{row}")?;
    }
    Ok(print(&table)?)
}

/// What a row is sorted by, and its first cells, from what follows its database and key.
fn rank(values: &[Vec<u8>]) -> Option<(i64, String)> {
    match values {
        [kind, bytes] => parse_int(bytes).map(|bytes| (bytes, format!("{bytes}\t{}", kind.escape_ascii()))),
        [reads, writes, bytes, holders] => {
            let (reads, writes, bytes) = (parse_int(reads)?, parse_int(writes)?, parse_int(bytes)?);
            let holders = if holders.is_empty() { &b"-"[..] } else { holders }.escape_ascii();
            let load = reads.saturating_add(writes).saturating_add(bytes / LARGE_REPLY_BYTES as i64);
            Some((load, format!("{reads}\t{writes}\t{bytes}\t{holders}")))
        }
        _ => None,
    }
}

async fn primaries(sentinels: Vec<Address>) -> anyhow::Result<Vec<Address>> {
    let topology =
        Admin::new(sentinels).status().await?.topology.context("the cluster has not formed yet")?;
    let primaries = topology.shards.iter().map(|shard| topology.members.get(&shard.primary.name));
    primaries
        .map(|member| Some(member?.address.clone()))
        .collect::<Option<_>>()
        .context("a shard has no primary")
}
