//! One worker's use of the store, for one batch.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use seawall_wire::command::DataCommand;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::Slot;
use smallvec::SmallVec;

use crate::clock::{Clock, Deadline};
use crate::commands;
use crate::entry::Entry;
use crate::key::{Key, KeyRef};
use crate::log::{Effect, Journal};
use crate::memory::Item;
use crate::slot::SlotData;
use crate::store::Store;
use crate::tally::Tally;

/// How much one step frees of what has been dropped.
const FREE_STEP_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// Deletes the expired keys that it meets, and logs what it changes.
    Primary,
    /// Hides expired keys, and leaves deleting them to its primary's log.
    Replica,
}

/// A request with its located keys.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub args: Args<'a>,
    pub keys: &'a [KeyRef],
}

impl<'a> Call<'a> {
    /// The request's `index`th key.
    #[inline]
    pub fn key(&self, index: usize) -> Key<'a> {
        let KeyRef { hash, word, slot } = self.keys[index];
        Key { bytes: self.args.at(word as usize), hash, slot }
    }

    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key<'a>> {
        (0..self.keys.len()).map(|index| self.key(index))
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Args<'a>;

    #[inline]
    fn deref(&self) -> &Args<'a> {
        &self.args
    }
}

/// What a change needs beside its slot.
pub(crate) struct Context<'s> {
    pub store: &'s Store,
    pub journal: Journal<'s>,
    pub tally: Tally,
    pub clock: Clock,
    pub authority: Authority,
}

/// Holds a lane. The log cannot be cut through that lane until it is dropped, so keep it briefly
/// and never across an await.
pub struct Db<'s> {
    /// In ascending order, which is also the order that they were locked in.
    locked: SmallVec<[(Slot, MutexGuard<'s, SlotData>); 8]>,
    pub(crate) context: Context<'s>,
    wants_confirmation: bool,
}

impl<'s> Db<'s> {
    #[inline]
    pub(crate) fn new(store: &'s Store, lane: usize) -> Self {
        let (journal, tally, clock) = (store.lanes.journal(lane), Tally::default(), Clock::default());
        let context = Context { store, journal, tally, clock, authority: Authority::Replica };
        Self { locked: SmallVec::new(), context, wants_confirmation: false }
    }

    #[inline]
    pub fn act_as(&mut self, authority: Authority, clock: Clock) {
        (self.context.authority, self.context.clock) = (authority, clock);
        self.context.journal.begin_batch(authority == Authority::Primary, clock.mono);
    }

    /// Runs a command whose arity has been checked, with the `keys` that [`Store::locate`] found.
    #[inline]
    pub fn execute(
        &mut self,
        command: DataCommand,
        args: Args<'_>,
        keys: &[KeyRef],
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        match keys {
            [key] => self.lock([key.slot]),
            _ => self.lock_in_order(keys),
        }
        let outcome = commands::run(command, self, &Call { args, keys }, reply);
        self.unlock();
        outcome
    }

    /// Whether a command so far took one of its confirmed forms.
    #[inline]
    pub fn wants_confirmation(&self) -> bool {
        self.wants_confirmation
    }

    /// Whether this batch put the first effect into its lane's part of a frame.
    #[inline]
    pub fn started_a_run(&self) -> bool {
        self.context.journal.started_a_run()
    }

    /// The bytes in this lane that have not been cut into a frame.
    #[inline]
    pub fn uncut_bytes(&self) -> usize {
        self.context.journal.uncut_bytes()
    }

    /// Drops whole slots at once. Freeing their items is left to [`Db::free_step`].
    pub fn drop_slots(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.lock(slots);
        let Context { journal, tally, .. } = &mut self.context;
        let mut dropped = Vec::new();
        for (slot, data) in self.locked.iter_mut().filter(|(_, data)| data.items.len() > 0) {
            tally.keys -= data.items.len() as i64;
            tally.keys_with_deadline -= i64::from(std::mem::take(&mut data.keys_with_deadline));
            data.due = Deadline::MAX;
            dropped.push(data.items.take_all());
            journal.record(*slot, &mut data.stamp, &[], Effect::DropSlot);
        }
        self.unlock();
        self.context.store.dropped.lock().append(&mut dropped);
    }

    /// Frees a bounded part of what has been dropped. Returns false if nothing was left.
    pub fn free_step(&mut self) -> bool {
        let (queue, mut freed) = (&self.context.store.dropped, 0);
        while freed < FREE_STEP_BYTES {
            let Some(mut dropped) = queue.lock().pop() else { return freed > 0 };
            if let Some(bytes) = dropped.free_some() {
                self.context.tally.bytes -= bytes as i64;
                freed += bytes + 256;
                queue.lock().push(dropped);
            }
        }
        true
    }

    /// Locks slots, given in ascending order, and starts a record.
    #[inline]
    pub(crate) fn lock(&mut self, slots: impl IntoIterator<Item = Slot>) {
        debug_assert!(self.locked.is_empty());
        for slot in slots {
            self.locked.push((slot, self.context.store.lock(slot)));
        }
        self.context.journal.begin_record();
    }

    fn lock_in_order(&mut self, keys: &[KeyRef]) {
        let mut slots: SmallVec<[Slot; 32]> = keys.iter().map(|key| key.slot).collect();
        slots.sort_unstable();
        slots.dedup();
        self.lock(slots);
    }

    #[inline]
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        self.locked.iter().any(|(locked, _)| *locked == slot)
    }

    #[inline]
    pub(crate) fn unlock(&mut self) {
        while self.locked.pop().is_some() {}
    }

    /// The key's slot must be locked.
    #[inline]
    pub(crate) fn entry<'a>(&'a mut self, key: Key<'a>) -> Entry<'a, 's> {
        let (slot, context) = self.slot(key.slot);
        Entry::find(slot, context, key)
    }

    /// Looks a key up for a reply, which counts as a hit or a miss.
    #[inline]
    pub(crate) fn read<'a>(&'a mut self, key: Key<'a>) -> Option<Item<'a>> {
        self.entry(key).into_read()
    }

    #[inline]
    pub(crate) fn slot(&mut self, slot: Slot) -> (&mut SlotData, &mut Context<'s>) {
        let index = match self.locked[..] {
            [_] => 0,
            ref several => several.partition_point(|(locked, _)| *locked < slot),
        };
        let (locked, data) = &mut self.locked[index];
        assert_eq!(*locked, slot, "a command touched a key that it did not declare");
        (data, &mut self.context)
    }

    #[inline]
    pub(crate) fn clock(&self) -> Clock {
        self.context.clock
    }

    /// Makes the reply wait until every eligible replica has the log.
    pub(crate) fn confirm(&mut self) {
        self.wants_confirmation = true;
    }

    /// The store's totals, with this batch's changes so far.
    pub(crate) fn totals(&mut self) -> Tally {
        self.publish_tally();
        self.context.store.totals()
    }

    #[inline]
    fn publish_tally(&mut self) {
        let change = std::mem::take(&mut self.context.tally);
        self.context.journal.tally().add(change);
        if change.bytes != 0 {
            self.context.store.bytes.fetch_add(change.bytes, Relaxed);
        }
    }
}

impl Drop for Db<'_> {
    #[inline]
    fn drop(&mut self) {
        self.publish_tally();
    }
}
