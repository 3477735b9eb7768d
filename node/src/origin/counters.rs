//! What `INFO` says about origins.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use seawall_store::Store;
use seawall_wire::answers::Info;

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn set(&self, count: usize) {
        self.0.store(count as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($name:ident)*) => {
        #[derive(Default)]
        pub struct Counters { $(pub $name: Count),* }

        impl Counters {
            pub fn show(&self, store: &Store, info: &mut Info<'_>) {
                $(info.field(concat!("origin_", stringify!($name)), self.$name.get());)*
                info.field("origin_dirty_keys", store.dirty_keys()).field("origin_rejected_keys", store.rejected_keys());
            }
        }
    };
}

counters! {
    loads load_failures stale_served refused_calls breaker_trips open_breakers
    commits rows_written rows_rejected write_failures
    followers invalidated_keys pattern_drops
}
