//! Draws a ring, a chain or a switch with its cables.

use super::ROOM;
use super::text::{short, width};
use crate::fabric::topology::Layout;
use crate::output::page::{Diagram, Wire};
use crate::output::style::Tone;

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
        Layout::Switch => star(fabric),
        Layout::Chain => rows(fabric, ROOM).into_iter().map(|row| row.text).collect(),
        Layout::Ring => ring(fabric),
    }
}

fn ring(fabric: &Diagram) -> Vec<String> {
    let rows = rows(fabric, ROOM - width("╭─ ╮"));
    let mut lines: Vec<String> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let (left, right) = (if index == 0 { "╭─ " } else { "│  " }, if index + 1 == rows.len() { "╮" } else { "" });
        lines.push(format!("{left}{}{right}", row.text));
    }
    lines.extend(rows.last().map(|row| format!("╰{}╯", "─".repeat(row.width + 2))));
    lines
}

/// Nodes and cables in turn. A row starts again with the node at which the one above it ended.
fn rows(fabric: &Diagram, room: usize) -> Vec<Strip> {
    let mut rows: Vec<Strip> = Vec::new();
    for (index, cable) in fabric.cables.iter().enumerate() {
        let (drawn, next) = (format!(" {}", drawn(cable)), fabric.nodes.get(index + 1));
        let next = next.map(|node| format!(" {}", short(node))).unwrap_or_default();
        if rows.last().is_none_or(|row| row.width + width(&drawn) + width(&next) > room) {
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

fn star(fabric: &Diagram) -> Vec<String> {
    let widest = fabric.cables.iter().map(|cable| width(&drawn(cable))).max().unwrap_or(0);
    let line = |(index, (node, cable)): (usize, (&String, &Wire))| {
        let trunk = match index {
            0 => "switch ─┬",
            _ if index + 1 == fabric.nodes.len() => "        ╰",
            _ => "        ├",
        };
        let drawn = format!("{:─<widest$}", drawn(cable));
        format!("{trunk}{} {}", cable.state.tone.paint(&drawn), Tone::Strong.paint(&short(node)))
    };
    fabric.nodes.iter().zip(&fabric.cables).enumerate().map(line).collect()
}

fn drawn(cable: &Wire) -> String {
    let stroke = if cable.state.tone == Tone::Good { "──" } else { "╌╌" };
    format!("{stroke} {} {stroke}", cable.label())
}
