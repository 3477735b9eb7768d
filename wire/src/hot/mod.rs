//! Hot keys: finding them, and the read leases under which others answer for their primary.

mod lease;
mod sketch;

pub use lease::{Ask, Grant, Holder, ReadLease, ToHolder, ToLender, Version, Wish, hold};
use serde::{Deserialize, Serialize};
pub use sketch::{Heat, Rates, Sample, Sampler, Sketch, WINDOW};

use crate::command::table::{
    BloomCommand, CuckooCommand, HashCommand, KeyspaceCommand, SetCommand, SortedSetCommand, StreamCommand,
    StringCommand,
};
use crate::command::{Command, DataCommand, Flags, Spec};
use crate::database::{Database, home};
use crate::resp::Args;
use crate::slot::{Slot, key_slot};

/// The load at which a key is split, unless `--hot-key-reads` says otherwise.
pub const DEFAULT_HOT_READS: u32 = 2000;
/// Sending this much costs about as much as a request does, so a reply of this size is *large*.
pub const LARGE_REPLY_BYTES: usize = 16 << 10;
/// How many keys one process splits, or holds, at a time.
pub const MAX_SPLIT_KEYS: usize = 32;
/// A longer key is never taken for hot.
pub const MAX_KEY_BYTES: usize = 1 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HotKey {
    pub database: Database,
    pub name: Vec<u8>,
}

impl HotKey {
    /// The slot or pseudo-slot whose owner has the key.
    pub fn slot(&self) -> Slot {
        home(self.database, false).unwrap_or_else(|| key_slot(&self.name))
    }
}

/// The key of a read that a copy can answer: one whose reply follows from that key's value alone,
/// and from no clock, random choice or cursor.
pub fn copyable_key<'a>(spec: &Spec, args: Args<'a>) -> Option<&'a [u8]> {
    use DataCommand as D;
    let Command::Data(command) = spec.command else { return None };
    let is_copyable = match command {
        D::String(StringCommand::MGet) | D::Keyspace(KeyspaceCommand::Exists) => args.len() == 2,
        D::String(command) => command != StringCommand::Lcs,
        D::Keyspace(command) => command == KeyspaceCommand::Type,
        D::Hash(command) => {
            use HashCommand::*;
            matches!(command, HGet | HMGet | HGetAll | HKeys | HVals | HLen | HStrLen | HExists)
        }
        D::Set(command) => {
            use SetCommand::*;
            matches!(command, SCard | SIsMember | SMIsMember | SMembers)
        }
        D::SortedSet(command) => {
            use SortedSetCommand::*;
            !matches!(command, ZRandMember | ZScan) && !spec.has_movable_keys()
        }
        D::Stream(command) => {
            matches!(command, StreamCommand::Len | StreamCommand::Range | StreamCommand::RevRange)
        }
        D::HyperLogLog(_) => args.len() == 2,
        D::Bloom(command) => {
            matches!(command, BloomCommand::Exists | BloomCommand::MExists | BloomCommand::Card)
        }
        D::Cuckoo(command) => {
            matches!(command, CuckooCommand::Exists | CuckooCommand::MExists | CuckooCommand::Count)
        }
        other => matches!(other, D::List(_) | D::Bitmap(_) | D::Geo(_)),
    };
    (is_copyable && spec.is(Flags::READONLY)).then(|| args.at(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command;
    use crate::resp::OwnedArgs;

    #[test]
    fn a_copy_answers_only_reads_of_one_key_that_need_no_clock_and_no_chance() {
        let is_copyable = |line: &str| {
            let request: OwnedArgs = line.split(' ').collect();
            copyable_key(command::resolve(request.args()).unwrap(), request.args()) == Some(b"k")
        };
        let reads = "GET k|MGET k|HGETALL k|LRANGE k 0 -1|SMEMBERS k|ZSCORE k m|XLEN k|PFCOUNT k|GEOPOS k m";
        let others =
            "SET k v|GETEX k|MGET k j|TTL k|HTTL k FIELDS 1 f|SRANDMEMBER k|ZSCAN k 0|ZUNION 1 k|LPOP k";
        assert_eq!(reads.split('|').find(|line| !is_copyable(line)), None);
        assert_eq!(others.split('|').find(|line| is_copyable(line)), None);
    }
}
