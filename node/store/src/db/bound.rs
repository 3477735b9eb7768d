//! A client's command on keys that have an origin: it runs, or waits for the origin, or is refused.
//!
//! The store does no I/O. It hands out [`Errand`]s, and hears of their ends in [`super::errands`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seawall_wire::command::table::{KeyspaceCommand, StringCommand};
use seawall_wire::command::{self, DataCommand, Flags};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use seawall_wire::topology::binding::{Binding, MAX_ROW_BYTES, Shape, UNLOADED, Use, Writing};
use smallvec::SmallVec;

use super::errands::{Commit, Errand, Fetch};
use super::{Authority, Block, Call, Context, Db};
use crate::clock::Deadline;
use crate::commands::{self, Lease};
use crate::key::Key;
use crate::notes::Note;
use crate::space::Space;

/// A key that is read in this last share of its TTL is loaded again.
const REFRESH_SHARE: i64 = 10;
const BACKLOG_RECHECK_MS: i64 = 10;

pub const NOT_ON_REPLICA: CommandError =
    CommandError::new("UNLOADED the key is not cached, and only its primary can load it");
pub const UNKNOWN_OUTCOME: CommandError =
    CommandError::new("ORIGIN the database did not answer in time, and may or may not have the write");
const LATE: CommandError = CommandError::new("ORIGIN the key was not loaded in time");
const BACKLOG: CommandError = CommandError::new(
    "ORIGIN too many writes wait for the database, or the node is stopping; this one was not made",
);

/// What a blocked command wants of an origin.
pub enum Awaited {
    /// It runs again, and gives up with this error.
    Turn(CommandError),
    /// It has run.
    Commit(Commit),
}

type Bound<'a> = SmallVec<(Key<'a>, Arc<Binding>), 2>;

impl Context<'_> {
    /// Only the keys of database 0 have origins.
    pub fn binding(&mut self, key: Key<'_>) -> Option<Arc<Binding>> {
        let rule = self.journal.tools().rules.book.find(key.bytes)?;
        rule.binding.as_ref().filter(|_| Space::of(key.slot) == self.store.spaces.get(0)).cloned()
    }
}

