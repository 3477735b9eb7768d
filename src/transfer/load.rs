//! Sends records, and what an RDB holds, to a [`Target`].

use std::io::{self, BufRead};
use std::sync::atomic::Ordering::Relaxed;

use seawall_rdb::file::{Item, Reader};
use seawall_rdb::record::{Head, Record, Recorder, records};
use seawall_rdb::{Element, Kind};
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::io::{Os, Platform};
use seawall_wire::resp::parse_int;
use seawall_wire::topology::scripts::ScriptId;

use super::target::{Purpose, Target, explain};
use crate::client::{Value, quoted};

pub struct Loader<'j> {
    pub target: Target<'j>,
    pub replaces: bool,
    /// The key of which only some parts have been stored.
    unfinished: Option<(Database, Vec<u8>)>,
    now_ms: i64,
}

impl<'j> Loader<'j> {
    pub fn new(target: Target<'j>, replaces: bool) -> Self {
        Self { target, replaces, unfinished: None, now_ms: now_ms() }
    }

    pub fn records(&mut self, database: Database, bytes: &[u8]) -> anyhow::Result<()> {
        self.target.job.check()?;
        records(bytes).try_for_each(|record| self.record(database, record?))
    }

    /// Leaves no half of a value behind, whatever the outcome.
    pub fn finish<T>(&mut self, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        let ended = self.abandon().and_then(|()| self.target.flush());
        outcome.and_then(|value| ended.map(|()| value))
    }

    pub fn library(&mut self, body: &[u8]) -> anyhow::Result<()> {
        let mut present = self.target.servers.overview.scripts.iter();
        if present.any(|(id, code)| matches!(id, ScriptId::Library(_)) && code.body == body) {
            return Ok(());
        }
        let words: &[&[u8]] = if self.replaces {
            &[b"FUNCTION", b"LOAD", b"REPLACE", body]
        } else {
            &[b"FUNCTION", b"LOAD", body]
        };
        self.code("library", body, words)
    }

    pub fn script(&mut self, body: &[u8]) -> anyhow::Result<()> {
        self.code("script", body, &[b"SCRIPT", b"LOAD", body])
    }

    /// Returns the database in which a primary's commands go on.
    pub fn rdb(&mut self, source: impl BufRead, has_code: bool) -> anyhow::Result<u64> {
        let (job, mut reader, mut recorder) = (self.target.job, Reader::new(source)?, Recorder::default());
        let (mut stream_database, mut shown) = (0, 0);
        self.now_ms = now_ms();
        while let Some(item) = reader.item()? {
            match item {
                Item::Key { kind, deadline } => self.key(&mut reader, &mut recorder, kind, deadline)?,
                Item::Foreign(what) => {
                    job.lose_key(reader.database, &reader.key, format_args!("it is {what}"))
                }
                Item::Library(body) if has_code => self.library(&body)?,
                Item::Aux(name, body) if name == b"lua" => self.script(&body)?,
                Item::Aux(name, number) if name == b"repl-stream-db" => {
                    stream_database = parse_int(&number).unwrap_or(0).max(0) as u64
                }
                Item::Aux(..) | Item::Library(_) => {}
                Item::Omitted(what) => job.tell(format_args!("left out: {what}")),
            }
            if reader.offset() - shown > 1 << 20 {
                job.bar.inc(reader.offset() - shown);
                (shown, self.now_ms) = (reader.offset(), now_ms());
            }
        }
        Ok(stream_database)
    }

    fn key(
        &mut self,
        reader: &mut Reader<impl BufRead>,
        recorder: &mut Recorder,
        kind: Kind,
        deadline: Option<i64>,
    ) -> anyhow::Result<()> {
        let (job, database, now_ms) = (self.target.job, reader.database, self.now_ms);
        if database >= DATABASES as u64 {
            job.lose_key(database, &reader.key, format_args!("Seawall has {DATABASES} databases"));
            return Ok(reader.value(&mut |_: Element<'_>| Ok(())).map(drop)?);
        }
        recorder.begin(&reader.key, Head { kind, deadline, ..Head::default() });
        let mut failure = None;
        let omitted = reader.value(&mut |element: Element<'_>| {
            if !matches!(element, Element::Field(_, _, Some(at)) if at < now_ms) {
                recorder.push(element);
            }
            failure = self.drain(database as Database, recorder).err();
            if failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
        });
        if let Some(what) = failure.map_or(omitted.map_err(Into::into), Err)? {
            job.tell(format_args!("left out of {} in database {database}: {what}", quoted(&reader.key)));
        }
        recorder.end();
        self.drain(database as Database, recorder)
    }

    #[inline]
    fn drain(&mut self, database: Database, recorder: &mut Recorder) -> anyhow::Result<()> {
        if !recorder.out.is_empty() {
            self.records(database, &recorder.out)?;
            recorder.out.clear();
        }
        Ok(())
    }

    /// The parts of a large value go one at a time, so that none is added to a key that refused the first.
    #[inline]
    fn record(
        &mut self,
        database: Database,
        Record { key, body, head, elements }: Record<'_>,
    ) -> anyhow::Result<()> {
        let (job, is_empty) = (self.target.job, elements.0.is_empty() && head.kind != Kind::String);
        if head.continues && self.unfinished.is_none() {
            return Ok(());
        }
        if !head.continues && (is_empty || head.deadline.is_some_and(|at| at < self.now_ms)) {
            job.expired.fetch_add(1, Relaxed);
            return Ok(());
        }
        let words: &[&[u8]] = if self.replaces && !head.continues {
            &[b"BACKUP.LOAD", key, b"REPLACE", body]
        } else {
            &[b"BACKUP.LOAD", key, body]
        };
        if !head.continues && !head.has_more {
            return self.target.push(database, key, Purpose::Load, words);
        }
        if let Value::Error(text) = self.target.call(database, key, words)? {
            job.lose_key(database, key, explain(&text));
            return self.abandon();
        }
        self.unfinished = head.has_more.then(|| (database, key.to_vec()));
        job.keys.fetch_add((!head.has_more).into(), Relaxed);
        Ok(())
    }

    fn abandon(&mut self) -> anyhow::Result<()> {
        let Some((database, key)) = self.unfinished.take() else { return Ok(()) };
        self.target.call(database, &key, &[b"UNLINK", &key]).map(drop)
    }

    fn code(&mut self, kind: &str, body: &[u8], words: &[&[u8]]) -> anyhow::Result<()> {
        if let Value::Error(text) = self.target.call(0, b"", words)? {
            let start = body.split(|byte| *byte == b'\n').next().unwrap_or_default();
            self.target.job.lose(format_args!("the {kind} that starts with {}: {text}", quoted(start)));
        }
        Ok(())
    }
}

fn now_ms() -> i64 {
    Os.unix_time().as_millis() as i64
}

/// Runs an import, and counts it as a loss if the target evicted keys meanwhile.
pub fn watching_evictions(
    mut loader: Loader<'_>,
    work: impl FnOnce(&mut Loader<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let before = loader.target.total("stats", "evicted_keys")?;
    let outcome = work(&mut loader);
    loader.finish(outcome)?;
    if let evicted @ 1.. =
        loader.target.total("stats", "evicted_keys").map_or(0, |now| now.saturating_sub(before))
    {
        loader.target.job.lose(format_args!("{evicted} keys that the target evicted for want of memory"));
    }
    Ok(())
}
