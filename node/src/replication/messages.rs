//! What a primary and a replica say on their log link.
//!
//! The replica opens with its position, or `None` if its copy is incomplete. The primary answers
//! with a [`Start`] and then sends frames, each a [`FrameHead`] followed by its runs. The replica
//! acknowledges with a [`Receipt`].

use seawall_wire::topology::Position;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// The replica's log is a prefix of the primary's, and continues.
    Resume,
    /// The replica drops all it has. The frames carry a copy of every key.
    Copy,
    /// The replica cannot resume, but keeps its copy until it is no longer eligible.
    NotYet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The last frame that it has received, or under `appendfsync always` synced.
    pub offset: u64,
    /// How far its disk has the log, if it keeps one.
    pub stored: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameHead {
    pub position: Position,
    pub run_lengths: Vec<u64>,
    /// With this frame the replica's copy is complete. For a migration's target it is the last.
    pub completes_copy: bool,
    /// The shard clock as the frame was sent, in microseconds.
    pub clock: i64,
    /// Every member has the log up to this offset, so nobody will ask for it again.
    pub floor: u64,
}
