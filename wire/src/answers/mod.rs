//! The replies that nodes and routers give alike.

mod cluster_map;
mod describe;
mod info;
mod session;

pub use cluster_map::{ClusterMap, slot_argument};
pub use info::{Info, config_get, with_fixed_settings};
pub use session::{Mode, Server, Session};
