//! Commands that are run again and again, and of which only the last time counts: searches of a long
//! list, and jobs that store their result.

use super::{Db, Suspension};
use crate::collections::tree::{Query, Ranks, Search};
use crate::collections::{Collection, List, View};
use crate::job::Storing;
use crate::key::KeyRef;

/// How far a command has come. Hand it to the same command, or to [`Db::abandon`].
pub struct Progress(Kind);

enum Kind {
    Search(Box<Search>),
    Storing(Box<Storing>),
}

impl Progress {
    pub(crate) fn of_storing(storing: Box<Storing>) -> Self {
        Self(Kind::Storing(storing))
    }

    /// Whether other commands may be waiting for this one; see [`Db::is_held_back`].
    pub fn holds_back_writers(&self) -> bool {
        self.storing().is_some_and(|storing| storing.claim().is_some())
    }

    fn storing(&self) -> Option<&Storing> {
        if let Kind::Storing(storing) = &self.0 { Some(storing) } else { None }
    }
}

pub enum Searching {
    AtOnce,
    Fresh,
    Begun(Box<Search>),
}

impl Db<'_> {
    /// Whether commands may end in [`Suspension::Again`]. If not, they do all their work at once.
    #[inline]
    pub fn allow_again(&mut self, is_allowed: bool) {
        self.may_run_again = is_allowed;
    }

    /// Has the next command go on from where it last came to. Call it with `None` after that one.
    #[inline]
    pub fn go_on_from(&mut self, progress: Option<Progress>) {
        // A command may be refused before it comes to its work.
        if let Some(unused) = std::mem::replace(&mut self.progress, progress) {
            self.abandon(unused);
        }
    }

    /// For a command that will not be run again. No slot may be held.
    #[cold]
    pub fn abandon(&mut self, progress: Progress) {
        match progress.0 {
            Kind::Search(search) => self.context.store.litter.discard(List(search.into_kept()).into_object()),
            Kind::Storing(storing) => storing.abandon(self),
        }
    }

    /// Whether a write that names these keys should wait, so that a command that reads them can finish.
    #[inline]
    pub fn is_held_back(&self, keys: &[KeyRef], own: Option<&Progress>) -> bool {
        let claims = &self.context.store.claims;
        !claims.is_empty()
            && claims.holds_back(keys, own.and_then(|own| own.storing()?.claim()), self.clock().mono)
    }

    #[inline]
    pub(crate) fn may_run_again(&self) -> bool {
        self.may_run_again && !self.is_atomic
    }

    pub(crate) fn run_again_with(&mut self, progress: Progress) {
        self.suspension = Some(Suspension::Again(progress));
    }

    #[inline]
    pub(crate) fn is_storing(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.storing().is_some())
    }

    #[inline]
    pub(crate) fn take_storing(&mut self) -> Option<Box<Storing>> {
        match self.progress.take_if(|progress| progress.storing().is_some()) {
            Some(Progress(Kind::Storing(storing))) => Some(storing),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn take_searching(&mut self) -> Searching {
        match self.progress.take_if(|progress| progress.storing().is_none()) {
            Some(Progress(Kind::Search(search))) => Searching::Begun(search),
            _ if self.may_run_again() => Searching::Fresh,
            _ => Searching::AtOnce,
        }
    }

    /// Ends a command that has used [`Searching::find`].
    #[inline]
    pub(crate) fn end_searching(&mut self, searching: Searching, is_done: bool) {
        match searching {
            Searching::Begun(search) if is_done => self.abandon(Progress(Kind::Search(search))),
            Searching::Begun(search) => self.run_again_with(Progress(Kind::Search(search))),
            Searching::AtOnce | Searching::Fresh => {}
        }
    }
}

impl Searching {
    /// `None` if that takes more steps.
    #[inline]
    pub fn find(&mut self, list: View<'_, List>, query: Query<'_>) -> Option<Ranks> {
        let within = |depth| Query { depth, ..query }.run(list.records(0..list.len()));
        let (View::Large(List(tree)), Self::Fresh | Self::Begun(_)) = (list, &self) else {
            return Some(within(query.depth));
        };
        if let Self::Begun(search) = self
            && search.is_for(query)
        {
            return search.step(tree, query);
        }
        // Most lists are short, and most matches near an end.
        let depth = tree.records_per_step().min(query.depth);
        let found = within(depth);
        if found.len() == query.limit || depth == tree.len().min(query.depth) {
            return Some(found);
        }
        *self = Self::Begun(Search::new(tree, query.record).into());
        None
    }
}
