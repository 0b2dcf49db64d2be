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
        Layout::Switch | Layout::Mesh => pairs(fabric)
            .chain((0..fabric.switches.len()).flat_map(|switch| star(fabric, switch)))
            .collect(),
        Layout::Chain => rows(fabric, ROOM).into_iter().map(|row| row.text).collect(),
        Layout::Ring => ring(fabric),
    }
}

fn ring(fabric: &Diagram) -> Vec<String> {
    let rows = rows(fabric, ROOM - width("╭─ ╮"));
    let mut lines: Vec<String> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let (left, right) = (
            if index == 0 { "╭─ " } else { "│  " },
            if index + 1 == rows.len() { "╮" } else { "" },
        );
        lines.push(format!("{left}{}{right}", row.text));
    }
    lines.extend(
        rows.last()
            .map(|row| format!("╰{}╯", "─".repeat(row.width + 2))),
    );
    lines
}

/// Nodes and cables in turn. A row starts again with the node at which the one above it ended.
fn rows(fabric: &Diagram, room: usize) -> Vec<Strip> {
    let mut rows: Vec<Strip> = Vec::new();
    for (index, cable) in fabric.cables.iter().enumerate() {
        let (drawn, next) = (format!(" {}", drawn(cable)), fabric.nodes.get(index + 1));
        let next = next
            .map(|node| format!(" {}", short(node)))
            .unwrap_or_default();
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
fn pairs(fabric: &Diagram) -> impl Iterator<Item = String> {
    let direct = || {
        fabric.cables.iter().filter_map(|cable| {
            if let FarEnd::Node(to) = &cable.to {
                Some((cable, to))
            } else {
                None
            }
        })
    };
    let margin = direct()
        .map(|(cable, _)| width(&named(fabric, &cable.from)))
        .max()
        .unwrap_or(0);
    let widest = direct()
        .map(|(cable, _)| width(&drawn(cable)))
        .max()
        .unwrap_or(0);
    direct().map(move |(cable, to)| {
        let from = named(fabric, &cable.from);
        let gap = " ".repeat(margin - width(&from));
        let drawn = cable
            .state
            .tone
            .paint(&format!("{:─<widest$}", drawn(cable)));
        format!(
            "{}{gap} {drawn} {}",
            Tone::Strong.paint(&from),
            Tone::Strong.paint(&named(fabric, to))
        )
    })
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
    let line = |(index, cable): (usize, &&Wire)| {
        let trunk = match index {
            0 => format!("{name} ─┬"),
            _ => {
                " ".repeat(name.len() + 2)
                    + if index + 1 == cables.len() {
                        "╰"
                    } else {
                        "├"
                    }
            }
        };
        let drawn = format!("{:─<widest$}", drawn(cable));
        format!(
            "{trunk}{} {}",
            cable.state.tone.paint(&drawn),
            Tone::Strong.paint(&named(fabric, &cable.from))
        )
    };
    cables.iter().enumerate().map(line).collect()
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
