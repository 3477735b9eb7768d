//! Notices a thread that has stopped while the control thread runs on.

use seawall_wire::topology::Settings;

/// Ten failover timeouts, so that a slow command is no reason to fail over. They are counted in
/// ticks, because a pause of the whole process says nothing about one thread.
const WEDGED_TICKS: u32 = 10 * Settings::TICKS_PER_TIMEOUT;

/// For each thread, its last heartbeat and for how many ticks that has stood.
#[derive(Debug, Default)]
pub struct Watchdog(Vec<(u64, u32)>);

impl Watchdog {
    /// Call it once a tick.
    pub fn is_wedged(&mut self, heartbeats: impl Iterator<Item = u64>) -> bool {
        for (thread, heartbeat) in heartbeats.enumerate() {
            self.0.resize(self.0.len().max(thread + 1), (0, 0));
            let (last, ticks) = self.0[thread];
            self.0[thread] = (heartbeat, if heartbeat == last { ticks.saturating_add(1) } else { 0 });
            if self.0[thread].1 == WEDGED_TICKS {
                tracing::error!(
                    thread,
                    "a thread has stopped making progress; leaving the shard to its other copies"
                );
            }
        }
        self.0.iter().any(|(_, ticks)| *ticks >= WEDGED_TICKS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_silent_thread_wedges_the_node_until_it_moves_again() {
        let mut watchdog = Watchdog::default();
        let first_wedged = (1..).find(|&tick| watchdog.is_wedged([tick, 0].into_iter()));
        assert_eq!(first_wedged, Some(WEDGED_TICKS.into()));
        assert!(!watchdog.is_wedged([0, 1].into_iter()));
    }
}
