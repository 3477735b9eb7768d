//! Raft's log and vote. Compaction keeps the log short, so all of it is also held in memory.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{AsyncRuntime, EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;

use super::disk::{Disk, Log, Write};
use super::{Command, Entry, LogId, Types, Vote};

#[derive(Clone)]
pub struct LogStore {
    log: Arc<Mutex<Log>>,
    disk: Disk,
}

impl LogStore {
    pub fn new(disk: Disk, log: Log) -> Self {
        Self { log: Arc::new(Mutex::new(log)), disk }
    }
}

impl<R: AsyncRuntime> RaftLogReader<Types<R>> for LogStore {
    async fn try_get_log_entries<B>(&mut self, range: B) -> io::Result<Vec<Entry>>
    where
        B: RangeBounds<u64> + Clone + Debug + Send,
    {
        // `BTreeMap::range` panics on a range that ends before it starts.
        let log = self.log.lock();
        let onward = log.entries.range((range.start_bound().cloned(), std::ops::Bound::Unbounded));
        Ok(onward.take_while(|(index, _)| range.contains(index)).map(|(_, entry)| entry.clone()).collect())
    }

    /// What is sent to a follower at once must fit into a message, and entries with scripts are large.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = RaftLogReader::<Types<R>>::try_get_log_entries(self, start..end).await?;
        let has_scripts = |entry: &Entry| matches!(entry.payload, EntryPayload::Normal(Command::Scripts(..)));
        entries.truncate(entries.iter().position(has_scripts).map_or(usize::MAX, |first| first + 1));
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log.lock().vote)
    }
}

impl<R: AsyncRuntime> RaftLogStorage<Types<R>> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types<R>>> {
        let log = self.log.lock();
        let last = log.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: log.purged, last_log_id: last.or(log.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.disk.write(Write::Vote(*vote)).await?;
        self.log.lock().vote = Some(*vote);
        Ok(())
    }

    /// Nothing waits for this. It only lets a restarted sentinel show a topology before there is a leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.log.lock().committed = committed;
        self.disk.submit(Write::Committed(committed), drop).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types<R>>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        self.log.lock().entries.extend(entries.iter().map(|entry| (entry.log_id.index, entry.clone())));
        self.disk.submit(Write::Append(entries), |result| flushed.io_completed(result)).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.log.lock().entries.split_off(&last.next_index());
        self.disk.write(Write::TruncateFrom(last.next_index())).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        {
            let mut log = self.log.lock();
            log.purged = Some(through);
            log.entries = log.entries.split_off(&(through.index + 1));
        }
        self.disk.submit(Write::PurgeThrough(through), drop).await
    }
}
