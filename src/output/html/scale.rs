//! Chooses an axis's range and ticks, and places values along it.

use crate::output::chart::Axis;
use crate::units::Quantity;

const MOST_STEPS: f64 = 6.0;

pub struct Scale {
    axis: Axis,
    /// The ticks, at least two and ascending. The first and the last are the ends of the axis.
    pub ticks: Vec<f64>,
}

impl Scale {
    /// `values` must not be negative, nor zero on a logarithmic axis, and there must be one.
    pub fn new(axis: Axis, values: impl Iterator<Item = f64>) -> Self {
        let mut least = f64::MAX;
        let mut most = f64::MIN;
        for value in values {
            least = least.min(value);
            most = most.max(value);
        }
        let ticks = if axis.logarithmic {
            powers(axis.quantity, least, most)
        } else {
            multiples(axis.quantity, most)
        };
        Self { axis, ticks }
    }

    /// Where a value lies, from 0 at the first tick to 1 at the last.
    pub fn place(&self, value: f64) -> f64 {
        let first = self.along(self.ticks[0]);
        let last = self.along(self.ticks[self.ticks.len() - 1]);
        (self.along(value) - first) / (last - first)
    }

    fn along(&self, value: f64) -> f64 {
        if self.axis.logarithmic {
            value.ln()
        } else {
            value
        }
    }
}

fn powers(quantity: Quantity, least: f64, most: f64) -> Vec<f64> {
    let (base, log): (f64, fn(f64) -> f64) = if quantity == Quantity::Bytes {
        (2.0, f64::log2)
    } else {
        (10.0, f64::log10)
    };
    let first = log(least).floor();
    let span = (log(most).ceil() - first).max(1.0);
    let step = (span / MOST_STEPS).ceil();
    (0..=(span / step).ceil() as i32)
        .map(|index| base.powi(first as i32 + index * step as i32))
        .collect()
}

fn multiples(quantity: Quantity, most: f64) -> Vec<f64> {
    let finest = if quantity == Quantity::Hops {
        1.0
    } else {
        1e-3
    };
    let rough = (most / MOST_STEPS).max(finest);
    let decade = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * decade)
        .find(|&step| step >= rough)
        .unwrap_or(10.0 * decade);
    (0..=((most / step).ceil() as i32).max(1))
        .map(|index| f64::from(index) * step)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn every_value_lies_on_the_axis_among_a_few_ticks(powers in prop::collection::vec(-3.0..9.0f64, 1..4), logarithmic: bool) {
            let values = || powers.iter().map(|power| 10f64.powf(*power));
            let scale = Scale::new(Axis { quantity: Quantity::Micros, logarithmic }, values());
            prop_assert!((2..=8).contains(&scale.ticks.len()));
            prop_assert!(values().all(|value| (0.0..=1.0).contains(&scale.place(value))));
        }
    }
}
