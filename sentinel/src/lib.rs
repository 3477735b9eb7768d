//! The sentinel: a Raft group that holds the topology, detects failures and places nodes.

pub mod change;
pub mod placement;
pub mod supervisor;
