//! Times round trips: a warm-up, then as many as a short budget allows.

use std::time::{Duration, Instant};

use super::clock::Clock;
use super::error::Result;

const MAX_TRIPS: usize = 100_000;

/// A count of trips and a time, both of which must have been reached.
#[derive(Clone, Copy)]
struct Goal {
    trips: usize,
    time: Duration,
}

impl Goal {
    const fn new(trips: usize, millis: u64) -> Self {
        Self {
            trips,
            time: Duration::from_millis(millis),
        }
    }
}

/// How long to go on. Each stage ends at the first of its goals that is reached, so a slow path gets fewer trips,
/// and no probe takes long.
pub struct Budget {
    warm_up: [Goal; 2],
    samples: [Goal; 3],
    clock: fn() -> Clock,
}

const SLOW_PATH: Goal = Goal::new(20, 150);
const VERY_SLOW_PATH: Goal = Goal::new(3, 400);

/// The budget of a probe that sleeps while it waits.
pub const SLEEPING: Budget = Budget {
    warm_up: [Goal::new(200, 0), Goal::new(1, 5)],
    samples: [Goal::new(1000, 0), SLOW_PATH, VERY_SLOW_PATH],
    clock: Clock::system,
};

/// A card makes a thousand trips in 2 ms. That is too soon for a governor to have raised the core's frequency, and so
/// short that one disturbance could cover it all. So a probe that polls goes by time.
pub const POLLING: Budget = Budget {
    warm_up: [Goal::new(1, 30); 2],
    samples: [Goal::new(1000, 50), SLOW_PATH, VERY_SLOW_PATH],
    clock: Clock::fastest,
};

/// The duration of each `round_trip`, in nanoseconds: `trips` of them, if given.
/// The timed loop does not allocate, and touches no fresh page.
pub fn sample(
    budget: &Budget,
    trips: Option<usize>,
    mut round_trip: impl FnMut() -> Result<()>,
) -> Result<Vec<u64>> {
    let goals = match trips {
        Some(trips) => [Goal::new(trips, 0); 3],
        None => budget.samples,
    };
    let mut most = MAX_TRIPS;
    for goal in goals {
        if goal.time.is_zero() {
            most = most.min(goal.trips);
        }
    }
    // Not zeros, whose pages the kernel would provide only when they are written.
    let mut durations = vec![u64::MAX; most];
    let clock = (budget.clock)();

    let start = Instant::now();
    let mut warm_ups = 0;
    while !budget
        .warm_up
        .iter()
        .any(|goal| warm_ups >= goal.trips && start.elapsed() >= goal.time)
    {
        round_trip()?;
        warm_ups += 1;
    }

    let tick = clock.nanoseconds_per_tick();
    let goals = goals.map(|goal| (goal.trips, (goal.time.as_nanos() as f64 / tick) as u64));
    let start = clock.ticks();
    let mut before = start;
    let mut taken = 0;
    for duration in &mut durations {
        round_trip()?;
        // Reading it after the next message has left would cost less, but a late reading would then shorten a trip.
        let now = clock.ticks();
        *duration = now.abs_diff(before);
        before = now;
        taken += 1;
        if goals
            .iter()
            .any(|&(count, ticks)| now.wrapping_sub(start) >= ticks && taken >= count)
        {
            break;
        }
    }
    let tick = clock.nanoseconds_per_tick();
    Ok(durations[..taken]
        .iter()
        .map(|ticks| (*ticks as f64 * tick).round() as u64)
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::probe::error::unsuited;

    #[test]
    fn warm_up_trips_are_not_among_the_samples() {
        let mut trips = 0;
        let samples = sample(&SLEEPING, None, || {
            trips += 1;
            Ok(())
        });
        assert!((3..trips).contains(&samples.unwrap().len()));
    }

    #[test]
    fn a_polling_probe_warms_up_for_30_ms_and_samples_for_50_however_fast_its_trips_are() {
        let mut starts = Vec::new();
        let called = Instant::now();
        let samples = sample(&POLLING, None, || {
            let start = Instant::now();
            starts.push(start);
            while start.elapsed() < Duration::from_micros(2) {}
            Ok(())
        });
        let samples = samples.unwrap();
        assert!(starts[starts.len() - samples.len()] - called >= Duration::from_millis(30));
        assert!(samples.iter().sum::<u64>() >= 49_900_000);
    }

    #[test]
    fn a_path_that_dies_part_way_gives_no_figures() {
        let mut trips = 0..3;
        assert!(
            sample(&SLEEPING, None, || trips
                .next()
                .map(drop)
                .ok_or_else(unsuited))
            .is_err()
        );
    }
}
