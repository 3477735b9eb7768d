//! What nobody can reach any more and would take too long to free at once.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::memory::Dropped;
use crate::value::Object;

/// About how many allocations one step frees.
const STEP_EFFORT: usize = 2_000;
/// A value of fewer allocations is freed on the spot.
const MIN_DEFERRED_EFFORT: usize = 16;

enum Heap {
    Slot(Dropped),
    Value(Box<Object>),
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

    pub fn add_slot(&self, items: Dropped) {
        self.add(Heap::Slot(items));
    }

    pub fn discard(&self, object: Object) {
        if object.allocations() >= MIN_DEFERRED_EFFORT {
            self.add(Heap::Value(object.into()));
        }
    }

    /// Frees a bounded part. Returns the footprint of the items among it, or `None` if nothing was left.
    pub fn free_step(&self) -> Option<usize> {
        let (mut effort, mut freed) = (0, 0);
        while effort < STEP_EFFORT
            && let Some(mut heap) = self.take()
        {
            let is_left = match &mut heap {
                Heap::Slot(items) => {
                    let bytes = items.free_some(|object| self.discard(object));
                    freed += bytes.unwrap_or(0);
                    effort += 4 + bytes.unwrap_or(0) / 64;
                    bytes.is_some()
                }
                Heap::Value(object) => {
                    let before = object.allocations();
                    object.shed(STEP_EFFORT);
                    effort += 1 + before - object.allocations();
                    object.allocations() >= MIN_DEFERRED_EFFORT
                }
            };
            if is_left {
                self.add(heap);
            }
        }
        (effort > 0).then_some(freed)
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
