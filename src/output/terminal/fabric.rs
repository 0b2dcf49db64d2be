//! Draws a fabric with its cables.

use super::text::{ROOM, short, width};
use crate::fabric::Layout;
use crate::output::diagram::{Diagram, FarEnd, Plug, Wire};
use crate::output::style::Tone;
use crate::units::shortened;

/// Two of these and a cable fit on a line.
const WIDEST_PLUG: usize = 34;

/// Painted text, with the columns that it takes.
#[derive(Default)]
struct Strip {
    text: String,
    width: usize,
}

impl Strip {
    fn add(&mut self, tone: Tone, text: &str) {
        self.text += &tone.paint(text);
        self.width += width(text);
    }
}

pub fn lines(fabric: &Diagram) -> Vec<String> {
    match fabric.layout {
        Layout::Switch | Layout::Mesh => {
            let mut lines = pairs(fabric);
            for switch in 0..fabric.switches.len() {
                lines.extend(star(fabric, switch));
            }
            lines
        }
        Layout::Chain => rows(fabric, ROOM).into_iter().map(|row| row.text).collect(),
        Layout::Ring => ring(fabric),
    }
}

fn ring(fabric: &Diagram) -> Vec<String> {
    let rows = rows(fabric, ROOM - width("╭─ ╮"));
    let mut lines: Vec<String> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let left = if index == 0 { "╭─ " } else { "│  " };
        let right = if index + 1 == rows.len() { "╮" } else { "" };
        lines.push(format!("{left}{}{right}", row.text));
    }
    if let Some(last) = rows.last() {
        lines.push(format!("╰{}╯", "─".repeat(last.width + 2)));
    }
    lines
}

/// Nodes and cables in turn. A row starts again with the node at which the one above it ended.
fn rows(fabric: &Diagram, room: usize) -> Vec<Strip> {
    let mut rows: Vec<Strip> = Vec::new();
    for (index, cable) in fabric.cables.iter().enumerate() {
        let drawn = format!(" {}", drawn(cable));
        let next = match fabric.nodes.get(index + 1) {
            Some(node) => format!(" {}", short(node)),
            None => String::new(),
        };
        if rows
            .last()
            .is_none_or(|row| row.width + width(&drawn) + width(&next) > room)
        {
            let mut row = Strip::default();
            row.add(Tone::Strong, &short(&fabric.nodes[index]));
            rows.push(row);
        }
        let row = rows.last_mut().expect("a row was just started");
        row.add(cable.state.tone, &drawn);
        row.add(Tone::Strong, &next);
    }
    rows
}

/// A line for each cable between two nodes.
fn pairs(fabric: &Diagram) -> Vec<String> {
    let mut direct = Vec::new();
    let mut margin = 0;
    let mut widest = 0;
    for cable in &fabric.cables {
        if let FarEnd::Node(to) = &cable.to {
            direct.push((cable, to));
            margin = margin.max(width(&named(fabric, &cable.from)));
            widest = widest.max(width(&drawn(cable)));
        }
    }
    let mut lines = Vec::new();
    for (cable, to) in direct {
        let from = named(fabric, &cable.from);
        let gap = " ".repeat(margin - width(&from));
        lines.push(format!(
            "{}{gap} {} {}",
            Tone::Strong.paint(&from),
            stretched(cable, widest),
            Tone::Strong.paint(&named(fabric, to))
        ));
    }
    lines
}

fn star(fabric: &Diagram, switch: usize) -> Vec<String> {
    let name = &fabric.switches[switch];
    let cables: Vec<&Wire> = fabric
        .cables
        .iter()
        .filter(|cable| cable.to == FarEnd::Switch(switch))
        .collect();
    let widest = cables
        .iter()
        .map(|cable| width(&drawn(cable)))
        .max()
        .unwrap_or(0);
    let indent = " ".repeat(name.len() + 2);
    let mut lines = Vec::new();
    for (index, cable) in cables.iter().enumerate() {
        let trunk = if index == 0 {
            format!("{name} ─┬")
        } else if index + 1 < cables.len() {
            format!("{indent}├")
        } else {
            format!("{indent}╰")
        };
        let node = Tone::Strong.paint(&named(fabric, &cable.from));
        lines.push(format!("{trunk}{} {node}", stretched(cable, widest)));
    }
    lines
}

/// A painted cable, drawn out to `length` columns.
fn stretched(cable: &Wire, length: usize) -> String {
    cable
        .state
        .tone
        .paint(&format!("{:─<length$}", drawn(cable)))
}

fn named(fabric: &Diagram, plug: &Plug) -> String {
    match plug.port {
        Some(_) => shortened(&fabric.label(plug), WIDEST_PLUG),
        None => short(&fabric.nodes[plug.node]),
    }
}

fn drawn(cable: &Wire) -> String {
    let stroke = if cable.state.tone == Tone::Good {
        "──"
    } else {
        "╌╌"
    };
    format!("{stroke} {} {stroke}", cable.label())
}
