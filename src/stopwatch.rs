//! Time spent waiting, less the time in which the waiter did not run.
//!
//! A machine that is paused, suspended, swapping or starved hears no answer, and the other side is
//! not to blame for that.

use std::time::{Duration, Instant};

/// Counts the time in which its reader ran. It is for waits, never for measurements.
///
/// The reader passes the time in, so that it may come from any clock.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    counted: Duration,
    last_read: Instant,
    longest_gap: Duration,
}

impl Stopwatch {
    /// The reader must read it more often than `longest_gap`. Of a longer gap, the rest was an absence.
    pub fn start(now: Instant, longest_gap: Duration) -> Self {
        Self {
            counted: Duration::ZERO,
            last_read: now,
            longest_gap,
        }
    }

    pub fn read(&mut self, now: Instant) -> Duration {
        let gap = now.saturating_duration_since(self.last_read);
        self.counted += gap.min(self.longest_gap);
        self.last_read = self.last_read.max(now);
        self.counted
    }

    pub fn restart(&mut self, now: Instant) {
        *self = Self::start(now, self.longest_gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(50);

    #[test]
    fn steady_waiting_counts_in_full_and_little_of_an_absence() {
        let mut now = Instant::now();
        let mut stopwatch = Stopwatch::start(now, 5 * STEP);
        for steps in 1..=20 {
            now += STEP;
            assert_eq!(stopwatch.read(now), steps * STEP);
        }
        now += Duration::from_secs(60);
        assert_eq!(stopwatch.read(now), Duration::from_millis(1250));
    }

    #[test]
    fn a_restart_forgets_all_that_came_before_it() {
        let start = Instant::now();
        let mut stopwatch = Stopwatch::start(start, 5 * STEP);
        stopwatch.read(start + STEP);
        stopwatch.restart(start + 3 * STEP);
        assert_eq!(stopwatch.read(start + 4 * STEP), STEP);
    }

    #[test]
    fn a_reading_that_comes_late_counts_no_time_twice() {
        let start = Instant::now();
        let mut stopwatch = Stopwatch::start(start, 5 * STEP);
        for steps in [2, 1, 2] {
            assert_eq!(stopwatch.read(start + steps * STEP), 2 * STEP);
        }
    }
}
