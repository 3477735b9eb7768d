//! `SORT key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC | DESC] [ALPHA] [STORE key]`

use std::borrow::Cow;
use std::cmp::Ordering;

use either::Either;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use seawall_wire::slot::key_slot;

use super::sorted_set::by_score;
use super::{Outcome, words};
use crate::collections::{Builder, End, Hash, List, Set, SortedSet, View};
use crate::db::{Call, Db};
use crate::events::Class;
use crate::job::{self, Built, Job, Length, Pace, Pile, Product, Sources, Target, cost, elements_in};
use crate::owned::Owned;
use crate::reply_limit::FRAMING_BYTES;
use crate::value::{Type, Value};

const PARSE_WORK: usize = 60;

#[derive(Default)]
struct Options<'a> {
    by: Option<&'a [u8]>,
    gets: Vec<&'a [u8]>,
    sort: Sort,
}

/// The options that name no other keys.
#[derive(Clone, Copy, Default)]
struct Sort {
    /// There is a `BY` without a `*`.
    is_unsorted: bool,
    limit: Option<(i64, i64)>,
    is_descending: bool,
    is_alphabetic: bool,
    stores: bool,
}

/// The patterns, with the store to look them up in.
struct Lookups<'a, 's> {
    db: &'a mut Db<'s>,
    by: Option<&'a [u8]>,
    gets: &'a [&'a [u8]],
}

type Elements<'a> = Box<dyn Iterator<Item = &'a [u8]> + 'a>;

impl<'a> Options<'a> {
    fn parse(call: &Call<'a>, may_store: bool, is_sharded: bool) -> Result<Self, CommandError> {
        let (mut options, mut words) = (Self::default(), call.from(2));
        let check = |option: &str, pattern: &[u8]| {
            let tag_end = pattern.iter().take_while(|byte| !b"*?[\\".contains(byte)).count();
            let fixed = if tag_end == pattern.len() { pattern } else { &pattern[..=tag_end] };
            let slots = [fixed, &[fixed, b"0"].concat()].map(key_slot);
            let is_local =
                slots[0] == call.keys[0].slot && (slots[0] == slots[1] || tag_end == pattern.len());
            (is_local || !is_sharded).then_some(()).ok_or_else(|| {
                CommandError::from(format!(
                    "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
                ))
            })
        };
        while !words.is_empty() {
            let mut taken = 1;
            match words.get(1) {
                _ if words.is(0, "asc") || words.is(0, "desc") => {
                    options.sort.is_descending = words.is(0, "desc")
                }
                _ if words.is(0, "alpha") => options.sort.is_alphabetic = true,
                _ if words.is(0, "limit") && words.len() > 2 => {
                    (options.sort.limit, taken) = (Some((words.int(1)?, words.int(2)?)), 3)
                }
                Some(_) if may_store && words.is(0, "store") => (options.sort.stores, taken) = (true, 2),
                Some(pattern) if words.is(0, "by") => {
                    if pattern.contains(&b'*') {
                        check("BY", pattern)?;
                    } else {
                        options.sort.is_unsorted = true;
                    }
                    (options.by, taken) = (Some(pattern), 2);
                }
                Some(pattern) if words.is(0, "get") => {
                    if pattern != b"#" {
                        check("GET", pattern)?;
                    }
                    options.gets.push(pattern);
                    taken = 2;
                }
                _ => return Err(CommandError::SYNTAX),
            }
            words = words.from(taken);
        }
        Ok(options)
    }
}

pub fn sort(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, may_store: bool) -> Outcome {
    let Options { by, gets, sort } = Options::parse(call, may_store, db.is_sharded())?;
    let by = by.filter(|_| !sort.is_unsorted);
    if by.is_none() && gets.is_empty() {
        return job::run(db, call, reply, 0..1, |sources| elements(sources[0]).map(|_| sort));
    }
    // The keys that the patterns name must all be read at one moment.
    job::at_once(db, call, reply, sort.target(), async |db, pace| {
        let source = db.read(call.key(0)).map(|item| Owned::copy_of(item.value()));
        sort.run_with(source.as_ref().map(Owned::value), Some(Lookups { db, by, gets: &gets }), pace).await
    })
}

fn elements(source: Option<Value<'_>>) -> Result<impl Iterator<Item = &[u8]>, CommandError> {
    Ok(match source.map(Value::kind) {
        Some(Type::List) => Either::Left(View::<List>::of(source).map(|list| list.records(0..list.len()))?),
        Some(Type::SortedSet) => {
            Either::Right(Either::Left(View::<SortedSet>::of(source)?.iter().map(|(_, member)| member)))
        }
        _ => Either::Right(Either::Right(View::<Set>::of(source)?.iter())),
    })
}

impl Job for Sort {
    fn target(&self) -> Option<Target> {
        self.stores.then_some(Target { key: 1, class: Class::LIST, event: "sortstore" })
    }

    fn length(&self, sources: &Sources<'_>) -> Length {
        Length::of_elements(elements_in(sources[0]))
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        self.run_with(sources[0], None, pace).await
    }
}

