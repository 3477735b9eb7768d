//! The clock that deadlines are on.
//!
//! It starts as the wall clock and then runs with the monotonic one. Replicas follow their
//! primary's, and a successor carries on from there, so no wall clock can free a lock early.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_store::Clock;
use seawall_wire::time::Mono;

/// The wall clock's lead is left alone until it is this far off, so that `EXPIRETIME` returns
/// exactly what `EXPIREAT` set.
const WALL_TOLERANCE_MS: i64 = 250;

#[derive(Debug)]
pub struct ShardClock {
    /// The shard's time less the monotonic time, in microseconds.
    offset: AtomicI64,
    wall_lead_ms: AtomicI64,
}

fn micros(now: Mono) -> i64 {
    (now.0 / 1000) as i64
}

impl ShardClock {
    pub fn new(now: Mono, unix_time: Duration) -> Self {
        Self { offset: (unix_time.as_micros() as i64 - micros(now)).into(), wall_lead_ms: 0.into() }
    }

    #[inline]
    pub fn micros(&self, now: Mono) -> i64 {
        micros(now) + self.offset.load(Relaxed)
    }

    #[inline]
    pub fn read(&self, now: Mono) -> Clock {
        Clock { mono: now, shard_ms: self.micros(now) / 1000, wall_lead_ms: self.wall_lead_ms.load(Relaxed) }
    }

    /// For a node that holds no deadlines yet.
    pub fn adopt(&self, now: Mono, primary_micros: i64) {
        self.offset.store(primary_micros - micros(now), Relaxed);
    }

    /// Takes a reading from the primary, `elapsed` after the last. A reading that was delayed sets
    /// the clock back by no more than drift could explain, so expired keys do not reappear.
    pub fn follow(&self, now: Mono, elapsed: Duration, primary_micros: i64) {
        let floor = self.offset.load(Relaxed) - (elapsed / 50).as_micros() as i64;
        self.offset.store(floor.max(primary_micros - micros(now)), Relaxed);
    }

    pub fn compare_with_wall(&self, now: Mono, unix_time: Duration) {
        let lead = (unix_time.as_micros() as i64 - self.micros(now)) / 1000;
        if (lead - self.wall_lead_ms.load(Relaxed)).abs() > WALL_TOLERANCE_MS {
            self.wall_lead_ms.store(if lead.abs() > WALL_TOLERANCE_MS { lead } else { 0 }, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_wall_clock_jump_moves_unix_times_and_no_deadline() {
        let clock = ShardClock::new(Mono(0), 100 * SECOND);
        clock.compare_with_wall(Mono(0) + SECOND, 5000 * SECOND);
        let reading = clock.read(Mono(0) + SECOND);
        assert_eq!((reading.shard_ms, reading.unix_ms()), (101_000, 5_000_000));
    }

    #[test]
    fn a_delayed_reading_barely_sets_a_follower_back() {
        let clock = ShardClock::new(Mono(0), 9999 * SECOND);
        clock.adopt(Mono(0), 100_000_000);
        clock.follow(Mono(0) + SECOND, SECOND, 100_050_000);
        assert_eq!(clock.read(Mono(0) + SECOND).shard_ms, 100_980);
    }
}
