//! A clock that is cheap enough to read within a round trip of a microsecond.
//!
//! The system's clock waits for all earlier instructions and then scales its count. The processor's own counter does
//! neither, and is scaled afterwards, against the system's clock over the same stretch of time.

use std::time::Instant;

use crate::node::host::sysfs;

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
/// How often both clocks are read side by side, so that at least once nothing comes between.
const COMPARISONS: usize = 5;

pub struct Clock {
    /// Ticks are the processor's own count. Otherwise a tick is a nanosecond of the system's clock.
    uses_counter: bool,
    start: Reading,
}

/// Both clocks at one moment.
struct Reading {
    ticks: u64,
    time: Instant,
}

impl Clock {
    pub fn system() -> Self {
        Self {
            uses_counter: false,
            start: Reading {
                ticks: 0,
                time: Instant::now(),
            },
        }
    }

    /// The counter is used only where the kernel keeps time by it, having found it steady and the same on every core.
    pub fn fastest() -> Self {
        let mut clock = Self::system();
        if cfg!(target_arch = "x86_64") && sysfs::text(CLOCK_SOURCE).as_deref() == Some("tsc") {
            clock.uses_counter = true;
            clock.start = clock.compare();
        }
        clock
    }

    #[inline]
    #[allow(unsafe_code)]
    pub fn ticks(&self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.uses_counter {
            // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        self.start.time.elapsed().as_nanos() as u64
    }

    /// The length of a tick. It is the more exact, the longer this clock has run: to a part in 100,000 after 10 ms.
    pub fn nanoseconds_per_tick(&self) -> f64 {
        if !self.uses_counter {
            return 1.0;
        }
        let now = self.compare();
        (now.time - self.start.time).as_nanos() as f64 / now.ticks.abs_diff(self.start.ticks) as f64
    }

    /// Reads both clocks a few times, and keeps the reading that took least long.
    fn compare(&self) -> Reading {
        let (mut least_gap, mut best) = self.read_both();
        for _ in 1..COMPARISONS {
            let (gap, reading) = self.read_both();
            if gap < least_gap {
                least_gap = gap;
                best = reading;
            }
        }
        best
    }

    /// Returns the ticks that the reading took, and the reading.
    fn read_both(&self) -> (u64, Reading) {
        let before = self.ticks();
        let time = Instant::now();
        let gap = self.ticks().abs_diff(before);
        let ticks = before + gap / 2;
        (gap, Reading { ticks, time })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn ticks_come_to_the_time_that_passed() {
        for clock in [Clock::system(), Clock::fastest()] {
            let outer = Instant::now();
            let start = clock.ticks();
            std::thread::sleep(Duration::from_millis(20));
            let ticks = clock.ticks() - start;
            let most = outer.elapsed().as_nanos() as f64;
            let nanoseconds = ticks as f64 * clock.nanoseconds_per_tick();
            assert!(
                (0.999 * 20e6..1.001 * most).contains(&nanoseconds),
                "{nanoseconds} of {most}"
            );
        }
    }
}
