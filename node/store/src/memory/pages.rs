//! The pool of pages that all arenas draw from, mapped from the system in blocks of one huge page.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::mm::{self, MapFlags, ProtFlags};

pub const PAGE_BYTES: usize = 32 << 10;
const BLOCK_PAGES: usize = 64;
const BLOCK_BYTES: usize = BLOCK_PAGES * PAGE_BYTES;
/// A store of no more blocks takes memory a page at a time, so that it stays small.
const SMALL_STORE_BLOCKS: usize = 2;

/// `PAGE_BYTES` of memory, aligned to as many, that only its holder uses. It is valid as long as its pool.
pub struct Page(pub NonNull<u8>);

#[derive(Default)]
pub struct Pool {
    stock: Mutex<Stock>,
    spare: Box<AtomicI64>,
}

/// Blocks are known by their addresses.
#[derive(Default)]
struct Stock {
    blocks: BTreeMap<usize, Block>,
    with_free: BTreeSet<usize>,
    with_returned: BTreeSet<usize>,
}

/// A bit for each page that nobody holds. A free one takes memory, and a returned one does not.
struct Block {
    free: u64,
    returned: u64,
}

enum Advice {
    Huge,
    NotHuge,
    Discard,
}

impl Pool {
    /// The memory of the free pages, and of those that compaction would free.
    #[inline]
    pub fn spare_bytes(&self) -> i64 {
        self.spare.load(Relaxed) * PAGE_BYTES as i64
    }

    pub fn count_spare(&self, pages: i64) {
        self.spare.fetch_add(pages, Relaxed);
    }

    /// Takes from the lowest block, so that the highest can empty.
    pub fn take(&self) -> Page {
        let stock = &mut *self.stock.lock();
        if stock.with_free.is_empty() && stock.with_returned.is_empty() {
            self.count_spare(stock.grow().into());
        }
        let is_free = !stock.with_free.is_empty();
        let (index, is_small) = (
            if is_free { &mut stock.with_free } else { &mut stock.with_returned },
            stock.blocks.len() <= SMALL_STORE_BLOCKS,
        );
        let start = *index.first().expect("the stock has a page");
        let block = stock.blocks.get_mut(&start).expect("the indexes name blocks");
        let pages = if is_free { &mut block.free } else { &mut block.returned };
        let page = pages.trailing_zeros() as usize;
        *pages &= *pages - 1;
        if *pages == 0 {
            index.pop_first();
            if !is_free && !is_small {
                advise(start, 0..BLOCK_PAGES, Advice::Huge);
            }
        }
        self.count_spare(-i64::from(is_free));
        Page(NonNull::new(ptr::with_exposed_provenance_mut(start + page * PAGE_BYTES)).expect("it is mapped"))
    }

    pub fn give_back(&self, page: Page) {
        let (stock, address) = (&mut *self.stock.lock(), page.0.addr().get());
        let start = address - address % BLOCK_BYTES;
        stock.blocks.get_mut(&start).expect("the page is this pool's").free |=
            1 << (address % BLOCK_BYTES / PAGE_BYTES);
        stock.with_free.insert(start);
        self.count_spare(1);
    }

    /// Returns one block's free pages to the system. Returns false if no more than one block has any.
    pub fn return_some(&self) -> bool {
        let stock = &mut *self.stock.lock();
        // The lowest may be a new one, which would lose its huge page.
        let Some(start) = (stock.with_free.len() > 1).then(|| stock.with_free.pop_last()).flatten() else {
            return false;
        };
        let block = stock.blocks.get_mut(&start).expect("the indexes name blocks");
        let mut free = std::mem::take(&mut block.free);
        self.count_spare(-i64::from(free.count_ones()));
        block.returned |= free;
        if block.returned == u64::MAX {
            stock.blocks.remove(&start);
            stock.with_returned.remove(&start);
            unmap(start..start + BLOCK_BYTES);
            return true;
        }
        // Otherwise the kernel would fill the holes again, to make one huge page.
        advise(start, 0..BLOCK_PAGES, Advice::NotHuge);
        stock.with_returned.insert(start);
        while free != 0 {
            let first = free.trailing_zeros();
            let end = first + (free >> first).trailing_ones();
            advise(start, first as usize..end as usize, Advice::Discard);
            free &= u64::MAX.unbounded_shl(end);
        }
        true
    }
}

impl Stock {
    /// Returns how many free pages that adds.
    fn grow(&mut self) -> u32 {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choosing touches nothing else.
        let mapped =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), 2 * BLOCK_BYTES, access, MapFlags::PRIVATE) };
        let mapped = mapped.expect("the system has memory left").expose_provenance();
        // The upper of two possible places, which lies next to the previous block and shares its mapping.
        let start = (mapped + 1).next_multiple_of(BLOCK_BYTES);
        unmap(mapped..start);
        unmap(start + BLOCK_BYTES..mapped + 2 * BLOCK_BYTES);
        let is_small = self.blocks.len() < SMALL_STORE_BLOCKS;
        let free = if is_small { 0 } else { u64::MAX };
        advise(start, 0..BLOCK_PAGES, if is_small { Advice::NotHuge } else { Advice::Huge });
        if is_small { &mut self.with_returned } else { &mut self.with_free }.insert(start);
        self.blocks.insert(start, Block { free, returned: !free });
        free.count_ones()
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        // Arenas keep the pool alive while they hold pages.
        self.blocks.keys().for_each(|&start| unmap(start..start + BLOCK_BYTES));
    }
}

/// The range was mapped by this module, and nobody holds a page in it.
fn unmap(range: Range<usize>) {
    // SAFETY: the callers' promise. An empty range is refused, which does no harm.
    let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(range.start), range.len()) };
}

/// Only pages that nobody holds may be discarded. A refusal costs speed or memory, and nothing else.
fn advise(block: usize, pages: Range<usize>, advice: Advice) {
    #[cfg(target_os = "linux")]
    let advice = match advice {
        Advice::Huge => mm::Advice::LinuxHugepage,
        Advice::NotHuge => mm::Advice::LinuxNoHugepage,
        Advice::Discard => mm::Advice::LinuxDontNeed,
    };
    #[cfg(not(target_os = "linux"))]
    let advice = if let Advice::Discard = advice { mm::Advice::DontNeed } else { mm::Advice::Normal };
    let start = ptr::with_exposed_provenance_mut(block + pages.start * PAGE_BYTES);
    // SAFETY: the range lies in a block, and only discarding changes its contents.
    let _ = unsafe { mm::madvise(start, pages.len() * PAGE_BYTES, advice) };
}