impl Sort {
    async fn run_with(
        mut self,
        source: Option<Value<'_>>,
        mut lookups: Option<Lookups<'_, '_>>,
        pace: &Pace<'_>,
    ) -> Product {
        if self.is_unsorted && self.stores && source.is_some_and(|value| value.kind() == Type::Set) {
            (self.is_unsorted, self.is_alphabetic) = (false, true);
        }
        let (offset, count) = self.limit.unwrap_or((0, -1));
        // As an unsigned number, a negative count is no limit.
        let (offset, count) = (offset.max(0) as usize, count as usize);
        let by = lookups.as_mut().and_then(|it| Some((&mut *it.db, it.by?)));
        let (len, mut ordered) =
            self.order(elements(source)?, by, offset.saturating_add(count), pace).await?;
        for _ in ordered.by_ref().take(offset) {
            pace.spend(cost::VISIT).await;
        }
        let len = len.saturating_sub(offset).min(count);
        let Some(Lookups { db, gets, .. }) = lookups.filter(|lookups| !lookups.gets.is_empty()) else {
            return self.deliver(len, ordered.take(len).map(|element| Ok(Some(element))), pace).await;
        };
        // With patterns it can outgrow the collection.
        let (store, mut bytes) = (db.context.store, 0);
        store.check_reply(len.saturating_mul(gets.len() * FRAMING_BYTES))?;
        let wanted = ordered.take(len).flat_map(|element| gets.iter().map(move |pattern| (pattern, element)));
        let values = wanted.map(|(pattern, element)| {
            let value = look_up(db, pattern, element);
            bytes += value.as_ref().map_or(0, Vec::len);
            store.check_reply(bytes).map(|()| value)
        });
        self.deliver(len * gets.len(), values, pace).await
    }

    /// How many elements there are, and at least the first `wanted` in order.
    async fn order<'a>(
        self,
        elements: impl Iterator<Item = &'a [u8]>,
        mut by: Option<(&mut Db<'_>, &[u8])>,
        wanted: usize,
        pace: &'a Pace<'_>,
    ) -> Result<(usize, Elements<'a>), CommandError> {
        let directed = move |order: Ordering| if self.is_descending { order.reverse() } else { order };
        if self.is_unsorted || self.is_alphabetic && by.is_none() {
            let all = gather(elements, Ok, pace).await?;
            return Ok((
                all.len(),
                match (self.is_unsorted, self.is_descending) {
                    (true, false) => Box::new(all.into_items()),
                    (true, true) => Box::new(all.into_items().rev()),
                    _ => Box::new(all.sorted(wanted, move |one, other| directed(one.cmp(other)), pace).await),
                },
            ));
        }
        let mut weigh = |element| match &mut by {
            Some((db, pattern)) => look_up(db, pattern, element).map(Cow::Owned),
            None => Some(Cow::Borrowed(element)),
        };
        if self.is_alphabetic {
            // Elements of equal weight keep their order.
            let all = gather(elements.enumerate(), |(rank, it)| Ok((weigh(it), rank, it)), pace).await?;
            let len = all.len();
            let sorted = all.sorted(
                wanted,
                move |one, other| directed(one.0.cmp(&other.0)).then(one.1.cmp(&other.1)),
                pace,
            );
            return Ok((len, Box::new(sorted.await.map(|(.., element)| element))));
        }
        let score = |element| {
            pace.charge(PARSE_WORK);
            let score = weigh(element).map_or(Ok(0.0), |weight| words::double(&weight));
            Ok((
                score.map_err(|_| {
                    CommandError::new("ERR One or more scores can't be converted into double")
                })?,
                element,
            ))
        };
        let all = gather(elements, score, pace).await?;
        let len = all.len();
        let sorted = all.sorted(wanted, move |one, other| directed(by_score(one, other)), pace);
        Ok((len, Box::new(sorted.await.map(|(_, element)| element))))
    }

    /// Replies with `len` values, or makes a list of them.
    async fn deliver(
        self,
        len: usize,
        values: impl Iterator<Item = Result<Option<impl AsRef<[u8]>>, CommandError>>,
        pace: &Pace<'_>,
    ) -> Product {
        if !self.stores {
            pace.reply(|reply| reply.array(len)).await;
            for value in values {
                let value = value?;
                pace.reply(|reply| reply.bulk_or_null(value)).await;
            }
            return Ok(None);
        }
        let mut list: Builder<'_, List> = pace.builder();
        for value in values {
            let value = value?;
            let element = value.as_ref().map_or(&[][..], AsRef::as_ref);
            list.edit(|list| list.push(End::Back, element));
            pace.spend(cost::LOOKUP + cost::bytes(element.len())).await;
        }
        Ok(Some(Built::of(list, len)))
    }
}

async fn gather<E, T>(
    elements: impl Iterator<Item = E>,
    mut weigh: impl FnMut(E) -> Result<T, CommandError>,
    pace: &Pace<'_>,
) -> Result<Pile<T>, CommandError> {
    let mut all = Pile::new(pace);
    for element in elements {
        all.push(weigh(element)?);
        pace.spend(cost::VISIT).await;
    }
    Ok(all)
}

/// `#` is the element. Otherwise the element takes the place of the first `*` in a key, which may
/// be followed by `->field`.
fn look_up(db: &mut Db<'_>, pattern: &[u8], element: &[u8]) -> Option<Vec<u8>> {
    if pattern == b"#" {
        return Some(element.to_vec());
    }
    let (before, after) = pattern.split_at(pattern.iter().position(|&byte| byte == b'*')?);
    let arrow = after.windows(2).position(|pair| pair == b"->").filter(|at| at + 2 < after.len());
    let name = [before, element, &after[1..arrow.unwrap_or(after.len())]].concat();
    let (key, now) = (db.key(&name), db.clock().shard_ms);
    db.reach(key.slot);
    let value = db.read(key)?.value();
    match arrow {
        Some(at) => value.view::<Hash>().ok()?.get(&after[at + 2..], now).map(<[u8]>::to_vec),
        None => Some(value.string().ok()?.to_bytes().into_owned()),
    }
}
