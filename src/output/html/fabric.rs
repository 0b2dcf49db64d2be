//! Draws the nodes round an ellipse as SVG, with each cable coloured and labelled by its state.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use maud::{Markup, html};

use super::markup::{class, px, table};
use crate::fabric::{Layout, NodeId};
use crate::output::diagram::{Diagram, FarEnd, Wire};
use crate::output::style::Tone;
use crate::output::table::Table;
use crate::text::printable;
use crate::units::shortened;

/// With more nodes or cables than this, names fan out from a circle and a table names the cables that are not up.
const MOST_LABELLED: usize = 8;
const LONGEST_NAME: usize = 14;
const LETTER_WIDTH: f64 = 8.0;

type Point = (f64, f64);

/// The ellipse on which the nodes stand.
struct Ellipse<'a> {
    fabric: &'a Diagram,
    radii: Point,
}

pub fn draw(fabric: &Diagram) -> Markup {
    let crowded = fabric.nodes.len().max(fabric.cables.len()) > MOST_LABELLED;
    let radii = if crowded {
        (200.0, 200.0)
    } else {
        (280.0, 140.0)
    };
    let half_height = if crowded { 310.0 } else { 165.0 };
    let ellipse = Ellipse { fabric, radii };
    // In a mesh, cables cross at their middles.
    let label_at = if fabric.layout == Layout::Mesh {
        0.35
    } else {
        0.5
    };
    let listed = listed_cables(fabric, crowded);
    html! {
        svg.fabric.crowded[crowded] viewBox={ "-400 " (-half_height) " 800 " (2.0 * half_height) } role="img"
            aria-label={ "The " (fabric.layout) " and its cables" } {
            @for (index, cable) in fabric.cables.iter().enumerate() {
                @let (from, to) = ellipse.cable_ends(index);
                g class=(class(cable.state.tone)) {
                    title { (cable.label()) }
                    line x1=(px(from.0)) y1=(px(from.1)) x2=(px(to.0)) y2=(px(to.1)) {}
                    @if !crowded {
                        (plate(between(from, to, label_at), &cable.label(), (4.0, 9.0)))
                    }
                }
            }
            @for (index, name) in fabric.switches.iter().enumerate() {
                (boxed(ellipse.switch(index), name))
            }
            @for (place, name) in fabric.nodes.iter().enumerate() {
                @if crowded {
                    (fanned(radii.0, angle(place, fabric.nodes.len()), name))
                } @else {
                    (boxed(ellipse.point(place), name))
                }
            }
        }
        @if !listed.rows.is_empty() { (table(&listed)) }
    }
}

impl Ellipse<'_> {
    /// The point at which the node in this place of the list stands.
    fn point(&self, place: usize) -> Point {
        let angle = angle(place, self.fabric.nodes.len());
        (self.radii.0 * angle.cos(), self.radii.1 * angle.sin())
    }

    fn node(&self, node: NodeId) -> Point {
        self.point(node.0)
    }

    /// One switch stands in the centre, and several on a smaller ellipse.
    fn switch(&self, switch: usize) -> Point {
        let switches = self.fabric.switches.len();
        if switches == 1 {
            return (0.0, 0.0);
        }
        let angle = angle(switch, switches);
        (
            0.4 * self.radii.0 * angle.cos(),
            0.4 * self.radii.1 * angle.sin(),
        )
    }

    fn cable_ends(&self, index: usize) -> (Point, Point) {
        let cable = &self.fabric.cables[index];
        let from = self.node(cable.from.node);
        let to = match &cable.to {
            FarEnd::Node(to) => self.node(to.node),
            FarEnd::Switch(switch) => self.switch(*switch),
        };
        let lift = lift(&self.fabric.cables, index);
        ((from.0, from.1 + lift), (to.0, to.1 + lift))
    }
}

/// The angle of one of `count` places. They go clockwise from the left, so that eastward along the top is to the right.
fn angle(place: usize, count: usize) -> f64 {
    TAU * (0.5 + place as f64 / count as f64)
}

/// The point at `share` of the way from one point to another.
fn between(from: Point, to: Point, share: f64) -> Point {
    (
        from.0 + share * (to.0 - from.0),
        from.1 + share * (to.1 - from.1),
    )
}

/// The cables that need a table: all of a mesh, since only the table names the ports, and in a crowded
/// drawing those that are not up.
fn listed_cables(fabric: &Diagram, crowded: bool) -> Table {
    let mut listed = fabric.table();
    if fabric.layout == Layout::Mesh {
        return listed;
    }
    if crowded {
        listed.rows.retain(|row| {
            row.iter()
                .any(|cell| matches!(cell.tone, Tone::Warning | Tone::Bad))
        });
    } else {
        listed.rows.clear();
    }
    listed
}

/// How far to move a cable, so that several between the same two nodes do not hide each other.
fn lift(cables: &[Wire], index: usize) -> f64 {
    let Some(pair) = node_pair(&cables[index]) else {
        return 0.0;
    };
    let before = count_joining(&cables[..index], &pair);
    let after = count_joining(&cables[index + 1..], &pair);
    10.0 * (before as f64 - after as f64)
}

fn node_pair(wire: &Wire) -> Option<BTreeSet<NodeId>> {
    match &wire.to {
        FarEnd::Node(to) => Some(BTreeSet::from([wire.from.node, to.node])),
        FarEnd::Switch(_) => None,
    }
}

fn count_joining(wires: &[Wire], pair: &BTreeSet<NodeId>) -> usize {
    wires
        .iter()
        .filter(|wire| node_pair(wire).as_ref() == Some(pair))
        .count()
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
