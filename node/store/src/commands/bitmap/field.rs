//! `BITFIELD`: integers of any width, at any bit.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply, parse_int};
use smallvec::SmallVec;

use super::{BAD_OFFSET, MAX_BITS, byte_at, offset};
use crate::commands::{Outcome, string};
use crate::db::{Call, Db};
use crate::events::Class;
use crate::value::Str;

#[derive(Clone, Copy)]
struct Field {
    at: usize,
    width: usize,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

type Operation = (Field, Action, Overflow);

impl Field {
    fn parse(kind: &[u8], place: &[u8]) -> Result<Self, CommandError> {
        let (is_signed, width) = match (kind.first(), kind.get(1..).and_then(parse_int)) {
            (Some(b'i'), Some(width @ 1..=64)) => (true, width as usize),
            (Some(b'u'), Some(width @ 1..=63)) => (false, width as usize),
            _ => {
                return Err(CommandError::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let (place, unit) = place.strip_prefix(b"#").map_or((place, 1), |index| (index, width as u64));
        Ok(Self { at: offset(place, unit)?, width, is_signed })
    }

    fn bytes(self) -> Range<usize> {
        self.at / 8..(self.at + self.width).div_ceil(8)
    }

    /// How many bits of its last byte follow it.
    fn shift(self) -> usize {
        8 * self.bytes().end - self.at - self.width
    }

    /// Its bytes as one number.
    fn window(self, string: Str<'_>) -> i128 {
        self.bytes().fold(0, |window, index| window << 8 | i128::from(byte_at(string, index)))
    }

    fn lowest(self) -> i128 {
        if self.is_signed { -1 << (self.width - 1) } else { 0 }
    }

    fn mask(self) -> i128 {
        (1 << self.width) - 1
    }

    fn wrap(self, number: i128) -> i128 {
        ((number - self.lowest()) & self.mask()) + self.lowest()
    }

    fn get(self, string: Str<'_>) -> i128 {
        self.wrap(self.window(string) >> self.shift())
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i128> {
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => Some(number.clamp(self.lowest(), self.lowest() + self.mask())),
            Overflow::Fail => (self.wrap(number) == number).then_some(number),
        }
    }
}

fn parse(mut words: Args<'_>) -> Result<SmallVec<Operation, 4>, CommandError> {
    let (mut operations, mut overflow) = (SmallVec::new(), Overflow::Wrap);
    while !words.is_empty() {
        let forms = [("get", 3), ("set", 4), ("incrby", 4), ("overflow", 2)];
        let form = forms.into_iter().find(|(name, len)| words.is(0, name) && words.len() >= *len);
        let (name, len) = form.ok_or(CommandError::SYNTAX)?;
        if name == "overflow" {
            let kinds = [("wrap", Overflow::Wrap), ("sat", Overflow::Saturate), ("fail", Overflow::Fail)];
            let kind = kinds.into_iter().find(|(name, _)| words.is(1, name));
            overflow = kind.ok_or(CommandError::new("ERR Invalid OVERFLOW type specified"))?.1;
        } else {
            let field = Field::parse(&words[1], &words[2])?;
            let action = match name {
                "get" => Action::Get,
                _ if (field.at + field.width) as u64 > MAX_BITS => return Err(BAD_OFFSET),
                "set" => Action::Set(words.int(3)?),
                _ => Action::Add(words.int(3)?),
            };
            operations.push((field, action, overflow));
        }
        words = words.from(len);
    }
    Ok(operations)
}

/// `BITFIELD key [GET type offset | SET type offset value | INCRBY type offset delta | OVERFLOW how]...`
pub fn run(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, may_write: bool) -> Outcome {
    let operations = parse(call.from(2))?;
    let writes = operations.iter().filter(|(_, action, _)| *action != Action::Get);
    let Some(end) = writes.map(|(field, ..)| field.bytes().end).max() else {
        let string = string::read(db, call, 0)?.unwrap_or(Str::EMPTY);
        reply.array(operations.len());
        operations.iter().for_each(|(field, ..)| reply.int(field.get(string) as i64));
        return Ok(());
    };
    if !may_write {
        return Err(CommandError::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    let mut entry = db.entry(call.key(0));
    // It grows even for a write that then fails.
    let mut is_changed = entry.string()?.map_or(0, Str::len) < end;
    if is_changed {
        entry.write_at(end - 1, &[0]);
    }
    reply.array(operations.len());
    for (field, action, overflow) in operations {
        let string = entry.string()?.unwrap_or(Str::EMPTY);
        let old = field.get(string);
        let new = match action {
            Action::Get => old,
            Action::Set(number) if field.is_signed => number.into(),
            Action::Set(number) => (number as u64).into(),
            Action::Add(delta) => old + i128::from(delta),
        };
        let Some(new) = field.fit(new, overflow) else {
            reply.null();
            continue;
        };
        reply.int(if let Action::Add(_) = action { new } else { old } as i64);
        if new != old {
            let window = field.window(string) ^ ((old ^ new) & field.mask()) << field.shift();
            entry.write_at(field.bytes().start, &window.to_be_bytes()[16 - field.bytes().len()..]);
            is_changed = true;
        }
    }
    if is_changed {
        entry.announce(Class::STRING, "setbit");
    }
    Ok(())
}
