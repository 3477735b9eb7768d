//! Prefetching across connections, for clients that do not pipeline.
//!
//! A short batch has too few keys for their cache misses to overlap. So its connection leaves them here
//! and goes behind the others that are ready, and the first to come back loads for those behind it too.

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;

use seawall_store::{KeyRef, Store};

/// A batch with more requests or keys gains nothing by waiting.
const MAX_SHORT_BATCH: usize = 4;
const KEYS_AT_ONCE: usize = 64;
const MAX_KEYS: usize = 4096;
/// After a connection has waited for nobody, so many batches run at once.
const BATCHES_AFTER_A_VAIN_WAIT: u8 = 15;

#[derive(Default)]
pub struct Gathering(RefCell<State>);

#[derive(Default)]
struct State {
    keys: Vec<KeyRef>,
    /// How many of them have been loaded.
    loaded: usize,
    batches_to_refuse: u8,
}

impl Gathering {
    /// Returns the keys' places if it has taken them. If so, await [`Gathering::load`] before running them.
    #[inline]
    pub fn join(&self, requests: usize, keys: &[KeyRef]) -> Option<Range<usize>> {
        if keys.is_empty() || requests.max(keys.len()) > MAX_SHORT_BATCH {
            return None;
        }
        let state = &mut *self.0.borrow_mut();
        if let Some(left) = state.batches_to_refuse.checked_sub(1) {
            state.batches_to_refuse = left;
            return None;
        }
        // Those who wait then load the wrong keys, which costs them only time.
        if state.keys.len() >= MAX_KEYS {
            state.clear();
        }
        state.keys.extend(keys);
        Some(state.keys.len() - keys.len()..state.keys.len())
    }

    #[inline]
    pub async fn load(&self, places: Range<usize>, store: &Store) {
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
        if state.loaded < places.end {
            let start = state.loaded.max(places.start).min(state.keys.len());
            state.loaded = state.keys.len().min(start + KEYS_AT_ONCE);
            store.prefetch(&state.keys[start..state.loaded], usize::MAX, false);
        }
        if places.end >= state.keys.len() {
            state.batches_to_refuse = if places.start == 0 { BATCHES_AFTER_A_VAIN_WAIT } else { 0 };
            state.clear();
        }
    }
}

impl State {
    #[inline]
    fn clear(&mut self) {
        self.keys.clear();
        self.loaded = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use seawall_store::Config;
    use seawall_wire::answers::Mode;
    use seawall_wire::command;
    use seawall_wire::resp::OwnedArgs;

    use super::*;

    #[test]
    fn connections_wait_for_each_other_once_and_a_lone_one_seldom() {
        let store =
            Store::new(Config { lanes: 1, seed: [1, 2, 3, 4], mode: Mode::Standalone, memory_limit: 0 });
        let (request, mut keys) = (OwnedArgs::from_iter([&b"get"[..], b"key"]), Vec::new());
        store.locate(0, command::resolve(request.args()).unwrap(), request.args(), &mut keys);
        let gathering = Gathering::default();
        let waits_among = |connections: usize| {
            let joined = Vec::from_iter((0..connections).filter_map(|_| gathering.join(1, &keys)));
            for places in joined.clone() {
                let mut loading = std::pin::pin!(gathering.load(places, &store));
                let polls = [(); 2].map(|()| loading.as_mut().poll(&mut Context::from_waker(Waker::noop())));
                assert_eq!(polls, [Poll::Pending, Poll::Ready(())]);
            }
            assert!(gathering.0.borrow().keys.is_empty());
            joined.len()
        };
        assert_eq!([2, 200, MAX_KEYS + 50].map(waits_among), [2, 200, MAX_KEYS + 50]);
        assert_eq!((0..64).map(|_| waits_among(1)).sum::<usize>(), 4);
        assert_eq!(gathering.join(MAX_SHORT_BATCH + 1, &keys), None);
    }
}
