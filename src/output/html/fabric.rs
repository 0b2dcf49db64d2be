//! Draws the nodes round an ellipse as SVG, with each cable coloured and labelled by its state.

use std::f64::consts::TAU;

use maud::{Markup, html};

use super::{class, px, table};
use crate::fabric::topology::Layout;
use crate::output::page::Diagram;
use crate::output::style::Tone;
use crate::text::printable;
use crate::units::shortened;

/// With more nodes than this, names fan out from a circle and a table names the cables that are not up.
const MOST_LABELLED: usize = 8;
const LONGEST_NAME: usize = 14;
const LETTER_WIDTH: f64 = 8.0;

type Point = (f64, f64);

pub fn draw(fabric: &Diagram) -> Markup {
    let (count, switched) = (fabric.nodes.len(), fabric.layout == Layout::Switch);
    let crowded = count > MOST_LABELLED;
    let (radii, half_height) = if crowded { ((200.0, 200.0), 310.0) } else { ((280.0, 140.0), 165.0) };
    // Clockwise from the left, so that eastward along the top is to the right.
    let angle = |node: usize| TAU * (0.5 + node as f64 / count as f64);
    let at = |node: usize| (radii.0 * angle(node).cos(), radii.1 * angle(node).sin());
    let ends = |cable: usize| {
        let (from, to) = (at(cable), if switched { (0.0, 0.0) } else { at(cable + 1) });
        // The two cables of a two-node ring would hide each other.
        let lift = if count == 2 && fabric.layout == Layout::Ring { [-10.0, 10.0][cable] } else { 0.0 };
        ((from.0, from.1 + lift), (to.0, to.1 + lift))
    };
    let mut faults = fabric.table();
    faults.rows.retain(|row| row.iter().any(|cell| matches!(cell.tone, Tone::Warning | Tone::Bad)));
    html! {
        svg.fabric.crowded[crowded] viewBox={ "-400 " (-half_height) " 800 " (2.0 * half_height) } role="img"
            aria-label={ "The " (fabric.layout) " and its cables" } {
            @for (index, cable) in fabric.cables.iter().enumerate() {
                @let (from, to) = ends(index);
                g class=(class(cable.state.tone)) {
                    title { (cable.label()) }
                    line x1=(px(from.0)) y1=(px(from.1)) x2=(px(to.0)) y2=(px(to.1)) {}
                    @if !crowded { (plate(((from.0 + to.0) / 2.0, (from.1 + to.1) / 2.0), &cable.label(), (4.0, 9.0))) }
                }
            }
            @if switched { (boxed((0.0, 0.0), "switch")) }
            @for (index, node) in fabric.nodes.iter().enumerate() {
                @if crowded { (fanned(radii.0, angle(index), node)) } @else { (boxed(at(index), node)) }
            }
        }
        @if crowded && !faults.rows.is_empty() { (table(&faults)) }
    }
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
    let (outwards, turn, anchor) = if angle.cos() < 0.0 { (-1.0, 180.0, "end") } else { (1.0, 0.0, "start") };
    html! {
        g transform={ "rotate(" (px(angle.to_degrees() + turn)) ")" } {
            title { (printable(name)) }
            circle cx=(outwards * radius) r="3.5" {}
            text x=(outwards * (radius + 9.0)) y="3" text-anchor=(anchor) { (shortened(name, LONGEST_NAME)) }
        }
    }
}
