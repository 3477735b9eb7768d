//! One module for each suite.

pub mod failover;
pub mod idle;
pub mod memory;
pub mod replicated;
pub mod router;
pub mod soak;
pub mod threads;
pub mod throughput;
