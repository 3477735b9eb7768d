//! What a primary knows of one other member of its shard.

use std::time::Duration;

use seawall_wire::time::Mono;
use seawall_wire::topology::Settings;

use super::messages::{Intent, Promise};

/// Trouble is counted in ticks and not in time, so that a primary's own pause accuses nobody.
/// Half of T leaves time to commit a removal before the lease ends.
const SILENT_TICKS: u8 = Settings::TICKS_PER_TIMEOUT as u8 / 2;
const LAGGING_TICKS: u8 = Settings::TICKS_PER_TIMEOUT as u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ack {
    pub frame: u64,
    /// The replica has every write from before this moment.
    pub cut_at: Mono,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    Outside,
    /// Relied on, and to be proposed once it has this frame.
    Joining {
        target: u64,
    },
    /// Named in a proposal that may yet commit.
    Proposed,
    Eligible,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    pub standing: Standing,
    pub intent: Intent,
    pub promised_until: Mono,
    /// `None` until it acknowledges a complete copy in this epoch.
    pub ack: Option<Ack>,
    /// Its log is no prefix of the primary's, and it may start over only once it is removed.
    pub diverged: bool,
    unanswered_ticks: u8,
    stalled_ticks: u8,
    lagging_ticks: u8,
}

impl Peer {
    pub fn new(standing: Standing) -> Self {
        Self {
            standing,
            intent: Intent::Stay,
            promised_until: Mono::PAST,
            ack: None,
            diverged: false,
            unanswered_ticks: 0,
            stalled_ticks: 0,
            lagging_ticks: 0,
        }
    }

    pub fn is_relied_on(&self) -> bool {
        self.standing != Standing::Outside && self.intent != Intent::Resign
    }

    pub fn is_suspect(&self) -> bool {
        self.diverged
            || self.unanswered_ticks.max(self.stalled_ticks) > SILENT_TICKS
            || self.lagging_ticks > LAGGING_TICKS
    }

    /// Whether it should be eligible, once it is far enough along.
    pub fn is_fit(&self) -> bool {
        self.intent == Intent::Stay && !self.is_suspect()
    }

    pub fn acked(&self) -> Ack {
        self.ack.unwrap_or_default()
    }

    /// `overdue` is the end of the log as of the tick before.
    pub fn on_tick(&mut self, now: Mono, timeout: Duration, overdue: u64) {
        let is_behind = self.acked().frame < overdue;
        let count = |ticks: u8, condition: bool, limit: u8| if condition { ticks.min(limit) + 1 } else { 0 };
        self.unanswered_ticks = count(self.unanswered_ticks, true, SILENT_TICKS);
        self.stalled_ticks = count(self.stalled_ticks, is_behind, SILENT_TICKS);
        let is_lagging = is_behind && now.since(self.acked().cut_at) > timeout / 2;
        self.lagging_ticks = count(self.lagging_ticks, is_lagging, LAGGING_TICKS);
    }

    /// Counts from the moment of asking, so that a slow answer shortens the lease.
    pub fn on_promise(&mut self, now: Mono, timeout: Duration, promise: Promise) {
        self.promised_until =
            self.promised_until.max(promise.asked_at.min(now) + Settings::less_drift(timeout));
        self.intent = self.intent.max(promise.intent);
        if now.since(promise.asked_at) < timeout / 2 {
            self.unanswered_ticks = 0;
        }
    }

    pub fn on_ack(&mut self, ack: Ack) {
        (self.ack, self.diverged, self.stalled_ticks) = (Some(ack), false, 0);
    }
}
