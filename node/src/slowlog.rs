//! `SLOWLOG`: the latest commands that took long.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use seawall_wire::resp::{OwnedArgs, Reply};

const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;

pub struct Entry {
    pub unix_time: Duration,
    pub took: Duration,
    pub words: OwnedArgs,
    pub address: SocketAddr,
    pub name: String,
}

#[derive(Default)]
pub struct Slowlog {
    /// The newest first.
    entries: VecDeque<Entry>,
    added: usize,
}

impl Slowlog {
    pub fn add(&mut self, entry: Entry, limit: usize) {
        self.entries.push_front(entry);
        self.added += 1;
        self.truncate(limit);
    }

    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn write(&self, count: usize, reply: &mut Reply) {
        reply.array(count.min(self.len()));
        for (entry, id) in self.entries.iter().zip((0..self.added).rev()).take(count) {
            reply.array(6);
            reply.count(id);
            reply.int(entry.unix_time.as_secs() as i64);
            reply.int(entry.took.as_micros() as i64);
            reply.bulks(entry.words.args().iter());
            reply.bulk(entry.address.to_string());
            reply.bulk(&entry.name);
        }
    }
}

/// As much of a request as an entry keeps.
pub fn abridge<'a>(words: impl ExactSizeIterator<Item = &'a [u8]>) -> OwnedArgs {
    let (all, mut kept) = (words.len(), OwnedArgs::default());
    for word in words.take(if all > MAX_WORDS { MAX_WORDS - 1 } else { all }) {
        match word.split_at_checked(MAX_WORD_BYTES) {
            Some((start, rest @ [_, ..])) => {
                kept.push(&[start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat())
            }
            _ => kept.push(word),
        }
    }
    if all > MAX_WORDS {
        kept.push(format!("... ({} more arguments)", all - MAX_WORDS + 1).as_bytes());
    }
    kept
}
