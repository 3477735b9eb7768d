//! The protocol between Seawall's own processes. It shares each role's port with RESP.

pub mod codec;
mod link;
mod messages;
mod sentinels;

pub use link::{Link, LinkReader, LinkWriter, MAGIC, PROTOCOL_VERSION};
pub use messages::*;
pub use sentinels::{SENTINEL_HEARTBEAT, SENTINEL_SILENCE_LIMIT, Subscriber, subscribe};
