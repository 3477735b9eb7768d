//! The keyspace, its effect log and the data commands. No sockets, no clock, no runtime.
//!
//! All threads share one [`Store`]. A worker locates a batch's keys, prefetches them, opens a [`Db`]
//! on its own lane and executes.

mod big_keys;
mod budget;
mod census;
mod clock;
mod collections;
mod commands;
mod compaction;
mod compressed;
mod db;
mod entry;
pub mod events;
mod eviction;
mod expiry;
mod extended;
mod filter;
mod foreign;
mod interests;
mod job;
mod key;
mod litter;
pub mod log;
mod memory;
mod notes;
mod owned;
mod reply_limit;
mod rope;
mod slot;
mod slot_stats;
mod space;
mod store;
mod table;
mod tally;
mod usage;
mod value;

pub use clock::Clock;
pub use commands::member_word;
pub use db::{
    Authority, Commit, Db, Errand, Fetch, Lent, NOT_ON_REPLICA, Progress, Room, Steps, Suspension, Waiter,
    Wake, Walk,
};
pub use eviction::{Policy, UnknownPolicy};
pub use expiry::Sweep;
pub use interests::Listener;
pub use key::KeyRef;
pub use reply_limit::REPLY_TOO_LARGE;
pub use slot_stats::PlaceStats;
pub use space::STORE_SLOTS;
pub use store::{Config, Store};
pub use tally::{Keys, Tally};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases, failure_persistence: None, ..Default::default() }
}
