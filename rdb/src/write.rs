//! Writes values in the plainest encodings, so that the oldest possible Redis loads them.

use crate::file::HEADER_BYTES;
use crate::record::Head;
use crate::stream::Node;
use crate::{Dialect, Element, Id, Kind, code};

/// That of Redis 2.6, the first with `DUMP`.
pub const OLDEST_VERSION: u16 = 6;
pub const LIBRARY_VERSION: u16 = 10;
/// The byte that ends a file, before its checksum.
pub const END: u8 = code::END;
const NODE_ENTRIES: u64 = 64;

pub fn header(version: u16) -> [u8; HEADER_BYTES] {
    let is_valkey = Dialect::of(version) == Some(Dialect::Valkey);
    let text = if is_valkey { format!("VALKEY{version:03}") } else { format!("REDIS{version:04}") };
    text.into_bytes().try_into().expect("a version has few digits")
}

pub fn select(database: u8, out: &mut Vec<u8>) {
    out.push(code::SELECT);
    number(database.into(), out);
}

pub fn library(body: &[u8], out: &mut Vec<u8>) {
    out.push(code::LIBRARY);
    string(body, out);
}

/// One value, which is to get as many elements as its head counts.
pub struct Writer {
    code: u8,
    len: u64,
    /// The oldest that can carry it.
    pub version: u16,
    first_id: Option<Id>,
    node: Option<Node>,
}

impl Writer {
    /// In a file a value has a key and perhaps a deadline. `None` if RDB has no such type.
    #[inline]
    pub fn begin(key: Option<&[u8]>, head: Head, dialect: Dialect, out: &mut Vec<u8>) -> Option<Self> {
        let (code, version) = match (head.kind, dialect) {
            (Kind::String, _) => (code::STRING, OLDEST_VERSION),
            (Kind::List, _) => (code::LIST, OLDEST_VERSION),
            (Kind::Set, _) => (code::SET, OLDEST_VERSION),
            (Kind::Hash, _) => (code::HASH, OLDEST_VERSION),
            (Kind::SortedSet, _) => (code::ZSET, 8),
            (Kind::Stream, _) => (code::STREAM_3, 11),
            (Kind::ExpiringHash, Dialect::Redis) => (code::EXPIRING_HASH_2, 12),
            (Kind::ExpiringHash, Dialect::Valkey) => (code::EXPIRING_HASH_1, Dialect::VALKEY_VERSION),
            (Kind::Bloom | Kind::Cuckoo, _) => return None,
        };
        if let Some(deadline) = key.and(head.deadline) {
            out.push(code::DEADLINE_MS);
            out.extend(deadline.to_le_bytes());
        }
        out.push(code);
        key.inspect(|key| string(key, out));
        if code == code::EXPIRING_HASH_2 {
            // Fields count from the millisecond before this time, so each gives its deadline as it is.
            out.extend(1_i64.to_le_bytes());
        }
        number(if head.kind == Kind::Stream { head.len.div_ceil(NODE_ENTRIES) } else { head.len }, out);
        Some(Self { code, len: head.len, version, first_id: None, node: None })
    }

    #[inline]
    pub fn push(&mut self, element: Element<'_>, out: &mut Vec<u8>) {
        match element {
            Element::Bytes(part) if self.code == code::STRING => out.extend_from_slice(part),
            Element::Bytes(member) => string(member, out),
            Element::Scored(member, score) => {
                string(member, out);
                out.extend(score.to_le_bytes());
            }
            Element::Field(name, value, deadline) => {
                if self.code == code::EXPIRING_HASH_2 {
                    number(deadline.map_or(0, |at| at.max(1) as u64), out);
                }
                string(name, out);
                string(value, out);
                if self.code == code::EXPIRING_HASH_1 {
                    out.extend(deadline.unwrap_or(-1).to_le_bytes());
                }
            }
            _ => self.push_of_stream(element, out),
        }
    }

    fn push_of_stream(&mut self, element: Element<'_>, out: &mut Vec<u8>) {
        let is_entry = matches!(element, Element::Entry(..));
        if let Some(node) = self.node.take_if(|node| !is_entry || node.len == NODE_ENTRIES) {
            string(&node.base.to_be_bytes(), out);
            string(&node.finish(), out);
        }
        match element {
            Element::Entry(id, words) => {
                self.first_id.get_or_insert(id);
                self.node.get_or_insert_with(|| Node::new(id, words)).push(id, words);
            }
            Element::Counters { last, max_deleted, added, groups } => {
                number(self.len, out);
                [last, self.first_id.unwrap_or(0), max_deleted].into_iter().for_each(|it| id(it, out));
                [added, groups].into_iter().for_each(|it| number(it, out));
            }
            Element::Group { name, last, read, pending } => {
                string(name, out);
                id(last, out);
                [read as u64, pending].into_iter().for_each(|it| number(it, out));
            }
            Element::Pending { id, delivered_at, deliveries, .. } => {
                out.extend(id.to_be_bytes());
                out.extend(delivered_at.to_le_bytes());
                number(deliveries, out);
            }
            Element::Consumers(count) => number(count, out),
            Element::Consumer { name, seen_at, active_at, owned, .. } => {
                string(name, out);
                out.extend([seen_at, active_at].into_iter().flat_map(i64::to_le_bytes));
                number(owned, out);
            }
            Element::Owned { id, .. } => out.extend(id.to_be_bytes()),
            Element::Bytes(_) | Element::Scored(..) | Element::Field(..) => unreachable!("it is no stream's"),
        }
    }
}

#[inline]
fn number(number: u64, out: &mut Vec<u8>) {
    match number {
        ..0x40 => out.push(number as u8),
        0x40..0x4000 => out.extend((0x4000 | number as u16).to_be_bytes()),
        0x4000..0x1_0000_0000 => out.extend([0x80].into_iter().chain((number as u32).to_be_bytes())),
        _ => out.extend([0x81].into_iter().chain(number.to_be_bytes())),
    }
}

fn id(id: Id, out: &mut Vec<u8>) {
    number((id >> 64) as u64, out);
    number(id as u64, out);
}

#[inline]
fn string(bytes: &[u8], out: &mut Vec<u8>) {
    number(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
