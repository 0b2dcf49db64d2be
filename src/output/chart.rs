//! What a chart shows, apart from how it is drawn.

use crate::record::stats::interval::{Estimate, Interval};
use crate::units::Quantity;

/// A few figures side by side.
#[derive(Clone, Debug)]
pub struct Bars {
    pub title: String,
    pub quantity: Quantity,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub name: String,
    pub value: f64,
    pub range: Option<Interval>,
    /// Only the range is known, and the value is its middle.
    pub is_forecast: bool,
}

impl Bar {
    pub fn measured(name: String, estimate: Estimate) -> Self {
        Self {
            name,
            value: estimate.mean,
            range: drawn_interval(estimate),
            is_forecast: false,
        }
    }
}

fn drawn_interval(estimate: Estimate) -> Option<Interval> {
    estimate.interval().filter(|it| !it.is_too_wide())
}

#[derive(Clone, Debug)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub curves: Vec<Curve>,
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub quantity: Quantity,
    /// An axis that is not logarithmic is linear, from zero.
    pub logarithmic: bool,
}

#[derive(Clone, Debug)]
pub struct Curve {
    pub name: String,
    pub stroke: Stroke,
    pub points: Vec<(f64, f64)>,
    /// The interval at each `x` that has one.
    pub intervals: Vec<(f64, Interval)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stroke {
    Dots,
    Line,
    Both,
}

impl Chart {
    /// A log-log chart over message sizes, of the curves that have at least two.
    pub fn by_size(
        title: String,
        y: Quantity,
        curves: impl IntoIterator<Item = Curve>,
    ) -> Option<Self> {
        let curves: Vec<Curve> = curves
            .into_iter()
            .filter(|curve| curve.points.len() > 1)
            .collect();
        if curves.is_empty() {
            return None;
        }
        Some(Self {
            title,
            x: Axis::logarithmic(Quantity::Bytes),
            y: Axis::logarithmic(y),
            curves,
        })
    }
}

impl Axis {
    pub fn linear(quantity: Quantity) -> Self {
        Self {
            quantity,
            logarithmic: false,
        }
    }

    pub fn logarithmic(quantity: Quantity) -> Self {
        Self {
            quantity,
            logarithmic: true,
        }
    }
}

impl Curve {
    pub fn new(
        name: impl Into<String>,
        stroke: Stroke,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let mut points: Vec<(f64, f64)> = points.into_iter().collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self {
            name: name.into(),
            stroke,
            points,
            intervals: Vec::new(),
        }
    }

    pub fn of_estimates(
        name: &str,
        stroke: Stroke,
        estimates: impl Iterator<Item = (f64, Estimate)> + Clone,
    ) -> Self {
        let mut curve = Self::new(name, stroke, estimates.clone().map(|(x, it)| (x, it.mean)));
        for (x, estimate) in estimates {
            curve
                .intervals
                .extend(drawn_interval(estimate).map(|it| (x, it)));
        }
        curve
    }
}
