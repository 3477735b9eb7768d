//! Parses a batch of requests, finds their commands and keys, and prefetches the keys.

use std::ops::Range;

use seawall_store::{KeyRef, member_word};
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::database::Database;
use seawall_wire::io::Platform;
use seawall_wire::resp::{ProtocolError, Requests};

use crate::worker::Worker;

/// Enough for the cache misses to overlap, and few enough for the lines to stay in the cache.
const MAX_REQUESTS: usize = 64;
/// While clients that do not read hold too much, since each gets a whole batch's replies.
const SCANT_REQUESTS: usize = 8;
const MAX_IDLE_KEYS: usize = 1024;
/// Looking for large collections waits for every item, so a connection that has none does it seldom.
const BATCHES_BETWEEN_VAIN_LOOKS: u8 = 15;

#[derive(Debug, Default)]
pub struct Batch {
    /// One for each of the batch's requests. `None` for an unknown command or a wrong arity.
    prepared: Vec<(Option<&'static Spec>, Range<usize>)>,
    keys: Vec<KeyRef>,
    /// The keys inside which something is looked up, each with the request and the word that says what.
    members: Vec<(KeyRef, usize, usize)>,
    batches_until_look: u8,
    /// Where its keys wait to be prefetched with those of other connections.
    pub gathered: Option<Range<usize>>,
    /// The request that runs next.
    pub next: usize,
}

impl Batch {
    #[inline]
    pub fn is_done(&self) -> bool {
        self.next == self.prepared.len()
    }

    pub fn is_single(&self) -> bool {
        self.prepared.len() == 1
    }

    /// The command and keys of the request that runs next, unless it is invalid or there is none.
    #[inline]
    pub fn peek(&self) -> Option<(&'static Spec, &[KeyRef])> {
        let (spec, keys) = self.prepared.get(self.next)?;
        Some(((*spec)?, &self.keys[keys.clone()]))
    }

    pub fn spec(&self, request: usize) -> Option<&'static Spec> {
        self.prepared[request].0
    }

    pub fn some_key(&self, random: usize) -> Option<KeyRef> {
        Some(self.keys[random.checked_rem(self.keys.len())?])
    }

    /// Returns false if no whole request has arrived.
    #[inline]
    pub fn prepare<P: Platform>(
        &mut self,
        requests: &mut Requests,
        database: Database,
        worker: &Worker<P>,
    ) -> Result<bool, ProtocolError> {
        self.prepared.clear();
        self.keys.clear();
        self.keys.shrink_to(MAX_IDLE_KEYS);
        self.members.clear();
        self.next = 0;
        let (store, mut will_write) = (&worker.shared.store, false);
        let most = if worker.shared.arrears.is_over_budget() { SCANT_REQUESTS } else { MAX_REQUESTS };
        for request in 0..requests.next_batch(most)? {
            let (args, first_key) = (requests.get(request), self.keys.len());
            let spec = command::resolve(args).ok();
            if let Some(spec) = spec {
                will_write |= spec.is(Flags::WRITE);
                store.locate(database, spec, args, &mut self.keys);
                if self.batches_until_look == 0
                    && let Command::Data(command) = spec.command
                    && let Some(word) = member_word(command, args.len())
                {
                    self.members.push((self.keys[first_key], request, word));
                }
            }
            self.prepared.push((spec, first_key..self.keys.len()));
        }
        self.gathered = worker.gathering.join(self.prepared.len(), &self.keys);
        if self.gathered.is_none() {
            store.prefetch(&self.keys[..self.keys.len().min(MAX_IDLE_KEYS)], usize::MAX, will_write);
        }
        self.batches_until_look = self.batches_until_look.saturating_sub(1);
        if self.members.len() > 1 {
            let members =
                self.members.iter().map(|&(key, request, word)| (key, requests.get(request).at(word)));
            if !store.prefetch_members(members) {
                self.batches_until_look = BATCHES_BETWEEN_VAIN_LOOKS;
            }
        }
        Ok(!self.prepared.is_empty())
    }
}
