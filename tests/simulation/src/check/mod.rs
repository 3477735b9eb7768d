//! Holds a run's history to the promises.
//!
//! A checker knows only between which times an operation ran, so it reports what is wrong for every
//! order that those times allow. What a shard restart may lose is excused, and nothing else is.

mod availability;
mod guarded;
mod leases;
mod lists;
mod locks;
mod registers;
mod restarts;
mod slots;
#[cfg(test)]
mod story;
mod values;

use std::fmt;
use std::time::Duration;

pub use guarded::stale_hits;
pub use leases::no_overlap;
pub use lists::lost_writes;

use crate::history::History;

/// How far any clock's rate is from true. Two clocks then differ by less than the lease's margin.
pub const MAX_DRIFT_PPM: i32 = 9_000;

/// The most by which a clock can be off after `span`.
fn drift_over(span: Duration) -> Duration {
    span * MAX_DRIFT_PPM as u32 / 1_000_000
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    OneLeaseHolder,
    BoundedLoss,
    ConfirmedWritesSurvive,
    FreshReads,
    PlannedChangesLoseNothing,
    ShardsStandAlone,
    EmptyNeverOverwrites,
    NoStaleFill,
    RisingTokens,
    /// Under `appendfsync always`, no acknowledged write is lost.
    Durability,
    /// Nothing is applied twice, torn, reordered or made up.
    Integrity,
}

impl Promise {
    fn broken(self, detail: String) -> Verdict {
        Err(Violation { promise: self, detail })
    }
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.promise {
            Promise::OneLeaseHolder => "P1",
            Promise::BoundedLoss => "P2",
            Promise::ConfirmedWritesSurvive => "P3",
            Promise::FreshReads => "P4",
            Promise::PlannedChangesLoseNothing => "P5",
            Promise::ShardsStandAlone => "P6",
            Promise::EmptyNeverOverwrites => "P7",
            Promise::NoStaleFill => "the promise of fill leases",
            Promise::RisingTokens => "the order of fencing tokens",
            Promise::Durability => "durability",
            Promise::Integrity => "integrity",
        };
        write!(f, "{name} is broken: {}", self.detail)
    }
}

pub type Verdict = Result<(), Violation>;

pub fn all(history: &History) -> Verdict {
    values::check(history)?;
    guarded::check(history)?;
    slots::separate(history).iter().try_for_each(by_owner)
}

fn by_owner(history: &History) -> Verdict {
    leases::check(history)?;
    restarts::check(history)?;
    lists::check(history)?;
    locks::check(history)?;
    registers::check(history)?;
    availability::check(history)
}
