//! The allocator for everything but items.

#![allow(unsafe_code)]

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// In a second, which is the default, writes can take a node far over its memory limit.
const PURGE_DELAY_MS: std::ffi::c_long = 5;

/// Has freed memory go back to the system soon. Call it before any other thread starts.
pub fn configure() {
    // SAFETY: it stores a number in a table of options, which no other thread reads yet.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS) }
}
