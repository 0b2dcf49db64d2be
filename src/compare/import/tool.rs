//! What has to be known of a benchmark to find and read its output.

use super::line::Line;
use super::refusal::Refusal;
use super::trial::Trial;

pub struct Tool {
    pub name: &'static str,
    /// Whether a file name is that of one of its programs.
    pub is_program: fn(&str) -> bool,
    /// Whether a line is one that no other tool prints.
    pub prints: fn(&Line) -> bool,
    pub read: fn(&[Line]) -> Result<Vec<Trial>, Refusal>,
}
