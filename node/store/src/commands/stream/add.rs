//! Adding and removing entries.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::{change, ids, stream_in};
use crate::collections::stream::{Id, Stream};
use crate::commands::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::litter::Litter;
use crate::log::Words;
use crate::value::Object;

/// A rough trim waits until this many entries are due, or fewer that take this many bytes.
const ROUGH_ENTRIES: usize = 100;
const ROUGH_BYTES: usize = 4 << 10;
const DEFAULT_LIMIT: usize = 10_000;
/// What a larger trim removes is freed in steps.
const MAX_FREED_ENTRIES: usize = 1000;

#[derive(Clone, Copy)]
enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Default)]
struct Options {
    threshold: Option<Threshold>,
    is_rough: bool,
    limit: Option<usize>,
    only_existing: bool,
}

/// The ID that `XADD` asks for.
#[derive(Clone, Copy)]
enum Wanted {
    Now,
    At { ms: u64 },
    Exactly(Id),
}

impl Wanted {
    #[inline]
    fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match word {
            b"*" => Ok(Self::Now),
            [ms @ .., b'-', b'*'] => Ok(Self::At { ms: ids::number(ms).ok_or(ids::INVALID)? }),
            _ => ids::exact(word).map(Self::Exactly),
        }
    }

    #[inline]
    fn after(self, last: Id, unix_ms: i64) -> Result<Id, CommandError> {
        let next = last.next().ok_or(CommandError::new(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        match self {
            Self::Now => Ok(next.max(Id { ms: unix_ms.max(0) as u64, sequence: 0 })),
            Self::At { ms } if ms >= next.ms => Ok(next.max(Id { ms, sequence: 0 })),
            Self::Exactly(id) if id >= next => Ok(id),
            _ => Err(CommandError::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

fn not_negative(words: Args<'_>, name: &str) -> Result<usize, CommandError> {
    words.int(0)?.try_into().map_err(|_| format!("ERR The {name} argument must be >= 0.").into())
}

impl Options {
    /// `[NOMKSTREAM] [MAXLEN | MINID [= | ~] threshold] [LIMIT count]`. Returns the words after them.
    #[inline]
    fn read<'a>(&mut self, mut words: Args<'a>, is_adding: bool) -> Result<Args<'a>, CommandError> {
        loop {
            let is_by_len = words.is(0, "maxlen");
            if words.len() > 1 && (is_by_len || words.is(0, "minid")) {
                if self.threshold.is_some() {
                    return Err(CommandError::new(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                    ));
                }
                self.is_rough = words.len() > 2 && words[1] == *b"~";
                words = words.from(1 + usize::from(self.is_rough || (words.len() > 2 && words[1] == *b"=")));
                self.threshold = Some(match is_by_len {
                    true => Threshold::MaxLen(not_negative(words, "MAXLEN")?),
                    false => Threshold::MinId(ids::exact(&words[0])?),
                });
            } else if words.len() > 1 && words.is(0, "limit") {
                words = words.from(1);
                self.limit = Some(not_negative(words, "LIMIT")?);
            } else if is_adding && words.is(0, "nomkstream") {
                self.only_existing = true;
            } else {
                return Ok(words);
            }
            words = words.from(1);
        }
    }

    #[inline]
    fn check(&self, is_adding: bool) -> Outcome {
        Err(CommandError::new(match (self.threshold, self.limit) {
            (None, Some(1..)) => {
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            }
            (None, _) if !is_adding => "ERR syntax error, XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_rough => {
                "ERR syntax error, LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        }))
    }

    /// How many entries to trim from a stream, once it also has `new`.
    #[inline]
    fn excess(&self, stream: Option<&Stream>, new: Option<Id>) -> usize {
        let len = stream.map_or(0, Stream::len);
        let due = match self.threshold {
            None => 0,
            Some(Threshold::MaxLen(max)) => (len + usize::from(new.is_some())).saturating_sub(max),
            Some(Threshold::MinId(min)) => {
                stream.map_or(0, |stream| stream.rank(min)) + usize::from(new.is_some_and(|id| id < min))
            }
        };
        if !self.is_rough {
            return due;
        }
        let bytes = stream.map_or(0, Stream::entry_bytes);
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            _ if due < ROUGH_ENTRIES && due <= len && due * bytes <= ROUGH_BYTES * len => 0,
            0 => due,
            limit => due.min(limit),
        }
    }
}

#[inline]
fn remove_oldest(stream: &mut Stream, count: usize, litter: &Litter) {
    let before = (count > MAX_FREED_ENTRIES).then(|| stream.clone());
    stream.trim(count);
    before.into_iter().for_each(|before| litter.discard(Object::Stream(before)));
}

/// `XADD key [options] id field value...`
#[inline]
pub fn add(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let mut options = Options::default();
    let words = options.read(call.from(2), true)?;
    let (wanted, fields) = (words.get(0).map(Wanted::parse).transpose()?, words.from(1));
    options.check(true)?;
    let wanted = wanted.filter(|_| !fields.is_empty() && fields.len().is_multiple_of(2));
    let wanted = wanted.ok_or_else(|| CommandError::arity("xadd"))?;
    if let Wanted::Exactly(Id::ZERO) = wanted {
        return Err(CommandError::new("ERR The ID specified in XADD must be greater than 0-0"));
    }
    let (unix_ms, litter) = (db.clock().unix_ms(), &db.context.store.litter);
    let mut entry = db.entry(call.key(0));
    let stream = stream_in(entry.item())?;
    if stream.is_none() && options.only_existing {
        reply.null();
        return Ok(());
    }
    let id = wanted.after(stream.map_or(Id::ZERO, |stream| stream.last_id), unix_ms)?;
    let (excess, text, mut digits) = (options.excess(stream, Some(id)), id.text(), NumBuffer::new());
    let head: &[&[u8]] = match excess {
        0 => &[b"xadd", entry.key(), &text],
        _ => {
            let kept = (stream.map_or(0, Stream::len) + 1 - excess).format_into(&mut digits);
            &[b"xadd", entry.key(), b"maxlen", kept.as_bytes(), &text]
        }
    };
    change(&mut entry, Words(head, fields), |stream| {
        stream.add(id, fields);
        if excess > 0 {
            remove_oldest(stream, excess, litter);
        }
    });
    entry.announce(Class::STREAM, "xadd");
    if excess > 0 {
        entry.announce(Class::STREAM, "xtrim");
    }
    reply.bulk(&*text);
    Ok(())
}

/// `XTRIM key options`
pub fn trim(db: &mut Db<'_>, call: &Call<'_>) -> Result<usize, CommandError> {
    let (mut options, litter) = (Options::default(), &db.context.store.litter);
    if !options.read(call.from(2), false)?.is_empty() {
        return Err(CommandError::SYNTAX);
    }
    options.check(false)?;
    let mut entry = db.entry(call.key(0));
    let Some(stream) = stream_in(entry.item())? else { return Ok(0) };
    let (excess, mut digits) = (options.excess(Some(stream), None), NumBuffer::new());
    if excess > 0 {
        let command =
            [b"xtrim", entry.key(), b"maxlen", (stream.len() - excess).format_into(&mut digits).as_bytes()];
        change(&mut entry, &command, |stream| remove_oldest(stream, excess, litter));
        entry.announce(Class::STREAM, "xtrim");
    }
    Ok(excess)
}

/// `XDEL key id...`
pub fn delete(db: &mut Db<'_>, call: &Call<'_>) -> Result<usize, CommandError> {
    let mut entry = db.entry(call.key(0));
    let Some(stream) = stream_in(entry.item())? else { return Ok(0) };
    let ids = ids::all(call.from(2))?;
    if ids.iter().all(|&id| stream.get(id).is_none()) {
        return Ok(0);
    }
    let count = change(&mut entry, call.args, |stream| ids.iter().filter(|&&id| stream.remove(id)).count());
    entry.announce(Class::STREAM, "xdel");
    Ok(count)
}

/// `XSETID key id [ENTRIESADDED count] [MAXDELETEDID id]`
pub fn set_id(db: &mut Db<'_>, call: &Call<'_>) -> Outcome {
    let smaller = |than| Err(format!("ERR The ID specified in XSETID is smaller than {than}").into());
    let (id, mut added, mut max_deleted) = (ids::exact(&call[2])?, None, Id::ZERO);
    for at in (3..call.len()).step_by(2) {
        if call.is(at, "entriesadded") && at + 1 < call.len() {
            let count = u64::try_from(call.int(at + 1)?);
            added = Some(count.map_err(|_| CommandError::new("ERR entries_added must be positive"))?);
        } else if call.is(at, "maxdeletedid") && at + 1 < call.len() {
            max_deleted = ids::exact(&call[at + 1])?;
            if id < max_deleted {
                return smaller("the provided max_deleted_entry_id");
            }
        } else {
            return Err(CommandError::SYNTAX);
        }
    }
    let mut entry = db.entry(call.key(0));
    let stream = stream_in(entry.item())?.ok_or(CommandError::NO_SUCH_KEY)?;
    if id < stream.max_deleted_id {
        return smaller("current max_deleted_entry_id");
    }
    if stream.iter().next_back().is_some_and(|last| id < last.id) {
        return smaller("the target stream top item");
    }
    if added.is_some_and(|added| added < stream.len() as u64) {
        return Err(CommandError::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    change(&mut entry, call.args, |stream| {
        (stream.last_id, stream.added) = (id, added.unwrap_or(stream.added));
        if max_deleted != Id::ZERO {
            stream.max_deleted_id = max_deleted;
        }
    });
    entry.announce(Class::STREAM, "xsetid");
    Ok(())
}
