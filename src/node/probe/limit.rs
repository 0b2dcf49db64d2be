//! When a probe gives up a wait.
//!
//! A machine that is paused, swapping or starved hears no answer, and the path is not to blame.
//! So a wait counts only the time in which the one who waits was running.

use std::cell::{Cell, OnceCell};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout};

use super::error::Result;
use crate::plan::probe::spec::{LIFETIME, PROOF_BYTES, ProbeFailure};

/// How long a client waits for any one answer. With set-up, a dead path fails within 3 s.
pub const PATIENCE: Duration = Duration::from_millis(2200);
/// How often a waiting end looks at the time, and whether it has been stopped.
pub const GLANCE: Duration = Duration::from_millis(50);
/// Whoever waits reads the stopwatch more often than this. Of a longer gap, the rest was an absence.
const LONGEST_GAP: Duration = Duration::from_millis(250);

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

/// Counts time, less its reader's absences. It is for waits, never for measurements.
#[derive(Clone)]
pub struct Stopwatch {
    counted: Cell<Duration>,
    last_read: Cell<Instant>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            counted: Cell::default(),
            last_read: Cell::new(Instant::now()),
        }
    }

    pub fn read(&self) -> Duration {
        self.read_at(Instant::now())
    }

    fn read_at(&self, now: Instant) -> Duration {
        self.counted
            .set(self.counted.get() + (now - self.last_read.replace(now)).min(LONGEST_GAP));
        self.counted.get()
    }
}

pub struct Limit<'a> {
    allowed: Duration,
    /// Started at the first check, so that a wait which ends before then never reads the clock.
    waited: OnceCell<Stopwatch>,
    stop: Option<&'a AtomicBool>,
}

impl<'a> Limit<'a> {
    /// For an answer that comes after this many bytes have moved, by whatever means.
    pub fn patience(bytes: usize) -> Self {
        Self::patience_at(Slowest::SOFTWARE, bytes)
    }

    #[inline]
    pub fn patience_at(slowest: Slowest, bytes: usize) -> Self {
        let allowed = match bytes.saturating_sub(PROOF_BYTES) {
            0 => PATIENCE,
            more => {
                PATIENCE
                    + Duration::from_nanos(slowest.nanoseconds_per_byte.saturating_mul(more as u64))
            }
        };
        Self {
            allowed,
            waited: OnceCell::new(),
            stop: None,
        }
    }

    pub fn lifetime(stop: &'a AtomicBool) -> Self {
        Self {
            allowed: LIFETIME,
            waited: OnceCell::new(),
            stop: Some(stop),
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            Err(ProbeFailure::Other.because(io::ErrorKind::Interrupted))
        } else if self.waited.get_or_init(Stopwatch::start).read() >= self.allowed {
            Err(ProbeFailure::NoAnswer.because("no answer in time"))
        } else {
            Ok(())
        }
    }

    pub fn readable(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.sleep_until(fd, PollFlags::POLLIN)
    }

    pub fn writable(&self, fd: BorrowedFd<'_>) -> Result<()> {
        self.sleep_until(fd, PollFlags::POLLOUT)
    }

    fn sleep_until(&self, fd: BorrowedFd<'_>, event: PollFlags) -> Result<()> {
        let glance = PollTimeout::try_from(GLANCE).map_err(io::Error::other)?;
        loop {
            match nix::poll::poll(&mut [PollFd::new(fd, event)], glance) {
                Ok(0) | Err(nix::Error::EINTR) => self.check()?,
                done => return Ok(done.map(drop).map_err(io::Error::from)?),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopwatch_counts_steady_waiting_in_full_and_little_of_an_absence() {
        let watch = Stopwatch::start();
        let after = |gap| watch.read_at(watch.last_read.get() + gap);
        assert_eq!(
            (0..20).map(|_| after(GLANCE)).max(),
            Some(Duration::from_secs(1))
        );
        assert_eq!(after(Duration::from_secs(60)), Duration::from_millis(1250));
    }

    #[test]
    fn a_wait_outlasts_an_absence_but_not_a_silence() {
        let limit = Limit::patience(0);
        let check_after = |gap| {
            limit
                .waited
                .get_or_init(Stopwatch::start)
                .last_read
                .set(Instant::now() - gap);
            limit.check()
        };
        assert!(check_after(2 * PATIENCE).is_ok());
        let error = (0..44).find_map(|_| check_after(GLANCE).err()).unwrap();
        assert_eq!(error.failure, ProbeFailure::NoAnswer);
    }
}
