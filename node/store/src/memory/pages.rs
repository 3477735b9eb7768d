//! The pool of pages that all arenas draw from.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::ptr::NonNull;

use parking_lot::Mutex;

pub const PAGE_BYTES: usize = 32 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A store smaller than this takes its pages one at a time, so that it stays small.
const SMALL_STORE_PAGES: usize = 128;

/// `PAGE_BYTES` of uninitialised memory that only its holder uses, valid as long as its pool.
pub struct Page(pub NonNull<u8>);

// SAFETY: a page is plain memory with one holder.
unsafe impl Send for Page {}

#[derive(Default)]
pub struct Pool(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    free: Vec<Page>,
    /// The first page and the layout of each allocation.
    blocks: Vec<(Page, Layout)>,
}

impl Pool {
    pub fn take(&self) -> Page {
        let mut stock = self.0.lock();
        if stock.free.is_empty() {
            stock.grow();
        }
        stock.free.pop().expect("the stock has just grown")
    }

    pub fn give_back(&self, page: Page) {
        self.0.lock().free.push(page);
    }
}

impl Stock {
    fn grow(&mut self) {
        let is_small = self.blocks.len() < SMALL_STORE_PAGES;
        let (size, align) = if is_small { (PAGE_BYTES, 64) } else { (HUGE_PAGE_BYTES, HUGE_PAGE_BYTES) };
        let layout = Layout::from_size_align(size, align).expect("both are powers of two");
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        #[cfg(target_os = "linux")]
        if !is_small {
            // SAFETY: the range is this allocation, and the advice leaves its contents alone.
            let _ = unsafe {
                rustix::mm::madvise(start.as_ptr().cast(), size, rustix::mm::Advice::LinuxHugepage)
            };
        }
        // SAFETY: each offset lies within the allocation.
        self.free
            .extend((0..size).step_by(PAGE_BYTES).rev().map(|offset| Page(unsafe { start.add(offset) })));
        self.blocks.push((Page(start), layout));
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        for (start, layout) in self.blocks.drain(..) {
            // SAFETY: `grow` allocated it with this layout. Arenas keep the pool alive while they hold pages.
            unsafe { dealloc(start.0.as_ptr(), layout) };
        }
    }
}