impl Db<'_> {
    /// With false, a command that would wait for an origin is refused.
    #[inline]
    pub fn wait_for_origins(&mut self, may_wait: bool) {
        self.may_wait = may_wait;
    }

    /// For a miss that need not ask the database. A waiter that runs again has been counted.
    pub(crate) fn count_saved_fill(&self) {
        self.context.journal.tally().fills_saved.add(self.ticket.is_none().into());
    }

    /// `None` if none of its keys has an origin.
    pub(super) fn run_bound(
        &mut self,
        command: DataCommand,
        call: &Call<'_>,
        reply: &mut Reply,
    ) -> Option<Result<(), CommandError>> {
        // These can reach database 0 from another.
        let crosses = matches!(command, DataCommand::Keyspace(KeyspaceCommand::Copy | KeyspaceCommand::Move));
        let slot = self.context.store.spaces.get(0).slots().start;
        let bound = |key| Some((key, self.context.binding(if crosses { Key { slot, ..key } } else { key })?));
        let bound: Bound<'_> = call.keys().filter_map(bound).collect();
        if bound.is_empty() {
            return None;
        }
        let usage = Use::of(command, call.args);
        let is_ready =
            self.admit_bound(command, usage, call, &bound).and_then(|()| self.prepare(usage, &bound));
        if is_ready != Ok(true) {
            // Nothing was written, so the leases that it has just taken must stand.
            self.context.has_missed = false;
            return Some(is_ready.map(drop));
        }
        Some(match usage {
            Use::Read | Use::Other => self.run_termed(command, call, reply),
            Use::Drop => self.drop_bound(call, reply),
            _ if bound[0].1.writing() == Some(Writing::Through) => {
                self.write_through(command, call, &bound[0], reply)
            }
            _ => self.write_bound(command, usage, call, &bound, reply),
        })
    }

    fn admit_bound(
        &mut self,
        command: DataCommand,
        usage: Use,
        call: &Call<'_>,
        bound: &Bound<'_>,
    ) -> Result<(), CommandError> {
        if usage == Use::Read || usage == Use::Drop {
            return Ok(());
        }
        let spec = command::resolve(call.args)?;
        let refusal = |cause: &str| Err(format!("ERR '{}' {cause}", spec.name).into());
        if matches!(command, DataCommand::Cache(_)) {
            return refusal("is not for a key that has an origin, since Seawall loads that itself");
        }
        for (key, binding) in bound.iter().filter(|(_, it)| it.write.is_some() && spec.is(Flags::WRITE)) {
            let kept =
                self.entry(*key).item().filter(|_| usage != Use::Replace).map_or(0, |it| it.footprint());
            let added = match command {
                DataCommand::String(StringCommand::MSet) => call.iter().map(<[u8]>::len).max().unwrap_or(0),
                _ => call.from(2).iter().map(<[u8]>::len).sum(),
            };
            if usage == Use::Other
                || matches!(command, DataCommand::Hash(_)) != (binding.shape == Shape::Hash)
            {
                return refusal("in this form cannot be written to the key's origin");
            } else if !binding.template.fits(key.bytes) {
                return refusal(&format!("names a key that does not fit {}", binding.template.text()));
            } else if added + if usage == Use::MayChange { 0 } else { kept } > MAX_ROW_BYTES {
                return refusal("would give a row more than 1 MiB");
            } else if binding.writing() == Some(Writing::Through) && (self.is_atomic || call.keys.len() > 1) {
                return refusal(
                    "on a write-through key must name no other, and be outside a transaction or script",
                );
            }
        }
        Ok(())
    }

    /// Starts the loads that the command needs. Returns false if it has been blocked.
    fn prepare(&mut self, usage: Use, bound: &Bound<'_>) -> Result<bool, CommandError> {
        let mut wait = None;
        for (key, binding) in bound.iter().filter(|_| usage.may_wait()) {
            let (store, entry) = (self.context.store, self.entry(*key));
            let is_behind = usage != Use::Read && binding.writing() == Some(Writing::Behind);
            let is_full =
                || store.is_draining() || store.dirty_keys() >= binding.backlog.into() && !entry.is_dirty();
            let is_known = entry.exists() || entry.note(Note::Absent).is_some() || entry.is_dirty();
            let is_saved =
                usage == Use::Read && !entry.exists() && (is_known || entry.note(Note::Lease).is_some());
            let until = if is_behind && is_full() {
                Some((entry.now() + BACKLOG_RECHECK_MS, BACKLOG))
            } else if let Some(until) = entry.note(Note::Writing).map(|note| note.due()) {
                Some((until, LATE))
            } else if usage == Use::Replace || !is_known && !binding.template.fits(key.bytes) {
                None
            } else if is_known {
                (usage == Use::Read && entry.is_due_for_refresh(binding)).then(|| self.load(*key, binding));
                None
            } else if self.context.authority == Authority::Replica {
                return Err(NOT_ON_REPLICA);
            } else {
                Some((self.load(*key, binding)?, LATE))
            };
            if is_saved {
                self.count_saved_fill();
            }
            wait = wait.or(until.map(|(until, error)| (until, error, binding.patience())));
        }
        let is_through =
            usage != Use::Read && usage.may_wait() && bound[0].1.writing() == Some(Writing::Through);
        let may_wait = self.may_wait && !self.is_atomic;
        match wait {
            None if may_wait || !is_through => Ok(true),
            Some(_) if self.context.authority == Authority::Replica => Err(NOT_ON_REPLICA),
            Some((until, error, patience)) if may_wait => {
                self.holder_until = Some(until);
                let origin = Some(Awaited::Turn(error));
                Ok(!self.block(Block { kind: None, timeout: Some(patience), request: None, origin }))
            }
            Some((_, error, _)) if error == BACKLOG && self.is_atomic => Err(error),
            _ => Err(format!(
                "{UNLOADED} the key is being loaded from its origin, which a transaction or script cannot wait for; try again"
            )
            .into()),
        }
    }

    /// Has the key loaded, unless that is under way or has just failed. Returns when its lease ends.
    pub(super) fn load(&mut self, key: Key<'_>, binding: &Arc<Binding>) -> Result<Deadline, CommandError> {
        let Authority::Primary(epoch) = self.context.authority else { return Err(NOT_ON_REPLICA) };
        match Lease::of(&self.entry(key), Note::Lease, epoch) {
            Some(Lease { failure, .. }) if !failure.is_empty() => Err(failure.into()),
            Some(lease) => Ok(lease.until),
            None => {
                let Lease { token, until, .. } =
                    self.take_lease(key, Note::Lease, epoch, binding.commit_limit());
                let first_late_ticket = self.context.store.tickets.load(Relaxed) + 1;
                let load =
                    Fetch { key: key.bytes.into(), binding: binding.clone(), token, first_late_ticket };
                self.context.store.send(Errand::Fetch(load));
                Ok(until)
            }
        }
    }

    /// `DEL` removes no row, and no write that is on its way to one.
    fn drop_bound(&mut self, call: &Call<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        if !call.keys().any(|key| self.entry(key).is_dirty()) {
            return self.run_termed(DataCommand::Keyspace(KeyspaceCommand::Del), call, reply);
        }
        reply.count(call.keys().filter(|key| self.entry(*key).exists()).count());
        call.keys().for_each(|key| self.entry(key).invalidate());
        Ok(())
    }

    fn write_bound(
        &mut self,
        command: DataCommand,
        usage: Use,
        call: &Call<'_>,
        bound: &Bound<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let before = (usage == Use::MayChange).then(|| self.entry(bound[0].0).content());
        self.run_termed(command, call, reply)?;
        for (key, binding) in bound {
            let (store, mut entry) = (self.context.store, self.entry(*key));
            if binding.write.is_none() {
                entry.limit_life(binding);
                continue;
            }
            let is_changed = before.as_ref().is_none_or(|before| *before != entry.content());
            if (is_changed || entry.is_dirty()) && entry.mark_dirty() {
                store.send(Errand::Flush(key.bytes.into(), binding.clone()));
            }
            self.confirm();
        }
        Ok(())
    }

    /// The command runs to find the new row and its reply. The key is then gone until the commit has ended.
    fn write_through(
        &mut self,
        command: DataCommand,
        call: &Call<'_>,
        (key, binding): &(Key<'_>, Arc<Binding>),
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let Authority::Primary(epoch) = self.context.authority else { return Err(NOT_ON_REPLICA) };
        let (before, mut held) = (self.entry(*key).content(), Reply::new(reply.protocol));
        commands::run(command, self, call, &mut held)?;
        let content = self.entry(*key).content();
        if content == before && Use::of(command, call.args) == Use::MayChange {
            reply.out.append(&mut held.out);
            return Ok(());
        }
        self.entry(*key).invalidate();
        let token = self.take_lease(*key, Note::Writing, epoch, binding.commit_limit()).token;
        let commit =
            Commit { row: (key.bytes.into(), content), binding: binding.clone(), token, reply: held.out };
        let origin = Some(Awaited::Commit(commit));
        self.block(Block { kind: None, timeout: Some(binding.patience()), request: None, origin });
        Ok(())
    }
}

impl crate::entry::Entry<'_, '_> {
    /// Whether the key is near enough to its end to be loaded again.
    pub(super) fn is_due_for_refresh(&self, binding: &Binding) -> bool {
        let is_due =
            self.deadline().is_some_and(|end| end - self.now() < i64::from(binding.ttl_ms) / REFRESH_SHARE);
        is_due && binding.template.fits(self.key())
    }
}
