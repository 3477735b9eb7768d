//! Applies the commands that a primary sends its replicas to a target of any shape.

use std::ops::Range;

use anyhow::{Context, bail, ensure};
use seawall_wire::command;
use seawall_wire::database::{DATABASES, Database, parse_database};
use seawall_wire::resp::{OwnedArgs, parse_int};
use seawall_wire::slot::key_slot;

use super::load::Loader;
use super::source::Shard;
use super::target::{Purpose, Target};
use crate::client::Value;

/// `HSETEX`, which Redis 8 also sends for `HINCRBYFLOAT`. Its first argument is a deadline, 0 or `keep`.
const SET_FIELDS: &[u8] = b"for i = 2, #ARGV, 2 do
  local at = tonumber(ARGV[1]) or redis.call('HPEXPIRETIME', KEYS[1], 'FIELDS', 1, ARGV[i])[1]
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  if at > 0 then redis.call('HPEXPIREAT', KEYS[1], string.format('%.0f', at), 'FIELDS', 1, ARGV[i]) end
end";

pub fn apply(
    loader: &mut Loader<'_>,
    shard: &Shard,
    selected: &mut u64,
    words: &[&[u8]],
) -> anyhow::Result<()> {
    let Some((name, rest)) = words.split_first() else { return Ok(()) };
    let (name, job) = (String::from_utf8_lossy(name).to_lowercase(), loader.target.job);
    let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
    let (target, database) = (&mut loader.target, *selected as Database);
    match (&name[..], rest) {
        ("ping" | "replconf" | "multi" | "exec" | "publish" | "spublish", _) => {}
        ("select", [number]) => *selected = parse_int(number).context("it sent a malformed SELECT")? as u64,
        ("restore-asking" | "cluster" | "trimslots" | "sflush", _) => {
            bail!("its slots are being moved; start again once they rest")
        }
        ("flushall", _) => clear(target, shard, 0..DATABASES as Database)?,
        ("function", [verb, .., body]) if is(verb, "load") => {
            target.servers.overview.scripts.clear();
            loader.library(body)?;
        }
        ("function" | "script" | "swapdb", _) => {
            target.flush()?;
            target.servers.overview.scripts.clear();
            match target.call(0, b"", words)? {
                Value::Error(text) if !text.contains("Library not found") => {
                    job.lose(format_args!("{name}: {text}"))
                }
                _ => {}
            }
        }
        (_, rest) if *selected >= DATABASES as u64 => job.lose_key(
            selected,
            rest.first().unwrap_or(&&[][..]),
            format_args!("Seawall has {DATABASES} databases"),
        ),
        ("flushdb", _) => clear(target, shard, database..database + 1)?,
        ("del" | "unlink", keys) => {
            keys.iter().try_for_each(|key| change(target, database, &[b"UNLINK", key]))?
        }
        ("mset" | "msetnx", pairs) => pairs
            .as_chunks()
            .0
            .iter()
            .try_for_each(|[key, value]| change(target, database, &[b"SET", key, value]))?,
        ("pexpireat" | "persist", [key, ..]) => target.push(database, key, Purpose::Prolong, words)?,
        ("smove", [from, to, member]) => {
            change(target, database, &[b"SREM", from, member])?;
            change(target, database, &[b"SADD", to, member])?;
        }
        ("lmove" | "rpoplpush", [from, to, ends @ ..]) if from != to => {
            let pop = if ends.first().is_some_and(|end| is(end, "left")) { b"LPOP" } else { b"RPOP" };
            let push = if ends.get(1).is_some_and(|end| is(end, "right")) { b"RPUSH" } else { b"LPUSH" };
            match target.call(database, from, &[pop, from])? {
                Value::Text(element) => change(target, database, &[push, to, &element])?,
                _ => job.lose_key(database, to, "the list that it took an element from is missing"),
            }
        }
        ("hsetex", [key, options @ ..]) => {
            let at = options.iter().position(|it| is(it, "fields")).context("it sent a malformed HSETEX")?;
            let given =
                options[..at].windows(2).find(|pair| is(pair[0], "pxat")).map_or(&b"0"[..], |pair| pair[1]);
            let deadline = if options[..at].iter().any(|it| is(it, "keepttl")) { b"keep" } else { given };
            let head: &[&[u8]] = &[b"EVAL", SET_FIELDS, b"1", key, deadline];
            target.push(
                database,
                key,
                Purpose::Change,
                &[head, options.get(at + 2..).unwrap_or_default()].concat(),
            )?;
        }
        ("move", [key, to]) if let Ok(to) = parse_database(to) => {
            target.flush()?;
            carry(target, (database, key), (to, key))?;
            change(target, database, &[b"UNLINK", key])?;
        }
        ("copy", [from, to, options @ ..]) => {
            let other = options.windows(2).find(|pair| is(pair[0], "db")).map(|pair| parse_database(pair[1]));
            match other.unwrap_or(Ok(database)) {
                Ok(other) => target.flush().and_then(|()| carry(target, (database, from), (other, to)))?,
                Err(_) => job.lose_key(database, to, format_args!("Seawall has {DATABASES} databases")),
            }
        }
        _ => keyed(target, shard, database, words)?,
    }
    Ok(())
}

