//! Popping from either end of a list or sorted set, at once or once there is something.

use core::fmt::NumBuffer;
use std::ops::Range;
use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use super::{Outcome, listing, words};
use crate::collections::{Collection, Edit, End, List, Sequence, SortedSet, View, score};
use crate::db::{Authority, Block, Call, Db};
use crate::job::MAX_CHANGES_AT_ONCE;
use crate::key::Key;

pub trait Pop: Sequence {
    /// The commands that pop from the front and from the back, which are also the events.
    const NAMES: [&str; 2];
    /// How many values [`Pop::write`] writes.
    const WIDTH: usize;

    fn write(record: &[u8], reply: &mut Reply);
    fn remove(edit: &mut Edit<'_, Self>, ranks: Range<usize>);
}

impl Pop for List {
    const NAMES: [&str; 2] = ["lpop", "rpop"];
    const WIDTH: usize = 1;

    #[inline]
    fn write(element: &[u8], reply: &mut Reply) {
        reply.bulk(element);
    }

    #[inline]
    fn remove(list: &mut Edit<'_, Self>, ranks: Range<usize>) {
        list.remove(ranks);
    }
}

impl Pop for SortedSet {
    const NAMES: [&str; 2] = ["zpopmin", "zpopmax"];
    const WIDTH: usize = 2;

    fn write(record: &[u8], reply: &mut Reply) {
        let (score, member) = score::split(record);
        reply.bulk(member);
        reply.double(score);
    }

    fn remove(set: &mut Edit<'_, Self>, ranks: Range<usize>) {
        set.remove_range(ranks);
    }
}

/// How many records to pop, and how to reply with them.
#[derive(Clone, Copy)]
pub enum Shape {
    /// One, bare.
    One,
    /// One, after its key.
    Keyed,
    /// A flat array.
    Array(usize),
    /// An array in which each record is one value.
    Nested(usize),
    /// The key, and then a nested array.
    KeyedNested(usize),
}

/// Returns false, and replies nothing, if there is no such key.
#[inline]
pub fn from<C: Pop>(
    db: &mut Db<'_>,
    key: Key<'_>,
    end: End,
    shape: Shape,
    reply: &mut Reply,
) -> Result<bool, CommandError> {
    use Shape::{Array, Keyed, KeyedNested, Nested, One};
    let count = if let Array(count) | Nested(count) | KeyedNested(count) = shape { count } else { 1 };
    let (name, mut digits) = (C::NAMES[usize::from(end == End::Back)], NumBuffer::new());
    let command = [name.as_bytes(), key.bytes, count.format_into(&mut digits).as_bytes()];
    let mut frozen = None;
    let has_popped = db.entry(key).edit(name, &command, |edit: &mut Edit<'_, C>| {
        if edit.view().is_empty() {
            return false;
        }
        let ranks = end.ranks(count, edit.view().record_count());
        if let Keyed | KeyedNested(_) = shape {
            reply.array(if let Keyed = shape { 1 + C::WIDTH } else { 2 });
            reply.bulk(key.bytes);
        }
        match shape {
            One | Keyed => {}
            Array(_) => reply.array(ranks.len() * C::WIDTH),
            Nested(_) | KeyedNested(_) => reply.array(ranks.len()),
        }
        match edit.view() {
            View::Large(large) if ranks.len() > MAX_CHANGES_AT_ONCE => {
                frozen = Some((List(large.tree().clone()), ranks.clone()));
            }
            view => {
                end.inward(view.records(ranks.clone())).for_each(|record| write::<C>(record, shape, reply))
            }
        }
        C::remove(edit, ranks);
        true
    })?;
    if let Some((frozen, ranks)) = frozen {
        write_many::<C>(db, frozen, ranks, end, shape, reply);
    }
    Ok(has_popped)
}

#[inline]
fn write<C: Pop>(record: &[u8], shape: Shape, reply: &mut Reply) {
    if C::WIDTH > 1 && matches!(shape, Shape::Nested(_) | Shape::KeyedNested(_)) {
        reply.array(C::WIDTH);
    }
    C::write(record, reply);
}

#[cold]
fn write_many<C: Pop>(
    db: &mut Db<'_>,
    frozen: List,
    ranks: Range<usize>,
    end: End,
    shape: Shape,
    reply: &mut Reply,
) {
    // Nobody reads the reply to a command from the log.
    if db.context.authority == Authority::Replica {
        return db.context.store.litter.discard(frozen.into_object());
    }
    let steps =
        listing::removed(frozen, ranks, end, |_| {}, move |record, reply| write::<C>(record, shape, reply));
    db.finish_write(steps, reply);
}

/// `BLPOP key... timeout`
pub fn blocking<C: Pop>(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, end: End) -> Outcome {
    let timeout = words::timeout(&call[call.len() - 1])?;
    from_first::<C>(db, call, reply, end, Shape::Keyed, Some(timeout))
}

/// `[B]LMPOP [timeout] numkeys key... end [COUNT count]`
pub fn multiple<C: Pop>(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    ends: [&str; 2],
    blocks: bool,
) -> Outcome {
    let (end, count) = words::multiple_pop(call.from(1 + usize::from(blocks)), ends)?;
    let timeout = blocks.then(|| words::timeout(&call[1])).transpose()?;
    from_first::<C>(db, call, reply, end, Shape::KeyedNested(count), timeout)
}

fn from_first<C: Pop>(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    end: End,
    shape: Shape,
    timeout: Option<Option<Duration>>,
) -> Outcome {
    for key in call.keys() {
        if from::<C>(db, key, end, shape, reply)? {
            return Ok(());
        }
    }
    if !timeout
        .is_some_and(|timeout| db.block(Block { kind: Some(C::TYPE), timeout, request: None, origin: None }))
    {
        reply.null_array();
    }
    Ok(())
}
