//! The databases behind the cache: what a node needs of one, and that for PostgreSQL and MySQL.
//!
//! A node sees only the traits, so the simulation can put a model in their place. Nothing here keeps
//! time: the caller bounds each wait, and drops a session whose call it has given up.

mod address;
mod changes;
mod mysql;
mod postgres;
mod rows;
mod sql;

use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

pub use address::Environment;
use seawall_wire::topology::binding::{Binding, Content};

pub type Later<'a, T> = Pin<Box<dyn Future<Output = Result<T, Fault>> + 'a>>;

/// Finds origins by their names.
pub trait Origins: fmt::Debug + Send + Sync {
    fn find(&self, name: &str) -> Result<Rc<dyn Origin>, Fault>;
}

pub trait Origin {
    fn limits(&self) -> Limits;
    fn connect(&self) -> Later<'_, Box<dyn Session>>;
    /// Takes over from any other follower with the same name. Without a position it starts at the present.
    /// A fault with [`Blame::Row`], here or later, means that the position is lost.
    fn follow<'a>(&'a self, following: &'a Following) -> Later<'a, Box<dyn Feed>>;
    /// Frees what the database keeps for a follower.
    fn forget<'a>(&'a self, follower: &'a str) -> Later<'a, ()>;
}

/// One connection. Each key that it is given must fit the binding's template.
pub trait Session {
    /// Has the database judge the binding's statements and its table, and changes nothing.
    fn check<'a>(&'a mut self, binding: &'a Binding) -> Later<'a, ()>;
    fn read<'a>(&'a mut self, binding: &'a Binding, key: &'a [u8]) -> Later<'a, Content>;
    /// Writes rows in a transaction that it leaves open, and which keeps other writers off those rows.
    /// The database ends it if it is left idle for the binding's timeout. After an error there is none.
    fn stage<'a>(&'a mut self, binding: &'a Binding, rows: &'a [Row]) -> Later<'a, ()>;
    fn commit(&mut self) -> Later<'_, ()>;
    fn roll_back(&mut self) -> Later<'_, ()>;
    /// The keys that the binding's `warm` statement lists. More than `limit` are an error.
    fn list<'a>(&'a mut self, binding: &'a Binding, limit: usize) -> Later<'a, Vec<Vec<u8>>>;
}

/// The database's log, from some position on.
pub trait Feed {
    /// Ends at least every few seconds. A read that starts afterwards sees the changes.
    fn next(&mut self) -> Later<'_, Changes>;
    /// All that it has given so far has been dealt with. Returns the position to resume from.
    fn advance(&mut self) -> Later<'_, String>;
}

/// A key and its value.
pub type Row = (Vec<u8>, Content);

#[derive(Clone, Debug)]
pub struct Following {
    /// Letters, digits and underscores.
    pub follower: String,
    /// Whether the database should keep the follower's place while it is away.
    pub is_lasting: bool,
    pub position: Option<String>,
    /// Each names a table.
    pub bindings: Vec<Arc<Binding>>,
}

#[derive(Debug, Default)]
pub struct Changes {
    pub keys: Vec<Vec<u8>>,
    /// The patterns of which any key may have changed.
    pub patterns: Vec<String>,
}

/// For one node.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub concurrency: usize,
    pub queue: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { concurrency: 50, queue: 10_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub blame: Blame,
    /// One line, without credentials.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// It cannot be reached, or has no room or time. The session is of no further use.
    Database,
    /// The statement cannot run, whatever the row.
    Statement,
    Row,
}

impl Fault {
    const MAX_CHARACTERS: usize = 400;

    pub fn new(blame: Blame, text: impl fmt::Display) -> Self {
        let text = text.to_string().replace(char::is_control, " ");
        Self { blame, text: text.chars().take(Self::MAX_CHARACTERS).collect() }
    }

    pub fn down(text: impl fmt::Display) -> Self {
        Self::new(Blame::Database, text)
    }

    pub fn statement(text: impl fmt::Display) -> Self {
        Self::new(Blame::Statement, text)
    }

    fn within(self, key: &str) -> Self {
        Self::new(self.blame, format_args!("`{key}`: {self}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Fault {}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::down(error)
    }
}