/// Removes a shard's keys.
pub fn clear(target: &mut Target<'_>, shard: &Shard, databases: Range<Database>) -> anyhow::Result<()> {
    for database in databases {
        for mut holder in target.holders(database)? {
            if shard.slots.is_empty() {
                holder.call(&[b"FLUSHDB"])?.checked()?;
                continue;
            }
            let mut cursor = b"0".to_vec();
            loop {
                let page = holder.call(&[b"SCAN", &cursor, b"COUNT", b"1000"])?.checked()?.leaves();
                let (next, keys) = page.split_first().context("the target gave a malformed page")?;
                keys.iter()
                    .filter(|key| shard.has(key))
                    .try_for_each(|key| change(target, database, &[b"UNLINK", key]))?;
                cursor.clone_from(next);
                if cursor == b"0" {
                    break;
                }
            }
        }
    }
    target.flush()
}

fn change(target: &mut Target<'_>, database: Database, words: &[&[u8]]) -> anyhow::Result<()> {
    target.push(database, words[1], Purpose::Change, words)
}

fn keyed(target: &mut Target<'_>, shard: &Shard, database: Database, words: &[&[u8]]) -> anyhow::Result<()> {
    let (request, mut places) = (OwnedArgs::from_iter(words), Vec::new());
    command::resolve(request.args())
        .iter()
        .for_each(|spec| spec.for_each_key(request.args(), |at| places.push(at)));
    // The target refuses what it does not know, and that names the likely key.
    let first = *words.get(places.first().copied().unwrap_or(1)).unwrap_or(&&[][..]);
    ensure!(places.is_empty() || shard.has(first), "its slots have moved; start again once they rest");
    if !target.servers.is_sharded(database) || places.iter().all(|at| key_slot(words[*at]) == key_slot(first))
    {
        return target.push(database, first, Purpose::Change, words);
    }
    // Its keys lie in several slots, so it runs on copies that share one.
    let stand_in = |at: &usize| [b"{seawall-import}", words[*at]].concat();
    let (stand_ins, mut renamed) = (Vec::from_iter(places.iter().map(stand_in)), words.to_vec());
    let mut copies = Vec::new();
    for (at, stand_in) in places.iter().zip(&stand_ins) {
        carry(target, (database, words[*at]), (database, stand_in))?;
        renamed[*at] = stand_in;
        copies.push((words[*at], stand_in));
    }
    if let Value::Error(text) = target.call(database, &stand_ins[0], &renamed)? {
        target.job.lose_key(database, first, text);
    }
    copies.iter().try_for_each(|(key, stand_in)| carry(target, (database, stand_in), (database, key)))?;
    stand_ins.iter().try_for_each(|stand_in| change(target, database, &[b"UNLINK", stand_in]))
}

/// Makes one key of the target what another is, or absent.
fn carry(
    target: &mut Target<'_>,
    from: (Database, &[u8]),
    (database, key): (Database, &[u8]),
) -> anyhow::Result<()> {
    let parts = target.call(from.0, from.1, &[b"BACKUP.READ", from.1])?.checked()?.leaves();
    change(target, database, &[b"UNLINK", key])?;
    for record in parts.iter().flat_map(|part| seawall_rdb::record::records(part)) {
        change(target, database, &[b"BACKUP.LOAD", key, record?.body])?;
    }
    Ok(())
}
