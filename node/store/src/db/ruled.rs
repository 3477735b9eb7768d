//! What applies to a command whatever its handler does: its keys' rules, and the end of their fills.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use seawall_wire::command::table::{KeyspaceCommand, LimitCommand, StringCommand};
use seawall_wire::command::{self, DataCommand, Flags};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use seawall_wire::topology::rules::{Confirm, Rule, Rulebook, Terms};

use super::{Authority, Call, Context, Db};
use crate::commands;
use crate::notes::Note;

/// The rules in force. Each lane keeps a copy, and renews it when it is taken.
#[derive(Default)]
pub struct Rules {
    book: Mutex<Arc<Rulebook>>,
    edition: AtomicU64,
}

#[derive(Default)]
pub struct RulesCopy {
    pub(super) book: Arc<Rulebook>,
    pub edition: u64,
}

impl Rules {
    /// They apply to the batches that begin afterwards.
    pub fn set(&self, rules: &[Rule]) {
        let mut book = self.book.lock();
        if book.rules() != rules {
            *book = Rulebook::new(rules.to_vec()).into();
            self.edition.fetch_add(1, Release);
        }
    }

    pub fn book(&self) -> Arc<Rulebook> {
        self.book.lock().clone()
    }

    /// Returns whether there are any.
    #[inline]
    pub(crate) fn renew(&self, copy: &mut RulesCopy) -> bool {
        let edition = self.edition.load(Acquire);
        if edition != copy.edition {
            *copy = RulesCopy { book: self.book.lock().clone(), edition };
        }
        edition > 0 && !copy.book.rules().is_empty()
    }
}

impl Context<'_> {
    #[inline]
    pub fn terms(&mut self, key: &[u8]) -> Option<Terms> {
        self.journal.tools().rules.book.find(key).map(|rule| rule.terms)
    }
}

impl Db<'_> {
    /// The flags of the last command that its keys' rules have set aside.
    #[inline]
    pub fn take_waived(&mut self) -> Flags {
        std::mem::replace(&mut self.waived, Flags::empty())
    }

    /// Runs a client's command, whose slots are locked.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        command: DataCommand,
        call: &Call<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let outcome = if self.context.has_rules && self.is_ruled(call) {
            self.run_ruled(command, call, reply)
        } else {
            commands::run(command, self, call, reply)
        };
        if self.context.has_missed {
            self.void_missed(command, call, outcome.is_ok());
        }
        outcome
    }

    #[inline]
    fn is_ruled(&mut self, call: &Call<'_>) -> bool {
        let book = &*self.context.journal.tools().rules.book;
        call.keys.iter().any(|key| book.find(&call[key.word as usize]).is_some())
    }

    #[inline(never)]
    fn run_ruled(
        &mut self,
        command: DataCommand,
        call: &Call<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let has_bindings = self.context.journal.tools().rules.book.has_bindings();
        let bound = if has_bindings { self.run_bound(command, call, reply) } else { None };
        bound.unwrap_or_else(|| self.run_termed(command, call, reply))
    }

    pub(super) fn run_termed(
        &mut self,
        command: DataCommand,
        call: &Call<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        use {DataCommand as D, KeyspaceCommand as K, LimitCommand as L, StringCommand as S};
        if self.context.authority == Authority::Replica {
            return commands::run(command, self, call, reply);
        }
        if command == D::String(S::Get) {
            return commands::get_in_single_flight(self, call, reply);
        }
        let was_confirming = self.wants_confirmation;
        self.context.is_ruled = true;
        let outcome = commands::run(command, self, call, reply);
        self.context.is_ruled = false;
        if outcome.is_err() || !command::resolve(call.args).is_ok_and(|spec| spec.is(Flags::WRITE)) {
            return outcome;
        }
        let deletes = matches!(command, D::Keyspace(K::Del | K::Unlink) | D::String(S::GetDel));
        let mut waives = !matches!(command, D::Limit(L::Acquire | L::Renew | L::Release));
        for key in call.keys() {
            let terms = self.context.terms(key.bytes).unwrap_or_default();
            self.wants_confirmation |= terms.confirm == Confirm::All;
            waives &= terms.confirm == Confirm::None;
            if let Some(millis) = terms.redelete_ms.filter(|_| deletes) {
                let mut entry = self.entry(key);
                entry.set_note(Note::Redelete, &[], entry.now() + i64::from(millis));
            }
        }
        if waives {
            (self.wants_confirmation, self.waived) = (was_confirming, Flags::CONFIRMED);
        }
        outcome
    }

    /// A write that finds its key missing may change nothing, and still means that the origin has changed.
    #[cold]
    fn void_missed(&mut self, command: DataCommand, call: &Call<'_>, has_succeeded: bool) {
        if has_succeeded
            && !matches!(command, DataCommand::Cache(_))
            && command::resolve(call.args).is_ok_and(|spec| spec.is(Flags::WRITE))
        {
            for key in call.keys() {
                let mut entry = self.entry(key);
                if !entry.exists() {
                    entry.void_fills();
                }
            }
        }
        self.context.has_missed = false;
    }
}
