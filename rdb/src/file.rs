//! Reads an RDB file, or the snapshot that a replica is sent.

use std::io::{self, BufRead};

use crate::code::*;
use crate::input::Input;
use crate::packed::parse;
use crate::value::Values;
use crate::{Dialect, Kind, Sink, damaged};

pub const HEADER_BYTES: usize = 9;
const FIRST_SUMMED_VERSION: u16 = 5;

#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// Its [`Reader::value`] must be read next.
    Key {
        kind: Kind,
        deadline: Option<i64>,
    },
    /// A key of a type that Seawall lacks, and what that is.
    Foreign(String),
    Library(Vec<u8>),
    /// A named fact about the file.
    Aux(Vec<u8>, Vec<u8>),
    /// Something other than a key that has been passed over.
    Omitted(String),
}

pub struct Reader<R> {
    values: Values<R>,
    version: u16,
    code: u8,
    has_metadata: bool,
    pub database: u64,
    /// The last key that was met.
    pub key: Vec<u8>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> io::Result<Self> {
        let mut input = Input::new(source);
        let header: [u8; HEADER_BYTES] = input.array()?;
        let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
        let version = digits.and_then(|digits| parse(digits).ok());
        let version = version.ok_or_else(|| damaged("it does not start as an RDB file does"))?;
        let dialect = Dialect::of(version)
            .ok_or_else(|| damaged(format!("its RDB version, {version}, is newer than this Seawall")))?;
        Ok(Self {
            values: Values::new(input, dialect),
            version,
            code: END,
            has_metadata: false,
            database: 0,
            key: Vec::new(),
        })
    }

    pub fn offset(&self) -> u64 {
        self.values.input.offset()
    }

    /// `None` at the end, once the checksum has matched. The source is then just past it.
    pub fn item(&mut self) -> io::Result<Option<Item>> {
        let mut deadline = None;
        let mut has_metadata = false;
        loop {
            let (dialect, values) = (self.values.dialect, &mut self.values);
            let input = &mut values.input;
            match input.byte()? {
                END => return self.end().map(|()| None),
                SELECT => self.database = input.number()?,
                DEADLINE => deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000),
                DEADLINE_MS => deadline = Some(input.time()?).filter(|at| *at != -1),
                FREQUENCY => _ = input.byte()?,
                IDLE => input.skip_numbers(1)?,
                DATABASE_SIZES => input.skip_numbers(2)?,
                SLOT_SIZES => input.skip_numbers(3)?,
                AUX => return Ok(Some(Item::Aux(input.owned_string()?, input.owned_string()?))),
                LIBRARY => return Ok(Some(Item::Library(input.owned_string()?))),
                MODULE_AUX => {
                    return Ok(Some(Item::Omitted(format!(
                        "the module {}'s own data",
                        values.skip_module()?
                    ))));
                }
                EARLY_FUNCTION => {
                    let (name, _engine) = (input.owned_string()?, input.skip_string()?);
                    let descriptions = input.number()?;
                    (0..=descriptions).try_for_each(|_| input.skip_string())?;
                    let name = name.escape_ascii();
                    return Ok(Some(Item::Omitted(format!(
                        "the library {name}, of a Redis 7.0 release candidate"
                    ))));
                }
                KEY_METADATA if dialect == Dialect::Valkey => {
                    input.skip_string()?;
                    let ranges = input.number()?;
                    input.skip_numbers(ranges.saturating_mul(2))?;
                    return Ok(Some(Item::Omitted("the state of an unfinished slot migration".into())));
                }
                KEY_METADATA => {
                    for _ in 0..input.number()? {
                        values.input.array::<4>()?;
                        values.skip_module_fields()?;
                    }
                    has_metadata = true;
                }
                TEMPLATE if dialect == Dialect::Redis => values.read_template()?,
                code => {
                    input.string(&mut self.key)?;
                    (self.code, self.has_metadata) = (code, has_metadata);
                    return Ok(Some(match values.kind(code) {
                        Some(kind) => Item::Key { kind, deadline },
                        None => Item::Foreign(values.skip(code)?),
                    }));
                }
            }
        }
    }

    /// Returns what was left out of it, if anything was.
    pub fn value(&mut self, sink: &mut impl Sink) -> io::Result<Option<&'static str>> {
        let omitted = self.values.read(self.code, sink)?;
        Ok(omitted.or(self.has_metadata.then_some("what modules have attached to it")))
    }

    fn end(&mut self) -> io::Result<()> {
        let input = &mut self.values.input;
        let sum = input.settle()?;
        // A writer that keeps no checksum puts zero.
        if self.version >= FIRST_SUMMED_VERSION && ![0, sum].contains(&u64::from_le_bytes(input.array()?)) {
            return Err(damaged("the checksum of all that comes before does not match"));
        }
        input.settle().map(drop)
    }
}
