//! What comes of setting one side against another.

use serde::Serialize;

use super::projection::Projection;
use super::row::{Difference, Row};
use super::warnings::Warning;

pub const SMALL_BYTES: usize = 64;

pub const LARGE_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize)]
pub struct Contest {
    /// The two sides' positions in [`super::Comparison::sides`].
    pub a: usize,
    pub b: usize,
    /// The rows that the closing sentences rest on.
    pub small: Option<Row>,
    pub large: Option<Row>,
    pub job: Option<Difference>,
    /// A projection is made only for a ring or chain against a switch.
    pub projection: Option<Projection>,
    pub warnings: Vec<Warning>,
    pub sentences: Vec<Sentence>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Sentence {
    pub topic: &'static str,
    pub text: String,
}
