//! Redis's RDB format, and the [`record`]s in which Seawall's own values travel.
//!
//! A value is never held whole. Whatever its encoding, it is a run of [`Element`]s, which readers
//! give and writers take one at a time. No input is trusted: damage is an `InvalidData` error, and
//! memory is taken only for bytes that have arrived.

pub mod file;
mod input;
mod packed;
pub mod payload;
pub mod record;
mod stream;
#[cfg(test)]
mod tests;
mod value;
pub mod write;

use std::io;

use crc::{CRC_64_REDIS, Crc, Table};
use record::Words;

pub static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

/// Redis's own limit.
pub const MAX_STRING_BYTES: usize = 512 << 20;

/// The numbers appear in records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    String,
    List,
    Set,
    SortedSet,
    Hash,
    /// A hash whose fields may have deadlines.
    ExpiringHash,
    Stream,
    Bloom,
    Cuckoo,
}

/// A stream's ID: its milliseconds, and in the lower half its sequence number.
pub type Id = u128;

/// A group's count of entries read, if its writer was too old to keep one.
pub const READ_NOT_KEPT: i64 = -2;

/// Times are Unix milliseconds. A stream's elements come in the order of these variants, with those
/// from `Group` on repeated for each group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element<'a> {
    /// A part of a string, an element of a list, a member of a set, or a piece of a filter.
    Bytes(&'a [u8]),
    Scored(&'a [u8], f64),
    Field(&'a [u8], &'a [u8], Option<i64>),
    Entry(Id, Words<'a>),
    Counters {
        last: Id,
        max_deleted: Id,
        added: u64,
        groups: u64,
    },
    /// `read` is -1 if it is unknown.
    Group {
        name: &'a [u8],
        last: Id,
        read: i64,
        pending: u64,
    },
    Pending {
        group: &'a [u8],
        id: Id,
        delivered_at: i64,
        deliveries: u64,
    },
    Consumers(u64),
    /// `active_at` is -1 if it has had no entry.
    Consumer {
        group: &'a [u8],
        name: &'a [u8],
        seen_at: i64,
        active_at: i64,
        owned: u64,
    },
    Owned {
        group: &'a [u8],
        consumer: &'a [u8],
        id: Id,
    },
}

pub trait Sink: FnMut(Element<'_>) -> io::Result<()> {}

impl<F: FnMut(Element<'_>) -> io::Result<()>> Sink for F {}

/// The two projects agree up to version 11, and give later numbers different meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    const VALKEY_VERSION: u16 = 80;

    fn of(version: u16) -> Option<Self> {
        match version {
            ..=15 => Some(Self::Redis),
            Self::VALKEY_VERSION => Some(Self::Valkey),
            _ => None,
        }
    }
}

#[cold]
pub fn damaged(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

/// The bytes that start a value or any other item of a file.
mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const OPAQUE_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const QUICKLIST: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const QUICKLIST_2: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    /// Valkey's, and with another layout that of Redis 7.4's release candidates.
    pub const EXPIRING_HASH_1: u8 = 22;
    pub const EXPIRING_LISTPACK_1: u8 = 23;
    pub const EXPIRING_HASH_2: u8 = 24;
    pub const EXPIRING_LISTPACK_2: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
    /// The next number is the same with a reference in place of the template.
    pub const TEMPLATE_LISTPACK: u8 = 29;
    pub const TEMPLATE_ARRAY: u8 = 31;
    pub const TEMPLATE_ARRAY_REF: u8 = 32;

    pub const TEMPLATE: u8 = 242;
    /// To Valkey, slots that were being imported.
    pub const KEY_METADATA: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const EARLY_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}
