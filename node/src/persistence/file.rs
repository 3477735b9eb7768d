//! A data file that is open for appending.

use std::io;

use seawall_wire::io::File;
use seawall_wire::topology::Position;

use super::format::{HEAD_BYTES, Header, Record};

/// A smaller piece is gathered with its neighbours into one write.
const MAX_GATHERED_BYTES: usize = 32 << 10;
/// The system is told to start writing after this much, so that a sync has little left to wait for.
const WRITEBACK_BYTES: u64 = 4 << 20;

pub struct DataFile<F> {
    file: F,
    salt: u32,
    /// Where `gathered` belongs.
    end: u64,
    gathered: Vec<u8>,
    written_back: u64,
    /// The next record takes the place of such a one, so an idle shard's file does not grow.
    ends_in_blank: bool,
    pub position: Position,
    /// Something other than blank records has been appended since the last sync.
    pub has_unsynced_data: bool,
}

impl<F: File> DataFile<F> {
    pub fn create(file: F, header: Header) -> io::Result<Self> {
        let fresh = Self::resume(file, header.salt, 0, Position::default())?;
        Ok(Self { gathered: header.encode(), ..fresh })
    }

    /// Cuts off whatever follows `end`. What an earlier process wrote may not have been synced yet.
    pub fn resume(file: F, salt: u32, end: u64, position: Position) -> io::Result<Self> {
        file.resize(end)?;
        let gathered = Vec::new();
        Ok(Self {
            file,
            salt,
            end,
            gathered,
            written_back: end,
            ends_in_blank: false,
            position,
            has_unsynced_data: true,
        })
    }

    pub fn len(&self) -> u64 {
        self.end + self.gathered.len() as u64
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        if std::mem::replace(&mut self.ends_in_blank, record.is_blank()) {
            match self.gathered.len().checked_sub(HEAD_BYTES) {
                Some(len) => self.gathered.truncate(len),
                None => self.end -= HEAD_BYTES as u64,
            }
        }
        self.position = record.position;
        self.has_unsynced_data |= !record.is_blank();
        for piece in record.encode(self.salt) {
            if self.gathered.len() + piece.len() > MAX_GATHERED_BYTES {
                self.flush()?;
            }
            if piece.len() > MAX_GATHERED_BYTES {
                self.write(&piece)?;
            } else {
                self.gathered.extend_from_slice(&piece);
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let mut gathered = std::mem::take(&mut self.gathered);
        self.write(&gathered)?;
        gathered.clear();
        self.gathered = gathered;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.sync()?;
        (self.written_back, self.has_unsynced_data) = (self.end, false);
        Ok(())
    }

    /// Ends the file in a blank record, by which damage to the one before is told from a torn write.
    pub fn seal(&mut self, clocks: [i64; 2]) -> io::Result<()> {
        self.append(&Record { position: self.position, clocks, ..Record::default() })?;
        self.sync()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !bytes.is_empty() {
            self.file.write_at(self.end, bytes)?;
        }
        self.end += bytes.len() as u64;
        if self.end >= self.written_back + WRITEBACK_BYTES {
            self.file.start_writeback(self.written_back..self.end);
            self.written_back = self.end;
        }
        Ok(())
    }
}
