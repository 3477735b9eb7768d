//! What ties a rule's keys to rows of an *origin*: a database that is known here only by its name.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::template::Template;
use crate::command::DataCommand;
use crate::command::table::{HashCommand, KeyspaceCommand, StringCommand};
use crate::resp::Args;

pub const MAX_SQL_BYTES: usize = 8 << 10;
pub const MAX_NAME_BYTES: usize = 32;
pub const MAX_ROW_BYTES: usize = 1 << 20;
const MAX_TIMEOUT_MS: u32 = 10_000;
const MAX_BACKLOG: u32 = 1_000_000;
/// The code of the error for a command that would have had to wait for the origin, and has not run.
pub const UNLOADED: &str = "UNLOADED";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub origin: String,
    pub template: Template,
    pub shape: Shape,
    pub read: String,
    pub write: Option<(Writing, String)>,
    /// The table whose changes delete the keys. Its columns have the placeholders' names.
    pub table: Option<String>,
    /// Lists the placeholders' values for `seawall warm`.
    pub warm: Option<String>,
    pub ttl_ms: u32,
    pub absent_ms: u32,
    /// How long after its TTL a value may stand in for an origin that is down.
    pub stale_ms: u32,
    pub timeout_ms: u32,
    /// How many keys of a node may wait for their flush.
    pub backlog: u32,
}

/// What a row becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    String,
    Json,
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Writing {
    Through,
    Behind,
}

/// A key's value, on its way to or from an origin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Missing,
    String(Vec<u8>),
    Hash(Vec<(Vec<u8>, Vec<u8>)>),
}

/// What a command means to a key that has an origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    /// It writes without regard to the old value.
    Replace,
    Change,
    /// The same, or it does nothing.
    MayChange,
    /// It removes the cached copy.
    Drop,
    /// It concerns the cache alone.
    Other,
}

impl Binding {
    pub fn new(origin: String, template: Template, read: String) -> Self {
        Self {
            origin,
            template,
            shape: Shape::String,
            read,
            write: None,
            table: None,
            warm: None,
            ttl_ms: 3_600_000,
            absent_ms: 30_000,
            stale_ms: 0,
            timeout_ms: 2_000,
            backlog: 100_000,
        }
    }

    pub fn writing(&self) -> Option<Writing> {
        Some(self.write.as_ref()?.0)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.into())
    }

    /// By then a write that was begun has been committed, or the database has given it up.
    pub fn commit_limit(&self) -> Duration {
        3 * self.timeout()
    }

    /// How long a command waits in all.
    pub fn patience(&self) -> Duration {
        4 * self.timeout()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_name_byte = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        let statements = [Some(&self.read), self.write.as_ref().map(|it| &it.1), self.warm.as_ref()];
        let is_unfit = |sql: &String| sql.trim().is_empty() || sql.len() > MAX_SQL_BYTES;
        Err(if !(1..=MAX_NAME_BYTES).contains(&self.origin.len()) || !self.origin.bytes().all(is_name_byte) {
            format!("an origin's name has 1 to {MAX_NAME_BYTES} letters, digits and underscores")
        } else if statements.into_iter().flatten().any(is_unfit) {
            format!("a statement has 1 to {MAX_SQL_BYTES} bytes")
        } else if self.ttl_ms.min(self.absent_ms) < 1000 {
            "ttl and absent-ttl are at least 1s".into()
        } else if !(100..=MAX_TIMEOUT_MS).contains(&self.timeout_ms) {
            format!("timeout is from 100ms to {}s", MAX_TIMEOUT_MS / 1000)
        } else if !(1..=MAX_BACKLOG).contains(&self.backlog) {
            format!("backlog is from 1 to {MAX_BACKLOG} keys")
        } else if self.stale_ms > 0 && self.write.is_some() {
            "a rule that writes cannot have stale, since a stale value could be written back".into()
        } else {
            return Ok(());
        })
    }
}

impl Content {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Missing => 0,
            Self::String(value) => value.len(),
            Self::Hash(fields) => fields.iter().map(|(name, value)| name.len() + value.len()).sum(),
        }
    }
}

impl Use {
    pub fn of(command: DataCommand, args: Args<'_>) -> Self {
        use {HashCommand as H, KeyspaceCommand as K, StringCommand as S};
        let has_option = |names: &[&str]| (3..args.len()).any(|at| names.iter().any(|it| args.is(at, it)));
        match command {
            DataCommand::String(command) => match command {
                S::Get | S::MGet | S::GetRange | S::Substr | S::StrLen => Self::Read,
                // A time in the past would delete the key.
                S::Set if has_option(&["exat", "pxat"]) => Self::Other,
                S::Set if has_option(&["nx", "xx", "ifeq", "ifne", "ifdeq", "ifdne"]) => Self::MayChange,
                S::Set if has_option(&["get"]) => Self::Change,
                S::Set | S::SetEx | S::PSetEx | S::MSet => Self::Replace,
                S::SetNx => Self::MayChange,
                S::GetSet | S::Append | S::IncrByFloat => Self::Change,
                S::Incr | S::Decr | S::IncrBy | S::DecrBy => Self::Change,
                _ => Self::Other,
            },
            DataCommand::Hash(command) => match command {
                H::HGet | H::HMGet | H::HGetAll | H::HKeys | H::HVals => Self::Read,
                H::HLen | H::HStrLen | H::HExists | H::HRandField | H::HScan => Self::Read,
                H::HSet | H::HMSet | H::HIncrBy | H::HIncrByFloat => Self::Change,
                H::HSetNx | H::HDel => Self::MayChange,
                _ => Self::Other,
            },
            DataCommand::Keyspace(K::Del | K::Unlink) => Self::Drop,
            _ => Self::Other,
        }
    }

    pub fn may_wait(self) -> bool {
        !matches!(self, Self::Drop | Self::Other)
    }
}
