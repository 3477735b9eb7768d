//! One worker's use of the store, for one batch.

mod again;
mod blocking;
mod bound;
mod call;
mod databases;
mod errands;
mod lending;
mod locks;
mod room;
mod ruled;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use again::Progress;
pub(crate) use again::Searching;
pub(crate) use blocking::Block;
pub use blocking::{Waiter, Wake};
pub use bound::NOT_ON_REPLICA;
use bytes::Bytes;
pub(crate) use call::Call;
pub use errands::{Commit, Errand, Fetch, Walk};
pub use lending::Lent;
use parking_lot::MutexGuard;
pub use room::Room;
pub use ruled::{Rules, RulesCopy};
use seawall_wire::command::{DataCommand, Flags};
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::Epoch;
use smallvec::SmallVec;

use crate::clock::{Clock, Deadline};
use crate::collections::{Collection, View};
use crate::entry::{self, Entry};
use crate::events::Class;
use crate::eviction::Policy;
use crate::interests::Listener;
use crate::key::{Key, KeyMark, KeyRef};
use crate::log::Journal;
use crate::memory::Item;
use crate::slot::SlotData;
use crate::space::Space;
use crate::store::Store;
use crate::tally::Load;

/// The evictor hears of new keys in batches of this many, or when their lane next evicts.
const MAX_UNTOLD_KEYS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// Deletes the expired keys that it meets, and logs what it changes.
    Primary(Epoch),
    /// Hides expired keys, and leaves deleting them to its primary's log.
    Replica,
}

/// Writes the next part of a long reply, and returns whether more follow.
pub type Steps = Box<dyn FnMut(&mut Db<'_>, &mut Reply) -> bool>;

/// A command that has not finished. Its connection runs nothing else until it has.
pub enum Suspension {
    Steps(Steps),
    /// It has replied nothing. The timeout is `None` for no limit.
    Blocked(Arc<Waiter>, Option<Duration>),
    /// It has replied and changed nothing. Run it again after [`Db::go_on_from`].
    Again(Progress),
}

/// What a change needs beside its slot.
pub(crate) struct Context<'s> {
    pub store: &'s Store,
    pub journal: Journal<'s>,
    pub clock: Clock,
    pub authority: Authority,
    pub client: u64,
    pub observed: Class,
    pub policy: Policy,
    pub reads_are_uses: bool,
    /// The clock in seconds, or `u32::MAX` if it has none.
    pub seconds: u32,
    /// What this batch has added and not yet published.
    pub load: Load,
    /// The keys to look at when the command ends: changed ones that have waiters, and expired ones.
    pub ready: VecDeque<(Slot, Box<[u8]>)>,
    pub topology_version: u64,
    pub has_rules: bool,
    /// Some key of the present command has a rule.
    pub is_ruled: bool,
    /// A key was found missing in a slot that may have notes.
    pub has_missed: bool,
    pub has_added_notes: bool,
    /// A large request, whose memory a value may keep.
    pub offered: Option<Bytes>,
}

/// Holds a lane. The log cannot be cut through that lane until it is dropped, so keep it briefly
/// and never across an await.
pub struct Db<'s> {
    /// In ascending order.
    locked: SmallVec<(Slot, MutexGuard<'s, SlotData>), 8>,
    pub(crate) context: Context<'s>,
    database: Database,
    space: Space,
    /// Locks are kept from one command to the next, and nothing is suspended.
    is_atomic: bool,
    may_wait: bool,
    wants_confirmation: bool,
    waived: Flags,
    block: Option<Box<Block>>,
    /// When the lease or lock that the last blocked command waits for runs out.
    holder_until: Option<Deadline>,
    /// The waiter whose command is being run again.
    ticket: Option<u64>,
    suspension: Option<Suspension>,
    may_run_again: bool,
    /// What the present command did when it was last run.
    progress: Option<Progress>,
}

