//! What `DUMP` and `FUNCTION DUMP` give: a value or some libraries, then a version and a checksum.

use std::io;

use crate::code::LIBRARY;
use crate::input::Input;
use crate::value::Values;
use crate::{CHECKSUM, Dialect, Kind, Sink, damaged};

pub fn seal(content: &mut Vec<u8>, version: u16) {
    content.extend(version.to_le_bytes());
    content.extend(CHECKSUM.checksum(content).to_le_bytes());
}

pub struct Payload<'a> {
    values: Values<&'a [u8]>,
    len: u64,
}

impl<'a> Payload<'a> {
    /// `None` if its version or checksum is wrong.
    pub fn open(bytes: &'a [u8]) -> Option<Self> {
        let (summed, checksum) = bytes.split_last_chunk()?;
        let (content, version) = summed.split_last_chunk()?;
        let values = Values::new(Input::new(content), Dialect::of(u16::from_le_bytes(*version))?);
        (CHECKSUM.checksum(summed) == u64::from_le_bytes(*checksum))
            .then_some(Self { values, len: content.len() as u64 })
    }

    pub fn value(mut self, sink: &mut impl Sink) -> io::Result<Kind> {
        let code = self.values.input.byte()?;
        let kind = self.values.kind(code).ok_or_else(|| damaged("Seawall has no such type"))?;
        self.values.read(code, sink).map(|_| kind)
    }

    pub fn has_more(&self) -> bool {
        self.values.input.offset() < self.len
    }

    /// `None` if the next item is something else.
    pub fn library(&mut self) -> io::Result<Option<Vec<u8>>> {
        let input = &mut self.values.input;
        (input.byte()? == LIBRARY).then(|| input.owned_string()).transpose()
    }
}
