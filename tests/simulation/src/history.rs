//! What a run leaves for the checkers: the clients' operations, and who led each shard when.
//!
//! All times are true time, which no role can read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use seawall_wire::topology::{Epoch, Migration, ShardId, Succession};

use crate::platform::Machine;

/// A RESP2 reply. All keys and values in a run are text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Error(String),
    Array(Vec<Value>),
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("(nil)"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::Error(text) => write!(f, "(error) {text}"),
            Self::Array(items) => {
                write!(f, "[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// What a client asks of a key. Whatever it writes is its operation's id, so no value is written twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Adds its id to a list, which therefore shows every write that has survived.
    Append,
    ReadList,
    Set,
    SetNx,
    /// `SET NX GET`, which shows the value that was in its way.
    SetNxGet,
    MSetNx {
        other: String,
    },
    Del,
    GetDel,
    /// Sets a deadline beyond the end of the run.
    ExpireLater,
    ExpireNow,
    /// `SET NX PX`, on a key that only expiry frees.
    Lock {
        ttl: Duration,
    },
    Incr,
    /// Writes its id this many times over.
    SetLarge {
        repeats: usize,
    },
    ReadLarge,
}

impl Command {
    pub fn is_write(&self) -> bool {
        !matches!(self, Self::ReadList | Self::ReadLarge)
    }

    pub fn is_confirmed_by_default(&self) -> bool {
        self.is_write() && !matches!(self, Self::Append | Self::Set | Self::Incr | Self::SetLarge { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Replied(Value),
    /// An error that says the command did not run.
    Refused(String),
    /// It may have run, may run later, or may never run.
    Unknown(String),
}

/// One attempt at a command. Following a redirect makes another.
#[derive(Clone, Debug)]
pub struct Operation {
    pub id: usize,
    pub shard: ShardId,
    pub key: String,
    pub command: Command,
    pub server: Machine,
    /// Whether the link to the server was free of faults for the whole life of the connection.
    pub clear_path: bool,
    pub called: Duration,
    pub ended: Duration,
    pub outcome: Outcome,
    /// When a `WAIT` that followed it on its connection succeeded.
    pub waited: Option<Duration>,
}

impl Operation {
    pub fn reply(&self) -> Option<&Value> {
        if let Outcome::Replied(value) = &self.outcome { Some(value) } else { None }
    }

    pub fn may_have_run(&self) -> bool {
        !matches!(self.outcome, Outcome::Refused(_))
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed_at().is_some()
    }

    pub fn confirmed_at(&self) -> Option<Duration> {
        self.reply()?;
        if self.command.is_confirmed_by_default() { Some(self.ended) } else { self.waited }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, command, key, called, ended, .. } = self;
        write!(f, "#{id} {command:?} {key} ({called:.3?} to {ended:.3?}) ")?;
        match &self.outcome {
            Outcome::Replied(Value::Text(text)) if text.len() > 40 => {
                write!(f, "=> ...{}", &text[text.len() - 40..])
            }
            Outcome::Replied(value) => {
                write!(f, "=> {value}{}", if self.waited.is_some() { ", waited for" } else { "" })
            }
            Outcome::Refused(error) => write!(f, "refused: {error}"),
            Outcome::Unknown(cause) => write!(f, "unknown: {cause}"),
        }
    }
}

/// From the first to the last moment at which a node passed the lease check in one epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reign {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub node: Machine,
    pub from: Duration,
    pub to: Duration,
}

/// A time in which a shard had been serving and nothing was wrong within it, whatever was wrong elsewhere.
#[derive(Clone, Debug)]
pub struct Calm {
    pub shard: ShardId,
    pub primary: Machine,
    pub span: Range<Duration>,
    /// The first step at which the primary failed the lease check.
    pub lapse: Option<Duration>,
}

/// The true state of a shard's members when the sentinels restarted it.
#[derive(Clone, Debug)]
pub struct Restart {
    pub shard: ShardId,
    pub epoch: Epoch,
    /// A primary or eligible replica of the epoch before that was still running.
    pub live_copy: Option<Machine>,
    /// A member with a complete copy that the sentinels could reach throughout their wait.
    pub reachable_copy: Option<Machine>,
    /// What the new primary held. `None` if it had never been given data.
    pub chosen: Option<Holding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// It was the primary or eligible in this epoch until this time, and has not started over since.
    CopyUntil(Epoch, Duration),
    /// It has taken part in a full sync since it was last eligible, or has loaded its disk.
    Uncertain,
}

/// A version of a row: when a read that found it in the cache began, or when the delete after it was acknowledged.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub key: String,
    pub version: u64,
    pub at: Duration,
}

/// One owner's time with a lock from `LOCK.ACQUIRE`.
#[derive(Clone, Debug)]
pub struct Hold {
    pub key: String,
    pub token: i64,
    pub called: Duration,
    pub granted: Duration,
    /// When it last asked for `ttl` more, and got it.
    pub renewed: Duration,
    pub ttl: Duration,
    pub released: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub failover_timeout: Duration,
    /// The length of a step, which bounds how late the end of a reign is noticed.
    pub tick: Duration,
    /// Whether anything but hand-overs and orderly stops was done to the cluster.
    pub faulted: bool,
    /// Whether every write was to be synced, and every node has kept its disk and its place.
    pub is_durable: bool,
    /// Whether the nodes have disks that can lack acknowledged writes.
    pub may_revive: bool,
    pub operations: Vec<Operation>,
    pub hits: Vec<Sighting>,
    pub invalidations: Vec<Sighting>,
    pub holds: Vec<Hold>,
    pub reigns: Vec<Reign>,
    pub successions: BTreeMap<(ShardId, Epoch), Succession>,
    pub calms: Vec<Calm>,
    pub restarts: Vec<Restart>,
    /// Each with the end of the step in which it committed.
    pub migrations: Vec<(Duration, Migration)>,
}

impl History {
    /// The epochs in which a shard can have run a command between two times.
    pub fn epochs(&self, shard: ShardId, from: Duration, to: Duration) -> Option<RangeInclusive<Epoch>> {
        let during =
            |reign: &&Reign| reign.shard == shard && reign.from <= to && from <= reign.to + self.tick;
        let epochs = self.reigns.iter().filter(during).map(|reign| reign.epoch);
        Some(epochs.clone().min()?..=epochs.max()?)
    }

    pub fn epochs_of(&self, operation: &Operation) -> Option<RangeInclusive<Epoch>> {
        let since = |from| self.epochs(operation.shard, from, operation.ended);
        // A read lease may outlast a primary that dies, though never until its successor serves.
        let lent_at = operation.called.saturating_sub(self.failover_timeout / 2 + self.tick);
        let is_lender = |epochs: &RangeInclusive<Epoch>| {
            let led = |it: &Reign| (it.shard, it.node) == (operation.shard, operation.server);
            self.reigns.iter().any(|reign| led(reign) && epochs.contains(&reign.epoch))
        };
        let lent = || since(lent_at).filter(|epochs| !operation.command.is_write() && !is_lender(epochs));
        since(operation.called).or_else(lent)
    }

    /// Whether an epoch after `after`, up to `until`, began in this way.
    pub fn passed(&self, succession: Succession, shard: ShardId, after: Epoch, until: Epoch) -> bool {
        (after + 1..=until).any(|epoch| self.successions.get(&(shard, epoch)) == Some(&succession))
    }

    /// Whether the shard may have restarted after one operation ran and before another did.
    pub fn restarted_between(&self, first: &Operation, second: &Operation) -> bool {
        let (Some(before), Some(after)) = (self.epochs_of(first), self.epochs_of(second)) else {
            return false;
        };
        self.passed(Succession::Restart, first.shard, *before.start(), *after.end())
    }

    /// The operations that `wanted` picks, by key.
    pub fn by_key(&self, wanted: impl Fn(&Command) -> bool) -> BTreeMap<&str, Vec<&Operation>> {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for operation in self.operations.iter().filter(|operation| wanted(&operation.command)) {
            keys.entry(operation.key.as_str()).or_default().push(operation);
        }
        keys
    }
}