impl<'s> Db<'s> {
    #[inline]
    pub(crate) fn new(store: &'s Store, mut journal: Journal<'s>) -> Self {
        let has_rules = store.rules.renew(&mut journal.tools().rules);
        let context = Context {
            store,
            journal,
            clock: Clock::default(),
            authority: Authority::Replica,
            client: 0,
            observed: store.observed(),
            policy: store.policy(),
            reads_are_uses: true,
            seconds: u32::MAX,
            load: Load::default(),
            ready: VecDeque::new(),
            topology_version: 0,
            has_rules,
            is_ruled: false,
            has_missed: false,
            has_added_notes: false,
            offered: None,
        };
        Self {
            locked: SmallVec::new(),
            context,
            database: 0,
            space: store.spaces.get(0),
            is_atomic: false,
            may_wait: true,
            wants_confirmation: false,
            waived: Flags::empty(),
            block: None,
            holder_until: None,
            ticket: None,
            suspension: None,
            may_run_again: false,
            progress: None,
        }
    }

    #[inline]
    pub fn act_as(&mut self, authority: Authority, clock: Clock) {
        (self.context.authority, self.context.clock) = (authority, clock);
        self.context.seconds = (clock.shard_ms / 1000) as u32;
        self.context.journal.begin_batch(authority != Authority::Replica, clock.mono);
    }

    /// Acts as a replica of another shard, whose changes go into this shard's log.
    pub fn act_as_importer(&mut self, now: Mono) {
        self.context.journal.begin_batch(true, now);
    }

    /// Names the topology that gives it its authority, which fencing tokens start from.
    #[inline]
    pub fn act_in(&mut self, topology_version: u64) {
        self.context.topology_version = topology_version;
    }

    /// Names the client whose commands follow, for those who hear of their changes.
    #[inline]
    pub fn act_for(&mut self, client: u64) {
        self.context.client = client;
    }

    /// A string that is nearly all of `request` will keep that memory, and not be copied.
    pub fn offer(&mut self, request: &Bytes) {
        self.context.offered = Some(request.clone());
    }

    /// Lets a change by [`Store::observe`] apply to the rest of this batch.
    pub fn renew_observed(&mut self) {
        self.context.observed = self.context.store.observed();
    }

    /// With false, reads do not count as uses of their keys.
    #[inline]
    pub fn count_reads(&mut self, as_uses: bool) {
        self.context.reads_are_uses = as_uses;
    }

    #[inline]
    pub fn select(&mut self, database: Database) {
        (self.database, self.space) = (database, self.context.store.spaces.get(database));
    }

    #[inline]
    pub fn database(&self) -> Database {
        self.database
    }

    #[inline]
    pub fn clock(&self) -> Clock {
        self.context.clock
    }

    /// Runs a command whose arity has been checked, with the `keys` that [`Store::locate`] found.
    /// Unless it is part of an atomic step, ask for its [`Db::suspension`] afterwards.
    #[inline]
    pub fn execute(
        &mut self,
        command: DataCommand,
        args: Args<'_>,
        keys: &[KeyRef],
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        self.execute_for(None, command, args, keys, reply)
    }

    /// Like [`Db::execute`]. In the same step, `listener` starts to listen to the keys.
    #[inline(always)]
    pub fn execute_for(
        &mut self,
        listener: Option<&Arc<dyn Listener>>,
        command: DataCommand,
        args: Args<'_>,
        keys: &[KeyRef],
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let call = Call { args, keys, space: self.space };
        self.lock_keys(&call);
        let outcome = self.run(command, &call, reply);
        if let Some(listener) = listener {
            call.keys().for_each(|key| self.entry(key).listen(listener));
        }
        if let Some(block) = self.block.take() {
            self.enqueue(*block, command, &call, reply.protocol);
        }
        self.unlock();
        outcome
    }

    #[inline]
    pub fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    pub fn suspension(&mut self) -> Option<Suspension> {
        self.suspension.take()
    }

    /// Has `listener` hear of the key's next change.
    pub fn listen(&mut self, key: &[u8], listener: &Arc<dyn Listener>) {
        self.with_entry(key, |mut entry| entry.listen(listener));
    }

    /// A key that has expired meanwhile is deleted first, which the listener still hears of.
    pub fn stop_listening(&mut self, key: &[u8], listener: &Arc<dyn Listener>) {
        self.with_entry(key, |mut entry| entry.stop_listening(listener));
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

    /// A key that no request names, in the selected database.
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        let hash = self.context.store.hasher.hash(bytes);
        Key { bytes, hash, slot: self.space.slot(self.context.store.slot_of(bytes, hash)) }
    }

