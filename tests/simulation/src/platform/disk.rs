//! A machine's disk, in memory. It outlives the machine's processes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use seawall_wire::io::File;

use super::Process;

#[derive(Clone, Default)]
pub struct Disk {
    files: Arc<Mutex<BTreeMap<PathBuf, Arc<Mutex<Contents>>>>>,
    full_until: Arc<Mutex<Duration>>,
}

impl Disk {
    pub fn full_until(&self) -> Duration {
        *self.full_until.lock()
    }

    pub fn fill_until(&self, true_time: Duration) {
        *self.full_until.lock() = true_time;
    }

    pub(super) fn open(&self, path: &Path, by: &Arc<Process>) -> OpenFile {
        let contents = Arc::clone(self.files.lock().entry(path.to_owned()).or_default());
        // A node that could not store its name would exit.
        let full_until =
            if path.ends_with("node-name") { Arc::default() } else { Arc::clone(&self.full_until) };
        OpenFile { contents, owner: Arc::downgrade(by), full_until }
    }

    /// Without a new name, the file goes.
    pub(super) fn rename(&self, from: &Path, to: Option<&Path>, by: &Process) -> io::Result<()> {
        let mut files = by.is_alive().then(|| self.files.lock()).ok_or_else(ended)?;
        let renamed = to.map(Path::to_owned).zip(files.remove(from));
        files.extend(renamed);
        Ok(())
    }

    pub fn lose_unsynced_writes(&self) {
        self.files.lock().values().for_each(|contents| contents.lock().roll_back());
    }

    pub fn lose_everything(&self) {
        self.files.lock().clear();
    }
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    synced_len: usize,
    /// What has been overwritten or cut off since the last sync, oldest first.
    undo: Vec<(usize, Vec<u8>)>,
}

impl Contents {
    fn resize(&mut self, len: usize) {
        if let Some(tail) = self.bytes.get(len..) {
            self.undo.push((len, tail.to_vec()));
        }
        self.bytes.resize(len, 0);
    }

    fn write(&mut self, at: usize, bytes: &[u8]) {
        let span = at..at + bytes.len();
        self.bytes.resize(self.bytes.len().max(span.end), 0);
        self.undo.push((at, self.bytes[span.clone()].to_vec()));
        self.bytes[span].copy_from_slice(bytes);
    }

    fn sync(&mut self) {
        self.synced_len = self.bytes.len();
        self.undo.clear();
    }

    fn roll_back(&mut self) {
        for (at, bytes) in std::mem::take(&mut self.undo).into_iter().rev() {
            self.write(at, &bytes);
        }
        self.bytes.truncate(self.synced_len);
        self.sync();
    }
}

pub struct OpenFile {
    contents: Arc<Mutex<Contents>>,
    owner: Weak<Process>,
    full_until: Arc<Mutex<Duration>>,
}

impl OpenFile {
    /// A killed process's destructors do run here, and must not get to close a database cleanly.
    fn contents(&self) -> io::Result<MutexGuard<'_, Contents>> {
        let alive = self.owner.upgrade().is_some_and(|process| process.is_alive());
        alive.then(|| self.contents.lock()).ok_or_else(ended)
    }
}

fn ended() -> io::Error {
    io::Error::other("the process has ended")
}

impl File for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents()?.bytes.len() as u64)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.contents().map(|mut contents| contents.resize(size as usize))
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let (contents, at) = (self.contents()?, offset as usize);
        into.copy_from_slice(contents.bytes.get(at..at + into.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.contents()?;
        let is_full =
            self.owner.upgrade().is_some_and(|process| process.true_time() < *self.full_until.lock());
        if is_full && offset as usize + bytes.len() > contents.bytes.len() {
            contents.write(offset as usize, &bytes[..bytes.len() / 2]);
            return Err(io::ErrorKind::StorageFull.into());
        }
        contents.write(offset as usize, bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.contents().map(|mut contents| contents.sync())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_cut_leaves_what_was_last_synced() {
        let mut contents = Contents::default();
        contents.write(0, b"synced");
        contents.sync();
        contents.write(4, b"overwritten and longer");
        contents.resize(2);
        contents.write(1, b"again");
        contents.roll_back();
        assert_eq!(contents.bytes, b"synced");
    }
}
