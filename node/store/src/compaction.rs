//! Empties sparse pages, so that their memory can serve other sizes or go back to the system.
//!
//! An item may be read only under its slot's lock, and a page does not say whose its items are. So
//! a pass closes an arena's sparsest pages, walks the tables of that arena's slots, and moves the
//! items that lie in them. The walk loads no other item.

use seawall_wire::slot::Slot;

use crate::memory::Closed;
use crate::notes::Note;
use crate::space::STORE_SLOTS;
use crate::store::Store;

/// Work is counted in buckets looked at.
const STEP_WORK: usize = 8_000;

#[derive(Default)]
pub struct Compaction(Option<Pass>);

struct Pass {
    arena: usize,
    pages: Closed,
    slot: usize,
    table: Option<Note>,
    segment: usize,
}

impl Compaction {
    pub fn is_under_way(&self) -> bool {
        self.0.is_some()
    }

    /// Starts a pass over the arena with the most to gain, or goes on with one.
    pub fn step(&mut self, store: &Store) {
        let Some(mut pass) = self.0.take() else {
            let best = store.arenas.iter().enumerate().max_by_key(|(_, arena)| arena.reclaimable_pages());
            self.0 = best.map(|(index, arena)| Pass {
                arena: index,
                pages: arena.close_sparsest(),
                slot: index,
                table: None,
                segment: 0,
            });
            return;
        };
        let mut work = 0;
        while work < STEP_WORK && pass.slot < STORE_SLOTS && !pass.pages.is_empty() {
            let mut data = store.lock(pass.slot as Slot);
            match data
                .table(pass.table)
                .and_then(|items| items.relocate(pass.segment, &pass.pages, &mut work))
            {
                Some(segment) => pass.segment = segment,
                None => {
                    (pass.table, pass.segment) = (data.notes_after(pass.table), 0);
                    pass.slot += if pass.table.is_none() { store.arenas.len() } else { 0 };
                }
            }
        }
        if work < STEP_WORK {
            store.arenas[pass.arena].reopen(pass.pages);
        } else {
            self.0 = Some(pass);
        }
    }
}
