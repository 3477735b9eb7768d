//! The work that keys with an origin need done, and what the store does when it has been.
//!
//! All of this is for a primary that holds no slot, in database 0.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::output::Output;
use seawall_wire::resp::{OwnedArgs, Reply};
use seawall_wire::slot::{SLOT_COUNT, Slot};
use seawall_wire::topology::binding::{Binding, Content};

use super::{Authority, Db, Room, Waiter, Wake};
use crate::collections::Pack;
use crate::commands::Lease;
use crate::key::Key;
use crate::notes::Note;
use crate::store::Store;

/// For this long after a load has failed, the key's readers get its error and start no other.
const FAILURE_KEPT_MS: i64 = 100;
const STALE_SERVED_MS: i64 = 1_000;
/// Work is counted in slots locked and items looked at.
const STEP_WORK: usize = 512;
const MAX_LISTED: usize = 100;
/// A load or an expiry moves a key only towards the later tables, so none slips through a walk.
const CACHED: [Option<Note>; 5] =
    [Some(Note::Lease), Some(Note::Stale), None, Some(Note::Stale), Some(Note::Absent)];

pub enum Errand {
    Fetch(Fetch),
    /// The key has become dirty.
    Flush(Vec<u8>, Arc<Binding>),
    Commit(Commit, Arc<Waiter>),
}

pub struct Fetch {
    pub key: Vec<u8>,
    pub binding: Arc<Binding>,
    pub(super) token: u64,
    /// The commands that waited before this one had begun when the load did.
    pub(super) first_late_ticket: u64,
}

pub struct Commit {
    pub row: (Vec<u8>, Content),
    pub binding: Arc<Binding>,
    pub(super) token: u64,
    pub(super) reply: Output,
}

/// A point in a walk through the tables of database 0.
#[derive(Default)]
pub struct Walk {
    slot: Slot,
    table: usize,
    position: u32,
}

impl Walk {
    pub fn is_done(&self) -> bool {
        usize::from(self.slot) == SLOT_COUNT
    }
}

impl Commit {
    pub fn answer(self, waiter: &Waiter, outcome: Result<(), CommandError>) {
        let mut reply = Reply::default();
        match outcome {
            Ok(()) => reply.out = self.reply,
            Err(error) => reply.error(&error),
        }
        waiter.wake(Wake::Served(reply.out, None));
    }
}

impl Store {
    pub(super) fn send(&self, errand: Errand) {
        if let Some(send) = self.errands.get() {
            send(errand);
        }
    }

    pub fn dirty_keys(&self) -> i64 {
        self.ledger.count(Note::Dirty)
    }

    pub fn rejected_keys(&self) -> i64 {
        self.ledger.count(Note::Rejected)
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// From now on no key is written behind.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }
}

impl Db<'_> {
    pub(crate) fn take_lease(&mut self, key: Key<'_>, note: Note, epoch: u64, span: Duration) -> Lease {
        let lease = Lease::new(&mut self.random(), self.clock().shard_ms + span.as_millis() as i64);
        lease.put(&mut self.entry(key), note, epoch);
        lease
    }

    fn holds_lease(&mut self, key: Key<'_>, note: Note, token: u64) -> bool {
        let Authority::Primary(epoch) = self.context.authority else { return false };
        Lease::of(&self.entry(key), note, epoch).is_some_and(|lease| lease.token == token)
    }

