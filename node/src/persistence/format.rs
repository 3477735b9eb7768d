//! The bytes of the data file. `docs/persistence.md` describes them.

use bytes::{Buf, BufMut, Bytes};
use seawall_store::log::Run;
use seawall_wire::topology::{ClusterId, Position};

use crate::failover::Origin;

const MAGIC: &[u8; 12] = b"seawall-data";
const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 36;
pub const RECORD_MARK: &[u8; 4] = b"\xf5REC";
pub const HEAD_BYTES: usize = 56;

const COMPLETES: u16 = 1;
const HAS_LIBRARIES: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// `None` on a standalone node.
    pub origin: Option<Origin>,
    /// Starts each record's checksums, so that no stored value can pass for a record.
    pub salt: u32,
}

impl Header {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(VERSION);
        bytes.put_u32_le(self.salt);
        bytes.put_u16_le(self.origin.is_some().into());
        bytes.put_u16_le(self.origin.map_or(0, |origin| origin.shard));
        bytes.put_u64_le(self.origin.map_or(0, |origin| origin.cluster.0));
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let rest = bytes.strip_prefix(MAGIC).filter(|_| bytes.len() == HEADER_BYTES);
        let mut rest = rest.ok_or("it is not a Seawall data file; for an RDB file, use `seawall import`")?;
        let (version, salt) = (rest.get_u32_le(), rest.get_u32_le());
        if version != VERSION {
            return Err(format!("its format is version {version}, and this Seawall reads version {VERSION}"));
        }
        let (is_clustered, shard, cluster) = (rest.get_u16_le(), rest.get_u16_le(), rest.get_u64_le());
        if rest.get_u32_le() != crc32fast::hash(&bytes[..HEADER_BYTES - 4]) {
            return Err("its header, at offset 0, is damaged".into());
        }
        Ok(Self { origin: (is_clustered > 0).then_some(Origin { cluster: ClusterId(cluster), shard }), salt })
    }
}

/// One frame of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub position: Position,
    /// The shard's clock and the wall clock at one moment, in microseconds.
    pub clocks: [i64; 2],
    /// With this record the file holds every key.
    pub completes: bool,
    /// All of a standalone node's function libraries, if they have changed.
    pub libraries: Option<Vec<Bytes>>,
    pub runs: Vec<Run>,
}

impl Record {
    /// Whether it only tells the position and the time.
    pub fn is_blank(&self) -> bool {
        self.runs.is_empty() && self.libraries.is_none() && !self.completes
    }

    /// Its bytes, in pieces that share the runs' memory.
    pub fn encode(&self, salt: u32) -> Vec<Bytes> {
        let libraries = self.libraries.iter().flatten().map(std::slice::from_ref);
        let mut pieces = vec![Bytes::new()];
        for part in libraries.chain(self.runs.iter().map(Vec::as_slice)) {
            let len = part.iter().map(Bytes::len).sum::<usize>() as u64;
            pieces.push(Bytes::copy_from_slice(&len.to_le_bytes()));
            pieces.extend_from_slice(part);
        }
        let mut head = RECORD_MARK.to_vec();
        head.put_u16_le(
            u16::from(self.completes) * COMPLETES + u16::from(self.libraries.is_some()) * HAS_LIBRARIES,
        );
        head.put_u16_le(self.libraries.as_ref().map_or(0, Vec::len) as u16);
        [self.position.epoch, self.position.offset].into_iter().for_each(|number| head.put_u64_le(number));
        self.clocks.into_iter().for_each(|micros| head.put_i64_le(micros));
        head.put_u64_le(pieces.iter().map(Bytes::len).sum::<usize>() as u64);
        head.put_u32_le(checksum(salt, &pieces));
        head.put_u32_le(checksum(salt, &[&head]));
        pieces[0] = head.into();
        pieces
    }
}

/// The start of a record, whose checksum is right.
pub struct Head {
    record: Record,
    libraries: u16,
    pub body_bytes: u64,
    body_checksum: u32,
}

impl Head {
    pub fn decode(bytes: &[u8], salt: u32) -> Option<Self> {
        let (checked, sum) = bytes.get(..HEAD_BYTES)?.split_last_chunk()?;
        let rest = checked.strip_prefix(RECORD_MARK);
        let mut rest = rest.filter(|_| u32::from_le_bytes(*sum) == checksum(salt, &[checked]))?;
        let (flags, libraries) = (rest.get_u16_le(), rest.get_u16_le());
        let record = Record {
            position: Position { epoch: rest.get_u64_le(), offset: rest.get_u64_le() },
            clocks: [rest.get_i64_le(), rest.get_i64_le()],
            completes: flags & COMPLETES != 0,
            libraries: (flags & HAS_LIBRARIES != 0).then(Vec::new),
            runs: Vec::new(),
        };
        Some(Self { record, libraries, body_bytes: rest.get_u64_le(), body_checksum: rest.get_u32_le() })
    }

    /// `None` if the body is damaged.
    pub fn with_body(mut self, mut body: Bytes, salt: u32) -> Option<Record> {
        if checksum(salt, &[&body]) != self.body_checksum {
            return None;
        }
        while !body.is_empty() {
            let len = usize::try_from(body.try_get_u64_le().ok()?).ok().filter(|len| *len <= body.len())?;
            match self.record.libraries.as_mut().filter(|so_far| so_far.len() < self.libraries.into()) {
                Some(libraries) => libraries.push(body.split_to(len)),
                None => self.record.runs.push(vec![body.split_to(len)]),
            }
        }
        Some(self.record)
    }
}

fn checksum(salt: u32, pieces: &[impl AsRef<[u8]>]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    pieces.iter().for_each(|piece| hasher.update(piece.as_ref()));
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_and_a_record_come_back_whole_and_any_changed_byte_is_noticed() {
        let header = Header { origin: Some(Origin { cluster: ClusterId(7), shard: 2 }), salt: 9 };
        let record = Record {
            position: Position { epoch: 3, offset: 4 },
            clocks: [5, -6],
            completes: true,
            libraries: Some(vec!["one".into()]),
            runs: vec![vec!["first".into()], vec!["second".into()]],
        };
        let bytes = [header.encode(), record.encode(9).concat()].concat();
        let decode = |bytes: &[u8]| {
            let (header, rest) = (Header::decode(&bytes[..HEADER_BYTES]).ok()?, &bytes[HEADER_BYTES..]);
            let body = Bytes::copy_from_slice(&rest[HEAD_BYTES..]);
            Some((header, Head::decode(rest, header.salt)?.with_body(body, header.salt)?))
        };
        assert_eq!(decode(&bytes), Some((header, record)));
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x10;
            assert_eq!(decode(&damaged), None, "byte {at}");
        }
    }
}
