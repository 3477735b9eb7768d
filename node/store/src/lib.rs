//! The keyspace, its effect log and the data commands. No sockets, no clock, no async.
//!
//! All threads share one [`Store`]. A worker locates a batch's keys, prefetches them, opens a [`Db`]
//! on its own lane and executes.

mod clock;
mod commands;
mod db;
mod entry;
mod expiry;
mod extended;
mod key;
pub mod log;
mod memory;
mod rope;
mod slot;
mod store;
mod table;
mod tally;
mod value;

pub use clock::Clock;
pub use db::{Authority, Db};
pub use expiry::Sweep;
pub use key::KeyRef;
pub use store::Store;
pub use tally::Tally;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases, failure_persistence: None, ..Default::default() }
}
