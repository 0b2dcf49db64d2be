//! The latency that each hop adds, fitted to a run's paths.

use std::collections::BTreeMap;

use super::stats::interval::Estimate;
use super::stats::{line, mean, median};
use crate::fabric::Hops;
use crate::record::run::{Fit, HopLatency, Latency, PathRecord};

type Timed<'a> = (&'a PathRecord, &'a Latency);

/// A line is bent if it misses the paths of some length by this share of their latency, and by this many standard errors.
const BEND: f64 = 0.1;
const BEND_ERRORS: f64 = 4.0;

fn timed(paths: &[PathRecord]) -> Vec<Timed<'_>> {
    paths
        .iter()
        .filter(|path| path.facing && path.outcome.passed())
        .filter_map(|path| Some((path, path.latency_us.as_ref()?)))
        .collect()
}

/// Whether a fit describes the paths that it was made of. It does not if it starts below zero, or misses some hop count
/// by more than the noise.
pub fn is_straight(fit: &Fit, paths: &[PathRecord]) -> bool {
    let Some((base, per_hop)) = fit.base_us.zip(fit.per_hop_us) else {
        return true;
    };
    if base + fit.base_margin_us.unwrap_or(0.0) < 0.0 {
        return false;
    }
    let mut own = timed(paths);
    own.retain(|(path, _)| (path.transport, path.rail) == (fit.transport, fit.rail));
    for (hops, timed) in group(&own, |path| path.hops) {
        let latencies: Vec<f64> = points(&timed).iter().map(|(_, us)| *us).collect();
        let Some(measured) = Estimate::of(&latencies) else {
            continue;
        };
        let miss = (base + per_hop * hops as f64 - measured.mean).abs();
        if miss > BEND * measured.mean && measured.error.is_some_and(|it| miss > BEND_ERRORS * it) {
            return false;
        }
    }
    true
}

/// One fit for each transport and rail that has a passed facing path.
pub fn fits(paths: &[PathRecord]) -> Vec<Fit> {
    let timed = timed(paths);
    let mut fits = Vec::new();
    for ((transport, rail), timed) in group(&timed, |path| (path.transport, path.rail)) {
        let line = line::fit(&points(&timed));
        fits.push(Fit {
            transport,
            rail,
            base_us: line.map(|line| line.intercept),
            per_hop_us: line.map(|line| line.slope),
            base_margin_us: line.and_then(|line| line.intercept_margin),
            per_hop_margin_us: line.and_then(|line| line.slope_margin),
            by_hops: by_hops(&timed),
        });
    }
    fits
}

/// Hops and latency. A path and its reverse time the same round trip, so together they make one point.
fn points(timed: &[Timed]) -> Vec<(f64, f64)> {
    let by_ends = group(timed, |path| {
        (path.from.min(path.to), path.from.max(path.to))
    });
    let mut points = Vec::new();
    for both_ways in by_ends.values() {
        let (path, _) = both_ways[0];
        if let Some(latency) = mean(both_ways.iter().map(|(_, latency)| latency.p50)) {
            points.push((path.hops as f64, latency));
        }
    }
    points
}

fn by_hops(timed: &[Timed]) -> Vec<HopLatency> {
    group(timed, |path| path.hops)
        .into_iter()
        .filter_map(|(hops, timed)| summary(hops, &timed))
        .collect()
}

fn summary(hops: Hops, timed: &[Timed]) -> Option<HopLatency> {
    Some(HopLatency {
        hops,
        paths: timed.len(),
        p50_us: median(timed.iter().map(|(_, latency)| latency.p50))?,
        p99_us: median(timed.iter().map(|(_, latency)| latency.p99))?,
    })
}

fn group<'a, K: Ord>(
    timed: &[Timed<'a>],
    key: impl Fn(&'a PathRecord) -> K,
) -> BTreeMap<K, Vec<Timed<'a>>> {
    let mut groups = BTreeMap::<K, Vec<Timed>>::new();
    for &item in timed {
        groups.entry(key(item.0)).or_default().push(item);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::Transport;
    use crate::record::run::Outcome;
    use crate::testing::{BASE_US, PER_HOP_US, run};

    #[test]
    fn the_line_is_recovered_for_each_transport_and_rail() {
        let fits = fits(
            &run(5, "transit: tc\nports: {west: [a, b], east: [c, d]}")
                .evidence
                .paths,
        );
        let keys: Vec<_> = fits.iter().map(|fit| (fit.transport, fit.rail.0)).collect();
        assert_eq!(
            keys,
            [
                (Transport::Rdma, 0),
                (Transport::Rdma, 1),
                (Transport::Tcp, 0),
                (Transport::Tcp, 1)
            ]
        );
        assert!((fits[0].base_us.unwrap() - BASE_US).abs() <= fits[0].base_margin_us.unwrap());
        assert!((fits[0].per_hop_us.unwrap() - PER_HOP_US).abs() < 0.01);
        let counts: Vec<_> = fits[0]
            .by_hops
            .iter()
            .map(|row| (row.hops, row.paths))
            .collect();
        assert_eq!(counts, [(1, 10), (2, 10), (3, 10), (4, 10)]);
    }

    #[test]
    fn a_line_is_never_clamped_and_is_called_bent_where_it_misses_the_hops() {
        let mut paths = run(4, "transit: tc").evidence.paths;
        assert!(is_straight(&fits(&paths)[0], &paths));
        for (latencies, base) in [([1.0, 7.0, 13.0], -5.0), ([4.0, 9.0, 8.0], 3.0)] {
            for path in &mut paths {
                path.latency_us.as_mut().unwrap().p50 = latencies[path.hops - 1];
            }
            let fit = &fits(&paths)[0];
            assert!((fit.base_us.unwrap() - base).abs() < 1e-9);
            assert!(!is_straight(fit, &paths), "{latencies:?}");
        }
    }

    #[test]
    fn reverse_paths_do_not_narrow_the_margin() {
        let mut paths = run(4, "transit: tc").evidence.paths;
        let both = fits(&paths)[0].per_hop_margin_us.unwrap();
        paths.retain(|path| path.from.index == 1);
        assert!(both > 0.0 && (both - fits(&paths)[0].per_hop_margin_us.unwrap()).abs() < 1e-12);
    }

    #[test]
    fn failed_paths_are_left_out_and_one_hop_count_gives_no_figures() {
        let mut paths = run(4, "transit: tc").evidence.paths;
        paths
            .iter_mut()
            .filter(|path| path.hops > 1)
            .for_each(|path| path.outcome = Outcome::fail("no reply"));
        let fit = &fits(&paths)[0];
        assert_eq!(
            (fit.base_us, fit.per_hop_us, fit.by_hops.len()),
            (None, None, 1)
        );
    }
}
