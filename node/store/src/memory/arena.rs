//! Cuts pages into cells, and names each with 32 bits: 19 for its page and 13 for its offset in
//! units of 4 bytes. One arena therefore holds at most 16 GiB.

use std::num::NonZeroU32;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::pages::{PAGE_BYTES, Page, Pool};
use super::valgrind::{Access, mark};

pub const MAX_CELL_BYTES: usize = 8192;

const UNIT: usize = 4;
const UNITS_PER_PAGE: usize = PAGE_BYTES / UNIT;
const MAX_PAGES: usize = (1 << 32) / UNITS_PER_PAGE;
/// Writes are refused from here on, which leaves room for those under way.
const CROWDED_PAGES: usize = MAX_PAGES / 4 * 3;
const PAGES_PER_LEAF: usize = 1024;
const NO_CELL: u16 = u16::MAX;
/// How many pages one pass of compaction chooses among.
const MAX_RANKED_PAGES: usize = 16 << 10;

/// The size of the cell that holds `bytes`. Up to 2 KiB, rounding wastes at most 3 bytes or 6%.
/// Larger cells share their page evenly.
#[inline]
pub fn cell_size(bytes: usize) -> usize {
    let step = match bytes {
        ..=128 => UNIT,
        129..=512 => 8,
        513..=2048 => 32,
        _ => return (PAGE_BYTES / (PAGE_BYTES / bytes.next_multiple_of(UNIT))) & !(UNIT - 1),
    };
    (bytes + step - 1) & !(step - 1)
}

/// The sole right to one cell. It cannot be copied, and is given up by [`Arena::free`].
#[derive(Debug)]
pub struct Cell(NonZeroU32);

impl Cell {
    #[inline]
    fn page_and_unit(&self) -> (usize, usize) {
        (self.0.get() as usize / UNITS_PER_PAGE, self.0.get() as usize % UNITS_PER_PAGE)
    }
}

type Leaf = [AtomicPtr<u8>; PAGES_PER_LEAF];

/// A page is aligned to its size, which leaves the low bits of its address for the size of its cells.
#[inline]
fn untagged(tagged: *mut u8) -> (*mut u8, usize) {
    let cell_bytes = tagged.addr() % PAGE_BYTES;
    (tagged.wrapping_sub(cell_bytes), cell_bytes)
}

pub struct Arena {
    /// Each page's address. Read without the lock: whoever has a cell got it, by way of its slot's
    /// lock, after the address was stored, and the address stays until the page's last cell is freed.
    addresses: [OnceLock<Box<Leaf>>; MAX_PAGES / PAGES_PER_LEAF],
    pool: Arc<Pool>,
    crowded: AtomicBool,
    ledger: Box<Aligned<Mutex<Ledger>>>,
}

/// On cache lines of its own, since other cores write it.
#[repr(align(64))]
struct Aligned<T>(T);

#[derive(Default)]
struct Ledger {
    /// By page number. Page 0 is never used, so that no cell is named 0.
    pages: Vec<PageUse>,
    unused_numbers: Vec<u32>,
    /// By cell size in units.
    sizes: Vec<Size>,
}

#[derive(Clone, Default)]
struct Size {
    /// The open pages that have a free cell.
    with_room: Vec<u32>,
    /// Its free cells, as whole pages' worth and a remainder.
    spare_pages: u32,
    spare_cells: u16,
    cells_per_page: u16,
}

#[derive(Clone, Copy, Default)]
struct PageUse {
    cell_units: u16,
    live: u16,
    /// The first of the freed cells, each of which holds the unit of the next.
    freed: u16,
    /// From here on the page has never been handed out.
    untouched: u16,
    /// Its index in `with_room`, if it is there.
    rank: u32,
    /// It is being emptied, and hands out no cell.
    is_closed: bool,
}

impl PageUse {
    fn is_full(&self) -> bool {
        self.freed == NO_CELL && usize::from(self.untouched + self.cell_units) > UNITS_PER_PAGE
    }
}

/// The pages that were closed, as a list and as a bit for each page.
pub struct Closed(Vec<u32>, Vec<u64>);

impl Closed {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn holds(&self, cell: &Cell) -> bool {
        let (page, _) = cell.page_and_unit();
        self.1.get(page / 64).is_some_and(|bits| bits >> (page % 64) & 1 != 0)
    }
}

