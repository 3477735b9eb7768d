//! RDB's lengths, numbers and strings, from a source that is read no further than they reach.

use core::fmt::NumBuffer;
use std::io::{self, BufRead};

use crc::{Digest, Table};

use crate::{CHECKSUM, Id, MAX_STRING_BYTES, damaged};

/// Three bytes of LZF stand for at most 264.
const MAX_LZF_RATIO: usize = 88;
const CHUNK_BYTES: usize = 64 << 10;

pub struct Input<R> {
    source: R,
    /// What has been read of the source's buffer. It is summed in one go, which is far quicker.
    used: usize,
    consumed: u64,
    digest: Digest<'static, u64, Table<16>>,
}

enum Length {
    Plain(u64),
    Encoding(u8),
}

impl<R: BufRead> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, used: 0, consumed: 0, digest: CHECKSUM.digest() }
    }

    pub fn offset(&self) -> u64 {
        self.consumed + self.used as u64
    }

    /// Consumes what has been read, and returns the checksum of all of it.
    pub fn settle(&mut self) -> io::Result<u64> {
        if self.used > 0 {
            self.digest.update(&self.source.fill_buf()?[..self.used]);
            self.source.consume(self.used);
            (self.consumed, self.used) = (self.offset(), 0);
        }
        Ok(self.digest.clone().finalize())
    }

    /// At least one byte, and at most `limit`.
    #[inline]
    fn some(&mut self, limit: usize) -> io::Result<&[u8]> {
        if self.source.fill_buf()?.len() == self.used {
            self.settle()?;
        }
        let rest = &self.source.fill_buf()?[self.used..];
        if rest.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short"));
        }
        let len = rest.len().min(limit);
        self.used += len;
        Ok(&rest[..len])
    }

    #[inline]
    pub fn byte(&mut self) -> io::Result<u8> {
        Ok(self.some(1)?[0])
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let (mut array, mut filled) = ([0; N], 0);
        while filled < N {
            let part = self.some(N - filled)?;
            array[filled..][..part.len()].copy_from_slice(part);
            filled += part.len();
        }
        Ok(array)
    }

    pub fn time(&mut self) -> io::Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    pub fn raw_id(&mut self) -> io::Result<Id> {
        self.array().map(Id::from_be_bytes)
    }

    pub fn id(&mut self) -> io::Result<Id> {
        Ok(Id::from(self.number()?) << 64 | Id::from(self.number()?))
    }

    #[inline]
    fn length(&mut self) -> io::Result<Length> {
        Ok(match self.byte()? {
            short @ ..0x40 => Length::Plain(short.into()),
            high @ 0x40..0x80 => Length::Plain(u16::from_be_bytes([high - 0x40, self.byte()?]).into()),
            0x80 => Length::Plain(u32::from_be_bytes(self.array()?).into()),
            0x81 => Length::Plain(u64::from_be_bytes(self.array()?)),
            other => Length::Encoding(other),
        })
    }

    pub fn number(&mut self) -> io::Result<u64> {
        match self.length()? {
            Length::Plain(number) => Ok(number),
            Length::Encoding(_) => Err(damaged("a length is malformed")),
        }
    }

    pub fn skip_numbers(&mut self, count: u64) -> io::Result<()> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    /// Gives a string in parts, so that a long one is held whole only if it is compressed.
    #[inline]
    pub fn parts(&mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let number: i32 = match self.length()? {
            Length::Plain(len) => return self.raw_parts(len, take),
            Length::Encoding(0xc0) => i8::from_le_bytes(self.array()?).into(),
            Length::Encoding(0xc1) => i16::from_le_bytes(self.array()?).into(),
            Length::Encoding(0xc2) => i32::from_le_bytes(self.array()?),
            Length::Encoding(0xc3) => return self.inflate()?.chunks(CHUNK_BYTES).try_for_each(take),
            Length::Encoding(_) => return Err(damaged("a string has an unknown encoding")),
        };
        take(number.format_into(&mut NumBuffer::new()).as_bytes())
    }

    #[inline]
    pub fn string<'b>(&mut self, buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
        buffer.clear();
        self.parts(|part| append(buffer, part))?;
        Ok(buffer)
    }

    pub fn owned_string(&mut self) -> io::Result<Vec<u8>> {
        let mut string = Vec::new();
        self.string(&mut string)?;
        Ok(string)
    }

    pub fn skip_string(&mut self) -> io::Result<()> {
        self.parts(|_| Ok(()))
    }

    pub fn raw(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.raw_parts(len, |part| append(&mut bytes, part)).map(|()| bytes)
    }

    #[inline]
    fn raw_parts(&mut self, mut len: u64, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        while len > 0 {
            let part = self.some(len.min(CHUNK_BYTES as u64) as usize)?;
            len -= part.len() as u64;
            take(part)?;
        }
        Ok(())
    }

    fn inflate(&mut self) -> io::Result<Vec<u8>> {
        let (stored, len) = (self.number()?, self.number()?);
        let stored = self.raw(stored)?;
        let is_possible = len <= (stored.len() * MAX_LZF_RATIO).min(MAX_STRING_BYTES) as u64;
        let bytes = is_possible.then(|| lzf::decompress(&stored, len as usize).ok()).flatten();
        bytes
            .filter(|bytes| bytes.len() as u64 == len)
            .ok_or_else(|| damaged("a compressed string is malformed"))
    }
}

#[inline]
fn append(buffer: &mut Vec<u8>, part: &[u8]) -> io::Result<()> {
    if buffer.len() + part.len() > MAX_STRING_BYTES {
        return Err(damaged("a string exceeds 512 MiB"));
    }
    buffer.extend_from_slice(part);
    Ok(())
}
