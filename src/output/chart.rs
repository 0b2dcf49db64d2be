//! What a chart shows, apart from how it is drawn.

use crate::units::Quantity;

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
        }
    }
}
