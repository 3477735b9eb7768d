//! What a primary and a replica say on their lease link.

use seawall_wire::time::Mono;
use serde::{Deserialize, Serialize};

/// Sent to each replica every tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    pub asked_at: Mono,
    /// The primary hears from every replica that it relies on.
    pub healthy: bool,
    pub handing_over: bool,
    /// The primary cannot serve without this replica.
    pub relied_on: bool,
}

/// The replica will not take over for T from the moment it got the [`Ask`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Promise {
    pub asked_at: Mono,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Intent {
    Stay,
    /// It is stopping, but has offered itself for promotion, so it must be removed in the usual way.
    Leave,
    /// It is stopping and can never be promoted, which is a promise without end.
    Resign,
}
