//! Prefetching across connections, for clients that do not pipeline.
//!
//! A short batch has too few keys for their cache misses to overlap. So its connection leaves them here
//! and goes behind the others that are ready, and the first to come back loads the keys of all.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::Poll;

use seawall_store::{KeyRef, Store};

/// A batch with more requests or keys is prefetched by itself.
pub const MAX_SHORT_BATCH: usize = 4;
const MAX_KEYS: usize = 128;
/// After a connection has waited for nobody, so many batches run at once.
const BATCHES_AFTER_A_VAIN_WAIT: u8 = 15;

#[derive(Default)]
pub struct Gathering(RefCell<State>);

#[derive(Default)]
struct State {
    keys: Vec<KeyRef>,
    batches: usize,
    batches_to_refuse: u8,
}

impl Gathering {
    /// Returns whether it has taken the keys. If so, await [`Gathering::load`] before running them.
    #[inline]
    pub fn join(&self, keys: &[KeyRef]) -> bool {
        let state = &mut *self.0.borrow_mut();
        if !(1..=MAX_SHORT_BATCH).contains(&keys.len()) || state.keys.len() >= MAX_KEYS {
            return false;
        }
        if let Some(left) = state.batches_to_refuse.checked_sub(1) {
            state.batches_to_refuse = left;
            return false;
        }
        state.keys.extend(keys);
        state.batches += 1;
        true
    }

    #[inline]
    pub async fn load(&self, store: &Store) {
        // `yield_now` would also wait for a look at the sockets, which is a system call.
        let mut has_waited = false;
        poll_fn(|cx| {
            if std::mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        let state = &mut *self.0.borrow_mut();
        if std::mem::take(&mut state.batches) == 1 {
            state.batches_to_refuse = BATCHES_AFTER_A_VAIN_WAIT;
        }
        store.prefetch(&state.keys, usize::MAX, false);
        state.keys.clear();
    }
}
