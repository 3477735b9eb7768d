//! Walking through keys or members: the `SCAN` family, `KEYS` and `RANDOMKEY`.

use core::fmt::NumBuffer;

use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::resp::{Args, OwnedArgs, Reply, format_double};
use seawall_wire::slot::Slot;

use super::Outcome;
use crate::collections::{Detail, Member, Members, View};
use crate::db::{Call, Db};
use crate::memory::Item;
use crate::space::Space;
use crate::store::Cursor;
use crate::value::Type;

/// A larger `COUNT` is taken as this, so that one call stays short.
const MAX_COUNT: i64 = 10_000;
const KEYS_PER_STEP: usize = 2_000;
/// How many expired keys `RANDOMKEY` passes over before it says that there is no key.
const MAX_RANDOM_TRIES: usize = 10_000;

#[derive(Default)]
struct Options<'a> {
    pattern: Option<&'a [u8]>,
    type_name: Option<&'a [u8]>,
    count: usize,
    has_no_values: bool,
}

impl<'a> Options<'a> {
    /// `within` is the type of the collection that is scanned, if one is.
    fn parse(mut words: Args<'a>, within: Option<Type>) -> Result<Self, CommandError> {
        let mut options = Self { count: 10, ..Self::default() };
        while !words.is_empty() {
            match words.get(1) {
                _ if words.is(0, "novalues") && within == Some(Type::Hash) => {
                    (options.has_no_values, words) = (true, words.from(1));
                    continue;
                }
                _ if words.is(0, "novalues") => {
                    return Err(CommandError::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                Some(pattern) if words.is(0, "match") => {
                    options.pattern = glob::check(pattern).map(|()| Some(pattern))?;
                }
                Some(name) if words.is(0, "type") && within.is_none() => options.type_name = Some(name),
                Some(_) if words.is(0, "count") && words.int(1)? > 0 => {
                    options.count = words.int(1)?.min(MAX_COUNT) as usize;
                }
                _ => return Err(CommandError::SYNTAX),
            }
            words = words.from(2);
        }
        Ok(options)
    }

    fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| pattern == b"*" || glob::matches(pattern, name))
    }

    fn accepts(&self, item: Item<'_>) -> bool {
        let is_of_type = |name: &[u8]| name.eq_ignore_ascii_case(item.value().kind().name().as_bytes());
        self.type_name.is_none_or(is_of_type) && self.matches(item.key())
    }
}

fn parse_cursor(word: &[u8]) -> Result<u64, CommandError> {
    let text = str::from_utf8(word).map_err(|_| CommandError::INVALID_CURSOR)?;
    text.parse().map_err(|_| CommandError::INVALID_CURSOR)
}

fn reply_page(cursor: u64, found: &OwnedArgs, reply: &mut Reply) -> Outcome {
    reply.array(2);
    reply.bulk(cursor.format_into(&mut NumBuffer::new()));
    reply.bulks(found.args().iter());
    Ok(())
}

