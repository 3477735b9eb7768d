//! A stream's consumer groups, with their consumers and pending entries.
//!
//! All groups share five sorted tables, so any number of them is cloned, sent and freed alike.
//! A group or consumer stands in other rows as its serial number.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::Id;
use super::rows::Rows;
use crate::clock::Deadline;
use crate::collections::tree::Tree;

/// The serial number of no consumer, which a pending entry that is being restored has until its owner comes.
pub const NOBODY: u64 = 0;
/// Stands for a count or time that is not there.
const NONE: u64 = 1 << 63;

#[derive(Clone, Debug, Default)]
pub struct Groups {
    pub(super) last_serial: u64,
    /// By name.
    groups: Rows<4>,
    /// By group and name.
    consumers: Rows<3>,
    /// Group, consumer and name.
    names: Rows<0>,
    /// By group and ID.
    pending: Rows<3>,
    /// Group, consumer and ID.
    owned: Rows<0>,
}

#[derive(Clone, Copy, Debug)]
pub struct Group {
    serial: u64,
    pub last_delivered: Id,
    /// How many entries had ever been added up to that one, if that is known.
    pub entries_read: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Consumer {
    pub serial: u64,
    pub seen_at: Deadline,
    /// When it was last given an entry.
    pub active_at: Option<Deadline>,
}

/// An entry that has been delivered and not acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    pub id: Id,
    pub consumer: u64,
    pub delivered_at: Deadline,
    pub deliveries: u64,
}

impl Group {
    fn of([serial, ms, sequence, read]: [u64; 4]) -> Self {
        Self { serial, last_delivered: Id { ms, sequence }, entries_read: (read != NONE).then_some(read) }
    }

    /// The group that a key is of, which is good only for making other keys, and the rest of the key.
    fn of_key(key: &[u8]) -> Option<(Self, &[u8])> {
        split_serial(key).map(|(serial, rest)| (Self::of([serial, 0, 0, NONE]), rest))
    }

    /// A key of this group: some more numbers, and then a name.
    fn key(self, numbers: &[u64], name: &[u8]) -> SmallVec<u8, 64> {
        let mut key = SmallVec::from(&self.serial.to_be_bytes());
        numbers.iter().for_each(|number| key.extend_from_slice_copy(&number.to_be_bytes()));
        key.extend_from_slice_copy(name);
        key
    }

    fn id_key(self, consumer: Option<u64>, id: Id) -> SmallVec<u8, 64> {
        self.key(consumer.as_slice(), &id.number().to_be_bytes())
    }
}

impl Consumer {
    fn of([serial, seen, active]: [u64; 3]) -> Self {
        Self { serial, seen_at: seen as Deadline, active_at: (active != NONE).then_some(active as Deadline) }
    }
}

impl Pending {
    fn of(id: Id, [consumer, delivered_at, deliveries]: [u64; 3]) -> Self {
        Self { id, consumer, delivered_at: delivered_at as Deadline, deliveries }
    }

    pub fn idle_ms(self, now: Deadline) -> i64 {
        now.saturating_sub(self.delivered_at).max(0)
    }
}

fn split_serial(key: &[u8]) -> Option<(u64, &[u8])> {
    key.split_first_chunk().map(|(serial, rest)| (u64::from_be_bytes(*serial), rest))
}

fn id_in(key: &[u8]) -> Id {
    Id::of(u128::from_be_bytes(*key.last_chunk().expect("the key ends with an ID")))
}

impl Groups {
    pub(super) fn trees(&self) -> [&Tree; 5] {
        [&self.groups.0, &self.consumers.0, &self.names.0, &self.pending.0, &self.owned.0]
    }

    pub(super) fn trees_mut(&mut self) -> [&mut Tree; 5] {
        [&mut self.groups.0, &mut self.consumers.0, &mut self.names.0, &mut self.pending.0, &mut self.owned.0]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Group)> {
        self.groups.range(0..self.groups.0.len()).map(|(name, row)| (name, Group::of(row)))
    }

    pub fn get(&self, name: &[u8]) -> Option<Group> {
        self.groups.get(name).map(Group::of)
    }

    /// Creates a group, or moves it.
    pub fn put(&mut self, name: &[u8], last_delivered: Id, entries_read: Option<u64>) {
        let serial = self.get(name).map_or_else(|| self.new_serial(), |group| group.serial);
        self.groups
            .put(name, [serial, last_delivered.ms, last_delivered.sequence, entries_read.unwrap_or(NONE)]);
    }

    pub fn remove(&mut self, name: &[u8]) {
        let Some(prefix) = self.groups.remove(name).map(|row| Group::of(row).key(&[], b"")) else { return };
        self.consumers.remove_starting_with(&prefix);
        self.names.remove_starting_with(&prefix);
        self.pending.remove_starting_with(&prefix);
        self.owned.remove_starting_with(&prefix);
    }

    pub fn consumers(&self, group: Group) -> impl ExactSizeIterator<Item = (&[u8], Consumer)> {
        let rows = self.consumers.range(self.consumers.starting_with(&group.key(&[], b"")));
        rows.map(|(key, row)| (&key[8..], Consumer::of(row)))
    }

    pub fn consumer(&self, group: Group, name: &[u8]) -> Option<Consumer> {
        self.consumers.get(&group.key(&[], name)).map(Consumer::of)
    }

    pub fn name_of(&self, group: Group, consumer: u64) -> &[u8] {
        let mut rows = self.names.range(self.names.rank(&group.key(&[consumer], b""))..self.names.0.len());
        rows.next().map_or(b"", |(key, _)| &key[16..])
    }

