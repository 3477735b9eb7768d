//! The payload of `FUNCTION DUMP`, in Redis's format: each library as an RDB string after an opcode,
//! then the RDB version and a checksum.

use bytes::Buf;
use crc::{CRC_64_REDIS, Crc};
use seawall_wire::error::CommandError;
use seawall_wire::topology::scripts::{MAX_SCRIPT_BYTES, MAX_SCRIPTS};

use crate::source::MAX_SOURCE_BYTES;

const LIBRARY: u8 = 0xf5;
const LENGTH_32: u8 = 0x80;
const COMPRESSED: u8 = 0xc3;
/// Redis 7.4's version is written, and those up to Redis 8.8's are read.
const VERSION: u16 = 12;
const NEWEST_VERSION: u16 = 14;

static CHECKSUM: Crc<u64> = Crc::<u64>::new(&CRC_64_REDIS);

pub fn write<'a>(libraries: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut payload = Vec::new();
    for body in libraries {
        payload.extend([LIBRARY, LENGTH_32]);
        payload.extend((body.len() as u32).to_be_bytes());
        payload.extend(body);
    }
    payload.extend(VERSION.to_le_bytes());
    payload.extend(CHECKSUM.checksum(&payload).to_le_bytes());
    payload
}

pub fn read(payload: &[u8]) -> Result<Vec<Vec<u8>>, CommandError> {
    let mut rest =
        verified(payload).ok_or(CommandError::new("ERR DUMP payload version or checksum are wrong"))?;
    let (mut libraries, mut bytes) = (Vec::new(), 0);
    while let Ok(opcode) = rest.try_get_u8() {
        if opcode != LIBRARY {
            return Err(CommandError::new("ERR given type is not a function"));
        }
        let body = string(&mut rest).ok_or(CommandError::new("ERR Failed loading library payload"))?;
        bytes += body.len();
        libraries.push(body);
        if bytes > MAX_SCRIPT_BYTES || libraries.len() > MAX_SCRIPTS {
            return Err(CommandError::new("ERR the libraries in a payload cannot exceed 10000 or 8 MiB"));
        }
    }
    Ok(libraries)
}

fn verified(payload: &[u8]) -> Option<&[u8]> {
    let (summed, checksum) = payload.split_last_chunk()?;
    let (content, version) = summed.split_last_chunk()?;
    let is_sound = CHECKSUM.checksum(summed) == u64::from_le_bytes(*checksum);
    (is_sound && u16::from_le_bytes(*version) <= NEWEST_VERSION).then_some(content)
}

fn string(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let Some(after) = rest.strip_prefix(&[COMPRESSED]) else {
        let len = length(rest)?;
        return rest.split_off(..len).map(<[u8]>::to_vec);
    };
    *rest = after;
    let (stored, len) = (length(rest)?, length(rest).filter(|len| *len <= MAX_SOURCE_BYTES)?);
    lzf::decompress(rest.split_off(..stored)?, len).ok()
}

fn length(rest: &mut &[u8]) -> Option<usize> {
    match rest.try_get_u8().ok()? {
        short @ ..0x40 => Some(short.into()),
        high @ 0x40..LENGTH_32 => Some(u16::from_be_bytes([high - 0x40, rest.try_get_u8().ok()?]).into()),
        LENGTH_32 => Some(rest.try_get_u32().ok()? as usize),
        _ => None,
    }
}
