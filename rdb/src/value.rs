//! Reads a value of any encoding as elements.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use crate::code::*;
use crate::input::Input;
use crate::packed::{Packed, Packing, parse};
use crate::record::{Words, push_bytes};
use crate::{Dialect, Element, Kind, MAX_STRING_BYTES, Sink, damaged, stream};

const MODULE_NAME_LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

pub struct Values<R> {
    pub input: Input<R>,
    pub dialect: Dialect,
    /// The field names that hashes share, as [`Words`].
    templates: BTreeMap<u64, Vec<u8>>,
    buffers: [Vec<u8>; 2],
}

impl<R: BufRead> Values<R> {
    pub fn new(input: Input<R>, dialect: Dialect) -> Self {
        Self { input, dialect, templates: BTreeMap::new(), buffers: Default::default() }
    }

    /// `None` unless Seawall has such a type.
    pub fn kind(&self, code: u8) -> Option<Kind> {
        Some(match code {
            EXPIRING_LISTPACK_1.. if self.dialect == Dialect::Valkey => return None,
            STRING => Kind::String,
            LIST | LIST_ZIPLIST | QUICKLIST | QUICKLIST_2 => Kind::List,
            SET | INTSET | SET_LISTPACK => Kind::Set,
            ZSET | ZSET_TEXT | ZSET_ZIPLIST | ZSET_LISTPACK => Kind::SortedSet,
            HASH | HASH_ZIPMAP | HASH_ZIPLIST | HASH_LISTPACK | TEMPLATE_LISTPACK..=TEMPLATE_ARRAY_REF => {
                Kind::Hash
            }
            EXPIRING_HASH_1..=EXPIRING_LISTPACK_2 => Kind::ExpiringHash,
            STREAM_1 | STREAM_2 | STREAM_3 | STREAM_4 | STREAM_5 => Kind::Stream,
            _ => return None,
        })
    }

