//! Reads perftest: `ib_send_lat`, `ib_write_bw` and their kin.

mod json;
mod kind;
mod table;

use super::line::Line;
use super::refusal::Refusal;
use super::tool::Tool;
use super::trial::Trial;

pub const TOOL: Tool = Tool {
    name: "perftest",
    is_program: table::is_program,
    prints,
    read,
};

fn prints(line: &Line) -> bool {
    table::prints(line) || json::prints(line)
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    Ok([table::read(lines)?, json::read(lines)?].concat())
}
