//! Times round trips: a warm-up, then as many as a short budget allows.

use std::time::{Duration, Instant};

use super::clock::Clock;
use super::error::Result;
use crate::plan::probe::spec::Length;

const MAX_TRIPS: usize = 100_000;
/// A median is settled once its 95% interval is within this share of it, and those of the samples' halves are as close.
const SETTLED: f64 = 0.03;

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
#[derive(Clone)]
pub struct Budget {
    warm_up: [Goal; 2],
    samples: Vec<Goal>,
    /// When to see whether the median is settled, if at all. It is looked at again whenever the samples have doubled.
    first_look: &'static [Goal],
    clock: fn() -> Clock,
}

const SLOW_PATH: Goal = Goal::new(20, 150);
const VERY_SLOW_PATH: Goal = Goal::new(3, 400);
/// No timing is cut short before it has so many trips.
const FEWEST_TRIPS: usize = 32;
const FIRST_LOOK: [Goal; 2] = [Goal::new(256, 2), Goal::new(FEWEST_TRIPS, 25)];
/// Only the new connection's memory and the card's caches are cold.
const REWARMING: [Goal; 2] = [Goal::new(50, 0), Goal::new(1, 2)];

impl Budget {
    /// For a probe that sleeps while it waits.
    pub fn sleeping() -> Self {
        Self {
            warm_up: [Goal::new(200, 0), Goal::new(1, 5)],
            samples: vec![Goal::new(1000, 0), SLOW_PATH, VERY_SLOW_PATH],
            first_look: &[],
            clock: Clock::system,
        }
    }

    /// A card makes a thousand trips in 2 ms. That is too soon for a governor to have raised the core's frequency, and so
    /// short that one disturbance could cover it all. So a probe that polls goes by time.
    pub fn polling() -> Self {
        Self {
            warm_up: [Goal::new(1, 30); 2],
            samples: vec![Goal::new(1000, 50), SLOW_PATH, VERY_SLOW_PATH],
            first_look: &[],
            clock: Clock::fastest,
        }
    }

    pub fn adjusted(mut self, length: Length, is_warm: bool) -> Self {
        if is_warm {
            self.warm_up = REWARMING;
        }
        match length {
            Length::Full => {}
            Length::Trips(trips) => self.samples = vec![Goal::new(trips, 0)],
            Length::UntilSettled(share) => {
                if let Some(time) = share {
                    let trips = FEWEST_TRIPS;
                    self.samples.push(Goal { trips, time });
                }
                self.first_look = &FIRST_LOOK;
            }
        }
        self
    }

    fn most_trips(&self) -> usize {
        let untimed = self.samples.iter().filter(|goal| goal.time.is_zero());
        untimed.map(|goal| goal.trips).fold(MAX_TRIPS, usize::min)
    }
}

/// The duration of each `round_trip`, in nanoseconds. While a trip is timed, nothing is allocated and no fresh page is touched.
pub fn sample(budget: &Budget, mut round_trip: impl FnMut() -> Result<()>) -> Result<Vec<u64>> {
    // Not zeros, whose pages the kernel would provide only when they are written.
    let mut durations = vec![u64::MAX; budget.most_trips()];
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
    let goals = in_ticks(&budget.samples, tick);
    let mut looks = in_ticks(budget.first_look, tick);
    let start = clock.ticks();
    let mut before = start;
    let mut taken = 0;
    while taken < durations.len() {
        round_trip()?;
        // Reading it after the next message has left would cost less, but a late reading would then shorten a trip.
        let now = clock.ticks();
        durations[taken] = now.abs_diff(before);
        before = now;
        taken += 1;
        let elapsed = now.wrapping_sub(start);
        if is_reached(&goals, taken, elapsed) {
            break;
        }
        if is_reached(&looks, taken, elapsed) {
            if is_settled(&durations[..taken]) {
                break;
            }
            looks = vec![(2 * taken, 0)];
            before = clock.ticks();
        }
    }
    let tick = clock.nanoseconds_per_tick();
    Ok(durations[..taken]
        .iter()
        .map(|ticks| (*ticks as f64 * tick).round() as u64)
        .collect())
}

fn in_ticks(goals: &[Goal], nanoseconds_per_tick: f64) -> Vec<(usize, u64)> {
    let mut converted = Vec::new();
    for goal in goals {
        let ticks = goal.time.as_nanos() as f64 / nanoseconds_per_tick;
        converted.push((goal.trips, ticks as u64));
    }
    converted
}

fn is_reached(goals: &[(usize, u64)], taken: usize, elapsed: u64) -> bool {
    goals
        .iter()
        .any(|&(trips, ticks)| elapsed >= ticks && taken >= trips)
}

/// The halves differ while a core is still gathering speed.
fn is_settled(samples: &[u64]) -> bool {
    let mut sorted = samples.to_vec();
    let middle = sorted.len() / 2;
    let (early, late) = sorted.split_at_mut(middle);
    let early = *early.select_nth_unstable(middle / 2).1;
    let late = *late.select_nth_unstable(middle / 2).1;
    sorted.sort_unstable();
    // The number of samples below the true median is binomial, and this is two of its standard deviations.
    let spread = sorted.len().isqrt();
    let median = sorted[middle];
    let others = [
        early,
        late,
        sorted[middle - spread],
        sorted[middle + spread],
    ];
    others
        .iter()
        .all(|other| other.abs_diff(median) as f64 <= SETTLED * median as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::probe::error::unsuited;

    #[test]
    fn warm_up_trips_are_not_among_the_samples() {
        let mut trips = 0;
        let samples = sample(&Budget::sleeping(), || {
            trips += 1;
            Ok(())
        });
        assert!((3..trips).contains(&samples.unwrap().len()));
    }

    #[test]
    fn a_polling_probe_warms_up_for_30_ms_and_samples_for_50_however_fast_its_trips_are() {
        let mut starts = Vec::new();
        let called = Instant::now();
        let samples = sample(&Budget::polling(), || {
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
    fn a_median_is_settled_by_steady_trips_and_not_by_scattered_or_drifting_ones() {
        let settles = |trip: fn(u64) -> u64| is_settled(&(0..256).map(trip).collect::<Vec<_>>());
        assert!(settles(|at| if at % 10 == 0 {
            9000
        } else {
            1000 + at % 7
        }));
        assert!(!settles(|at| 1000 + 500 * (at % 2)));
        assert!(!settles(|at| 1256 - at));
    }

    #[test]
    fn a_warm_core_is_spared_its_warm_up_and_a_number_of_trips_is_exact() {
        let mut trips = 0;
        let budget = Budget::polling().adjusted(Length::Trips(5000), true);
        let samples = sample(&budget, || {
            trips += 1;
            Ok(())
        });
        assert_eq!(samples.unwrap().len(), 5000);
        assert!(trips <= 5050, "{trips}");
    }

    #[test]
    fn a_timing_with_no_share_of_time_still_has_32_trips() {
        let budget = Budget::polling().adjusted(Length::UntilSettled(Some(Duration::ZERO)), true);
        assert_eq!(sample(&budget, || Ok(())).unwrap().len(), 32);
    }

    #[test]
    fn a_path_that_dies_part_way_gives_no_figures() {
        let mut trips = 0..3;
        assert!(
            sample(&Budget::sleeping(), || trips
                .next()
                .map(drop)
                .ok_or_else(unsuited))
            .is_err()
        );
    }
}
