//! Waits for something that sends no notice, by looking for it again and again.

use std::time::{Duration, Instant};
use std::{io, thread};

use crate::stopwatch::Stopwatch;

/// When to give up. It runs from its making, and several waits may share one.
pub struct Timeout {
    allowed: Duration,
    waited: Stopwatch,
}

impl Timeout {
    /// Counts all time, as it must where one look can take long.
    pub fn after(allowed: Duration) -> Self {
        Self::while_running(allowed, Duration::MAX)
    }

    /// Counts at most `longest_gap` for each look and pause. The rest was an absence.
    pub fn while_running(allowed: Duration, longest_gap: Duration) -> Self {
        Self {
            allowed,
            waited: Stopwatch::start(Instant::now(), longest_gap),
        }
    }

    pub fn has_passed(&mut self) -> bool {
        self.waited.read(Instant::now()) >= self.allowed
    }
}

/// Returns the first thing that `look` finds. It gives up only after a look that began past the timeout.
pub fn poll_until<T>(
    timeout: &mut Timeout,
    poll_interval: Duration,
    mut look: impl FnMut() -> Option<T>,
) -> Option<T> {
    loop {
        let is_last_look = timeout.has_passed();
        let found = look();
        if found.is_some() || is_last_look {
            return found;
        }
        thread::sleep(poll_interval);
    }
}

/// Waits for something of a process that has been started or told to stop. `otherwise` is the error.
pub fn wait_until(
    allowed: Duration,
    otherwise: &str,
    is_so: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    let poll_interval = Duration::from_millis(20);
    let ended = poll_until(
        &mut Timeout::after(allowed),
        poll_interval,
        || match is_so() {
            Ok(false) => None,
            Ok(true) => Some(Ok(())),
            Err(error) => Some(Err(error)),
        },
    );
    ended.unwrap_or_else(|| Err(io::Error::other(otherwise)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOMENT: Duration = Duration::from_millis(1);

    /// Counts the looks for something that is there from look `there_from` on.
    fn poll(mut timeout: Timeout, there_from: u32, look_takes: Duration) -> (bool, u32) {
        let mut looks = 0;
        let found = poll_until(&mut timeout, MOMENT, || {
            looks += 1;
            thread::sleep(look_takes);
            (looks >= there_from).then_some(())
        });
        (found.is_some(), looks)
    }

    #[test]
    fn it_stops_at_the_first_find() {
        let timeout = Timeout::after(Duration::from_secs(600));
        assert_eq!(poll(timeout, 3, Duration::ZERO), (true, 3));
    }

    #[test]
    fn with_no_time_it_looks_once() {
        assert_eq!(poll(Timeout::after(Duration::ZERO), 1, MOMENT), (true, 1));
        assert_eq!(poll(Timeout::after(Duration::ZERO), 2, MOMENT), (false, 1));
    }

    #[test]
    fn a_look_that_outlasts_the_timeout_is_followed_by_one_more() {
        let allowed = Duration::from_millis(300);
        assert_eq!(poll(Timeout::after(allowed), 3, allowed), (false, 2));
    }

    #[test]
    fn absences_do_not_use_up_a_timeout_that_runs_only_with_its_process() {
        let timeout = Timeout::while_running(4 * MOMENT, MOMENT);
        assert_eq!(poll(timeout, 4, 10 * MOMENT), (true, 4));
    }
}
