//! `seawall keys`: what the primaries know about their keys.

use std::cmp::Reverse;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, bail};
use seawall_wire::address::Address;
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
    let mut found = Vec::new();
    for node in &nodes {
        let answer =
            Os.timeout(PATIENCE, ask(node, format!("MEMORY BIGKEYS COUNT {}\r\n", flags.count))).await;
        let values = answer
            .map_err(Into::into)
            .flatten()
            .with_context(|| format!("cannot ask {node} for its keys"))?;
        for [database, key, kind, bytes] in values.as_chunks().0 {
            let shown = key[..key.len().min(MAX_SHOWN_KEY_BYTES)].escape_ascii();
            let rest = if key.len() > MAX_SHOWN_KEY_BYTES { "..." } else { "" };
            let row =
                format!("{}\t{}\t{node}\t\"{shown}\"{rest}", kind.escape_ascii(), database.escape_ascii());
            found.push((Reverse(parse_int(bytes).context("a size is not a number")?), row));
        }
    }
    if found.is_empty() {
        return Ok(print("no key takes 16 KiB or more")?);
    }
    found.sort();
    let mut table = String::from("BYTES\tTYPE\tDB\tNODE\tKEY");
    for (Reverse(bytes), row) in found.iter().take(flags.count.into()) {
        write!(table, "\n{bytes}\t{row}")?;
    }
    Ok(print(&table)?)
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
