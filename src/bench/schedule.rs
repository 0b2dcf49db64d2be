//! How many rounds a bench spends on the job and on the fabric. It does no I/O.

use std::time::Duration;

use crate::record::stats::interval::Estimate;
use crate::record::stats::ratio::{self, MARGIN, Ratio, Standing};

/// The fabric's rounds, alone and beside a job.
const FABRIC_ROUNDS: usize = 5;
const FABRIC_ROUNDS_BESIDE_A_JOB: usize = 3;
/// Fewer hardly ever give a winner.
const LEAST_JOB_ROUNDS: usize = 3;
const MOST_JOB_ROUNDS: usize = 30;
const DEFAULT_TIME: Duration = Duration::from_secs(600);
/// Each look at the rounds so far is another chance to stop at a fluke, so stopping early takes more than the 95% of a verdict.
const CONFIDENCE_TO_STOP: f64 = 0.99;
/// From this many rounds on, the noise is known well enough to give up a question that the time left cannot settle.
const ROUNDS_TO_GIVE_UP: usize = 6;

/// What the user has asked for.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub rounds: Option<usize>,
    pub time: Option<Duration>,
    /// There is a job that hopring starts on the nodes.
    pub has_job: bool,
}

/// The rounds of the job, or those of the fabric, so far.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub rounds: usize,
    /// What the latest took.
    pub each: Duration,
}

impl Schedule {
    pub fn most_fabric_rounds(&self) -> usize {
        let default = if self.has_job {
            FABRIC_ROUNDS_BESIDE_A_JOB
        } else {
            FABRIC_ROUNDS
        };
        self.rounds.unwrap_or(default)
    }

    pub fn wants_fabric(&self, spent: Spent, elapsed: Duration) -> bool {
        spent.rounds < self.most_fabric_rounds() && self.rounds_that_fit(spent, elapsed) > 0
    }

    /// `sides` has the job's figure over each transport.
    pub fn wants_job(&self, spent: Spent, elapsed: Duration, sides: &[Estimate]) -> bool {
        if self.rounds.is_some() || !self.has_job {
            return self.wants_fabric(spent, elapsed);
        }
        let left = self.rounds_that_fit(spent, elapsed);
        if spent.rounds < LEAST_JOB_ROUNDS {
            return left > 0 || self.time.is_none();
        }
        let left = left.min(MOST_JOB_ROUNDS.saturating_sub(spent.rounds));
        left > 0 && is_worth_more(sides, spent.rounds, left)
    }

    fn rounds_that_fit(&self, spent: Spent, elapsed: Duration) -> usize {
        let limit = match self.time {
            Some(time) => time,
            None if self.has_job && self.rounds.is_none() => DEFAULT_TIME,
            None => return usize::MAX,
        };
        if spent.rounds == 0 {
            return usize::MAX;
        }
        limit.saturating_sub(elapsed).div_duration_f64(spent.each) as usize
    }
}

fn is_worth_more(sides: &[Estimate], rounds: usize, left: usize) -> bool {
    match *sides {
        [a, b] => {
            if Ratio::at(CONFIDENCE_TO_STOP, a, b).standing != Standing::Unsettled {
                return false;
            }
            let could_settle = ratio::more_rounds(a, b).is_some_and(|more| more <= 2 * left);
            could_settle || rounds < ROUNDS_TO_GIVE_UP
        }
        // Its rival is still to be measured, so its own mean is settled to its half of the margin.
        [alone] => alone
            .interval()
            .is_none_or(|it| it.high > alone.mean * (1.0 + MARGIN / 2.0)),
        _ => false,
    }
}
