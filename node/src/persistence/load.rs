//! Reads the data file at the start. This thread checks the records, and the workers apply them.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use seawall_script::{Engine, Policy};
use seawall_wire::io::{File, Platform};
use seawall_wire::topology::Position;

use super::file::DataFile;
use super::format::{HEAD_BYTES, HEADER_BYTES, Head, Header, RECORD_MARK, Record};
use super::recorder::{Recorder, Stage};
use super::writer::Order;
use super::{FILE_NAME, NEXT_FILE_NAME};
use crate::failover::Origin;
use crate::replication::{Appliers, Work};
use crate::shared::Shared;

const READ_BYTES: usize = 2 << 20;
const PROGRESS_PAUSE: Duration = Duration::from_secs(1);

/// Returns where the data comes from and its position, if there is a file. After an error the file is as it was.
pub async fn load<P: Platform>(
    recorder: &Recorder<P>,
    appliers: &Appliers,
) -> Result<Option<(Option<Origin>, Position)>, String> {
    let shared = &*recorder.shared;
    let dir = shared.config.dir.as_deref().unwrap_or(Path::new(""));
    let path = dir.join(FILE_NAME);
    let loading = async {
        shared.platform.remove(&dir.join(NEXT_FILE_NAME))?;
        let file = shared.platform.open(&path)?;
        let mut reader = Reader { size: file.size()?, file, offset: 0, ahead: Bytes::new() };
        if reader.size == 0 {
            return shared.platform.remove(&path).map(|()| None);
        }
        let header = Header::decode(&reader.take(HEADER_BYTES as u64)?.unwrap_or_default())
            .map_err(io::Error::other)?;
        if header.origin.is_some() != shared.is_clustered() {
            let (whose, flag) = if shared.is_clustered() {
                ("a standalone node", "without")
            } else {
                ("a cluster's node", "with")
            };
            return Err(io::Error::other(format!(
                "it is {whose}'s; start {flag} --join, or give another --dir"
            )));
        }
        let (last, end) = apply_records(shared, appliers, &mut reader, header.salt).await?;
        if end < reader.size {
            let bytes = reader.size - end;
            tracing::warn!(offset = end, bytes, "cutting off a torn write at the end of {}", path.display());
        }
        let file = DataFile::resume(reader.file, header.salt, end, last.position)?;
        recorder.position.set(last.position);
        recorder.stage.set(Stage::Whole);
        if shared.config.keeping.has_log() {
            recorder.order(Order::Resume(file));
        }
        Ok(Some((header.origin, last.position)))
    };
    loading.await.map_err(|error| format!("cannot load {}: {error}", path.display()))
}

/// Returns the last record, without its runs, and where it ends.
async fn apply_records<P: Platform>(
    shared: &Shared<P>,
    appliers: &Appliers,
    reader: &mut Reader<P::File>,
    salt: u32,
) -> io::Result<(Record, u64)> {
    let (platform, status, size) = (&shared.platform, &shared.disk.status, reader.size);
    let (began, mut last, mut end) = (platform.now(), Record::default(), reader.offset);
    let mut tell_at = began + PROGRESS_PAUSE;
    while let Some(record) = reader.next_record(salt)? {
        appliers.submit(Work::Apply(record.runs.into_iter().flatten().collect())).await;
        let (completes, libraries) =
            (last.completes || record.completes, record.libraries.or(last.libraries));
        (last, end) = (Record { completes, libraries, runs: Vec::new(), ..record }, reader.offset);
        status.send_modify(|status| (status.loaded_bytes, status.file_bytes) = (end, size));
        if platform.now() >= tell_at {
            tracing::info!(keys = shared.store.totals().keys, "loading: {}%", 100 * end / size);
            tell_at = platform.now() + PROGRESS_PAUSE;
        }
    }
    // A file gets its name only once its snapshot has been synced, so no crash can tear that.
    if !last.completes || reader.has_record_after(end, salt)? {
        let advice = "restore a backup, or move the file away to start empty";
        return Err(io::Error::other(format!("it is damaged at offset {end}; {advice}")));
    }
    appliers.drain().await;
    restore_libraries(shared, last.libraries.as_deref().unwrap_or_default())?;
    let ([shard_micros, unix_micros], now) = (last.clocks, platform.now());
    let downtime = (platform.unix_time().as_micros() as i64 - unix_micros).max(0);
    shared.clock.adopt(now, shard_micros + downtime);
    shared.clock.compare_with_wall(now, platform.unix_time());
    tracing::info!(keys = shared.store.totals().keys, took = ?now.since(began), "loaded the data");
    Ok((last, end))
}

fn restore_libraries<P: Platform>(shared: &Shared<P>, bodies: &[Bytes]) -> io::Result<()> {
    let mut engine = Engine::new(shared.identity.boot);
    let libraries = bodies.iter().map(|body| engine.read_library(body)).collect::<Result<_, _>>();
    let added = libraries
        .and_then(|libraries| shared.scripts.catalog.lock().add_libraries(libraries, Policy::Replace));
    added.map_err(|error| {
        io::Error::other(format!("a function library fails: {}", error.as_bytes().escape_ascii()))
    })
}

struct Reader<F> {
    file: F,
    size: u64,
    offset: u64,
    /// What has been read from `offset` on.
    ahead: Bytes,
}

impl<F: File> Reader<F> {
    /// `None` if the file is shorter.
    fn take(&mut self, len: u64) -> io::Result<Option<Bytes>> {
        let left = self.size - self.offset;
        if len > left {
            return Ok(None);
        }
        if (self.ahead.len() as u64) < len {
            let mut bytes = vec![0; len.max(READ_BYTES as u64).min(left) as usize];
            self.file.read_at(self.offset, &mut bytes)?;
            self.ahead = bytes.into();
        }
        self.offset += len;
        Ok(Some(self.ahead.split_to(len as usize)))
    }

    /// `None` unless a whole and sound one follows.
    fn next_record(&mut self, salt: u32) -> io::Result<Option<Record>> {
        let Some(head) = self.take(HEAD_BYTES as u64)?.and_then(|bytes| Head::decode(&bytes, salt)) else {
            return Ok(None);
        };
        Ok(self.take(head.body_bytes)?.and_then(|body| head.with_body(body, salt)))
    }

    /// A torn write is the last thing in its file.
    fn has_record_after(&self, offset: u64, salt: u32) -> io::Result<bool> {
        for start in (offset + 1..self.size).step_by(READ_BYTES) {
            let mut bytes = vec![0; (self.size - start).min((READ_BYTES + HEAD_BYTES) as u64) as usize];
            self.file.read_at(start, &mut bytes)?;
            if memchr::memmem::find_iter(&bytes, RECORD_MARK)
                .any(|at| Head::decode(&bytes[at..], salt).is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
