//! `seawall keys`: what the primaries know about their keys.

use std::cmp::Reverse;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, bail};
use seawall_wire::address::Address;
use seawall_wire::hot::LARGE_REPLY_BYTES;
use seawall_wire::io::{Dialer, Os, Platform};
use seawall_wire::resp::{ReplyScanner, first_line, parse_int};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::cli::Keys;
use crate::cluster::Admin;
use crate::process::print;

pub const PATIENCE: Duration = Duration::from_secs(5);
const MAX_SHOWN_KEY_BYTES: usize = 200;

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
        let values = (Os.timeout(PATIENCE, ask(node, format!("{command}\r\n"))).await)
            .map_err(Into::into)
            .flatten()
            .with_context(|| format!("cannot ask {node} for its keys"))?;
        for row in values.chunks_exact(if flags.hot { 6 } else { 4 }) {
            let (rank, cells) = rank(&row[2..]).with_context(|| format!("{node} gave a malformed list"))?;
            let (database, key) = (row[0].escape_ascii(), &row[1]);
            let shown = key[..key.len().min(MAX_SHOWN_KEY_BYTES)].escape_ascii();
            let rest = if key.len() > MAX_SHOWN_KEY_BYTES { "..." } else { "" };
            found.push((Reverse(rank), format!("{cells}\t{database}\t{node}\t\"{shown}\"{rest}")));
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

/// The strings and numbers in the reply to one command.
pub async fn ask(node: &Address, command: String) -> anyhow::Result<Vec<Vec<u8>>> {
    let mut stream = Dialer::new(Os).connect(node).await?;
    stream.write_all(command.as_bytes()).await?;
    let (mut reply, mut scanner) = (Vec::new(), ReplyScanner::default());
    while scanner.scan(&reply)?.is_none() {
        anyhow::ensure!(stream.read_buf(&mut reply).await? > 0, "it closed the connection");
    }
    let (mut rest, mut values) = (&reply[..], Vec::new());
    while let Some((kind, text, after)) = first_line(rest) {
        rest = after;
        match (kind, parse_int(text)) {
            (b'-', _) => bail!("it answered {}", text.escape_ascii()),
            (b'$', Some(len @ 0..)) => {
                values.extend(rest.split_off(..len as usize + 2).map(|bulk| bulk[..len as usize].to_vec()))
            }
            (b'*', _) => {}
            _ => values.push(text.to_vec()),
        }
    }
    Ok(values)
}
