//! A machine's disk, in memory. It outlives the machine's processes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use seawall_wire::io::File;

use super::Process;

#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<BTreeMap<PathBuf, Arc<Mutex<Contents>>>>>);

impl Disk {
    pub(super) fn open(&self, path: &Path, by: &Arc<Process>) -> OpenFile {
        let contents = Arc::clone(self.0.lock().entry(path.to_owned()).or_default());
        OpenFile { contents, owner: Arc::downgrade(by) }
    }

    pub fn lose_unsynced_writes(&self) {
        self.0.lock().values().for_each(|contents| contents.lock().roll_back());
    }

    pub fn lose_everything(&self) {
        self.0.lock().clear();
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
}

impl OpenFile {
    /// A killed process's destructors do run here, and must not get to close a database cleanly.
    fn contents(&self) -> io::Result<MutexGuard<'_, Contents>> {
        let alive = self.owner.upgrade().is_some_and(|process| process.is_alive());
        alive.then(|| self.contents.lock()).ok_or_else(|| io::Error::other("the process has ended"))
    }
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
        self.contents().map(|mut contents| contents.write(offset as usize, bytes))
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