    /// Reads a value that has a [`Values::kind`]. Returns what was left out of it, if anything was.
    pub fn read(&mut self, code: u8, sink: &mut impl Sink) -> io::Result<Option<&'static str>> {
        match code {
            STRING => self.input.parts(|part| sink(Element::Bytes(part)))?,
            LIST | SET | ZSET | ZSET_TEXT | HASH | EXPIRING_HASH_1 | EXPIRING_HASH_2 => {
                self.counted(code, sink)?
            }
            QUICKLIST | QUICKLIST_2 => {
                for _ in 0..self.input.number()? {
                    match if code == QUICKLIST { PACKED_NODE } else { self.input.number()? } {
                        PLAIN_NODE => sink(Element::Bytes(self.input.string(&mut self.buffers[0])?))?,
                        PACKED_NODE => self.packed(code, sink)?,
                        _ => return Err(damaged("a list has an unknown kind of node")),
                    }
                }
            }
            STREAM_1 | STREAM_2 | STREAM_3 | STREAM_4 | STREAM_5 => {
                return stream::read(&mut self.input, code, sink);
            }
            TEMPLATE_LISTPACK..=TEMPLATE_ARRAY_REF => self.templated(code, sink)?,
            _ => self.packed(code, sink)?,
        }
        Ok(None)
    }

    /// Passes over a value that has no [`Values::kind`], and says what it was.
    pub fn skip(&mut self, code: u8) -> io::Result<String> {
        match code {
            MODULE => Ok(format!("a value of the module type {}", self.skip_module()?)),
            ARRAY if self.dialect == Dialect::Redis => self.skip_array().map(|()| "an array".into()),
            OPAQUE_MODULE => Err(damaged(format!(
                "only its module can find the end of a value of the type {}",
                module_name(self.input.number()?)
            ))),
            _ => Err(damaged(format!("the type {code} is unknown"))),
        }
    }

    /// Returns the name of the module's type.
    pub fn skip_module(&mut self) -> io::Result<String> {
        let name = module_name(self.input.number()?);
        self.skip_module_fields().map(|()| name)
    }

    pub fn skip_module_fields(&mut self) -> io::Result<()> {
        loop {
            match self.input.number()? {
                0 => return Ok(()),
                1 | 2 => _ = self.input.number()?,
                3 => _ = self.input.array::<4>()?,
                4 => _ = self.input.array::<8>()?,
                5 => self.input.skip_string()?,
                _ => return Err(damaged("a module's data is malformed")),
            }
        }
    }

    pub fn read_template(&mut self) -> io::Result<()> {
        let (id, names) = (self.input.number()?, self.counted_names()?);
        self.templates.insert(id, names);
        Ok(())
    }

    fn skip_array(&mut self) -> io::Result<()> {
        let (len, cursors) = (self.input.number()?, self.input.number()?);
        self.input.skip_numbers(cursors)?;
        for _ in 0..len {
            match (self.input.number()?, self.input.number()?) {
                (_, 0 | 3) => self.input.skip_string()?,
                (_, 1 | 2) => _ = self.input.array::<8>()?,
                _ => return Err(damaged("an array is malformed")),
            }
        }
        Ok(())
    }

    fn counted(&mut self, code: u8, sink: &mut impl Sink) -> io::Result<()> {
        let Self { input, buffers: [first, second], dialect, .. } = self;
        let is_valkey = code == EXPIRING_HASH_1 && *dialect == Dialect::Valkey;
        let base = if code == EXPIRING_HASH_2 { input.time()?.wrapping_sub(1) } else { 0 };
        for _ in 0..input.number()? {
            let offset = if code >= EXPIRING_HASH_1 && !is_valkey { input.number()? } else { 0 };
            let name = input.string(first)?;
            sink(match code {
                LIST | SET => Element::Bytes(name),
                ZSET => scored(name, f64::from_le_bytes(input.array()?))?,
                ZSET_TEXT => match input.byte()? {
                    253 => scored(name, f64::NAN)?,
                    254 => scored(name, f64::INFINITY)?,
                    255 => scored(name, f64::NEG_INFINITY)?,
                    len => scored(name, parse(&input.raw(len.into())?)?)?,
                },
                _ if is_valkey => {
                    Element::Field(name, input.string(second)?, Some(input.time()?).filter(|at| *at != -1))
                }
                _ => {
                    let deadline = (offset != 0).then(|| base.saturating_add_unsigned(offset));
                    Element::Field(name, input.string(second)?, deadline)
                }
            })?;
        }
        Ok(())
    }

    fn packed(&mut self, code: u8, sink: &mut impl Sink) -> io::Result<()> {
        if code == EXPIRING_LISTPACK_2 {
            self.input.time()?;
        }
        let packing = match code {
            HASH_ZIPMAP => Packing::Zipmap,
            INTSET => Packing::Intset,
            LIST_ZIPLIST | ZSET_ZIPLIST | HASH_ZIPLIST | QUICKLIST => Packing::Ziplist,
            _ => Packing::Listpack,
        };
        let kind = self.kind(code);
        let mut words = Packed::new(packing, self.input.string(&mut self.buffers[0])?)?;
        while words.has_more() {
            let name = words.word()?;
            match kind {
                Some(Kind::SortedSet) => sink(scored(&name, words.number()?)?),
                Some(Kind::Hash) => sink(Element::Field(&name, &words.word()?, None)),
                Some(Kind::ExpiringHash) => {
                    sink(Element::Field(&name, &words.word()?, Some(words.number()?).filter(|at| *at != 0)))
                }
                _ => sink(Element::Bytes(&name)),
            }?;
        }
        Ok(())
    }

    fn templated(&mut self, code: u8, sink: &mut impl Sink) -> io::Result<()> {
        let own = matches!(code, TEMPLATE_LISTPACK | TEMPLATE_ARRAY).then(|| self.own_names()).transpose()?;
        let Self { input, buffers: [blob, value], templates, .. } = self;
        let (mut packed, id) = match code {
            TEMPLATE_ARRAY => (None, 0),
            TEMPLATE_ARRAY_REF => (None, input.number()?),
            _ => {
                let mut values = Packed::new(Packing::Listpack, input.string(blob)?)?;
                let id = values.number::<i64>()?;
                (Some(values), id as u64)
            }
        };
        let names = own.as_ref().or(templates.get(&id)).ok_or_else(|| damaged("a hash has no template"))?;
        for name in Words(names) {
            match &mut packed {
                Some(values) => sink(Element::Field(name, &values.word()?, None)),
                None => sink(Element::Field(name, input.string(value)?, None)),
            }?;
        }
        match packed {
            Some(values) if values.has_more() => Err(damaged("a hash has more values than its template")),
            _ => Ok(()),
        }
    }

    fn own_names(&mut self) -> io::Result<Vec<u8>> {
        if self.input.number()? != 0 {
            return self.counted_names();
        }
        let mut packed = Packed::new(Packing::Listpack, self.input.string(&mut self.buffers[0])?)?;
        let mut names = Vec::new();
        while packed.has_more() {
            push_bytes(&mut names, &packed.word()?);
        }
        Ok(names)
    }

    fn counted_names(&mut self) -> io::Result<Vec<u8>> {
        let mut names = Vec::new();
        for _ in 0..self.input.number()? {
            push_bytes(&mut names, self.input.string(&mut self.buffers[0])?);
            if names.len() > MAX_STRING_BYTES {
                return Err(damaged("a hash's template exceeds 512 MiB"));
            }
        }
        Ok(names)
    }
}

fn scored(member: &[u8], score: f64) -> io::Result<Element<'_>> {
    if score.is_nan() { Err(damaged("a score is not a number")) } else { Ok(Element::Scored(member, score)) }
}

/// Nine letters of six bits each, before a version of ten.
fn module_name(id: u64) -> String {
    (0..9).map(|index| char::from(MODULE_NAME_LETTERS[(id >> (58 - 6 * index)) as usize % 64])).collect()
}
