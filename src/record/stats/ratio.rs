//! Whether one mean is higher than another, equal to it within a margin, or not known well enough to tell.

use super::interval::{self, CONFIDENCE, Estimate, Interval};

/// Two runs are taken at different times, and what drifts between them is in neither's rounds. So a
/// winner's whole interval has to be better by this share.
pub const MARGIN: f64 = 0.05;
/// No more rounds than this are advised.
pub const MOST_MORE_ROUNDS: usize = 100;

/// A second mean over a first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// `None` if a side has a single round.
    pub interval: Option<Interval>,
    pub standing: Standing,
}

/// Where the second mean stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Higher,
    Lower,
    Equal,
    Unsettled,
}

impl Ratio {
    /// For positive means.
    pub fn of(a: Estimate, b: Estimate) -> Self {
        Self::at(CONFIDENCE, a, b)
    }

    pub fn at(confidence: f64, a: Estimate, b: Estimate) -> Self {
        let interval = interval_of(confidence, a, b);
        let clear = 1.0 + MARGIN;
        let standing = match interval {
            Some(it) if it.low > clear => Standing::Higher,
            Some(it) if it.high < 1.0 / clear => Standing::Lower,
            Some(it) if it.low >= 1.0 / clear && it.high <= clear => Standing::Equal,
            _ => Standing::Unsettled,
        };
        Self {
            value: b.mean / a.mean,
            interval,
            standing,
        }
    }
}

/// It includes 1 wherever the difference's interval includes 0, so that the two never disagree.
fn interval_of(confidence: f64, a: Estimate, b: Estimate) -> Option<Interval> {
    let mut ratio = interval::ratio(confidence, a, b)?;
    let difference = interval::welch(confidence, a, b)?;
    if difference.low <= 0.0 && 0.0 <= difference.high {
        ratio.low = ratio.low.min(1.0);
        ratio.high = ratio.high.max(1.0);
    }
    Some(ratio)
}

/// How many more rounds of each side would settle the ratio, if the means and the noise stayed as they are.
/// `None` if a side has a single round, or if [`MOST_MORE_ROUNDS`] would not.
pub fn more_rounds(a: Estimate, b: Estimate) -> Option<usize> {
    (0..=MOST_MORE_ROUNDS).find(|&more| {
        Ratio::of(a.with_more(more), b.with_more(more)).standing != Standing::Unsettled
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Estimate {
        Estimate::of(values).unwrap()
    }

    #[test]
    fn equal_and_too_noisy_are_told_apart() {
        let steady = of(&[10.0, 10.1, 9.9]);
        for (other, standing) in [
            (&[10.1, 10.0, 10.2][..], Standing::Equal),
            (&[7.0, 10.0, 13.0], Standing::Unsettled),
            (&[10.4, 10.5, 10.6], Standing::Unsettled),
            (&[11.0, 11.1, 10.9], Standing::Higher),
            (&[5.0, 5.5, 4.5], Standing::Lower),
            (&[5.0], Standing::Unsettled),
        ] {
            assert_eq!(Ratio::of(steady, of(other)).standing, standing, "{other:?}");
        }
    }

    #[test]
    fn the_advised_rounds_settle_a_ratio_if_they_are_like_the_first() {
        let slow = [121.0, 90.0, 152.0];
        let fast = [80.0, 60.0, 100.0];
        let more = more_rounds(of(&slow), of(&fast)).unwrap();
        assert!((2..=6).contains(&more), "{more}");
        let standing = Ratio::of(of(&slow.repeat(2)), of(&fast.repeat(2))).standing;
        assert_eq!(standing, Standing::Lower);
        assert_eq!(more_rounds(of(&[9.0, 11.0]), of(&[9.5, 11.5])), None);
    }
}
