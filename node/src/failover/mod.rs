//! A node's part in failover: its lease, its promises, and what it reports and proposes.
//!
//! [`Agent`] is a state machine without I/O. Its `on_*` methods take the time and an event. What it
//! wants done is read from it afterwards: [`Agent::gate`] for the workers, [`Agent::duty`] for
//! replication. The lease follows PacificA, so its safety does not depend on the sentinels being up.

mod agent;
mod gate;
mod messages;
mod peer;
mod primary;
mod replica;
mod transit;

pub use agent::{Agent, Duty, Ending, Identity, Origin, STOP_PATIENCE};
pub use gate::{Access, Gate, Lease, Need, Release, Storage};
pub use messages::{Ask, Intent, Promise};
pub use peer::Ack;
pub use transit::{Passage, Transit};
