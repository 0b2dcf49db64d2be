//! Draws a few figures as bars from zero, each with its interval.

use maud::{Markup, html};

use super::markup::px;
use crate::output::chart::{Bar, Bars};
use crate::text::printable;
use crate::units::Quantity;

const WIDTH: f64 = 480.0;

pub fn draw(bars: &Bars) -> Markup {
    let ends = bars
        .bars
        .iter()
        .map(|bar| bar.range.map_or(bar.value, |range| range.high));
    let scale = (WIDTH - 2.0) / ends.fold(f64::MIN_POSITIVE, f64::max);
    // What is measured has one colour beside a forecast, and otherwise the first side has.
    let has_forecast = bars.bars.iter().any(|bar| bar.is_forecast);
    html! {
        figure.bars {
            figcaption { (printable(&bars.title)) }
            @for (index, bar) in bars.bars.iter().enumerate() {
                p { span { (printable(&bar.name)) } " " b { (words(bar, bars.quantity)) } }
                svg viewBox={ "0 0 " (WIDTH) " 20" } preserveAspectRatio="none" aria-hidden="true" {
                    rect class={ "c" (u8::from(bar.is_forecast || (index > 0 && !has_forecast))) } y="2" height="16" width=(px(scale * bar.value)) {}
                    @if let Some(range) = bar.range {
                        @let (low, high) = (px(scale * range.low), px(scale * range.high));
                        path d={ "M" (low) " 4v12m0-6H" (high) "m0-6v12" } {}
                    }
                }
            }
        }
    }
}

fn words(bar: &Bar, quantity: Quantity) -> String {
    let value = quantity.show(bar.value);
    match bar.range {
        None => value,
        Some(range) if bar.is_forecast => quantity.show_range(range.low, range.high),
        Some(range) => format!("{value} ({})", quantity.show_range(range.low, range.high)),
    }
}
