//! Reads iperf3's TCP totals, from a client or a server.

mod at_once;
mod json;
mod text;
pub mod totals;

use super::line::Line;
use super::refusal::Refusal;
use super::tool::Tool;
use super::trial::Trial;

pub const TOOL: Tool = Tool {
    name: "iperf3",
    is_program: text::is_program,
    prints,
    read,
};

fn prints(line: &Line) -> bool {
    text::prints(line) || json::prints(line)
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    Ok([at_once::read(lines)?, json::read(lines)?].concat())
}
