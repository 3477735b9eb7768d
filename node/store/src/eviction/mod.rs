//! Chooses the keys that go when memory is full.
//!
//! The adaptive policies are of the S3-FIFO class. A new key waits in a queue, on *probation*, and
//! goes at its end unless it has been used again. The rest are *main* keys, among which a clock hand
//! counts uses down and evicts at zero. A key that was evicted lately skips probation. A read only
//! raises a count in its own item, under the lock that it holds anyway.
//!
//! Keys written with `NX` are *guarded*: those policies take one only when no *ordinary* key is left.

mod ghosts;
mod hand;
mod pins;
mod policy;
mod probation;

use ghosts::{Ghosts, Part};
use hand::Hand;
use pins::Unpinning;
pub(crate) use policy::Rule;
pub use policy::{Policy, UnknownPolicy};
use probation::Probation;
use smallvec::SmallVec;

use crate::commands::is_lock;
use crate::db::Db;
use crate::key::{KeyMark, KeyRef};
use crate::space::Space;
use crate::store::Store;
use crate::tally::Tally;

/// Work is counted in slots locked, about 15 ns each.
const STEP_WORK: usize = 24_000;
const ITEM_WORK: usize = 3;
const EVICTION_WORK: usize = 16;
/// How many evictions are prefetched together.
const WINDOW: usize = 32;
/// The policies that compare keys evict one of this many.
const SAMPLES: usize = 16;
/// With fewer than one ordinary key in this many, finding one takes long. Then all that the hand
/// finds go, and new ones stay in the queue.
const SCARCE: usize = 16;

#[derive(Default)]
pub struct Evictor {
    probation: Probation,
    ghosts: Ghosts,
    hand: Hand,
    unpinning: Unpinning,
}

/// How many keys the policy may evict.
#[derive(Clone, Copy)]
struct Census {
    all: usize,
    ordinary: usize,
}

impl Census {
    fn new(totals: &Tally, policy: Policy) -> Self {
        let (all, guarded) = match policy.is_volatile {
            true => (totals.keys_with_deadline - totals.pinned.with_deadline, totals.guarded.with_deadline),
            false => (totals.keys - totals.pinned.all, totals.guarded.all),
        };
        let ordinary = if policy.rule == Rule::Adaptive { all - guarded } else { all };
        Self { all: all.max(0) as usize, ordinary: ordinary.max(0) as usize }
    }

    fn are_ordinary_scarce(self) -> bool {
        self.ordinary > 0 && self.ordinary < self.all / SCARCE
    }
}

impl Evictor {
    /// Takes in the keys that have just become ordinary.
    pub fn admit(&mut self, keys: &mut Vec<KeyMark>, store: &Store) {
        let census = Census::new(&store.totals(), store.policy());
        keys.iter().for_each(|&key| self.ghosts.prefetch(key));
        for key in keys.drain(..) {
            if !self.ghosts.recognise(key) || census.are_ordinary_scarce() {
                self.probation.push(key);
            }
            // Keys that expire or are deleted leave their marks behind.
            for _ in 0..self.probation.len().saturating_sub(census.ordinary).min(2) {
                self.probation.pop();
            }
        }
    }

    /// Evicts `bytes`, or as much as one step allows. Returns false if no key may be evicted.
    pub fn step(&mut self, db: &mut Db<'_>, bytes: i64) -> bool {
        let is_unpinning = self.unpinning.step(db);
        let (totals, policy) = (db.context.store.totals(), db.context.policy);
        let census = Census::new(&totals, policy);
        if policy.rule == Rule::Never || census.all == 0 {
            return is_unpinning;
        }
        let (goal, item_bytes) = (db.context.load.bytes - bytes, totals.typical_item_bytes());
        let is_adaptive = policy.rule == Rule::Adaptive;
        if is_adaptive && census.ordinary > 0 {
            self.ghosts.fit(census.ordinary);
        }
        let places =
            if census.are_ordinary_scarce() { 0.0 } else { self.ghosts.share * census.ordinary as f64 };
        let mut work = 0;
        while work < STEP_WORK && db.context.load.bytes > goal {
            let wanted = WINDOW.min((db.context.load.bytes - goal) as usize / item_bytes.max(1) + 1);
            let (part, victims) = match self.probation.len().saturating_sub(places as usize) {
                over @ 1.. if is_adaptive => {
                    (Part::Probation, self.probation.iter().take(wanted.min(over)).collect())
                }
                _ => (Part::Main, self.choose(db.context.store, policy, census, wanted, &mut work)),
            };
            self.prefetch(db.context.store, &victims);
            for key in victims {
                work += EVICTION_WORK;
                self.evict(db, key, part, census);
                if db.context.load.bytes <= goal {
                    break;
                }
            }
        }
        true
    }