    fn with_key<T>(&mut self, key: &[u8], work: impl FnOnce(&mut Self, Key<'_>) -> T) -> T {
        let key = self.key(key);
        self.lock([key.slot]);
        let outcome = work(self, key);
        self.unlock();
        outcome
    }

    /// Stores what was loaded, if nothing has been written meanwhile.
    pub fn fill(&mut self, load: &Fetch, content: &Content) {
        let has_room = self.has_room() || self.make_room() != Room::Exhausted;
        self.with_key(&load.key, |db, key| {
            let (is_valid, binding) = (db.holds_lease(key, Note::Lease, load.token), &load.binding);
            if !is_valid || !has_room {
                db.show_to_early_readers(key, load, content);
                if is_valid {
                    db.entry(key).drop_note(Note::Lease);
                }
                return;
            }
            let mut entry = db.entry(key);
            entry.put_content(
                content,
                if *content == Content::Missing { binding.absent_ms } else { binding.ttl_ms },
            );
            if let Some(fresh_until) = entry.deadline().filter(|_| binding.stale_ms > 0) {
                entry.set_note(Note::Window, &[], fresh_until + i64::from(binding.stale_ms));
            }
        });
    }

    /// The row is new enough for the reads that began before its query. Without it they would never end
    /// while a row changes faster than it loads.
    fn show_to_early_readers(&mut self, key: Key<'_>, load: &Fetch, content: &Content) {
        let Authority::Primary(epoch) = self.context.authority else { return };
        let (readers, mut entry) = (self.readers_before(key, load.first_late_ticket), self.entry(key));
        let is_known = [Note::Absent, Note::Dirty, Note::Writing].iter().any(|&it| entry.note(it).is_some());
        if readers.is_empty() || entry.exists() || is_known {
            return;
        }
        let lease = Lease::of(&entry, Note::Lease, epoch);
        entry.put_content(content, load.binding.ttl_ms);
        readers.iter().for_each(|reader| self.run_again(reader));
        let mut entry = self.entry(key);
        entry.invalidate();
        lease.inspect(|lease| lease.put(&mut entry, Note::Lease, epoch));
    }

    /// Gives the key's readers the error, or else a stale value. Returns whether it was that.
    pub fn fail(&mut self, load: &Fetch, error: &CommandError, may_be_stale: bool) -> bool {
        let Authority::Primary(epoch) = self.context.authority else { return false };
        self.with_key(&load.key, |db, key| {
            if !db.holds_lease(key, Note::Lease, load.token) {
                return false;
            }
            let mut entry = db.entry(key);
            let is_stale = may_be_stale && entry.revive(STALE_SERVED_MS);
            entry.drop_note(Note::Lease);
            let lease =
                Lease { token: 0, until: entry.now() + FAILURE_KEPT_MS, failure: error.as_bytes().into() };
            lease.put(&mut entry, Note::Lease, epoch);
            is_stale
        })
    }

    /// Whether nobody else can read or write the key from its command until the commit has had its time.
    pub fn may_commit(&mut self, commit: &Commit) -> bool {
        let needed_until = self.clock().shard_ms + i64::from(commit.binding.timeout_ms);
        self.with_key(&commit.row.0, |db, key| {
            db.holds_lease(key, Note::Writing, commit.token)
                && db.entry(key).note(Note::Writing).is_some_and(|note| note.due() >= needed_until)
        })
    }

    /// For a commit whose outcome is known. The key is loaded again, as the database has stored it.
    pub fn end_commit(&mut self, commit: &Commit, has_succeeded: bool) {
        self.with_key(&commit.row.0, |db, key| {
            db.entry(key).invalidate();
            if db.holds_lease(key, Note::Writing, commit.token) {
                db.entry(key).drop_note(Note::Writing);
                has_succeeded.then(|| db.load(key, &commit.binding));
            }
        });
    }

    /// `None` if the key is clean.
    pub fn dirty_content(&mut self, key: &[u8]) -> Option<Content> {
        self.with_key(key, |db, key| {
            Some(db.entry(key)).filter(|entry| entry.is_dirty()).map(|it| it.content())
        })
    }

    pub fn is_dirty(&mut self, key: &[u8]) -> bool {
        self.with_key(key, |db, key| db.entry(key).is_dirty())
    }

    /// The database has taken or rejected `content`. Returns whether the key has changed since, and so stays dirty.
    pub fn end_flush(&mut self, key: &[u8], content: &Content, outcome: Result<&Binding, &str>) -> bool {
        self.with_key(key, |db, key| {
            let mut entry = db.entry(key);
            match outcome {
                _ if !entry.is_dirty() || entry.content() != *content => {}
                Ok(binding) => entry.mark_clean(binding),
                Err(reason) => entry.set_aside(reason),
            }
            entry.is_dirty()
        })
    }

    pub fn invalidate(&mut self, key: &[u8]) {
        self.with_key(key, |db, key| db.entry(key).invalidate());
    }

    pub fn binding(&mut self, key: &[u8]) -> Option<Arc<Binding>> {
        self.context.binding(self.key(key))
    }

    /// Invalidates the next few keys that have an origin and match one of the patterns.
    pub fn invalidate_some(&mut self, walk: &mut Walk, patterns: &[String]) {
        self.walk(walk, &CACHED, |db, key| {
            if patterns.iter().any(|it| glob::matches(it.as_bytes(), key.bytes))
                && db.context.binding(key).is_some()
            {
                db.entry(key).invalidate();
            }
        });
    }

    pub fn find_some_dirty(&mut self, walk: &mut Walk) -> Vec<Vec<u8>> {
        let mut found = Vec::new();
        self.walk(walk, &[Some(Note::Dirty)], |_, key| found.push(key.bytes.to_vec()));
        found
    }

    /// `ORIGIN.REJECTED`
    pub(crate) fn list_rejected(&mut self, reply: &mut Reply) -> Result<(), CommandError> {
        if self.is_atomic || self.database != 0 {
            return Err(CommandError::new(
                "ERR this command is for database 0, outside a transaction or script",
            ));
        }
        let (mut walk, mut records, mut count) = (Walk::default(), Reply::new(reply.protocol), 0);
        self.unlock();
        while !walk.is_done() && count < MAX_LISTED {
            self.walk(&mut walk, &[Some(Note::Rejected)], |db, key| {
                let entry = db.entry(key);
                let record = entry.note(Note::Rejected).and_then(|note| note.value().string().ok());
                if let Some(record) = record.filter(|_| count < MAX_LISTED).map(|it| it.to_bytes()) {
                    records.bulks(Vec::from_iter([key.bytes].into_iter().chain(Pack(&record))));
                    count += 1;
                }
            });
        }
        reply.array(count);
        reply.out.append(&mut records.out);
        Ok(())
    }

    /// An origin's follower keeps its place in slot 0, and runs where that is.
    pub fn position(&mut self, origin: &str) -> Option<Vec<u8>> {
        self.with_position(origin, |entry| {
            Some(entry.note(Note::Position)?.value().string().ok()?.to_bytes().into())
        })
    }

    pub fn set_position(&mut self, origin: &str, position: Option<&[u8]>) {
        self.with_position(origin, |entry| match position {
            Some(position) => entry.set_note(Note::Position, position, i64::MAX),
            None => entry.drop_note(Note::Position),
        });
    }

    fn with_position<T>(
        &mut self,
        origin: &str,
        work: impl FnOnce(&mut crate::entry::Entry<'_, '_>) -> T,
    ) -> T {
        let key = Key { slot: self.space.slot(0), ..self.key(origin.as_bytes()) };
        self.lock([key.slot]);
        let outcome = work(&mut self.entry(key));
        self.unlock();
        outcome
    }

    /// One bounded step through some of the tables of the slots that this shard owns.
    fn walk(&mut self, walk: &mut Walk, tables: &[Option<Note>], mut visit: impl FnMut(&mut Self, Key<'_>)) {
        let (store, mut work, mut keys) = (self.context.store, 0, OwnedArgs::default());
        while work < STEP_WORK && !walk.is_done() {
            let (slot, table, mut next) = (walk.slot, tables[walk.table], None);
            if !store.foreign.has(slot) && table.is_none_or(|note| store.ledger.has(note, slot)) {
                self.lock([slot]);
                keys.clear();
                if let Some(items) = self.slot(slot).0.table(table) {
                    next =
                        items.scan(walk.position, STEP_WORK / 4, &store.hasher, |item| keys.push(item.key()));
                }
                for bytes in keys.args().iter() {
                    visit(self, Key { bytes, hash: store.hasher.hash(bytes), slot });
                }
                self.unlock();
                work += 1 + keys.args().len();
            }
            *walk = match next {
                Some(position) => Walk { position, ..*walk },
                None if walk.table + 1 < tables.len() => Walk { slot, table: walk.table + 1, position: 0 },
                None => Walk { slot: slot + 1, table: 0, position: 0 },
            };
        }
    }
}
