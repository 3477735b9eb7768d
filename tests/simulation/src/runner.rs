//! Runs random seeds, several at once.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::catch_unwind;
use std::thread;

use parking_lot::Mutex;

use crate::schedule;
use crate::tally::Tally;
use crate::timeline::Detail;

/// What a run that kept every promise did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub trace_hash: u64,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub cause: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, cause } = self;
        write!(
            f,
            "seed {seed} failed: {cause}\nreplay it with: cargo run -p seawall-simulation -- --seed {seed}"
        )
    }
}

/// A broken promise, a cluster that does not converge and a panic in a role all fail the seed.
pub fn run_seed(seed: u64, detail: Detail) -> Result<Report, Failure> {
    catch_unwind(|| schedule::run(seed, detail)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Failure { seed, cause: text.unwrap_or("a panic").to_owned() }
    })
}

/// Calls `on_failure` as each seed fails. Returns the sum of the other seeds' reports.
pub fn run_seeds(
    seeds: Range<u64>,
    threads: Option<NonZeroUsize>,
    on_failure: impl FnMut(Failure) + Send,
) -> Report {
    let (seeds, total, on_failure) =
        (Mutex::new(seeds), Mutex::new(Report::default()), Mutex::new(on_failure));
    let next_seed = || seeds.lock().next();
    let work = || {
        while let Some(seed) = next_seed() {
            match run_seed(seed, Detail::Nothing) {
                Ok(report) => {
                    let mut total = total.lock();
                    total.trace_hash = total.trace_hash.wrapping_add(report.trace_hash);
                    total.tally.merge(&report.tally);
                    total.tally.add("seeds passed", 1);
                }
                Err(failure) => on_failure.lock()(failure),
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..threads.or(thread::available_parallelism().ok()).map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    total.into_inner()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_ends_with_the_command_that_replays_it() {
        let text = Failure { seed: 42, cause: "P1 is broken".into() }.to_string();
        assert!(text.starts_with("seed 42 failed: P1 is broken"), "{text}");
        assert!(text.ends_with(&format!("cargo run -p {} -- --seed 42", env!("CARGO_PKG_NAME"))), "{text}");
    }
}
