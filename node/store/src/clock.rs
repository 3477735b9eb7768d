//! The time, as the store is told it.

use seawall_wire::time::Mono;

/// Milliseconds on the shard's clock, which starts as Unix time but never jumps with it.
pub type Deadline = i64;

/// As a bound, `Deadline::MAX` means that nothing expires. A key with that deadline is due at this.
pub const LAST_DUE: Deadline = Deadline::MAX - 1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Orders effects across workers.
    pub mono: Mono,
    pub shard_ms: Deadline,
    /// How far the wall clock is ahead of the shard's.
    pub wall_lead_ms: i64,
}

impl Clock {
    pub fn unix_ms(&self) -> i64 {
        self.to_unix(self.shard_ms)
    }

    pub fn to_unix(&self, deadline: Deadline) -> i64 {
        deadline.saturating_add(self.wall_lead_ms)
    }

    pub fn to_deadline(&self, unix_ms: i64) -> Deadline {
        unix_ms.saturating_sub(self.wall_lead_ms)
    }

    /// A key lives through the millisecond of its deadline, so a lock is never shorter than asked.
    #[inline]
    pub fn has_passed(&self, deadline: Option<Deadline>) -> bool {
        deadline.is_some_and(|deadline| deadline < self.shard_ms)
    }
}
