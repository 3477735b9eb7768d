//! `ACL LOG`: the latest refusals.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use crate::resp::Reply;

const MAX_ENTRIES: usize = 128;
const MAX_WORD_BYTES: usize = 256;
/// The same refusal within this time is counted, and not listed again.
const GROUPING: Duration = Duration::from_secs(60);

/// Who sent a request, when, and inside what.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// `toplevel`, `multi` or `lua`.
    pub within: &'static str,
    pub client: u64,
    pub address: Option<SocketAddr>,
    pub unix_time: Duration,
}

#[derive(Debug)]
struct Entry {
    id: u64,
    count: i64,
    reason: &'static str,
    /// What was refused, and to whom.
    words: [Vec<u8>; 2],
    created: Duration,
    latest: Context,
}

#[derive(Debug, Default)]
pub struct Log {
    /// The latest first.
    entries: VecDeque<Entry>,
    next_id: u64,
}

impl Log {
    pub fn add(&mut self, reason: &'static str, object: &[u8], user: &[u8], context: Context) {
        let words = [object, user].map(|word| word[..word.len().min(MAX_WORD_BYTES)].to_vec());
        let same = self.entries.iter().position(|it| {
            (it.reason, &it.words, it.latest.within) == (reason, &words, context.within)
                && context.unix_time < it.latest.unix_time + GROUPING
        });
        let entry = same.and_then(|at| self.entries.remove(at)).unwrap_or_else(|| {
            self.next_id += 1;
            Entry {
                id: self.next_id - 1,
                count: 0,
                reason,
                words,
                created: context.unix_time,
                latest: context,
            }
        });
        self.entries.push_front(Entry { count: entry.count + 1, latest: context, ..entry });
        self.entries.truncate(MAX_ENTRIES);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn write(&self, count: usize, now: Duration, reply: &mut Reply) {
        reply.array(count.min(self.entries.len()));
        for Entry { id, count, reason, words: [object, user], created, latest } in
            self.entries.iter().take(count)
        {
            let address = latest.address.map_or(String::new(), |address| address.to_string());
            reply.map(10);
            reply.field("count").int(*count);
            reply.field("reason").bulk(reason);
            reply.field("context").bulk(latest.within);
            reply.field("object").bulk(object);
            reply.field("username").bulk(user);
            reply.field("age-seconds").double(now.saturating_sub(latest.unix_time).as_millis() as f64 / 1e3);
            reply.field("client-info").bulk(format!("id={} addr={address}", latest.client));
            reply.field("entry-id").int(*id as i64);
            reply.field("timestamp-created").int(created.as_millis() as i64);
            reply.field("timestamp-last-updated").int(latest.unix_time.as_millis() as i64);
        }
    }
}
