//! Keys that may not be evicted: locks, and those that a rule pins.
//!
//! A key is marked only when it comes up for eviction, so writes pay nothing and a new rule covers old
//! keys. The marks keep such keys out of the census. When the rules change, all marks are cleared.

use seawall_wire::slot::Slot;

use crate::db::Db;
use crate::space::STORE_SLOTS;
use crate::table::Spot;
use crate::tally::Load;

/// Work is counted in slots locked and items looked at.
const STEP_WORK: usize = 4_000;
const BUCKETS: usize = 64;

#[derive(Default)]
pub struct Unpinning {
    /// Of the rules.
    edition: u64,
    next: Option<(Slot, Spot)>,
}

impl Unpinning {
    /// Returns whether it had anything to do.
    pub fn step(&mut self, db: &mut Db<'_>) -> bool {
        let (store, edition) = (db.context.store, db.context.journal.tools().rules.edition);
        if edition > self.edition {
            self.edition = edition;
            self.next = (store.load.pinned().all > 0).then(Default::default);
        }
        let mut work = 0;
        while let Some((slot, spot)) = self.next.filter(|_| work < STEP_WORK) {
            let next = store.lock(slot).items.update_usages(spot, BUCKETS, false, |item| {
                work += 1;
                db.context.load.add(Load::of(item), -1);
                db.context.load.add(Load::used(item, item.usage().unpinned()), 1);
                item.usage().unpinned()
            });
            let next_slot = (usize::from(slot) + 1 < STORE_SLOTS).then(|| (slot + 1, Spot::default()));
            (self.next, work) = (next.map(|spot| (slot, spot)).or(next_slot), work + 1);
        }
        work > 0
    }
}
