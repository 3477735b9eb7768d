//! A circuit breaker: after some failures in a row, only one call a second goes to the database.

use std::time::Duration;

use seawall_wire::time::Mono;

const FAILURES_TO_OPEN: u32 = 5;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct Breaker {
    failures: u32,
    next_trial: Mono,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.failures >= FAILURES_TO_OPEN
    }

    pub fn admits(&mut self, now: Mono) -> bool {
        let is_trial = self.is_open() && now >= self.next_trial;
        if is_trial {
            self.next_trial = now + PAUSE;
        }
        is_trial || !self.is_open()
    }

    pub fn on_outcome(&mut self, has_answered: bool, now: Mono) {
        self.failures = if has_answered { 0 } else { self.failures.saturating_add(1) };
        self.next_trial = now + PAUSE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_breaker_lets_one_trial_through_each_pause_until_one_is_answered() {
        let (mut breaker, start) = (Breaker::default(), Mono(0));
        for _ in 0..FAILURES_TO_OPEN {
            assert!(breaker.admits(start));
            breaker.on_outcome(false, start);
        }
        assert_eq!(
            [start, start + PAUSE, start + PAUSE].map(|now| breaker.admits(now)),
            [false, true, false]
        );
        breaker.on_outcome(true, start + PAUSE);
        assert!(breaker.admits(start + PAUSE) && breaker.admits(start + PAUSE));
    }
}
