//! A sentinel's one file: its identity, vote, log and snapshot, in redb.
//!
//! The file is read once, at the start. From then on a thread of its own writes it, in the order
//! asked, so a slow sync delays commits but never probes or heartbeats.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;
use std::{fmt, io};

use redb::{BackendError, Database, ReadableTable, StorageBackend, TableDefinition};
use seawall_wire::address::Name;
use seawall_wire::io::{File, Platform};
use seawall_wire::peer::codec;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::state::State;
use super::{Entry, LogId, SentinelId, Vote};

pub const FILE_NAME: &str = "sentinel.redb";

/// Rises when anything that is stored changes its encoding.
const FORMAT: u32 = 1;
const CACHE_BYTES: usize = 256 << 10;
const MAX_QUEUED_WRITES: usize = 256;

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");

/// The rows of [`VALUES`].
mod key {
    pub const FORMAT: &str = "format";
    pub const IDENTITY: &str = "identity";
    pub const VOTE: &str = "vote";
    pub const COMMITTED: &str = "committed";
    pub const PURGED: &str = "purged";
    pub const SNAPSHOT: &str = "snapshot";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: SentinelId,
    pub name: Name,
}

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
    pub entries: BTreeMap<u64, Entry>,
}

pub struct Contents {
    pub identity: Identity,
    pub log: Log,
    pub snapshot: Option<State>,
}

pub enum Write {
    Vote(Vote),
    Committed(Option<LogId>),
    Append(Vec<Entry>),
    TruncateFrom(u64),
    PurgeThrough(LogId),
    Snapshot(State),
}

struct Job {
    write: Write,
    done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

#[derive(Clone)]
pub struct Disk(mpsc::Sender<Job>);

/// Resolves once every [`Disk`] has been dropped and the file is closed.
pub type Closed = oneshot::Receiver<()>;

impl Disk {
    /// A new file is given `newcomer` as its identity.
    pub fn open(
        platform: &impl Platform,
        path: &Path,
        newcomer: Identity,
    ) -> io::Result<(Self, Contents, Closed)> {
        let (database, contents) = load(platform.open(path)?, newcomer).map_err(|error| match error {
            redb::Error::Io(error) => error,
            other => io::Error::other(other),
        })?;
        let (jobs, queue) = mpsc::channel(MAX_QUEUED_WRITES);
        let (closing, closed) = oneshot::channel();
        platform.spawn_thread("disk", move || async move {
            write_until_closed(database, queue).await;
            let _ = closing.send(());
        });
        Ok((Self(jobs), contents, closed))
    }

    /// Returns once `write` has its place in the order. `done` is called when it is durable.
    pub async fn submit(
        &self,
        write: Write,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        self.0.send(Job { write, done: Box::new(done) }).await.map_err(|_| writer_gone())
    }

    /// Returns once `write` is durable.
    pub async fn write(&self, write: Write) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.submit(write, |result| drop(done.send(result))).await?;
        outcome.await.map_err(|_| writer_gone())?
    }
}

fn writer_gone() -> io::Error {
    io::Error::other("an earlier write to the disk failed")
}

fn load(file: impl File, newcomer: Identity) -> Result<(Database, Contents), redb::Error> {
    discard_if_half_created(&file)?;
    let database = Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(Backend(file))?;
    let transaction = database.begin_write()?;
    let mut values = transaction.open_table(VALUES)?;
    let format = read::<u32>(&values, key::FORMAT)?;
    match format {
        Some(FORMAT) => {}
        Some(other) => {
            let reason = format!(
                "it has format {other} and this Seawall reads {FORMAT}; run the version that wrote it"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason).into());
        }
        None => {
            values.insert(key::FORMAT, &*codec::encode(&FORMAT))?;
            values.insert(key::IDENTITY, &*codec::encode(&newcomer))?;
        }
    }
    let mut log = Log {
        vote: read(&values, key::VOTE)?,
        committed: read(&values, key::COMMITTED)?.flatten(),
        purged: read(&values, key::PURGED)?,
        entries: BTreeMap::new(),
    };
    for row in transaction.open_table(LOG)?.iter()? {
        let (index, entry) = row?;
        log.entries.insert(index.value(), codec::decode(entry.value())?);
    }
    let identity = read(&values, key::IDENTITY)?.ok_or(io::Error::other("it holds no identity"))?;
    let snapshot = read(&values, key::SNAPSHOT)?;
    drop(values);
    if format.is_none() {
        transaction.commit()?
    } else {
        transaction.abort()?
    }
    Ok((database, Contents { identity, log, snapshot }))
}

/// redb sizes a new file first and writes its magic number last, and refuses what a crash between
/// the two leaves behind.
fn discard_if_half_created(file: &impl File) -> io::Result<()> {
    let mut magic = [0; 8];
    if file.size()? >= magic.len() as u64 {
        file.read_at(0, &mut magic)?;
        if magic == [0; 8] {
            file.resize(0)?;
        }
    }
    Ok(())
}

fn read<T: DeserializeOwned>(
    values: &impl ReadableTable<&'static str, &'static [u8]>,
    key: &str,
) -> Result<Option<T>, redb::Error> {
    Ok(values.get(key)?.map(|bytes| codec::decode(bytes.value())).transpose()?)
}

/// Stops at the first failure, because a later write must not land without an earlier one.
async fn write_until_closed(database: Database, mut queue: mpsc::Receiver<Job>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_QUEUED_WRITES).await > 0 {
        let outcome = commit(&database, &batch).map_err(|error| error.to_string());
        for job in batch.drain(..) {
            (job.done)(outcome.clone().map_err(io::Error::other));
        }
        if let Err(error) = outcome {
            return tracing::error!(%error, "cannot write the sentinel's file");
        }
    }
}

fn commit(database: &Database, batch: &[Job]) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    {
        let (mut log, mut values) = (transaction.open_table(LOG)?, transaction.open_table(VALUES)?);
        let mut set = |key, bytes: Vec<u8>| values.insert(key, &*bytes).map(drop);
        for job in batch {
            match &job.write {
                Write::Vote(vote) => set(key::VOTE, codec::encode(vote))?,
                Write::Committed(id) => set(key::COMMITTED, codec::encode(id))?,
                Write::Snapshot(state) => set(key::SNAPSHOT, codec::encode(state))?,
                Write::Append(entries) => {
                    for entry in entries {
                        log.insert(entry.log_id.index, &*codec::encode(entry))?;
                    }
                }
                Write::TruncateFrom(index) => log.retain_in(*index.., |_, _| false)?,
                Write::PurgeThrough(id) => {
                    set(key::PURGED, codec::encode(id))?;
                    log.retain_in((Bound::Unbounded, Bound::Included(id.index)), |_, _| false)?;
                }
            }
        }
    }
    Ok(transaction.commit()?)
}

struct Backend<F>(F);

impl<F> fmt::Debug for Backend<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FILE_NAME)
    }
}

impl<F: File> StorageBackend for Backend<F> {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read_at(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.resize(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_at(offset, data)?)
    }
}
