//! Times round trips: a warm-up, then as many as a short budget allows.

use std::time::{Duration, Instant};

use super::error::Result;

const MAX_TRIPS: usize = 100_000;
const WARM_UP_TRIPS: usize = 200;
const WARM_UP_TIME: Duration = Duration::from_millis(5);
/// Stop at the first of these that is reached: (samples, time spent). A card gets its thousand
/// samples in milliseconds; a slow path gets fewer, so that no probe takes long.
const ENOUGH: [(usize, Duration); 3] =
    [(1000, Duration::ZERO), (20, Duration::from_millis(150)), (3, Duration::from_millis(400))];

/// The duration of each `round_trip`, in nanoseconds: `trips` of them, if given.
/// The timed loop does not allocate.
pub fn sample(trips: Option<usize>, mut round_trip: impl FnMut() -> Result<()>) -> Result<Vec<u64>> {
    let start = Instant::now();
    for _ in (0..WARM_UP_TRIPS).take_while(|&trip| trip == 0 || start.elapsed() < WARM_UP_TIME) {
        round_trip()?;
    }
    let enough = trips.map_or(ENOUGH, |trips| [(trips.min(MAX_TRIPS), Duration::ZERO); 3]);
    let mut samples = Vec::with_capacity(enough[0].0);
    let start = Instant::now();
    let mut before = start;
    while !enough.iter().any(|&(count, time)| samples.len() >= count && before - start >= time) {
        round_trip()?;
        let now = Instant::now();
        samples.push((now - before).as_nanos() as u64);
        before = now;
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::probe::error::unsuited;

    #[test]
    fn warm_up_trips_are_not_among_the_samples() {
        let mut trips = 0;
        let samples = sample(None, || {
            trips += 1;
            Ok(())
        });
        assert!((3..trips).contains(&samples.unwrap().len()));
    }

    #[test]
    fn a_path_that_dies_part_way_gives_no_figures() {
        let mut trips = 0..3;
        assert!(sample(None, || trips.next().map(drop).ok_or_else(unsuited)).is_err());
    }
}
