//! Simulated benches, under noise that is skewed and that drifts.

use std::time::Duration;

use fastrand::Rng;

use super::schedule::{Schedule, Spent};
use crate::record::stats::interval::Estimate;
use crate::record::stats::ratio::{Ratio, Standing};
use crate::testing::normal;

const TRIALS: usize = 1000;
const RUN: Duration = Duration::from_secs(5);
const BY_DEFAULT: Schedule = Schedule {
    rounds: None,
    time: None,
    has_job: true,
};

/// A machine on which each run is slower by a log-normal factor, one in ten is held up besides, and the pace wanders.
struct Machine {
    random: Rng,
    noise: f64,
    /// The spread of each step in the pace. Four fifths of the pace so far stay.
    drift: f64,
    pace: f64,
}

impl Machine {
    fn new(noise: f64, drift: f64) -> Self {
        Self {
            random: Rng::with_seed(26),
            noise,
            drift,
            pace: 0.0,
        }
    }

    fn run(&mut self, truth: f64) -> f64 {
        self.pace = 0.8 * self.pace + self.drift * normal(&mut self.random);
        let mut slowing = self.pace + self.noise * normal(&mut self.random);
        if self.random.f64() < 0.1 {
            slowing += 3.0 * self.noise * self.random.f64();
        }
        truth * slowing.exp()
    }

    /// The sides take turns, as in a bench.
    fn bench(&mut self, schedule: Schedule, truths: &[f64]) -> Vec<Estimate> {
        let mut values = vec![Vec::new(); truths.len()];
        let mut spent = Spent {
            rounds: 0,
            each: RUN * truths.len() as u32,
        };
        loop {
            let sides: Vec<Estimate> = values.iter().filter_map(|it| Estimate::of(it)).collect();
            if !schedule.wants_job(spent, spent.each * spent.rounds as u32, &sides) {
                return sides;
            }
            for side in super::turns(truths.len(), spent.rounds) {
                values[side].push(self.run(truths[side]));
            }
            spent.rounds += 1;
        }
    }

    /// One bench for each side, with time between for the cables to be moved.
    fn two_benches(&mut self, schedule: Schedule, truths: [f64; 2]) -> Vec<Estimate> {
        let mut sides = Vec::new();
        for truth in truths {
            for _ in 0..20 {
                self.run(truth);
            }
            sides.extend(self.bench(schedule, &[truth]));
        }
        sides
    }
}

fn share_of(wanted: &[Standing], mut trial: impl FnMut() -> Vec<Estimate>) -> f64 {
    let mut found = 0;
    for _ in 0..TRIALS {
        let sides = trial();
        found += usize::from(wanted.contains(&Ratio::of(sides[0], sides[1]).standing));
    }
    found as f64 / TRIALS as f64
}

const A_WINNER: [Standing; 2] = [Standing::Higher, Standing::Lower];

#[test]
fn equal_sides_of_one_bench_get_a_winner_at_most_one_time_in_twenty() {
    for (noise, drift) in [(0.02, 0.1), (0.1, 0.0), (0.1, 0.1), (0.3, 0.0), (0.3, 0.1)] {
        let mut machine = Machine::new(noise, drift);
        let wrong = share_of(&A_WINNER, || machine.bench(BY_DEFAULT, &[1.0, 1.0]));
        println!("one bench, noise {noise}, drift {drift}: {wrong}");
        assert!(wrong <= 0.05, "{noise} {drift}: {wrong}");
    }
}

#[test]
fn so_do_those_of_two_benches_if_the_pace_wanders_by_half_the_margin() {
    // A step of 0.015 gives the pace a spread of 2.5%.
    for (noise, drift) in [(0.01, 0.015), (0.03, 0.015), (0.1, 0.015), (0.3, 0.015)] {
        let mut machine = Machine::new(noise, drift);
        let wrong = share_of(&A_WINNER, || machine.two_benches(BY_DEFAULT, [1.0, 1.0]));
        println!("two benches, noise {noise}, drift {drift}: {wrong}");
        assert!(wrong <= 0.05, "{noise} {drift}: {wrong}");
    }
}

#[test]
fn a_factor_of_two_is_found_in_three_rounds_at_the_labs_noise_and_never_called_equal() {
    let three = Schedule {
        rounds: Some(3),
        ..BY_DEFAULT
    };
    let mut machine = Machine::new(0.07, 0.02);
    let found = share_of(&[Standing::Lower], || {
        machine.two_benches(three, [2.0, 1.0])
    });
    println!("a factor of two in three rounds: {found}");
    assert!(found >= 0.9, "{found}");
    let mut machine = Machine::new(0.3, 0.1);
    let wrong = [Standing::Equal, Standing::Higher];
    assert_eq!(
        share_of(&wrong, || machine.bench(BY_DEFAULT, &[2.0, 1.0])),
        0.0
    );
}

#[test]
fn rounds_go_where_they_decide_and_stay_within_the_time() {
    let rounds =
        |noise, schedule, truths: &[f64]| Machine::new(noise, 0.0).bench(schedule, truths)[0].count;
    assert_eq!(rounds(0.01, BY_DEFAULT, &[2.0, 1.0]), 3);
    assert!(rounds(0.1, BY_DEFAULT, &[1.2, 1.0]) > 5);
    assert!(rounds(0.1, BY_DEFAULT, &[1.0]) > 5);
    for (seconds, fitting) in [(1, 1), (29, 2), (45, 4)] {
        let limited = Schedule {
            time: Some(Duration::from_secs(seconds)),
            ..BY_DEFAULT
        };
        assert_eq!(rounds(0.3, limited, &[1.0, 1.0]), fitting);
    }
}
