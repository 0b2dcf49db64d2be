//! What perftest's tables and its JSON share: the name of the test, and the meaning of its times.

use crate::compare::import::refusal::Flaw;
use crate::plan::probe::subject::{Metric, Verb};

pub const MEANS: &str = "gives mean latencies, where hopring gives medians";

/// No round trip takes fewer cycles, and a smaller time in µs may be round by chance.
const FEWEST_CYCLES: f64 = 20.0;

#[derive(Clone, Copy)]
pub struct Kind {
    /// `None` for an atomic test.
    pub verb: Option<Verb>,
    pub metric: Metric,
}

impl Kind {
    /// Reads a name such as `RDMA_Write Bidirectional BW Test`, which has underscores for spaces in JSON.
    pub fn named(name: &str) -> Option<Self> {
        let verb = match name.split([' ', '_']).collect::<Vec<_>>()[..] {
            ["Send", .., "Test"] => Some(Verb::Send),
            ["RDMA", "Write", .., "Test"] => Some(Verb::Write),
            ["RDMA", "Read", .., "Test"] => Some(Verb::Read),
            ["Atomic", .., "Test"] => None,
            _ => return None,
        };
        let metrics = [
            ("Latency", Metric::Latency),
            ("Bidirectional", Metric::TwoWayBandwidth),
            ("BW", Metric::Bandwidth),
        ];
        let (_, metric) = metrics.into_iter().find(|(word, _)| name.contains(word))?;
        Some(Self { verb, metric })
    }
}

/// With `-C`, perftest prints cycles and still heads them `usec`. What gives them away is that the least, the
/// greatest and the median time are all whole, or end in a half where a round trip was halved.
pub fn check_not_cycles(least_most_median: [f64; 3]) -> Result<(), Flaw> {
    if least_most_median.into_iter().all(could_be_cycles) {
        Err(Flaw::Cycles)
    } else {
        Ok(())
    }
}

fn could_be_cycles(time: f64) -> bool {
    time >= FEWEST_CYCLES && (2.0 * time).fract() == 0.0
}
