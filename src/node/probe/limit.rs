//! When a probe gives up a wait.
//!
//! A machine that is paused, swapping or starved hears no answer, and the path is not to blame.
//! So a wait counts only the time in which the one who waits was running.

use std::cell::Cell;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout};

use super::error::Result;
use crate::plan::probe::spec::{LIFETIME, PROOF_BYTES, ProbeFailure};
use crate::stopwatch::Stopwatch;

/// How long a client waits for any one answer. With set-up, a dead path fails within 3 s.
pub const ANSWER_TIMEOUT: Duration = Duration::from_millis(2200);
/// How often a waiting end looks at the time, and whether it has been stopped.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Whoever waits reads the stopwatch more often than this. Of a longer gap, the rest was an absence.
pub const LONGEST_GAP: Duration = Duration::from_millis(250);

/// The slowest transfer that is still waited for.
#[derive(Clone, Copy)]
pub struct Slowest {
    nanoseconds_per_byte: u64,
}

impl Slowest {
    /// 250 kB/s. Soft-RoCE under emulation moves a few MB/s.
    pub const SOFTWARE: Self = Self {
        nanoseconds_per_byte: 4000,
    };
    /// 10 MB/s, which is under a hundredth of the slowest RDMA card's speed.
    pub const CARD: Self = Self {
        nanoseconds_per_byte: 100,
    };
}

/// How long one wait may take, and what stops it sooner.
pub struct Limit<'a> {
    allowed: Duration,
    /// Started at the first check, so that a wait which ends before then never reads the clock.
    waited: Cell<Option<Stopwatch>>,
    stop: Option<&'a AtomicBool>,
}

impl<'a> Limit<'a> {
    /// The limit for an answer that comes after this many bytes have moved, by whatever means.
    pub fn for_answer(bytes: usize) -> Self {
        Self::for_answer_at(Slowest::SOFTWARE, bytes)
    }

    #[inline]
    pub fn for_answer_at(slowest: Slowest, bytes: usize) -> Self {
        let allowed = match bytes.saturating_sub(PROOF_BYTES) {
            0 => ANSWER_TIMEOUT,
            more => {
                ANSWER_TIMEOUT
                    + Duration::from_nanos(slowest.nanoseconds_per_byte.saturating_mul(more as u64))
            }
        };
        Self {
            allowed,
            waited: Cell::new(None),
            stop: None,
        }
    }

    /// The limit for an end that waits for its peer to begin.
    pub fn lifetime(stop: &'a AtomicBool) -> Self {
        Self {
            allowed: LIFETIME,
            waited: Cell::new(None),
            stop: Some(stop),
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            Err(ProbeFailure::Other.because(io::ErrorKind::Interrupted))
        } else if self.waited_by(Instant::now()) >= self.allowed {
            Err(ProbeFailure::NoAnswer.because("no answer in time"))
        } else {
            Ok(())
        }
    }

    fn waited_by(&self, now: Instant) -> Duration {
        let mut stopwatch = self
            .waited
            .get()
            .unwrap_or(Stopwatch::start(now, LONGEST_GAP));
        let waited = stopwatch.read(now);
        self.waited.set(Some(stopwatch));
        waited
    }

    pub fn readable(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.sleep_until(fd, PollFlags::POLLIN)
    }

    pub fn writable(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.sleep_until(fd, PollFlags::POLLOUT)
    }

    fn sleep_until(&self, fd: BorrowedFd<'_>, event: PollFlags) -> Result<()> {
        let poll_interval = PollTimeout::try_from(POLL_INTERVAL).map_err(io::Error::other)?;
        // Waits may share a limit. Once it is spent, the rest only look.
        let is_spent = self.waited.get().is_some() && self.check().is_err();
        let poll_interval = if is_spent {
            PollTimeout::ZERO
        } else {
            poll_interval
        };
        loop {
            match nix::poll::poll(&mut [PollFd::new(fd, event)], poll_interval) {
                Ok(0) | Err(nix::Error::EINTR) => self.check()?,
                Ok(_) => return Ok(()),
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_outlasts_an_absence_but_not_a_silence() {
        let limit = Limit::for_answer(0);
        let mut now = Instant::now();
        limit.waited_by(now);
        now += 2 * ANSWER_TIMEOUT;
        limit.waited_by(now);
        assert!(limit.check().is_ok());
        for _ in 0..44 {
            now += POLL_INTERVAL;
            limit.waited_by(now);
        }
        assert_eq!(limit.check().unwrap_err().failure, ProbeFailure::NoAnswer);
    }
}
