//! The allocator for everything but items.

#![allow(unsafe_code)]

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// In a second, which is the default, writes can take a node far over its memory limit.
const PURGE_DELAY_MS: std::ffi::c_long = 5;

/// This much is used before any huge page, each of which would add megabytes to a small process.
const SMALL_PAGE_BYTES: usize = 32 << 20;

/// Keeps a small process small, and has freed memory go back to the system soon. Call it before any other thread starts.
pub fn configure() {
    // SAFETY: no other thread reads the options yet, and the arena's id may go nowhere.
    unsafe {
        libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS);
        libmimalloc_sys::mi_reserve_os_memory_ex(SMALL_PAGE_BYTES, true, false, false, std::ptr::null_mut());
    }
}