    /// Main keys to evict, the most deserving first. There may be none yet.
    fn choose(
        &mut self,
        store: &Store,
        policy: Policy,
        census: Census,
        wanted: usize,
        work: &mut usize,
    ) -> Victims {
        let mut scored = SmallVec::<(i64, KeyMark), { 2 * WINDOW }>::new();
        let compares = matches!(policy.rule, Rule::Lfu | Rule::Ttl);
        let samples = if compares { (wanted * SAMPLES).min(census.all) } else { wanted };
        let spares_guarded = policy.rule == Rule::Adaptive && census.ordinary > 0;
        let takes_any = compares || policy.rule == Rule::Random || census.are_ordinary_scarce();
        while scored.len() < samples && *work < STEP_WORK {
            // Frequencies fade by one each time that the cache has turned over.
            let ages = policy.rule != Rule::Lfu || (self.hand.laps as usize).is_multiple_of(SAMPLES);
            *work += self.hand.advance(store, policy, samples.div_ceil(4), |slot, item| {
                let usage = item.usage();
                if spares_guarded && usage.is_guarded() {
                    return usage;
                }
                if takes_any || usage.count() == 0 {
                    let score = if policy.rule == Rule::Ttl {
                        item.deadline().unwrap_or(0)
                    } else {
                        usage.count().into()
                    };
                    scored.push((score, KeyMark::new(slot, store.hasher.hash(item.key()))));
                }
                if ages { policy.aged(usage) } else { usage }
            });
        }
        if compares {
            scored.sort_unstable();
            scored.truncate(scored.len().div_ceil(SAMPLES));
        }
        scored.into_iter().map(|(_, key)| key).collect()
    }

    fn prefetch(&self, store: &Store, victims: &[KeyMark]) {
        let locate = |key: &KeyMark| KeyRef::new(Space::of(key.slot()), key.slot(), key.hash(), 0);
        let keys: SmallVec<KeyRef, { 2 * WINDOW }> = victims.iter().map(locate).collect();
        victims.iter().for_each(|&key| self.ghosts.prefetch(key));
        // Only their heads and keys are read.
        store.prefetch(&keys, 64, true);
    }

    /// Looks at the key again, since it may have changed or gone.
    fn evict(&mut self, db: &mut Db<'_>, key: KeyMark, part: Part, census: Census) {
        let policy = db.context.policy;
        if part == Part::Probation {
            self.probation.pop();
        }
        if db.context.store.foreign.has(key.slot()) {
            return;
        }
        let spares_guarded = policy.rule == Rule::Adaptive && census.ordinary > 0;
        db.with_marked(key, |mut entry| {
            let Some(usage) = entry.item().filter(|item| policy.may_evict(*item)).map(|item| item.usage())
            else {
                return;
            };
            if spares_guarded && usage.is_guarded() {
                return;
            }
            if entry.item().is_some_and(is_lock) || entry.terms().is_pinned || entry.is_dirty() {
                return entry.pin();
            }
            if part == Part::Probation && usage.count() > 1 && !census.are_ordinary_scarce() {
                return entry.set_count(1);
            }
            entry.evict();
            self.ghosts.add(key, part);
        });
    }
}

type Victims = SmallVec<KeyMark, { 2 * WINDOW }>;
