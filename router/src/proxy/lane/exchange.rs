//! Sets aside some of a lane's requests and replies, from which hot keys are found and copied.

use bytes::Buf;
use seawall_wire::hot::LARGE_REPLY_BYTES;
use seawall_wire::time::Mono;

use super::{Lane, Part};

/// The nodes count what is larger.
const MAX_REQUEST_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub struct Exchange {
    pub request: Vec<u8>,
    pub since: Mono,
    /// Set if the part wanted it.
    pub reply: Option<Vec<u8>>,
    pub reply_bytes: usize,
    /// How many requests it stands for.
    pub weight: u32,
}

impl Lane {
    /// The part is the first in the queue, and has `len` bytes.
    #[cold]
    pub(super) fn set_aside(&mut self, part: Part, len: usize, reply: &[u8]) {
        let drawn = self.sampler.take(reply.len(), self.last_progress);
        if len <= MAX_REQUEST_BYTES {
            self.exchanges.push(Exchange {
                request: self.requests.out.chunk()[..len].to_vec(),
                since: part.since,
                reply: (part.is_wanted && reply.len() < LARGE_REPLY_BYTES).then(|| reply.to_vec()),
                reply_bytes: reply.len(),
                weight: if part.is_wanted { 1 } else { drawn },
            });
        }
    }
}
