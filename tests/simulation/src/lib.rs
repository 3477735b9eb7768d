//! Runs the shipped node, sentinel and router under simulated faults, and checks the promises.
//!
//! A run is a function of its seed alone. `docs/guarantees.md` says what is checked, and
//! `docs/testing.md` how to replay a failure.

#[cfg(not(any(tokio_unstable, doc)))]
compile_error!(
    "the simulation needs `--cfg tokio_unstable` to repeat a seed and to see panics; \
     .cargo/config.toml sets it, unless RUSTFLAGS overrides that"
);

mod check;
mod client;
mod cluster;
mod history;
mod platform;
mod runner;
mod schedule;
mod tally;
mod timeline;

use std::time::Duration;

pub use client::{Filling, Heard, Pending};
pub use cluster::{Cluster, Shape};
pub use history::{Command, History, Operation, Outcome, Value};
pub use platform::{Cut, LinkKind, Machine, PausePoint, Table};
pub use runner::{Failure, Report, run_seed, run_seeds};
pub use tally::Tally;
pub use timeline::Detail;

/// Longer than any run.
pub const FOREVER: Duration = Duration::from_secs(3600);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
