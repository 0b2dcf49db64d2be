//! The least-squares line through points.

use super::interval::{CONFIDENCE, student_t};
use super::mean;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub intercept: f64,
    pub slope: f64,
    /// Half the width of the 95% interval. `None` for two points, which any line fits exactly.
    pub intercept_margin: Option<f64>,
    pub slope_margin: Option<f64>,
}

/// `None` unless the points have at least two different `x`.
pub fn fit(points: &[(f64, f64)]) -> Option<Line> {
    let mean_x = mean(points.iter().map(|(x, _)| *x))?;
    let mean_y = mean(points.iter().map(|(_, y)| *y))?;
    if points.iter().all(|point| point.0 == points[0].0) {
        return None;
    }
    let spread: f64 = points.iter().map(|(x, _)| (x - mean_x).powi(2)).sum();
    let slope = points
        .iter()
        .map(|(x, y)| (x - mean_x) * (y - mean_y))
        .sum::<f64>()
        / spread;
    let intercept = mean_y - slope * mean_x;

    let count = points.len() as f64;
    let residuals: f64 = points
        .iter()
        .map(|(x, y)| (y - intercept - slope * x).powi(2))
        .sum();
    let reach = student_t(CONFIDENCE, count - 2.0).map(|t| t * (residuals / (count - 2.0)).sqrt());
    Some(Line {
        intercept,
        slope,
        intercept_margin: reach.map(|reach| reach * (1.0 / count + mean_x.powi(2) / spread).sqrt()),
        slope_margin: reach.map(|reach| reach / spread.sqrt()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margins_cover_the_true_line_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut covered = [0; 2];
        for _ in 0..2000 {
            let mut noise = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            let line =
                fit(&[1.0, 1.0, 2.0, 2.0, 3.0, 3.0].map(|x| (x, 5.0 + 2.0 * x + noise()))).unwrap();
            covered[0] += u32::from((line.intercept - 5.0).abs() <= line.intercept_margin.unwrap());
            covered[1] += u32::from((line.slope - 2.0).abs() <= line.slope_margin.unwrap());
        }
        assert!(
            covered.iter().all(|count| (1860..=1940).contains(count)),
            "{covered:?}"
        );
    }

    #[test]
    fn two_points_give_a_line_without_margins_and_one_x_gives_none() {
        let line = Line {
            intercept: 1.0,
            slope: 2.0,
            intercept_margin: None,
            slope_margin: None,
        };
        assert_eq!(fit(&[(1.0, 3.0), (2.0, 5.0)]), Some(line));
        assert_eq!(fit(&[(1.0, 3.0), (1.0, 5.0)]), None);
    }
}