/// Looks at about `options.count` keys from `cursor` on, and returns where to go on.
fn walk(
    db: &Db<'_>,
    cursor: Cursor,
    options: &Options<'_>,
    mut found: impl FnMut(Item<'_>),
) -> Option<Cursor> {
    let (end, mut cursor, mut seen) = (Space::of(cursor.slot).slots().end, Some(cursor), 0);
    while let Some(at) = cursor.filter(|_| seen < options.count) {
        let next = db.peek(at.slot, |slot| {
            if db.context.store.foreign.has(at.slot) {
                return None;
            }
            slot.items.scan(at.position, options.count - seen, &db.context.store.hasher, |item| {
                seen += 1;
                if !item.has_expired(db.clock().shard_ms) && options.accepts(item) {
                    found(item);
                }
            })
        });
        cursor = at.after(next, end);
    }
    cursor
}

/// `SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]`. A cursor is a slot and a position in it.
pub fn scan(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (start, options) = (parse_cursor(&call[1])?, Options::parse(call.from(2), None)?);
    let mut keys = OwnedArgs::default();
    let next = page(db, start, &options, |item| keys.push(item.key()));
    reply_page(next, &keys, reply)
}

/// What `SCAN cursor COUNT count` finds. Returns the next cursor.
pub fn items(
    db: &Db<'_>,
    cursor: &[u8],
    count: usize,
    found: impl FnMut(Item<'_>),
) -> Result<u64, CommandError> {
    Ok(page(db, parse_cursor(cursor)?, &Options { count, ..Options::default() }, found))
}

fn page(db: &Db<'_>, start: u64, options: &Options<'_>, found: impl FnMut(Item<'_>)) -> u64 {
    let slots = db.space().slots();
    let slot = slots.clone().nth((start >> 32) as usize);
    let next = slot.and_then(|slot| walk(db, Cursor { slot, position: start as u32 }, options, found));
    next.map_or(0, |at| u64::from(at.slot - slots.start) << 32 | u64::from(at.position))
}

/// `KEYS pattern`. Like a scan, it is sure to find only the keys that are there throughout.
pub fn keys(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    glob::check(&call[1])?;
    let (pattern, mut cursor) =
        (call[1].to_vec(), Some(Cursor { slot: db.space().slots().start, position: 0 }));
    let (mut found, mut count) = (Reply::default(), 0);
    let steps = move |db: &mut Db<'_>, reply: &mut Reply| {
        let options = Options { pattern: Some(&pattern), count: KEYS_PER_STEP, ..Options::default() };
        let mut step = Reply::default();
        cursor = cursor.and_then(|at| {
            walk(db, at, &options, |item| {
                step.bulk(item.key());
                count += 1;
            })
        });
        found.out.append(&mut step.out);
        if cursor.is_none() {
            reply.array(count);
            reply.out.append(&mut found.out);
        }
        cursor.is_some()
    };
    db.finish(Some(Box::new(steps)), reply.out.len(), reply)
}

pub fn random_key(db: &mut Db<'_>, reply: &mut Reply) -> Outcome {
    let (slots, mut random) = (db.space().slots(), db.random());
    let (first, mut tries) = (random.u16(slots.clone()), 0);
    let is_own = |slot: &Slot| !db.context.store.foreign.has(*slot);
    let mut pick = |slot: Slot| {
        db.peek(slot, |slot| {
            let draws = (4 * slot.items.len()).min(MAX_RANDOM_TRIES - tries);
            tries += draws;
            let mut picks = std::iter::from_fn(|| slot.items.pick(&mut random)).take(draws);
            picks.find(|item| !item.has_expired(db.clock().shard_ms)).map(|item| item.key().to_vec())
        })
    };
    reply.bulk_or_null((first..slots.end).chain(slots.start..first).filter(is_own).find_map(&mut pick));
    Ok(())
}

/// `HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]` and the like.
pub fn members<C: Members>(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (start, now, mut found) = (parse_cursor(&call[2])?, db.clock().shard_ms, OwnedArgs::default());
    let view = db.view::<C>(call.key(0))?;
    if view.is_empty() {
        return reply_page(0, &found, reply);
    }
    let options = Options::parse(call.from(3), Some(C::TYPE))?;
    let mut add = |(name, detail): Member<'_>| {
        if options.matches(name) {
            found.push(name);
            match detail {
                Detail::Value(value) if !options.has_no_values => found.push(value),
                Detail::Score(score) => found.push(&format_double(score)),
                _ => {}
            }
        }
    };
    let (mut cursor, mut seen) = (u32::try_from(start).ok(), 0);
    match view {
        View::Packed(_) => {
            view.members(now).for_each(add);
            cursor = None;
        }
        View::Large(large) => {
            while let Some(at) = cursor.filter(|_| seen < options.count) {
                cursor = large.dict().scan(at, options.count - seen, |pair| {
                    seen += 1;
                    large.member(pair, now).into_iter().for_each(&mut add);
                });
            }
        }
    }
    reply_page(cursor.unwrap_or(0).into(), &found, reply)
}
