//! Finds the slow commands without a clock reading for each command.
//!
//! The clock is read at both ends of a run, and after each command that is not brief. So a *lap*
//! between two readings holds some brief commands, and at most one other, at its end.

use std::ops::Range;
use std::time::Duration;

use seawall_wire::command::Flags;
use seawall_wire::io::Platform;
use seawall_wire::resp::{OwnedArgs, Requests};
use seawall_wire::time::Mono;

use super::batch::Batch;
use super::connection::Connection;
use super::transaction::weigh;
use crate::oversight::redacted;
use crate::slowlog::{Entry, abridge};

/// The commands whose time grows with nothing but their request and reply.
pub const BRIEF: Flags = Flags::FAST.union(Flags::BRIEF);
/// From this size on, a request can make even a brief command slow.
const HEAVY_REQUEST_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Lap {
    pub began: Mono,
    /// Its first request.
    pub first: usize,
}

impl<P: Platform> Connection<P> {
    /// Records a lap's time against its command that is not brief, or else its largest.
    #[cold]
    pub(super) fn blame(&self, batch: &Batch, requests: &Requests, lap: Range<usize>, nanos: u64) {
        let suspects = lap.filter_map(|request| Some((batch.spec(request)?, requests.get(request))));
        let weight =
            |bytes, flags: Flags| if flags.intersects(BRIEF) { bytes } else { bytes + HEAVY_REQUEST_BYTES };
        if let Some((spec, args)) = suspects.max_by_key(|(spec, args)| weight(weigh(*args), spec.flags)) {
            self.record_slow(abridge(redacted(spec, args)), spec.is(Flags::FAST), nanos);
        }
    }

    pub(super) fn record_slow(&self, words: OwnedArgs, is_fast: bool, nanos: u64) {
        let (shared, took) = (&*self.worker.shared, Duration::from_nanos(nanos));
        let (settings, unix_time) = (&shared.settings, shared.platform.unix_time());
        if took >= settings.slowlog_threshold() {
            let entry =
                Entry { unix_time, took, words, address: self.card.address, name: self.session.name.clone() };
            shared.slowlog.lock().add(entry, settings.slowlog_len.get() as usize);
        }
        if took >= settings.latency_threshold() {
            let event = if is_fast { "fast-command" } else { "command" };
            shared.latency.lock().add(event, unix_time.as_secs() as i64, took.as_millis() as i64);
        }
    }
}
