//! Draws a chart as SVG. Curves differ in dash and marker as well as in colour.

use maud::{Markup, html};

use super::markup::px;
use super::scale::Scale;
use crate::output::chart::{Chart, Curve, Stroke};
use crate::text::printable;

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 34.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 26.0;
/// As many as page.css has classes for.
const COLOURS: usize = 6;
/// A disc, a square, a triangle and a diamond, each drawn round the pen's position.
const MARKERS: [&str; 4] = [
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-3-3h6v6h-6z",
    "m0-4l4 7h-8z",
    "m0-4l4 4l-4 4l-4-4z",
];

pub fn draw(chart: &Chart) -> Markup {
    let drawable = |&(x, y): &(f64, f64)| {
        (x > 0.0 || !chart.x.logarithmic) && (y > 0.0 || !chart.y.logarithmic)
    };
    let points = |curve: &Curve| {
        from_zero(curve)
            .into_iter()
            .filter(drawable)
            .collect::<Vec<_>>()
    };
    let all: Vec<(f64, f64)> = chart.curves.iter().flat_map(points).collect();
    if all.is_empty() {
        return html! {};
    }
    let across = Scale::new(chart.x, all.iter().map(|point| point.0));
    let up = Scale::new(chart.y, all.iter().map(|point| point.1));
    let x = |value| LEFT + across.place(value) * (RIGHT - LEFT);
    let y = |value| BOTTOM - up.place(value) * (BOTTOM - TOP);
    html! {
        figure {
            figcaption { (printable(&chart.title)) }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(printable(&chart.title)) {
                g.grid {
                    @for &tick in &across.ticks {
                        line x1=(px(x(tick))) x2=(px(x(tick))) y1=(TOP) y2=(BOTTOM) {}
                        text x=(px(x(tick))) y=(BOTTOM + 18.0) text-anchor="middle" { (chart.x.quantity.show(tick)) }
                    }
                    @for &tick in &up.ticks {
                        line x1=(LEFT) x2=(RIGHT) y1=(px(y(tick))) y2=(px(y(tick))) {}
                        text x=(LEFT - 8.0) y=(px(y(tick) + 4.0)) text-anchor="end" { (chart.y.quantity.show(tick)) }
                    }
                }
                @for (index, curve) in chart.curves.iter().enumerate() {
                    @let placed: Vec<_> = points(curve).into_iter().map(|point| (x(point.0), y(point.1))).collect();
                    (marks(index, curve.stroke, &placed, &placed))
                }
            }
            div.legend {
                @for (index, curve) in chart.curves.iter().enumerate() {
                    span {
                        svg viewBox="0 0 28 10" aria-hidden="true" { (marks(index, curve.stroke, &[(0.0, 5.0), (28.0, 5.0)], &[(14.0, 5.0)])) }
                        (printable(&curve.name))
                    }
                }
            }
        }
    }
}

/// No axis goes below zero, so a line that does, as the fit of an older run may, is cut where it crosses.
fn from_zero(curve: &Curve) -> Vec<(f64, f64)> {
    let mut points = Vec::new();
    for (at, &(x, y)) in curve.points.iter().enumerate() {
        if y >= 0.0 {
            points.push((x, y));
        }
        if let Some(&(next_x, next_y)) = curve.points.get(at + 1)
            && curve.stroke == Stroke::Line
            && y * next_y < 0.0
        {
            points.push((x + (next_x - x) * y / (y - next_y), 0.0));
        }
    }
    points
}

fn marks(index: usize, stroke: Stroke, line: &[(f64, f64)], dots: &[(f64, f64)]) -> Markup {
    let spelt = |&(x, y): &(f64, f64)| format!("{} {}", px(x), px(y));
    let marker = MARKERS[index % MARKERS.len()];
    html! {
        g class={ "curve c" (index % COLOURS) } {
            @if stroke != Stroke::Dots { polyline points=(line.iter().map(spelt).collect::<Vec<_>>().join(" ")) {} }
            @if stroke != Stroke::Line { path d={ @for dot in dots { "M" (spelt(dot)) (marker) } } {} }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::chart::Axis;
    use crate::units::Quantity;

    #[test]
    fn a_line_that_starts_below_zero_is_drawn_from_zero() {
        let fit = Curve::new("fit", Stroke::Line, [(0.0, -10.0), (3.0, 50.0)]);
        assert_eq!(from_zero(&fit), [(0.5, 0.0), (3.0, 50.0)]);
        let [x, y] = [Quantity::Hops, Quantity::Micros].map(Axis::linear);
        let svg = draw(&Chart {
            title: String::new(),
            x,
            y,
            curves: vec![fit],
        })
        .into_string();
        assert!(svg.contains(">0 µs<") && !svg.contains(">-"), "{svg}");
    }
}
