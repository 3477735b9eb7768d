//! What nobody can reach any more and would take too long to free at once.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use seawall_wire::slot::Slot;

use crate::collections::Chore;
use crate::key::KeyMark;
use crate::memory::{Dropped, Item};
use crate::value::Object;

/// About how many allocations one step frees.
const STEP_EFFORT: usize = 2_000;
/// And about how much of one value's memory.
const STEP_BYTES: usize = 4 << 20;
/// A value of fewer allocations is freed on the spot.
const MIN_DEFERRED_EFFORT: usize = 16;

enum Heap {
    Slot(Slot, Dropped),
    /// With the allocations that it loses in a step.
    Value(Box<Object>, usize),
    /// The members that this key's sorted set has lost.
    Members(KeyMark),
}

#[derive(Default)]
pub struct Litter {
    heaps: Mutex<Vec<Heap>>,
    has_any: AtomicBool,
}

impl Litter {
    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub fn add_slot(&self, slot: Slot, items: Dropped) {
        self.add(Heap::Slot(slot, items));
    }

    pub fn discard(&self, object: Object) {
        if let allocations @ MIN_DEFERRED_EFFORT.. = object.allocations() {
            let step = allocations.saturating_mul(STEP_BYTES) / object.footprint().max(1);
            self.add(Heap::Value(object.into(), step.clamp(MIN_DEFERRED_EFFORT, STEP_EFFORT)));
        }
    }

    pub fn keep(&self, object: Object) -> Kept<'_> {
        Kept { object, litter: self }
    }

    pub fn is_one_value(&self) -> bool {
        self.has_any() && matches!(self.heaps.lock()[..], [Heap::Value(..)])
    }

    #[cold]
    pub fn add_chore(&self, chore: Chore, key: KeyMark) {
        match chore {
            Chore::Free(object) => self.discard(object),
            Chore::Prune => self.add(Heap::Members(key)),
        }
    }

    /// Frees a bounded part. The items among it are shown to `note`, and `prune` does a step for a
    /// sorted set and says whether it needs more. Returns false if nothing was left.
    pub fn free_step(&self, mut note: impl FnMut(Slot, Item<'_>), prune: impl Fn(KeyMark) -> bool) -> bool {
        let mut effort = 0;
        while effort < STEP_EFFORT
            && let Some(mut heap) = self.take()
        {
            let is_left = match &mut heap {
                Heap::Slot(slot, items) => {
                    let freed = items.free_some(|item| note(*slot, item), |object| self.discard(object));
                    effort += 4 + freed.unwrap_or(0);
                    freed.is_some()
                }
                Heap::Members(key) => {
                    effort += STEP_EFFORT;
                    prune(*key)
                }
                Heap::Value(object, step) => {
                    let before = object.allocations();
                    object.shed(*step);
                    let is_left = object.allocations() >= MIN_DEFERRED_EFFORT;
                    effort += if is_left { STEP_EFFORT } else { before };
                    is_left
                }
            };
            if is_left {
                self.add(heap);
            }
        }
        effort > 0
    }

    fn add(&self, heap: Heap) {
        let mut heaps = self.heaps.lock();
        heaps.push(heap);
        self.has_any.store(true, Relaxed);
    }

    fn take(&self) -> Option<Heap> {
        let mut heaps = self.has_any().then(|| self.heaps.lock())?;
        self.has_any.store(heaps.len() > 1, Relaxed);
        heaps.pop()
    }
}

/// A value that is discarded when this is dropped.
pub struct Kept<'l> {
    object: Object,
    litter: &'l Litter,
}

impl Kept<'_> {
    pub fn into_inner(mut self) -> Object {
        std::mem::take(&mut self.object)
    }
}

impl Deref for Kept<'_> {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl DerefMut for Kept<'_> {
    fn deref_mut(&mut self) -> &mut Object {
        &mut self.object
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        self.litter.discard(std::mem::take(&mut self.object));
    }
}
