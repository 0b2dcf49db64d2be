//! The intervals keep their promise when samples, and the pairs of a round, are correlated.

use fastrand::Rng;

use super::*;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::stats::interval::Interval;
use crate::record::stats::median;
use crate::testing::normal;

const TRIALS: u32 = 1000;

/// `run`'s small-message figures, measured again. All pairs share a round's offset, and each sample
/// follows the one before it. With `gaps`, each pair misses one round.
fn noisy(run: &Run, random: &mut Rng, spread: f64, gaps: bool) -> Run {
    let mut run = run.clone();
    let measurements = &mut run.bench.as_mut().unwrap().measurements;
    measurements.retain(|one| {
        (one.subject.metric, one.subject.verb, one.subject.bytes)
            == (Metric::Latency, Verb::Send, 2)
    });
    let offsets: Vec<f64> = (0..5).map(|_| spread * normal(random)).collect();
    for (index, measurement) in measurements.iter_mut().enumerate() {
        let truth = measurement.rounds[0].value;
        for (round, offset) in measurement.rounds.iter_mut().zip(&offsets) {
            let mut wander = 0.0;
            let samples = (0..15).map(|_| {
                wander = 0.9 * wander + 0.01 * normal(random);
                truth * (1.0 + offset + wander)
            });
            round.value = median(samples).unwrap();
        }
        if gaps && index > 0 {
            measurement.rounds.remove(random.usize(..5));
        }
    }
    run
}

/// The shares of trials in which the ratio's and the difference's intervals held the truth.
fn coverage(gaps: bool) -> [f64; 2] {
    let (ring, switch, mut random) = (ring(), switch(2.0), Rng::with_seed(7));
    let ring_us = BASE_US + PER_HOP_US * 4.0 / 3.0;
    let mut covered = [0; 2];
    for _ in 0..TRIALS {
        let [a, b] = [(&ring, 0.08), (&switch, 0.04)]
            .map(|(run, spread)| noisy(run, &mut random, spread, gaps));
        let figures = contest(a, b).small.unwrap().figures;
        let holds = |interval: Option<Interval>, truth| {
            u32::from(interval.is_some_and(|it| it.low <= truth && truth <= it.high))
        };
        covered[0] += holds(figures.ratio_interval, 2.0 / ring_us);
        covered[1] += holds(figures.difference_interval, 2.0 - ring_us);
    }
    covered.map(|count| f64::from(count) / f64::from(TRIALS))
}

#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let shares = coverage(false);
    assert!(
        shares.iter().all(|share| (0.93..=0.975).contains(share)),
        "{shares:?}"
    );
}

#[test]
fn missing_rounds_never_make_an_interval_too_narrow() {
    let shares = coverage(true);
    assert!(shares.iter().all(|&share| share >= 0.94), "{shares:?}");
}

#[test]
fn two_runs_of_one_layout_hardly_ever_have_a_winner() {
    let (ring, mut random) = (ring(), Rng::with_seed(7));
    let mut measure = || noisy(&ring, &mut random, 0.05, false);
    let winners = (0..TRIALS)
        .filter(|_| {
            contest(measure(), measure())
                .small
                .unwrap()
                .figures
                .winner
                .is_some()
        })
        .count();
    assert!(winners <= 5, "{winners}");
}
