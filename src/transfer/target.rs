//! Pipelines commands to the servers that own their keys, in order for each key.
//!
//! Each server works on one batch while the next is filled. A command that is redirected has not
//! run, and is sent again. After a broken link nobody knows what ran, so that ends the import.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use seawall_wire::address::Address;
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::resp::OwnedArgs;

use super::Job;
use super::servers::{Servers, WORK_LIMIT};
use crate::client::{Connection, Value, encode};

const BATCH_BYTES: usize = 128 << 10;
const REDIRECT_PAUSE: Duration = Duration::from_millis(20);

/// What becomes of a command's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It stores a key, which is counted or named.
    Load,
    Change,
    /// It changes a deadline, and so answers 0 only if the key is gone.
    Prolong,
    Answer,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    keys: OwnedArgs,
    /// Where each command ends in `bytes`.
    commands: Vec<(usize, Purpose)>,
}

impl Batch {
    #[inline]
    fn push(&mut self, key: &[u8], purpose: Purpose, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.keys.push(key);
        self.commands.push((self.bytes.len(), purpose));
    }

    fn copy_to(&self, index: usize, other: &mut Self) {
        let (start, (end, purpose)) =
            (index.checked_sub(1).map_or(0, |it| self.commands[it].0), self.commands[index]);
        other.push(self.keys.args().at(index), purpose, |out| out.extend_from_slice(&self.bytes[start..end]));
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.keys.clear();
        self.commands.clear();
    }
}

/// One database of one server. A connection never changes its database, since `SELECT` can be redirected.
#[derive(Default)]
struct Lane {
    connection: Option<Connection>,
    redirected: Batch,
    sent: Batch,
    queued: Batch,
}

pub struct Target<'j> {
    pub servers: Servers,
    pub job: &'j Job,
    lanes: Vec<Lane>,
    answer: Value,
    is_misrouted: bool,
}

impl<'j> Target<'j> {
    pub fn connect(address: &Address, job: &'j Job) -> anyhow::Result<Self> {
        let servers = Servers::find(address)?;
        Ok(Self { lanes: lanes_of(&servers), servers, job, answer: Value::Null, is_misrouted: false })
    }

