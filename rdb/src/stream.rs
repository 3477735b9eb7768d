//! Streams. Entries lie in nodes, each a listpack whose head names the fields that most of them have.

use std::io::{self, BufRead};

use crate::code::{STREAM_2, STREAM_3, STREAM_4, STREAM_5};
use crate::input::Input;
use crate::packed::{Listpack, Packed, Packing};
use crate::record::{Words, push_bytes};
use crate::{Element, Id, READ_NOT_KEPT, Sink, damaged};

const DELETED: i64 = 1;
const SAME_FIELDS: i64 = 2;

/// Returns what was left out, if anything was.
pub fn read(
    input: &mut Input<impl BufRead>,
    code: u8,
    sink: &mut impl Sink,
) -> io::Result<Option<&'static str>> {
    let mut blob = Vec::new();
    for _ in 0..input.number()? {
        let base = input.string(&mut blob)?.try_into().map_err(|_| damaged("a stream's ID is malformed"))?;
        read_node(Id::from_be_bytes(base), Packed::new(Packing::Listpack, input.string(&mut blob)?)?, sink)?;
    }
    let (len, last) = (input.number()?, input.id()?);
    let (_first, max_deleted, added) =
        if code >= STREAM_2 { (input.id()?, input.id()?, input.number()?) } else { (0, 0, len) };
    let groups = input.number()?;
    sink(Element::Counters { last, max_deleted, added, groups })?;
    (0..groups).try_for_each(|_| read_group(input, code, sink))?;
    let has_producers = code >= STREAM_4 && skip_producers(input)?;
    Ok(has_producers.then_some("the IDs by which XADD IDMP knows a repeated entry"))
}

fn read_node(base: Id, mut node: Packed<'_>, sink: &mut impl Sink) -> io::Result<()> {
    let (_live, _deleted, shared): (i64, i64, u64) = (node.number()?, node.number()?, node.number()?);
    let (shared_names, mut words) = (node.clone(), Vec::new());
    (0..=shared).try_for_each(|_| node.word().map(drop))?;
    while node.has_more() {
        let flags: i64 = node.number()?;
        let ms = ((base >> 64) as u64).wrapping_add_signed(node.number()?);
        let sequence = (base as u64).wrapping_add_signed(node.number()?);
        let mut names = (flags & SAME_FIELDS != 0).then(|| shared_names.clone());
        words.clear();
        for _ in 0..if names.is_some() { shared } else { node.number()? } {
            for word in [names.as_mut().unwrap_or(&mut node).word()?, node.word()?] {
                if flags & DELETED == 0 {
                    push_bytes(&mut words, &word);
                }
            }
        }
        node.word()?;
        if flags & DELETED == 0 {
            sink(Element::Entry(Id::from(ms) << 64 | Id::from(sequence), Words(&words)))?;
        }
    }
    Ok(())
}

fn read_group(input: &mut Input<impl BufRead>, code: u8, sink: &mut impl Sink) -> io::Result<()> {
    let (group, last) = (&input.owned_string()?[..], input.id()?);
    let read = if code >= STREAM_2 { (input.number()? as i64).max(-1) } else { READ_NOT_KEPT };
    let pending = input.number()?;
    sink(Element::Group { name: group, last, read, pending })?;
    for _ in 0..pending {
        let (id, delivered_at, deliveries) = (input.raw_id()?, input.time()?, input.number()?);
        sink(Element::Pending { group, id, delivered_at, deliveries })?;
    }
    let (consumers, mut all_owned) = (input.number()?, 0);
    sink(Element::Consumers(consumers))?;
    let mut consumer = |input: &mut Input<_>, name: &[u8], seen_at, active_at, owned| {
        sink(Element::Consumer { group, name, seen_at, active_at, owned })?;
        (0..owned).try_for_each(|_| sink(Element::Owned { group, consumer: name, id: input.raw_id()? }))?;
        all_owned += owned;
        io::Result::Ok(())
    };
    for _ in 0..consumers {
        let (name, seen_at) = (input.owned_string()?, input.time()?);
        let (active_at, owned) = (if code >= STREAM_3 { input.time()? } else { seen_at }, input.number()?);
        consumer(input, &name, seen_at, active_at, owned)?;
    }
    // Redis shows the entries that `XNACK` has released as those of a consumer with no name.
    if code >= STREAM_5
        && let released @ 1.. = input.number()?
    {
        consumer(input, b"", 0, -1, released)?;
    }
    if all_owned == pending {
        Ok(())
    } else {
        Err(damaged("a stream's consumers do not match its pending entries"))
    }
}

/// Returns whether there were any.
fn skip_producers(input: &mut Input<impl BufRead>) -> io::Result<bool> {
    input.skip_numbers(2)?;
    let producers = input.number()?;
    for _ in 0..producers {
        input.skip_string()?;
        for _ in 0..input.number()? {
            input.skip_string()?;
            input.id()?;
        }
    }
    input.skip_numbers(2).map(|()| producers > 0)
}

/// A node that is being written.
pub struct Node {
    pub base: Id,
    pub len: u64,
    names: Vec<u8>,
    entries: Listpack,
}

impl Node {
    pub fn new(base: Id, first: Words<'_>) -> Self {
        let mut names = Vec::new();
        first.step_by(2).for_each(|name| push_bytes(&mut names, name));
        Self { base, len: 0, names, entries: Listpack::default() }
    }

    pub fn push(&mut self, id: Id, words: Words<'_>) {
        let (entries, fields) = (&mut self.entries, words.count() as i64 / 2);
        let is_same = words.step_by(2).eq(Words(&self.names));
        entries.int(if is_same { SAME_FIELDS } else { 0 });
        entries.int(((id >> 64) as i64).wrapping_sub((self.base >> 64) as i64));
        entries.int((id as i64).wrapping_sub(self.base as i64));
        if is_same {
            words.skip(1).step_by(2).for_each(|value| entries.string(value));
            entries.int(fields + 3);
        } else {
            entries.int(fields);
            words.for_each(|word| entries.string(word));
            entries.int(2 * fields + 4);
        }
        self.len += 1;
    }

    pub fn finish(self) -> Vec<u8> {
        let (mut node, names) = (Listpack::default(), Words(&self.names));
        [self.len as i64, 0, names.count() as i64].into_iter().for_each(|number| node.int(number));
        names.for_each(|name| node.string(name));
        node.int(0);
        node.append(self.entries);
        node.finish()
    }
}
