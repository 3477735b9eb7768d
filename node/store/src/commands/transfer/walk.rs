//! Takes a value apart into elements, a few at a time.

use seawall_rdb::record::{Head, Words, push_bytes};
use seawall_rdb::{Element, Kind};

use crate::clock::Clock;
use crate::collections::stream::{Id, Stream};
use crate::collections::{Detail, Hash, List, Member, Members, Pieces, Set, SortedSet, View};
use crate::memory::Item;
use crate::rope::CHUNK_BYTES;
use crate::value::{Object, Type, Value};

const STEP_ELEMENTS: usize = 128;
/// About what the names that a stream's entries share add to each.
const ENTRY_NAME_BYTES: usize = 128;

#[inline]
pub fn head(item: Item<'_>, clock: Clock) -> Head {
    let (value, now) = (item.value(), clock.shard_ms);
    let (kind, len) = match (value.kind(), value) {
        (Type::String | Type::Compressed, _) => (Kind::String, value.string().map_or(0, |it| it.len())),
        (Type::List, _) => (Kind::List, view::<List>(value).len()),
        (Type::Set, _) => (Kind::Set, view::<Set>(value).len()),
        (Type::SortedSet, _) => (Kind::SortedSet, view::<SortedSet>(value).len()),
        (Type::Hash, Value::Object(hash)) if hash.due() < i64::MAX => {
            (Kind::ExpiringHash, view::<Hash>(value).len(now))
        }
        (Type::Hash, _) => (Kind::Hash, view::<Hash>(value).len(now)),
        (_, Value::Object(Object::Stream(stream))) => (Kind::Stream, stream.len()),
        (Type::Bloom, _) => (Kind::Bloom, 0),
        _ => (Kind::Cuckoo, 0),
    };
    Head {
        kind,
        is_guarded: item.usage().is_guarded(),
        is_compressed: value.kind() == Type::Compressed,
        deadline: item.deadline().map(|deadline| clock.to_unix(deadline)),
        len: len as u64,
        ..Head::default()
    }
}

/// About the bytes of its elements.
pub fn weight(object: &Object) -> usize {
    match object {
        Object::Compressed(string) => string.len(),
        Object::Stream(stream) => stream.footprint() + stream.len() * ENTRY_NAME_BYTES,
        _ => object.footprint(),
    }
}

#[inline]
pub fn whole(value: Value<'_>, clock: Clock, sink: &mut impl FnMut(Element<'_>)) {
    let mut cursor = Some(0);
    while let Some(at) = cursor {
        cursor = step(value, at, clock, sink);
    }
}

/// Gives the elements at `cursor`, which starts at 0, and returns the next cursor.
#[inline]
pub fn step(value: Value<'_>, cursor: u64, clock: Clock, sink: &mut impl FnMut(Element<'_>)) -> Option<u64> {
    let span = |len: usize, step: usize| {
        let end = len.min(cursor as usize + step);
        (cursor as usize..end, (end < len).then_some(end as u64))
    };
    if let Ok(string) = value.string() {
        let (range, next) = span(string.len(), CHUNK_BYTES);
        string.slices(range).for_each(|part| sink(Element::Bytes(&part)));
        return next;
    }
    match (value.kind(), value) {
        (Type::List, _) => {
            let (ranks, next) = span(view::<List>(value).len(), STEP_ELEMENTS);
            view::<List>(value).records(ranks).for_each(|element| sink(Element::Bytes(element)));
            next
        }
        (Type::SortedSet, _) => {
            let (ranks, next) = span(view::<SortedSet>(value).len(), STEP_ELEMENTS);
            view::<SortedSet>(value)
                .range(ranks)
                .for_each(|(score, member)| sink(Element::Scored(member, score)));
            next
        }
        (Type::Set, _) => {
            members(view::<Set>(value), cursor, clock, |(member, _)| sink(Element::Bytes(member)))
        }
        (Type::Hash, _) => members(view::<Hash>(value), cursor, clock, |(name, detail)| {
            if let Detail::Value(field) = detail {
                let deadline = view::<Hash>(value).deadline(name);
                sink(Element::Field(name, field, deadline.map(|at| clock.to_unix(at))));
            }
        }),
        (_, Value::Object(Object::Stream(stream))) => {
            let ((ranks, next), mut words) = (span(stream.len(), STEP_ELEMENTS), Vec::new());
            for entry in stream.range(ranks) {
                words.clear();
                entry.words().for_each(|word| push_bytes(&mut words, word));
                sink(Element::Entry(entry.id.number(), Words(&words)));
            }
            next.or_else(|| {
                groups(stream, clock, sink);
                None
            })
        }
        (_, Value::Object(Object::Filter(filter))) => {
            let mut piece = Vec::new();
            filter.write_piece(cursor, &mut piece).inspect(|_| sink(Element::Bytes(&piece)))
        }
        _ => unreachable!("streams and filters are always objects"),
    }
}

fn view<C: crate::collections::Collection>(value: Value<'_>) -> View<'_, C> {
    value.view().expect("its type was matched")
}

fn members<C: Members>(
    view: View<'_, C>,
    page: u64,
    clock: Clock,
    take: impl FnMut(Member<'_>),
) -> Option<u64> {
    let View::Large(large) = view else {
        view.members(clock.shard_ms).for_each(take);
        return None;
    };
    let (pairs, next) = large.dict().page_records(page as usize);
    pairs.filter_map(|pair| large.member(pair, clock.shard_ms)).for_each(take);
    next.map(|page| page as u64)
}

fn groups(stream: &Stream, clock: Clock, sink: &mut impl FnMut(Element<'_>)) {
    let groups = stream.groups();
    sink(Element::Counters {
        last: stream.last_id.number(),
        max_deleted: stream.max_deleted_id.number(),
        added: stream.added,
        groups: groups.iter().len() as u64,
    });
    for (group, state) in groups.iter() {
        let pending = groups.pending(state, None, Id::ZERO..=Id::MAX);
        let (last, read) = (state.last_delivered.number(), state.entries_read.map_or(-1, |read| read as i64));
        sink(Element::Group { name: group, last, read, pending: pending.len() as u64 });
        for entry in pending {
            let (id, delivered_at) = (entry.id.number(), clock.to_unix(entry.delivered_at));
            sink(Element::Pending { group, id, delivered_at, deliveries: entry.deliveries });
        }
        sink(Element::Consumers(groups.consumers(state).len() as u64));
        for (name, consumer) in groups.consumers(state) {
            let owned = groups.pending(state, Some(consumer.serial), Id::ZERO..=Id::MAX);
            let (seen_at, active_at) =
                (clock.to_unix(consumer.seen_at), consumer.active_at.map_or(-1, |at| clock.to_unix(at)));
            sink(Element::Consumer { group, name, seen_at, active_at, owned: owned.len() as u64 });
            owned.for_each(|entry| sink(Element::Owned { group, consumer: name, id: entry.id.number() }));
        }
    }
}
