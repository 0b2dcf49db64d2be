//! Random histories of faults, repairs and commands, each made from a seed.
//!
//! After every step, real TCP must show that no pair was lost to a healer and that every pair with a way has one, no packet
//! may loop, and `validate` must pass exactly when all is well. `HOPRING_SEEDS=7,12` repeats those histories alone.

mod fabric;
mod history;
mod model;
mod witness;

use std::ops::Range;
use std::sync::Mutex;

use history::History;

/// A history mostly waits.
const AT_ONCE: usize = 12;

fn hold(seeds: Range<u64>) {
    let seeds: Vec<u64> = match std::env::var("HOPRING_SEEDS") {
        Ok(chosen) => chosen
            .split(',')
            .map(|seed| seed.parse().unwrap())
            .collect(),
        Err(_) => seeds.collect(),
    };
    let waiting = Mutex::new(seeds.into_iter());
    let failed = Mutex::new(Vec::new());
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if std::panic::catch_unwind(|| History::new(seed).play()).is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(
        failed.into_inner().unwrap(),
        [0; 0],
        "the seeds that failed"
    );
}

#[test]
fn three_histories_hold() {
    hold(0..3);
}

mod slow {
    #[test]
    #[ignore = "slow: scripts/test --all"]
    fn three_hundred_histories_hold() {
        super::hold(0..300);
    }
}
