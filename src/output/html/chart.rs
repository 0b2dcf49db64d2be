//! Draws a chart as SVG. Curves differ in dash and marker as well as in colour.

use maud::{Markup, html};

use super::markup::px;
use super::scale::Scale;
use crate::output::chart::{Chart, Curve, Stroke};
use crate::record::stats::interval::Interval;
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

/// The two scales of a chart, which turn values into coordinates.
struct Plot {
    across: Scale,
    up: Scale,
}

impl Plot {
    fn x(&self, value: f64) -> f64 {
        LEFT + self.across.place(value) * (RIGHT - LEFT)
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - self.up.place(value) * (BOTTOM - TOP)
    }

    fn place(&self, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
        points
            .iter()
            .map(|&(x, y)| (self.x(x), self.y(y)))
            .collect()
    }
}

pub fn draw(chart: &Chart) -> Markup {
    let mut all = Vec::new();
    for curve in &chart.curves {
        all.extend(drawable(chart, curve));
        for (x, interval) in drawable_intervals(curve) {
            all.extend([(x, interval.low), (x, interval.high)]);
        }
    }
    if all.is_empty() {
        return html! {};
    }
    let plot = Plot {
        across: Scale::new(chart.x, all.iter().map(|point| point.0)),
        up: Scale::new(chart.y, all.iter().map(|point| point.1)),
    };
    html! {
        figure {
            figcaption { (printable(&chart.title)) }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(printable(&chart.title)) {
                (grid(chart, &plot))
                @for (index, curve) in chart.curves.iter().enumerate() {
                    @let placed = plot.place(&drawable(chart, curve));
                    (marks(index, curve.stroke, &placed, &placed))
                    (intervals(index, curve, &plot))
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

fn grid(chart: &Chart, plot: &Plot) -> Markup {
    html! {
        g.grid {
            @for &tick in &plot.across.ticks {
                @let x = plot.x(tick);
                line x1=(px(x)) x2=(px(x)) y1=(TOP) y2=(BOTTOM) {}
                text x=(px(x)) y=(BOTTOM + 18.0) text-anchor="middle" { (chart.x.quantity.show(tick)) }
            }
            @for &tick in &plot.up.ticks {
                @let y = plot.y(tick);
                line x1=(LEFT) x2=(RIGHT) y1=(px(y)) y2=(px(y)) {}
                text x=(LEFT - 8.0) y=(px(y + 4.0)) text-anchor="end" { (chart.y.quantity.show(tick)) }
            }
        }
    }
}

fn drawable_intervals(curve: &Curve) -> impl Iterator<Item = (f64, Interval)> {
    curve.intervals.iter().copied().filter(|(x, _)| *x > 0.0)
}

fn intervals(index: usize, curve: &Curve, plot: &Plot) -> Markup {
    html! {
        @for (x, interval) in drawable_intervals(curve) {
            @let foot = coordinates(&(plot.x(x), plot.y(interval.low)));
            path class={ "interval c" (index % COLOURS) } d={ "M" (foot) "m-3 0h6m-3 0V" (px(plot.y(interval.high))) "m-3 0h6" } {}
        }
    }
}

/// The points of a curve that have a place on the chart's axes.
fn drawable(chart: &Chart, curve: &Curve) -> Vec<(f64, f64)> {
    let mut points = from_zero(curve);
    if chart.x.logarithmic {
        points.retain(|&(x, _)| x > 0.0);
    }
    if chart.y.logarithmic {
        points.retain(|&(_, y)| y > 0.0);
    }
    points
}

/// No axis goes below zero, so a line that does, as a fit may, is cut where it crosses.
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
    let marker = MARKERS[index % MARKERS.len()];
    html! {
        g class={ "curve c" (index % COLOURS) } {
            @if stroke != Stroke::Dots {
                @let points: Vec<String> = line.iter().map(coordinates).collect();
                polyline points=(points.join(" ")) {}
            }
            @if stroke != Stroke::Line {
                path d={ @for dot in dots { "M" (coordinates(dot)) (marker) } } {}
            }
        }
    }
}

fn coordinates(&(x, y): &(f64, f64)) -> String {
    format!("{} {}", px(x), px(y))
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
