//! Draws the nodes round an ellipse as SVG, with each cable coloured and labelled by its state.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use maud::{Markup, html};

use super::markup::{class, px, table};
use crate::fabric::Layout;
use crate::output::diagram::{Diagram, FarEnd, Wire};
use crate::output::style::Tone;
use crate::text::printable;
use crate::units::shortened;

/// With more nodes or cables than this, names fan out from a circle and a table names the cables that are not up.
const MOST_LABELLED: usize = 8;
const LONGEST_NAME: usize = 14;
const LETTER_WIDTH: f64 = 8.0;

type Point = (f64, f64);

pub fn draw(fabric: &Diagram) -> Markup {
    let count = fabric.nodes.len();
    let is_mesh = fabric.layout == Layout::Mesh;
    let crowded = count.max(fabric.cables.len()) > MOST_LABELLED;
    let (radii, half_height) = if crowded {
        ((200.0, 200.0), 310.0)
    } else {
        ((280.0, 140.0), 165.0)
    };
    // Clockwise from the left, so that eastward along the top is to the right.
    let angle = |node: usize| TAU * (0.5 + node as f64 / count as f64);
    let at = |node: usize| (radii.0 * angle(node).cos(), radii.1 * angle(node).sin());
    let switch_at = |switch: usize| {
        let turn = TAU * (0.5 + switch as f64 / fabric.switches.len() as f64);
        if fabric.switches.len() == 1 {
            (0.0, 0.0)
        } else {
            (0.4 * radii.0 * turn.cos(), 0.4 * radii.1 * turn.sin())
        }
    };
    let ends = |cable: usize| {
        let (from, to) = match &fabric.cables[cable].to {
            FarEnd::Node(to) => (at(fabric.cables[cable].from.node), at(to.node)),
            FarEnd::Switch(switch) => (at(fabric.cables[cable].from.node), switch_at(*switch)),
        };
        let lift = lift(&fabric.cables, cable);
        ((from.0, from.1 + lift), (to.0, to.1 + lift))
    };
    // In a mesh, cables cross at their middles, and only the table names the ports.
    let along = if is_mesh { 0.35 } else { 0.5 };
    let mut listed = fabric.table();
    listed.rows.retain(|row| {
        is_mesh
            || (crowded
                && row
                    .iter()
                    .any(|cell| matches!(cell.tone, Tone::Warning | Tone::Bad)))
    });
    html! {
        svg.fabric.crowded[crowded] viewBox={ "-400 " (-half_height) " 800 " (2.0 * half_height) } role="img"
            aria-label={ "The " (fabric.layout) " and its cables" } {
            @for (index, cable) in fabric.cables.iter().enumerate() {
                @let (from, to) = ends(index);
                g class=(class(cable.state.tone)) {
                    title { (cable.label()) }
                    line x1=(px(from.0)) y1=(px(from.1)) x2=(px(to.0)) y2=(px(to.1)) {}
                    @if !crowded { (plate((from.0 + along * (to.0 - from.0), from.1 + along * (to.1 - from.1)), &cable.label(), (4.0, 9.0))) }
                }
            }
            @for (index, name) in fabric.switches.iter().enumerate() { (boxed(switch_at(index), name)) }
            @for (index, node) in fabric.nodes.iter().enumerate() {
                @if crowded { (fanned(radii.0, angle(index), node)) } @else { (boxed(at(index), node)) }
            }
        }
        @if !listed.rows.is_empty() { (table(&listed)) }
    }
}

/// How far to move a cable, so that several between the same two nodes do not hide each other.
fn lift(cables: &[Wire], cable: usize) -> f64 {
    let pair = |wire: &Wire| {
        if let FarEnd::Node(to) = &wire.to {
            Some(BTreeSet::from([wire.from.node, to.node]))
        } else {
            None
        }
    };
    let alike = |wires: &[Wire]| {
        wires
            .iter()
            .filter(|wire| pair(wire).is_some() && pair(wire) == pair(&cables[cable]))
            .count() as f64
    };
    10.0 * (alike(&cables[..cable]) - alike(&cables[cable + 1..]))
}

/// `label` on a rectangle that hides the cable behind it. `reach` is how far that extends beside the
/// text, and above and below its middle.
fn plate((x, y): Point, label: &str, reach: Point) -> Markup {
    let half_width = reach.0 + LETTER_WIDTH * label.chars().count() as f64 / 2.0;
    html! {
        rect x=(px(x - half_width)) y=(px(y - reach.1)) width=(px(2.0 * half_width)) height=(2.0 * reach.1) rx="8" {}
        text x=(px(x)) y=(px(y + 5.0)) text-anchor="middle" { (label) }
    }
}

fn boxed(centre: Point, name: &str) -> Markup {
    html! { g.hub { title { (printable(name)) } (plate(centre, &shortened(name, LONGEST_NAME), (14.0, 16.0))) } }
}

/// A dot with its name pointing outwards, turned so that it is never upside down.
fn fanned(radius: f64, angle: f64, name: &str) -> Markup {
    let (outwards, turn, anchor) = if angle.cos() < 0.0 {
        (-1.0, 180.0, "end")
    } else {
        (1.0, 0.0, "start")
    };
    html! {
        g transform={ "rotate(" (px(angle.to_degrees() + turn)) ")" } {
            title { (printable(name)) }
            circle cx=(outwards * radius) r="3.5" {}
            text x=(outwards * (radius + 9.0)) y="3" text-anchor=(anchor) { (shortened(name, LONGEST_NAME)) }
        }
    }
}
