//! What Seawall's roles share: RESP, hash slots, the command table, the topology, peer messages
//! and the I/O seam.

pub mod address;
pub mod io;
pub mod peer;
pub mod slot;
pub mod time;
pub mod topology;

/// Seawall's own version, as opposed to the Redis version that it reports to clients.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