    /// The key's slot must be locked.
    #[inline(always)]
    pub(crate) fn entry<'a>(&'a mut self, key: Key<'a>) -> Entry<'a, 's> {
        let (slot, context) = self.slot(key.slot);
        Entry::find(slot, context, key)
    }

    /// Looks a key up for a reply, which counts as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read<'a>(&'a mut self, key: Key<'a>) -> Option<Item<'a>> {
        let (slot, context) = self.slot(key.slot);
        entry::read(slot, context, key)
    }

    /// Like [`Db::read`], for a collection.
    #[inline]
    pub(crate) fn view<'a, C: Collection>(&'a mut self, key: Key<'a>) -> Result<View<'a, C>, CommandError> {
        self.read(key).map_or(Ok(View::EMPTY), |item| item.value().view())
    }

    /// Like [`Db::read`], for several keys at once.
    pub(crate) fn read_all<'k>(
        &mut self,
        keys: impl Iterator<Item = Key<'k>> + Clone,
    ) -> Vec<Option<Item<'_>>> {
        keys.clone().for_each(|key| _ = self.read(key));
        let live = |key: Key<'_>| {
            let items = &self.held(key.slot)?.items;
            let item = items.get(items.find(key.hash, key.bytes)?);
            (!item.has_expired(self.clock().shard_ms)).then_some(item)
        };
        keys.map(live).collect()
    }

    /// Whether the selected database is spread over shards.
    #[inline]
    pub fn is_sharded(&self) -> bool {
        self.context.store.is_sharded(self.database)
    }

    pub(crate) fn space(&self) -> Space {
        self.space
    }

    /// A generator of its own, which can be used while the store is borrowed.
    #[inline]
    pub(crate) fn random(&mut self) -> fastrand::Rng {
        self.context.journal.tools().random.fork()
    }

    /// Makes the reply wait until every eligible replica has the log.
    pub(crate) fn confirm(&mut self) {
        self.wants_confirmation = true;
    }

    #[inline]
    pub(crate) fn may_suspend(&self) -> bool {
        !self.is_atomic
    }

    /// Ends a reply that may be too long to write at once, and of which `from` was the start.
    pub(crate) fn finish(
        &mut self,
        steps: Option<Steps>,
        from: usize,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let Some(mut steps) = steps else { return Ok(()) };
        if !self.is_atomic {
            self.suspension = Some(Suspension::Steps(steps));
            return Ok(());
        }
        while steps(self, reply) {
            // A transaction or script gets its replies whole, and so cannot wait for the client to read them.
            self.context
                .store
                .check_reply(reply.out.len() - from)
                .inspect_err(|_| reply.out.truncate(from))?;
        }
        Ok(())
    }

    /// Like [`Db::finish`] after a write, whose reply cannot be refused.
    pub(crate) fn finish_write(&mut self, mut steps: Steps, reply: &mut Reply) {
        while steps(self, reply) {
            if !self.is_atomic {
                return self.suspension = Some(Suspension::Steps(steps));
            }
        }
    }

    /// Visits the key that has this mark, if there is one. It must hold no slot.
    pub(crate) fn with_marked(&mut self, mark: KeyMark, visit: impl FnOnce(Entry<'_, 's>)) {
        let (slot, hasher) = (mark.slot(), &self.context.store.hasher);
        self.lock([slot]);
        if let Some(item) = self.slot(slot).0.items.find_marked(mark, hasher) {
            let bytes = SmallVec::<u8, 64>::from(item.key());
            visit(self.entry(Key { bytes: &bytes, hash: hasher.hash(&bytes), slot }));
        }
        self.unlock();
    }

    fn with_entry(&mut self, key: &[u8], visit: impl FnOnce(Entry<'_, 's>)) {
        let key = self.key(key);
        self.reach(key.slot);
        visit(self.entry(key));
        self.unlock();
    }
}

impl Drop for Db<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.context.has_added_notes && self.locked.is_empty() {
            self.trim_notes();
        }
        self.publish_load();
        let (store, admitted) = (self.context.store, &mut self.context.journal.tools().admitted);
        if admitted.len() >= MAX_UNTOLD_KEYS
            && let Some(mut evictor) = store.evictor.try_lock()
        {
            evictor.admit(admitted, store);
        }
    }
}
