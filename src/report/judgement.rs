//! Says in words which of two sides is faster, that they are equal, or that it is too early to tell.

use crate::record::stats::interval::{Estimate, Interval};
use crate::record::stats::ratio::{self, MARGIN, MOST_MORE_ROUNDS, Ratio, Standing};
use crate::units::{Quantity, count, figure};

/// One or two sentences. The first starts in lower case, and ends in `basis` if that is given.
pub fn judgement(
    names: [&str; 2],
    quantity: Quantity,
    [a, b]: [Estimate; 2],
    basis: Option<&str>,
) -> String {
    let ratio = Ratio::of(a, b);
    let basis = basis.map_or(String::new(), |basis| format!(" ({basis})"));
    let values = [quantity.show(a.mean), quantity.show(b.mean)];
    let fast = usize::from((ratio.value > 1.0) == quantity.is_more_better());
    let slow = 1 - fast;
    let times = figure(ratio.value.max(1.0 / ratio.value));
    let both = format!(
        "{} for {}, and {} for {}",
        values[slow], names[slow], values[fast], names[fast]
    );
    let Some(mut interval) = ratio.interval else {
        return format!(
            "no proven winner, since a single round gives no interval: {both}, a factor of {times}{basis}."
        );
    };
    if ratio.value <= 1.0 {
        interval = interval.inverse();
    }
    let margin = format!("{:.0}%", 100.0 * MARGIN);
    match ratio.standing {
        Standing::Higher | Standing::Lower => format!(
            "{} wins, {times} times as fast ({}): {}, against {} for {}{basis}.",
            names[fast],
            bounds(interval),
            values[fast],
            values[slow],
            names[slow]
        ),
        Standing::Equal => format!("equal within {margin}: {both}{basis}."),
        Standing::Unsettled if interval.low > 1.0 => format!(
            "too noisy to tell whether the gap clears the {margin} margin: {both}, which is {} times as fast{basis}. {}",
            bounds(interval),
            advice(a, b)
        ),
        Standing::Unsettled if interval.is_too_wide() => {
            format!("too noisy to tell: {both}{basis}. {}", advice(a, b))
        }
        Standing::Unsettled => format!(
            "too noisy to tell: {both}, which may be {} times as fast{basis}. {}",
            bounds(interval),
            advice(a, b)
        ),
    }
}

fn bounds(interval: Interval) -> String {
    format!("{} to {}", figure(interval.low), figure(interval.high))
}

fn advice(a: Estimate, b: Estimate) -> String {
    match ratio::more_rounds(a, b) {
        Some(more) => format!(
            "About {} of each should settle it.",
            count(more, "more round")
        ),
        None => format!("Even {MOST_MORE_ROUNDS} more rounds might not settle it."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(quantity: Quantity, a: &[f64], b: &[f64]) -> String {
        let sides = [a, b].map(|values| Estimate::of(values).unwrap());
        judgement(["A", "B"], quantity, sides, None)
    }

    #[test]
    fn each_answer_has_its_own_words_and_numbers_that_bear_it_out() {
        let steady = [10.0, 10.1, 9.9];
        let all = [
            said(Quantity::Micros, &[6.3, 5.2, 5.6], &[3.0, 2.8, 2.7]),
            said(Quantity::Rate, &[6.3, 5.2, 5.6], &[3.0, 2.8, 2.7]),
            said(Quantity::Micros, &steady, &[10.1, 10.0, 10.2]),
            said(Quantity::Micros, &steady, &[10.3, 10.4, 10.5]),
            said(Quantity::Micros, &[121.0, 80.0, 162.0], &[39.6, 30.0, 49.0]),
            said(Quantity::Micros, &[1.0, 9.0], &[2.0, 7.5]),
            said(Quantity::Micros, &steady, &[20.0]),
        ];
        insta::assert_snapshot!(all.join("\n"));
    }
}
