//! The allocator for everything but items.

#![allow(unsafe_code)]

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// In a second, which is the allocator's own delay, writes can take a node far over its memory limit.
const PURGE_INTERVAL: Duration = Duration::from_millis(10);
/// With room to spare, freed memory waits to be used again. Faulting it in anew slows large writes by a sixth.
const INTERVALS_AT_LEISURE: usize = 20;

pub fn configure() {
    #[cfg(target_os = "linux")]
    {
        start_with_small_pages();
        // To keep huge pages from itself, the allocator forbids them to the whole process. Items need them.
        let _ = rustix::thread::disable_transparent_huge_pages(false);
    }
}

/// Has freed memory go back to the system soon, at the price of faulting it in again. That has a thread of
/// its own, because the allocator returns all at once, and would so hold up a worker for milliseconds.
pub fn keep_to_a_limit(is_urgent: impl Fn() -> bool + Send + 'static) {
    let purge = move || {
        // The allocator ignores a thread that has allocated nothing.
        let _own = std::hint::black_box(Box::new(0));
        for interval in (0..INTERVALS_AT_LEISURE).cycle() {
            std::thread::sleep(PURGE_INTERVAL);
            if interval == 0 || is_urgent() {
                mimalloc::collect(true);
            }
        }
    };
    std::thread::Builder::new().name("purge".into()).spawn(purge).expect("the system can start a thread");
}

/// Some systems give huge pages unasked, and each that is barely used adds 2 MB to a small process.
#[cfg(target_os = "linux")]
fn start_with_small_pages() {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let mut early = Box::new(0_u8);
    let start = (&raw mut *early).map_addr(|address| address - address % HUGE_PAGE_BYTES);
    // SAFETY: this advice changes no memory's contents, whatever the range.
    let _ = unsafe {
        rustix::mm::madvise(start.cast(), 16 * HUGE_PAGE_BYTES, rustix::mm::Advice::LinuxNoHugepage)
    };
}