impl Ledger {
    fn list(&mut self, page: usize) {
        let with_room = &mut self.sizes[usize::from(self.pages[page].cell_units)].with_room;
        self.pages[page].rank = with_room.len() as u32;
        with_room.push(page as u32);
    }

    fn unlist(&mut self, page: usize) {
        let PageUse { cell_units, rank, .. } = self.pages[page];
        let with_room = &mut self.sizes[usize::from(cell_units)].with_room;
        with_room.swap_remove(rank as usize);
        if let Some(&moved) = with_room.get(rank as usize) {
            self.pages[moved as usize].rank = rank;
        }
    }
}

impl Arena {
    pub fn new(pool: Arc<Pool>) -> Self {
        let ledger = Ledger { pages: vec![PageUse::default()], ..Ledger::default() };
        let addresses = [const { OnceLock::new() }; _];
        Self {
            addresses,
            pool,
            crowded: AtomicBool::new(false),
            ledger: Box::new(Aligned(Mutex::new(ledger))),
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }

    /// If `cell` is this arena's, the start of its bytes, aligned to 4.
    #[inline]
    pub fn address(&self, cell: &Cell) -> *mut u8 {
        self.extent(cell).0
    }

    /// The same with the cell's size.
    #[inline]
    pub fn extent(&self, cell: &Cell) -> (*mut u8, usize) {
        let (page, unit) = cell.page_and_unit();
        let (start, cell_bytes) = untagged(self.page_address(page).load(Relaxed));
        (start.wrapping_add(unit * UNIT), cell_bytes)
    }

    /// A cell of `cell_size(bytes)` uninitialised bytes.
    pub fn allocate(&self, bytes: usize) -> Cell {
        assert!((1..=MAX_CELL_BYTES).contains(&bytes));
        let units = cell_size(bytes) / UNIT;
        let ledger = &mut *self.ledger.0.lock();
        let page = match ledger.sizes.get(units).and_then(|size| size.with_room.last()) {
            Some(&page) => page as usize,
            None => self.add_page(ledger, units),
        };
        let name = |unit: u16| {
            Cell(
                NonZeroU32::new((page * UNITS_PER_PAGE) as u32 + u32::from(unit))
                    .expect("page 0 is never used"),
            )
        };
        let (used, size) = (&mut ledger.pages[page], &mut ledger.sizes[units]);
        let cell;
        if used.freed == NO_CELL {
            cell = name(used.untouched);
            used.untouched += used.cell_units;
        } else {
            cell = name(used.freed);
            mark(self.address(&cell), size_of::<u16>(), Access::Initialised);
            // SAFETY: `free` wrote this, and nobody has had the cell since.
            used.freed = unsafe { self.address(&cell).cast::<u16>().read() };
        }
        mark(self.address(&cell), units * UNIT, Access::Uninitialised);
        used.live += 1;
        if used.is_full() {
            size.with_room.pop();
        }
        if size.spare_cells == 0 {
            size.spare_cells = size.cells_per_page;
            self.count_spare(size, -1);
        }
        size.spare_cells -= 1;
        cell
    }

    /// # Safety
    /// `cell` came from this arena.
    pub unsafe fn free(&self, cell: Cell) {
        let (page, unit) = cell.page_and_unit();
        let ledger = &mut *self.ledger.0.lock();
        if ledger.pages[page].is_full() {
            ledger.list(page);
        }
        let used = &mut ledger.pages[page];
        let size = &mut ledger.sizes[usize::from(used.cell_units)];
        // SAFETY: the cell is this arena's, has at least 4 aligned bytes, and has been given up.
        unsafe { self.address(&cell).cast::<u16>().write(used.freed) };
        mark(self.address(&cell), usize::from(used.cell_units) * UNIT, Access::None);
        used.freed = unit as u16;
        used.live -= 1;
        size.spare_cells += 1;
        if size.spare_cells == size.cells_per_page {
            size.spare_cells = 0;
            self.count_spare(size, 1);
        }
        // The last page of a size stays, or one key could take and return a page with each write.
        if used.live == 0 && (used.is_closed || size.with_room.len() > 1) {
            self.remove_page(ledger, page);
        }
    }

    /// How many pages it could do without.
    pub fn reclaimable_pages(&self) -> u32 {
        self.ledger.0.lock().sizes.iter().map(|size| size.spare_pages).sum()
    }

    /// Closes as many of the sparsest pages as the others have room for the items of.
    pub fn close_sparsest(&self) -> Closed {
        let ledger = &mut *self.ledger.0.lock();
        let (mut closed, mut budget) =
            (Closed(Vec::new(), vec![0; ledger.pages.len().div_ceil(64)]), MAX_RANKED_PAGES);
        for units in 0..ledger.sizes.len() {
            let Size { with_room, spare_pages: spare @ 1.., .. } = &ledger.sizes[units] else { continue };
            let mut ranked = with_room[..with_room.len().min(budget)].to_vec();
            budget -= ranked.len();
            let count = (*spare as usize * ranked.len()).div_ceil(with_room.len().max(1));
            if count < ranked.len() {
                ranked.select_nth_unstable_by_key(count, |&page| ledger.pages[page as usize].live);
            }
            for page in ranked.into_iter().take(count).map(|page| page as usize) {
                if ledger.pages[page].live == 0 {
                    self.remove_page(ledger, page);
                    continue;
                }
                ledger.unlist(page);
                ledger.pages[page].is_closed = true;
                closed.0.push(page as u32);
                closed.1[page / 64] |= 1 << (page % 64);
            }
        }
        closed
    }

    /// Opens those of the pages that still hold an item.
    pub fn reopen(&self, closed: Closed) {
        let ledger = &mut *self.ledger.0.lock();
        for page in closed.0 {
            if std::mem::take(&mut ledger.pages[page as usize].is_closed) {
                ledger.list(page as usize);
            }
        }
    }

    #[inline]
    fn page_address(&self, page: usize) -> &AtomicPtr<u8> {
        let leaf = self.addresses[page / PAGES_PER_LEAF]
            .get_or_init(|| Box::new([const { AtomicPtr::new(std::ptr::null_mut()) }; _]));
        &leaf[page % PAGES_PER_LEAF]
    }

    fn count_spare(&self, size: &mut Size, pages: i32) {
        size.spare_pages = size.spare_pages.wrapping_add_signed(pages);
        self.pool.count_spare(pages.into());
    }

    #[cold]
    fn add_page(&self, ledger: &mut Ledger, units: usize) -> usize {
        let page = ledger.unused_numbers.pop().map_or(ledger.pages.len(), |number| number as usize);
        assert!(page < MAX_PAGES, "an arena is out of names for its cells");
        ledger.pages.resize(ledger.pages.len().max(page + 1), PageUse::default());
        ledger.pages[page] = PageUse { cell_units: units as u16, freed: NO_CELL, ..PageUse::default() };
        ledger.sizes.resize(ledger.sizes.len().max(units + 1), Size::default());
        ledger.sizes[units].cells_per_page = (UNITS_PER_PAGE / units) as u16;
        ledger.list(page);
        self.count_spare(&mut ledger.sizes[units], 1);
        let address = self.pool.take().0.as_ptr();
        mark(address, PAGE_BYTES, Access::None);
        self.page_address(page).store(address.wrapping_add(units * UNIT), Relaxed);
        self.note_crowding(ledger);
        page
    }

    #[cold]
    fn remove_page(&self, ledger: &mut Ledger, page: usize) {
        if !std::mem::take(&mut ledger.pages[page].is_closed) {
            ledger.unlist(page);
        }
        self.count_spare(&mut ledger.sizes[usize::from(ledger.pages[page].cell_units)], -1);
        ledger.unused_numbers.push(page as u32);
        let (address, _) = untagged(self.page_address(page).swap(std::ptr::null_mut(), Relaxed));
        self.pool.give_back(Page(NonNull::new(address).expect("a page in use has an address")));
        self.note_crowding(ledger);
    }

    fn note_crowding(&self, ledger: &Ledger) {
        let crowded = ledger.pages.len() - ledger.unused_numbers.len() > CROWDED_PAGES;
        if crowded != self.is_crowded() {
            self.crowded.store(crowded, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/valgrind` requires that this is reported. The page stays mapped, so the read does no harm.
    #[test]
    #[ignore = "it is wrong on purpose"]
    fn canary_reads_a_freed_cell() {
        let arena = Arena::new(Arc::default());
        let cell = arena.allocate(16);
        let address = arena.address(&cell);
        // SAFETY: the cell is this arena's, and the last page of a size is kept.
        unsafe {
            arena.free(cell);
            std::hint::black_box(address.read_volatile());
        }
    }
}
