//! Records: Seawall's own form for a key, or for one part of a large key. Backups hold them, and
//! the `BACKUP` commands give and take them. `docs/migrating.md` specifies their bytes.

use std::io;

use crate::{Element, Id, Kind, damaged};

/// A record is closed once its elements take this much.
pub const PART_BYTES: usize = 128 << 10;

const KINDS: [Kind; 9] = [
    Kind::String,
    Kind::List,
    Kind::Set,
    Kind::SortedSet,
    Kind::Hash,
    Kind::ExpiringHash,
    Kind::Stream,
    Kind::Bloom,
    Kind::Cuckoo,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    /// An earlier record began the value.
    pub continues: bool,
    /// A later record goes on with it.
    pub has_more: bool,
    /// It was made by an `NX` form, and so may be a lock.
    pub is_guarded: bool,
    pub is_compressed: bool,
    /// In Unix milliseconds.
    pub deadline: Option<i64>,
    /// The whole value's bytes, members or entries. Only a node counts them; others put 0.
    pub len: u64,
}

impl Head {
    #[inline]
    fn encode(self, out: &mut Vec<u8>) {
        let flags =
            [self.continues, self.has_more, self.is_guarded, self.is_compressed, self.deadline.is_some()];
        out.extend([self.kind as u8, flags.into_iter().rfold(0, |bits, flag| bits << 1 | u8::from(flag))]);
        self.deadline.inspect(|at| out.extend(at.to_le_bytes()));
        push_number(out, self.len);
    }

    /// Splits a record's body.
    #[inline]
    pub fn decode(body: &[u8]) -> Option<(Self, Elements<'_>)> {
        let mut rest = Words(body);
        let [kind, bits @ ..32] = rest.array()? else { return None };
        let [continues, has_more, is_guarded, is_compressed, has_deadline] =
            std::array::from_fn(|bit| bits >> bit & 1 != 0);
        let deadline = if has_deadline { Some(rest.time()?) } else { None };
        let (kind, len) = (*KINDS.get(usize::from(kind))?, rest.number()?);
        Some((Self { kind, continues, has_more, is_guarded, is_compressed, deadline, len }, Elements(rest.0)))
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub body: &'a [u8],
    pub head: Head,
    pub elements: Elements<'a>,
}

#[inline]
pub fn records(bytes: &[u8]) -> impl Iterator<Item = io::Result<Record<'_>>> {
    let mut rest = Words(bytes);
    std::iter::from_fn(move || {
        (!rest.0.is_empty()).then(|| {
            let found = rest.next().zip(rest.next()).and_then(|(key, body)| {
                Head::decode(body).map(|(head, elements)| Record { key, body, head, elements })
            });
            found.ok_or_else(|| rest.give_up())
        })
    })
}

/// Turns values into records.
#[derive(Default)]
pub struct Recorder {
    /// Whole records, which may be taken at any time.
    pub out: Vec<u8>,
    key: Vec<u8>,
    head: Head,
    body: Vec<u8>,
}

impl Recorder {
    #[inline]
    pub fn begin(&mut self, key: &[u8], head: Head) {
        key.clone_into(&mut self.key);
        self.open(head);
    }

    #[inline]
    pub fn push(&mut self, element: Element<'_>) {
        if self.body.len() >= PART_BYTES {
            let mut head = Vec::new();
            Head { has_more: true, ..self.head }.encode(&mut head);
            self.body[..head.len()].copy_from_slice(&head);
            self.end();
            self.open(Head { continues: true, ..self.head });
        }
        element.encode(&mut self.body);
    }

    #[inline]
    pub fn end(&mut self) {
        push_bytes(&mut self.out, &self.key);
        push_bytes(&mut self.out, &self.body);
    }

    #[inline]
    fn open(&mut self, head: Head) {
        self.head = head;
        self.body.clear();
        head.encode(&mut self.body);
    }
}

impl Element<'_> {
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, strings: &[&[u8]], ids: &[Id], times: &[i64], numbers: &[u64]| {
            out.push(tag);
            strings.iter().for_each(|string| push_bytes(out, string));
            ids.iter().flat_map(|id| [(id >> 64) as u64, *id as u64]).for_each(|half| push_number(out, half));
            times.iter().for_each(|time| out.extend(time.to_le_bytes()));
            numbers.iter().for_each(|number| push_number(out, *number));
        };
        match self {
            Self::Bytes(bytes) => put(0, &[bytes], &[], &[], &[]),
            Self::Scored(member, score) => put(1, &[member], &[], &[score.to_bits() as i64], &[]),
            Self::Field(name, value, None) => put(2, &[name, value], &[], &[], &[]),
            Self::Field(name, value, Some(at)) => put(3, &[name, value], &[], &[at], &[]),
            Self::Entry(id, words) => put(4, &[words.0], &[id], &[], &[]),
            Self::Counters { last, max_deleted, added, groups } => {
                put(5, &[], &[last, max_deleted], &[], &[added, groups])
            }
            Self::Group { name, last, read, pending } => put(6, &[name], &[last], &[read], &[pending]),
            Self::Pending { group, id, delivered_at, deliveries } => {
                put(7, &[group], &[id], &[delivered_at], &[deliveries])
            }
            Self::Consumers(count) => put(8, &[], &[], &[], &[count]),
            Self::Consumer { group, name, seen_at, active_at, owned } => {
                put(9, &[group, name], &[], &[seen_at, active_at], &[owned])
            }
            Self::Owned { group, consumer, id } => put(10, &[group, consumer], &[id], &[], &[]),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Elements<'a>(pub &'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = io::Result<Element<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let tag = *self.0.split_off_first()?;
        let mut rest = Words(self.0);
        let element = rest.element(tag).ok_or_else(|| rest.give_up());
        self.0 = rest.0;
        Some(element)
    }
}

/// Strings, each after its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?.try_into().ok()?;
        self.0.split_off(..len)
    }
}

impl<'a> Words<'a> {
    #[inline]
    fn element(&mut self, tag: u8) -> Option<Element<'a>> {
        Some(match tag {
            0 => Element::Bytes(self.next()?),
            1 => Element::Scored(
                self.next()?,
                Some(f64::from_le_bytes(self.array()?)).filter(|it| !it.is_nan())?,
            ),
            2 => Element::Field(self.next()?, self.next()?, None),
            3 => Element::Field(self.next()?, self.next()?, Some(self.time()?)),
            4 => self.next().zip(self.id()).map(|(words, id)| Element::Entry(id, Words(words)))?,
            5 => Element::Counters {
                last: self.id()?,
                max_deleted: self.id()?,
                added: self.number()?,
                groups: self.number()?,
            },
            6 => Element::Group {
                name: self.next()?,
                last: self.id()?,
                read: self.time()?,
                pending: self.number()?,
            },
            7 => Element::Pending {
                group: self.next()?,
                id: self.id()?,
                delivered_at: self.time()?,
                deliveries: self.number()?,
            },
            8 => Element::Consumers(self.number()?),
            9 => Element::Consumer {
                group: self.next()?,
                name: self.next()?,
                seen_at: self.time()?,
                active_at: self.time()?,
                owned: self.number()?,
            },
            10 => Element::Owned { group: self.next()?, consumer: self.next()?, id: self.id()? },
            _ => return None,
        })
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn time(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    fn id(&mut self) -> Option<Id> {
        Some(Id::from(self.number()?) << 64 | Id::from(self.number()?))
    }

    #[cold]
    fn give_up(&mut self) -> io::Error {
        self.0 = &[];
        damaged("a record is malformed")
    }
}

#[inline]
fn push_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
