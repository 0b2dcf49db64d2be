//! One direction of a cable that sends no faster than a set rate.

use std::time::{Duration, Instant};

/// A frame that would wait longer is dropped, as by a full queue.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Limiter {
    mbit_s: f64,
    free_at: Instant,
}

impl Limiter {
    pub fn new(mbit_s: f64, now: Instant) -> Self {
        Self {
            mbit_s,
            free_at: now,
        }
    }

    /// How long after `now` the frame has been sent.
    pub fn send(&mut self, bytes: usize, now: Instant) -> Option<Duration> {
        let wait = self.free_at.saturating_duration_since(now);
        if wait > LONGEST_WAIT {
            return None;
        }
        let sent = wait + Duration::from_secs_f64(8e-6 * bytes as f64 / self.mbit_s);
        self.free_at = now + sent;
        Some(sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_queue_for_a_second_and_idle_time_is_not_saved_up() {
        let start = Instant::now();
        let mut limiter = Limiter::new(0.008, start);
        let mut send = |seconds| {
            limiter
                .send(600, start + Duration::from_secs(seconds))
                .map(|after| after.as_secs_f32())
        };
        assert_eq!(
            [send(0), send(0), send(0), send(60)],
            [Some(0.6), Some(1.2), None, Some(0.6)]
        );
    }
}
