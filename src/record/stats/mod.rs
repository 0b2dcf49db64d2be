//! Quantiles, straight lines and 95% confidence intervals. Nothing here does I/O.

pub mod interval;
pub mod line;
pub mod ratio;

/// The `q` quantile of ascending values, interpolated between ranks. NaN if there are none.
pub fn quantile(sorted: &[f64], q: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else {
        return f64::NAN;
    };
    let rank = q.clamp(0.0, 1.0) * last as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    below + (above - below) * rank.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return None;
    }
    values.sort_by(f64::total_cmp);
    Some(quantile(&values, 0.5))
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut count = 0_usize;
    let mut sum = 0.0;
    for value in values {
        count += 1;
        sum += value;
    }
    if count == 0 {
        return None;
    }
    Some(sum / count as f64)
}

/// The value at `x` of the straight lines between points in ascending order. Beyond the first or the last, the nearest line
/// goes on. A lone point says nothing of any other `x`.
pub fn interpolate(points: &[(f64, f64)], x: f64) -> Option<f64> {
    if let [(only, y)] = *points {
        return if only == x { Some(y) } else { None };
    }
    let lines = points.windows(2);
    let line = lines.clone().find(|line| x <= line[1].0).or(lines.last())?;
    let [(x0, y0), (x1, y1)] = [line[0], line[1]];
    Some(y0 + (y1 - y0) * (x - x0) / (x1 - x0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_between_ranks() {
        let sorted = [1.0, 2.0, 4.0, 8.0];
        assert_eq!(
            [0.0, 0.5, 0.75, 1.0].map(|q| quantile(&sorted, q)),
            [1.0, 3.0, 5.0, 8.0]
        );
        assert_eq!(median([9.0, 1.0, 5.0]), Some(5.0));
    }

    #[test]
    fn nothing_has_no_middle() {
        assert!(quantile(&[], 0.5).is_nan());
        assert_eq!((median([]), mean([])), (None, None));
    }
}
