//! Student's and Welch's confidence intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::mean;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// It contains nothing, so that [`Self::with`] can start from it.
    pub const EMPTY: Self = Self {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
    };

    pub fn at(value: f64) -> Self {
        Self {
            low: value,
            high: value,
        }
    }

    /// The least interval that contains both.
    pub fn with(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    pub fn inverse(self) -> Self {
        Self {
            low: 1.0 / self.high,
            high: 1.0 / self.low,
        }
    }

    /// Whether the bounds of a positive figure are so far apart that they tell a reader nothing.
    pub fn is_too_wide(self) -> bool {
        self.high > 100.0 * self.low
    }
}

/// That of every interval that is shown.
pub const CONFIDENCE: f64 = 0.95;

/// How many standard errors an interval reaches to each side. `None` without a degree of freedom.
pub fn student_t(confidence: f64, freedom: f64) -> Option<f64> {
    let distribution = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(distribution.inverse_cdf(0.5 + confidence / 2.0))
}

/// A mean, and how well it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    /// The standard error; `None` for a single value.
    pub error: Option<f64>,
    /// How many independent values it rests on.
    pub count: usize,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let mean = mean(values.iter().copied())?;
        let count = values.len();
        let mut error = None;
        if count > 1 {
            let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            error = Some((squares / (count - 1) as f64 / count as f64).sqrt());
        }
        Some(Self { mean, error, count })
    }

    /// The mean of estimates whose errors may be correlated in any way, so that none may cancel another.
    pub fn pooled(parts: &[Self]) -> Option<Self> {
        let errors: Option<Vec<f64>> = parts.iter().map(|part| part.error).collect();
        let count = parts.iter().map(|part| part.count).min()?;
        Some(Self {
            mean: mean(parts.iter().map(|part| part.mean))?,
            error: errors.and_then(mean),
            count,
        })
    }

    /// What it would be after so many more values with the same mean and spread.
    pub fn with_more(self, more: usize) -> Self {
        let count = self.count + more;
        let narrowing = (self.count as f64 / count as f64).sqrt();
        Self {
            error: self.error.map(|error| error * narrowing),
            count,
            ..self
        }
    }

    /// The interval of a positive mean. It is taken on a logarithmic scale, and so stays above zero.
    pub fn interval(self) -> Option<Interval> {
        let log = self.ln();
        let margin = log.error? * student_t(CONFIDENCE, (self.count - 1) as f64)?;
        Some(Interval {
            low: (log.mean - margin).exp(),
            high: (log.mean + margin).exp(),
        })
    }

    /// Its logarithm, to first order.
    fn ln(self) -> Self {
        Self {
            mean: self.mean.ln(),
            error: self.error.map(|error| error / self.mean),
            ..self
        }
    }
}

/// Welch's interval of `b - a`, whose variances may differ. Each needs two values or more.
pub fn welch(confidence: f64, a: Estimate, b: Estimate) -> Option<Interval> {
    let error_a = a.error?;
    let error_b = b.error?;
    let centre = b.mean - a.mean;
    // Not `hypot`, which would make a build on glibc 2.35 or later refuse to start on RHEL 9, with 2.34.
    let error = (error_a * error_a + error_b * error_b).sqrt();
    if error == 0.0 {
        return Some(Interval {
            low: centre,
            high: centre,
        });
    }
    // The degrees of freedom, by the Welch-Satterthwaite equation.
    let share_a = (error_a / error).powi(4) / (a.count - 1) as f64;
    let share_b = (error_b / error).powi(4) / (b.count - 1) as f64;
    let margin = student_t(confidence, 1.0 / (share_a + share_b))? * error;
    Some(Interval {
        low: centre - margin,
        high: centre + margin,
    })
}

/// The interval of `b / a`, for positive means.
pub fn ratio(confidence: f64, a: Estimate, b: Estimate) -> Option<Interval> {
    welch(confidence, a.ln(), b.ln()).map(|log| Interval {
        low: log.low.exp(),
        high: log.high.exp(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Estimate {
        Estimate::of(values).unwrap()
    }

    #[test]
    fn student_t_matches_the_printed_tables() {
        for (freedom, printed) in [(1.0, 12.706), (4.0, 2.776), (30.0, 2.042), (4000.0, 1.961)] {
            assert!(
                (student_t(CONFIDENCE, freedom).unwrap() - printed).abs() < 1e-3,
                "{freedom}"
            );
        }
        assert_eq!(student_t(CONFIDENCE, 0.0), None);
    }

    #[test]
    fn against_a_constant_side_welch_is_students_interval_of_the_other() {
        let interval = welch(CONFIDENCE, of(&[1.0, 1.0]), of(&[1.0, 2.0, 3.0, 4.0, 5.0])).unwrap();
        let margin = 2.776 * 0.5_f64.sqrt();
        assert!(
            (interval.low - (2.0 - margin)).abs() < 1e-3
                && (interval.high - (2.0 + margin)).abs() < 1e-3
        );
    }

    #[test]
    fn a_single_value_gives_no_interval() {
        assert_eq!(welch(CONFIDENCE, of(&[1.0]), of(&[2.0, 3.0])), None);
    }
}
