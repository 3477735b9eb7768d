use std::path::Path;
use std::sync::Arc;

use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError, TokioRuntime};
use seawall_wire::io::Os;
use seawall_wire::peer::codec;
use tempfile::TempDir;

use super::disk::{Closed, Contents, Disk, FILE_NAME, Identity, Write};
use super::log::LogStore;
use super::state::{State, StateMachine};
use super::*;

impl Default for Seat {
    fn default() -> Self {
        Self {
            name: "seat".parse().unwrap(),
            cluster: ClusterId(1),
            address: "seat:1".parse().unwrap(),
            admission: super::Admission::Found,
        }
    }
}

fn open(dir: &Path, id: SentinelId) -> std::io::Result<(Disk, Contents, Closed)> {
    Disk::open(&Os, &dir.join(FILE_NAME), Identity { id, name: "a".parse().unwrap() })
}

fn blank(index: u64) -> Entry {
    Entry { log_id: LogId::new(LeaderId { term: 1, node_id: 7 }, index), payload: EntryPayload::Blank }
}

struct InTempDir;

impl StoreBuilder<Types<TokioRuntime>, LogStore, StateMachine, TempDir> for InTempDir {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types<TokioRuntime>>> {
        let dir = tempfile::tempdir().unwrap();
        let (disk, contents, _) = open(dir.path(), 1).unwrap();
        Ok((dir, LogStore::new(disk.clone(), contents.log), StateMachine::new(disk, None, Arc::default())))
    }
}

#[tokio::test]
async fn the_storage_passes_openrafts_suite() {
    Suite::test_all(InTempDir).await.unwrap();
}

#[tokio::test]
async fn what_was_written_is_there_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (disk, _, closed) = open(dir.path(), 1).unwrap();
    let vote = Vote::new(3, 7);
    let mut state = State::default();
    state.meta.last_log_id = Some(blank(2).log_id);
    for write in [
        Write::Append((0..8).map(blank).collect()),
        Write::Vote(vote),
        Write::Snapshot(state.clone()),
        Write::PurgeThrough(blank(2).log_id),
        Write::TruncateFrom(6),
        Write::Committed(Some(blank(4).log_id)),
    ] {
        disk.write(write).await.unwrap();
    }
    drop(disk);
    closed.await.unwrap();

    let (_, Contents { identity, log, snapshot }, _) = open(dir.path(), 2).unwrap();
    assert_eq!((identity.id, snapshot), (1, Some(state)));
    assert_eq!(
        (log.vote, log.purged, log.committed),
        (Some(vote), Some(blank(2).log_id), Some(blank(4).log_id))
    );
    assert_eq!(log.entries.into_values().collect::<Vec<_>>(), [blank(3), blank(4), blank(5)]);
}

#[test]
fn an_unknown_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let database = redb::Database::create(dir.path().join(FILE_NAME)).unwrap();
    let transaction = database.begin_write().unwrap();
    let values = redb::TableDefinition::<&str, &[u8]>::new("values");
    transaction.open_table(values).unwrap().insert("format", &*codec::encode(&9_u32)).unwrap();
    transaction.commit().unwrap();
    drop(database);
    let error = open(dir.path(), 1).err().unwrap().to_string();
    assert_eq!(error, "it has format 9 and this Seawall reads 1; run the version that wrote it");
}

#[test]
fn a_file_whose_creation_was_cut_short_is_started_again_and_a_foreign_one_is_kept() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(FILE_NAME);
    std::fs::write(&path, "someone's notes").unwrap();
    assert!(open(dir.path(), 1).is_err());
    assert_eq!(std::fs::read(&path).unwrap(), b"someone's notes");
    std::fs::write(&path, [0; 4096]).unwrap();
    assert_eq!(open(dir.path(), 5).unwrap().1.identity.id, 5);
}
