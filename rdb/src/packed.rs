//! The encodings in which Redis keeps a small collection as one string.

use core::fmt::NumBuffer;
use std::io;
use std::ops::Deref;
use std::str::FromStr;

use crate::damaged;

const END: u8 = 0xff;
/// A length or a previous entry's size that follows in four bytes.
const LONG: u8 = 0xfe;
const LISTPACK_HEAD_BYTES: usize = 6;

#[derive(Clone, Copy)]
pub enum Packing {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

/// An entry, as text.
#[derive(Clone, Copy)]
pub enum Word<'a> {
    Bytes(&'a [u8]),
    Digits([u8; 20], usize),
}

impl Word<'_> {
    fn of(number: i64) -> Self {
        let (mut digits, mut buffer) = ([0; 20], NumBuffer::new());
        let text = number.format_into(&mut buffer).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits(digits, text.len())
    }
}

impl Deref for Word<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Digits(digits, len) => &digits[..*len],
        }
    }
}

pub fn parse<T: FromStr>(text: &[u8]) -> io::Result<T> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| damaged("a number is malformed"))
}

#[derive(Clone)]
pub struct Packed<'a> {
    packing: Packing,
    rest: &'a [u8],
    /// The bytes of an intset's members.
    width: usize,
    /// A zipmap's next entry is a value.
    is_at_value: bool,
}

impl<'a> Packed<'a> {
    pub fn new(packing: Packing, blob: &'a [u8]) -> io::Result<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*blob.get(at..)?.first_chunk()?) as usize);
        let within = |head: usize| blob.get(head..)?.strip_suffix(&[END]);
        let first = word(0).unwrap_or(0);
        let rest = match packing {
            Packing::Listpack => within(LISTPACK_HEAD_BYTES).filter(|_| first == blob.len()),
            Packing::Ziplist => within(10).filter(|_| first == blob.len()),
            Packing::Zipmap => within(1),
            Packing::Intset => blob.get(8..).filter(|rest| {
                matches!(first, 2 | 4 | 8) && word(4).map(|len| len * first) == Some(rest.len())
            }),
        };
        Ok(Self { packing, rest: rest.ok_or_else(malformed)?, width: first, is_at_value: false })
    }

    pub fn has_more(&self) -> bool {
        !self.rest.is_empty()
    }

    pub fn word(&mut self) -> io::Result<Word<'a>> {
        match self.packing {
            Packing::Listpack => self.listpack_entry(),
            Packing::Ziplist => self.ziplist_entry(),
            Packing::Zipmap => self.zipmap_entry(),
            Packing::Intset => self.int(self.width),
        }
        .ok_or_else(malformed)
    }

    pub fn number<T: FromStr>(&mut self) -> io::Result<T> {
        parse(&self.word()?)
    }

    fn listpack_entry(&mut self) -> Option<Word<'a>> {
        let before = self.rest.len();
        let word = match self.byte()? {
            small @ ..0x80 => Word::of(small.into()),
            len @ 0x80..0xc0 => self.bytes(usize::from(len & 0x3f))?,
            high @ 0xc0..0xe0 => Word::of((i16::from_be_bytes([high, self.byte()?]) << 3 >> 3).into()),
            high @ 0xe0..0xf0 => {
                let len = u16::from_be_bytes([high & 0x0f, self.byte()?]);
                self.bytes(len.into())?
            }
            0xf0 => {
                let len = u32::from_le_bytes(self.array()?);
                self.bytes(len as usize)?
            }
            code @ 0xf1..=0xf4 => self.int([2, 3, 4, 8][usize::from(code - 0xf1)])?,
            _ => return None,
        };
        // The entry's size follows. Older servers pad it with a zero when all its bits are ones.
        let size_bytes = septets(before - self.rest.len()) + usize::from(self.rest.first() == Some(&0));
        self.bytes(size_bytes).map(|_| word)
    }

    fn ziplist_entry(&mut self) -> Option<Word<'a>> {
        self.short_or_long()?;
        let len = match self.byte()? {
            len @ ..0x40 => len.into(),
            high @ 0x40..0x80 => u16::from_be_bytes([high & 0x3f, self.byte()?]).into(),
            0x80..0xc0 => u32::from_be_bytes(self.array()?) as usize,
            0xc0 => return self.int(2),
            0xd0 => return self.int(4),
            0xe0 => return self.int(8),
            0xf0 => return self.int(3),
            0xfe => return self.int(1),
            small @ 0xf1..=0xfd => return Some(Word::of((small - 0xf1).into())),
            _ => return None,
        };
        self.bytes(len)
    }

    fn zipmap_entry(&mut self) -> Option<Word<'a>> {
        let len = self.short_or_long()?;
        let unused = if self.is_at_value { self.byte()? } else { 0 };
        self.is_at_value ^= true;
        let word = self.bytes(len)?;
        self.bytes(unused.into()).map(|_| word)
    }

    fn short_or_long(&mut self) -> Option<usize> {
        match self.byte()? {
            END => None,
            LONG => Some(u32::from_le_bytes(self.array()?) as usize),
            short => Some(short.into()),
        }
    }

    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn bytes(&mut self, len: usize) -> Option<Word<'a>> {
        self.rest.split_off(..len).map(Word::Bytes)
    }

    fn int(&mut self, width: usize) -> Option<Word<'a>> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.rest.split_off(..width)?);
        Some(Word::of(i64::from_le_bytes(bytes) >> (8 * (8 - width))))
    }
}

fn malformed() -> io::Error {
    damaged("a packed collection is malformed")
}

/// How many groups of seven bits a positive number has.
fn septets(number: usize) -> usize {
    number.ilog2() as usize / 7 + 1
}

/// The entries of a listpack that is being written.
#[derive(Default)]
pub struct Listpack {
    entries: Vec<u8>,
    count: usize,
}

impl Listpack {
    pub fn int(&mut self, number: i64) {
        match number {
            0..0x80 => self.push(&[number as u8], &[]),
            -0x8000..0x8000 => self.push(&[0xf1], &(number as i16).to_le_bytes()),
            _ => self.push(&[0xf4], &number.to_le_bytes()),
        }
    }

    pub fn string(&mut self, bytes: &[u8]) {
        match (bytes.len() as u32).to_le_bytes() {
            [len @ ..0x40, 0, 0, 0] => self.push(&[0x80 | len], bytes),
            [low, high @ ..0x10, 0, 0] => self.push(&[0xe0 | high, low], bytes),
            [a, b, c, d] => self.push(&[0xf0, a, b, c, d], bytes),
        }
    }

    pub fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.count += other.count;
    }

    pub fn finish(self) -> Vec<u8> {
        let size = (LISTPACK_HEAD_BYTES + self.entries.len() + 1) as u32;
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        [&size.to_le_bytes()[..], &count.to_le_bytes(), &self.entries, &[END]].concat()
    }

    fn push(&mut self, head: &[u8], body: &[u8]) {
        let size = head.len() + body.len();
        let groups = septets(size);
        self.entries.extend_from_slice(head);
        self.entries.extend_from_slice(body);
        let group = |index: usize| (size >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < groups) << 7;
        self.entries.extend((0..groups).rev().map(group));
        self.count += 1;
    }
}