    /// Notes that a consumer, which is created as needed, has asked for entries and maybe got some.
    /// Returns its serial number.
    pub fn visit(&mut self, group: Group, name: &[u8], now: Deadline, is_active: bool) -> u64 {
        let key = group.key(&[], name);
        let [serial, _, active] = self.consumers.get(&key).unwrap_or_else(|| {
            let serial = self.new_serial();
            self.names.put(&group.key(&[serial], name), []);
            [serial, 0, NONE]
        });
        self.consumers.put(&key, [serial, now as u64, if is_active { now as u64 } else { active }]);
        serial
    }

    /// Its pending entries go with it.
    pub fn remove_consumer(&mut self, group: Group, name: &[u8]) {
        let Some([serial, ..]) = self.consumers.remove(&group.key(&[], name)) else { return };
        self.names.remove(&group.key(&[serial], name));
        self.remove_owned(group, serial, usize::MAX);
    }

    /// Removes up to `count` of a consumer's pending entries, and returns how many that was.
    pub fn remove_owned(&mut self, group: Group, consumer: u64, count: usize) -> usize {
        let all = self.owned.starting_with(&group.key(&[consumer], b""));
        let ranks = all.start..all.start + all.len().min(count);
        self.owned
            .range(ranks.clone())
            .for_each(|(key, _)| _ = self.pending.remove(&group.id_key(None, id_in(key))));
        self.owned.0.remove(ranks.clone());
        ranks.len()
    }

    /// Where the pending entries of a group, or of one of its consumers, are for [`Groups::pending_at`].
    pub fn pending_ranks(
        &self,
        group: Group,
        consumer: Option<u64>,
        ids: RangeInclusive<Id>,
    ) -> Range<usize> {
        let [first, last] = [*ids.start(), *ids.end()].map(|id| group.id_key(consumer, id));
        if consumer.is_some() {
            self.owned.between(&first, &last)
        } else {
            self.pending.between(&first, &last)
        }
    }

    pub fn pending_at(
        &self,
        group: Group,
        consumer: Option<u64>,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Pending> + ExactSizeIterator {
        let owned = move |(key, _)| self.pending_entry(group, id_in(key)).expect("an owned entry is pending");
        match consumer {
            Some(_) => either::Left(self.owned.range(ranks).map(owned)),
            None => either::Right(self.pending.range(ranks).map(|(key, row)| Pending::of(id_in(key), row))),
        }
    }

    pub fn pending(
        &self,
        group: Group,
        consumer: Option<u64>,
        ids: RangeInclusive<Id>,
    ) -> impl DoubleEndedIterator<Item = Pending> + ExactSizeIterator {
        self.pending_at(group, consumer, self.pending_ranks(group, consumer, ids))
    }

    pub fn count_pending(&self, group: Group, consumer: Option<u64>) -> usize {
        self.pending_ranks(group, consumer, Id::ZERO..=Id::MAX).len()
    }

    pub fn pending_entry(&self, group: Group, id: Id) -> Option<Pending> {
        self.pending.get(&group.id_key(None, id)).map(|row| Pending::of(id, row))
    }

    pub fn put_pending(&mut self, group: Group, Pending { id, consumer, delivered_at, deliveries }: Pending) {
        let old = self.pending.put(&group.id_key(None, id), [consumer, delivered_at as u64, deliveries]);
        let owner = old.map(|[owner, ..]| owner);
        if owner != Some(consumer) {
            owner.inspect(|_| _ = self.owned.remove(&group.id_key(owner, id)));
            self.owned.put(&group.id_key(Some(consumer), id), []);
        }
    }

    /// Returns whether it was pending.
    pub fn remove_pending(&mut self, group: Group, id: Id) -> bool {
        let old = self.pending.remove(&group.id_key(None, id));
        old.map(|[owner, ..]| self.owned.remove(&group.id_key(Some(owner), id))).is_some()
    }

    /// Adds a record from elsewhere to one of [`Groups::trees`]. It must agree with the tables before that one.
    pub(super) fn absorb(&mut self, table: usize, record: &[u8]) -> Option<()> {
        let is_issued = |serial| (1..=self.last_serial).contains(&serial);
        let is_sound = match table {
            0 => self.groups.as_next(record).is_some_and(|(_, [serial, ..])| is_issued(serial)),
            1 => {
                let (key, [serial, ..]) = self.consumers.as_next(record)?;
                is_issued(Group::of_key(key)?.0.serial) && is_issued(serial)
            }
            2 => {
                let (group, rest) = Group::of_key(self.names.as_next(record)?.0)?;
                let (serial, name) = split_serial(rest)?;
                self.consumer(group, name)?.serial == serial && !self.has_consumer(group, serial)
            }
            3 => {
                let (key, [owner, ..]) = self.pending.as_next(record)?;
                let (group, id) = Group::of_key(key)?;
                let is_owner_known = owner == NOBODY || self.has_consumer(group, owner);
                is_issued(group.serial) && id.len() == size_of::<Id>() && is_owner_known
            }
            4 => {
                let (group, rest) = Group::of_key(self.owned.as_next(record)?.0)?;
                let (owner, id) = split_serial(rest)?;
                id.len() == size_of::<Id>() && self.pending_entry(group, id_in(id))?.consumer == owner
            }
            _ => false,
        };
        is_sound.then(|| self.trees_mut()[table].append(record.len(), |out| out.extend_from_slice(record)))
    }

    /// Each absorbed row of an index stands for a different row of its table, so none is missing if they are as many.
    pub(super) fn is_whole(&self) -> bool {
        self.names.0.len() == self.consumers.0.len() && self.owned.0.len() == self.pending.0.len()
    }

    fn has_consumer(&self, group: Group, serial: u64) -> bool {
        !self.names.starting_with(&group.key(&[serial], b"")).is_empty()
    }

    fn new_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}
