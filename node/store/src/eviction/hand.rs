//! A clock hand that goes round all items in the order of their tables, which is a random one.

use seawall_wire::slot::Slot;

use super::{ITEM_WORK, Policy};
use crate::clock::Deadline;
use crate::memory::Item;
use crate::space::STORE_SLOTS;
use crate::store::Store;
use crate::table::Spot;
use crate::usage::Usage;

/// Passing this many slots without locking them takes as long as locking one.
const SLOTS_PER_WORK: usize = 16;

#[derive(Default)]
pub struct Hand {
    slot: Slot,
    spot: Spot,
    pub laps: u32,
}

impl Hand {
    /// Moves on by some buckets. `visit` gets the items that the policy may evict, and returns each
    /// one's new usage. Returns the work done.
    pub fn advance(
        &mut self,
        store: &Store,
        policy: Policy,
        buckets: usize,
        mut visit: impl FnMut(Slot, Item<'_>) -> Usage,
    ) -> usize {
        let mut work = 1;
        if policy.is_volatile && self.spot == Spot::default() {
            let rest = self.slot..STORE_SLOTS as Slot - 1;
            let passed = rest.take_while(|&slot| store.dues.of(slot) == Deadline::MAX).count();
            (self.slot, work) = (self.slot + passed as Slot, work + passed / SLOTS_PER_WORK);
        }
        let next =
            store.lock(self.slot).items.update_usages(self.spot, buckets, policy.is_volatile, |item| {
                work += ITEM_WORK;
                if policy.may_evict(item) { visit(self.slot, item) } else { item.usage() }
            });
        self.spot = next.unwrap_or_default();
        if next.is_none() {
            self.slot = (self.slot + 1) % STORE_SLOTS as Slot;
            self.laps = self.laps.wrapping_add((self.slot == 0).into());
        } else {
            work += ITEM_WORK;
        }
        work
    }
}