    #[inline]
    pub fn push(
        &mut self,
        database: Database,
        key: &[u8],
        purpose: Purpose,
        words: &[&[u8]],
    ) -> anyhow::Result<()> {
        let index = self.lane(database, key);
        let queued = &mut self.lanes[index].queued;
        queued.push(key, purpose, |out| encode(words, out));
        if queued.bytes.len() >= BATCH_BYTES {
            self.advance(index)?;
            if self.is_misrouted {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Runs a command after all that came before it.
    pub fn call(&mut self, database: Database, key: &[u8], words: &[&[u8]]) -> anyhow::Result<Value> {
        self.push(database, key, Purpose::Answer, words)?;
        self.flush().map(|()| std::mem::replace(&mut self.answer, Value::Null))
    }

    /// Returns once every command has been answered.
    pub fn flush(&mut self) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            for index in (0..self.lanes.len()).chain(0..self.lanes.len()) {
                self.advance(index)?;
            }
            if !self.is_misrouted {
                return Ok(());
            }
            ensure!(began.elapsed() < WORK_LIMIT, "the cluster has redirected a command for {WORK_LIMIT:?}");
            std::thread::sleep(REDIRECT_PAUSE);
            self.reroute()?;
        }
    }

    /// A connection of its own to each server that has a part of the database.
    pub fn holders(&mut self, database: Database) -> anyhow::Result<Vec<Connection>> {
        self.flush()?;
        let holders =
            self.servers.addresses.iter().enumerate().filter(|(at, _)| self.servers.holds(*at, database));
        holders
            .map(|(_, address)| open(address, database)?.context("a database has just moved; run it again"))
            .collect()
    }

    /// The sum of a field of `INFO` over the servers.
    pub fn total(&self, section: &str, field: &str) -> anyhow::Result<u64> {
        let of = |address| {
            Ok(Connection::open(address, WORK_LIMIT)?
                .info(section, field)?
                .and_then(|it| it.parse().ok())
                .unwrap_or(0u64))
        };
        self.servers.addresses.iter().map(of).sum()
    }

    #[inline]
    fn lane(&self, database: Database, key: &[u8]) -> usize {
        self.servers.owner(database, key) * DATABASES + usize::from(database)
    }

    fn advance(&mut self, index: usize) -> anyhow::Result<()> {
        self.collect(index).and_then(|()| self.send(index)).with_context(|| {
            format!("the import into {} is incomplete", self.servers.addresses[index / DATABASES])
        })
    }

    fn send(&mut self, index: usize) -> anyhow::Result<()> {
        let lane = &mut self.lanes[index];
        if lane.queued.commands.is_empty() || self.is_misrouted {
            return Ok(());
        }
        if lane.connection.is_none() {
            lane.connection =
                open(&self.servers.addresses[index / DATABASES], (index % DATABASES) as Database)?;
        }
        let Some(connection) = &mut lane.connection else {
            self.is_misrouted = true;
            return Ok(());
        };
        std::mem::swap(&mut lane.queued, &mut lane.sent);
        Ok(connection.write(&lane.sent.bytes)?)
    }

    fn collect(&mut self, index: usize) -> anyhow::Result<()> {
        let Lane { connection: Some(connection), redirected, sent, .. } = &mut self.lanes[index] else {
            return Ok(());
        };
        let mut loaded = 0;
        for (at, &(_, purpose)) in sent.commands.iter().enumerate() {
            let lose = |why: &str| self.job.lose_key(index % DATABASES, sent.keys.args().at(at), why);
            match (connection.read()?, purpose) {
                (Value::Error(text), _) if is_redirect(&text) => {
                    sent.copy_to(at, redirected);
                    self.is_misrouted = true;
                }
                (Value::Error(text), _) if text.starts_with("OOM ") => bail!("its memory is full"),
                (reply, Purpose::Answer) => self.answer = reply,
                (Value::Error(text), _) => lose(explain(&text)),
                (Value::Int(0), Purpose::Prolong) => lose("it expired here before its new deadline arrived"),
                _ => loaded += u64::from(purpose == Purpose::Load),
            }
        }
        self.job.keys.fetch_add(loaded, Relaxed);
        sent.clear();
        Ok(())
    }

    fn reroute(&mut self) -> anyhow::Result<()> {
        let found = self.servers.addresses.iter().map(Servers::find).filter_map(Result::ok);
        let newest = found.max_by_key(|it| it.overview.topology.as_ref().map(|topology| topology.version));
        self.servers = newest.context("no node of the cluster answers, so the import is incomplete")?;
        let old = take(&mut self.lanes);
        (self.lanes, self.is_misrouted) = (lanes_of(&self.servers), false);
        for (index, lane) in old.iter().enumerate() {
            for batch in [&lane.redirected, &lane.queued] {
                for (at, key) in batch.keys.args().iter().enumerate() {
                    let to = self.lane((index % DATABASES) as Database, key);
                    batch.copy_to(at, &mut self.lanes[to].queued);
                }
            }
        }
        Ok(())
    }
}

pub fn explain(error: &str) -> &str {
    if error.starts_with("BUSYKEY ") {
        "the target has that key already; --replace overwrites it"
    } else {
        error
    }
}

fn lanes_of(servers: &Servers) -> Vec<Lane> {
    std::iter::repeat_with(Lane::default).take(servers.addresses.len() * DATABASES).collect()
}

fn is_redirect(error: &str) -> bool {
    ["MOVED ", "ASK ", "READONLY "].iter().any(|code| error.starts_with(code))
}

/// `None` if the database is elsewhere.
pub fn open(address: &Address, database: Database) -> anyhow::Result<Option<Connection>> {
    let mut connection = Connection::open(address, WORK_LIMIT)?;
    match connection.call(&[b"SELECT", database.to_string().as_bytes()])? {
        Value::Error(text) if is_redirect(&text) => Ok(None),
        reply => reply.checked().map(|_| Some(connection)),
    }
}
