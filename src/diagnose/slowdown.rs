//! Which cables, and which ways through a node, have become slower since an earlier run.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Side;
use crate::model::finding::{Finding, Severity};
use crate::model::run::{Evidence, Latency, Path};
use crate::plan::geometry;

/// A median must also have grown by this factor to count.
const SLOWER: f64 = 1.25;

/// A path that both runs have timed in the same way.
struct Timed<'a> {
    /// Its position among the present run's paths.
    number: usize,
    path: &'a Path,
    new: &'a Latency,
    old: &'a Latency,
}

/// One cable or two in a row, and the paths over just those, by the best transport that passed.
struct Stretch<'a> {
    cables: BTreeSet<usize>,
    /// `None` if the earlier run lacks one of them.
    paths: Option<Vec<Timed<'a>>>,
}

impl<'a> Stretch<'a> {
    /// Its paths, if in both directions even the fastest round trip is slower than 99% were before.
    fn if_slower(&self) -> Option<&[Timed<'a>]> {
        let is_slower = |Timed { new, old, .. }: &Timed<'_>| new.min > old.p99 && new.p50 > SLOWER * old.p50;
        self.paths.as_deref().filter(|paths| paths.iter().all(is_slower))
    }
}

/// Single cables come first.
fn stretches<'a>(now: &'a Evidence, before: &'a Evidence) -> Vec<Stretch<'a>> {
    let timed = before.paths.iter().filter_map(|path| Some((path, path.latency_us.as_ref()?)));
    let old: BTreeMap<_, &Latency> =
        timed.map(|(path, latency)| ((path.identity(), latency.polled), latency)).collect();
    let mut by_cables: BTreeMap<BTreeSet<usize>, Vec<(usize, &Path, &Latency)>> = BTreeMap::new();
    for (number, path) in now.paths.iter().enumerate().filter(|(_, path)| path.is_facing() && path.hops <= 2) {
        if let Some(new) = &path.latency_us {
            by_cables.entry(path.cables.iter().copied().collect()).or_default().push((number, path, new));
        }
    }
    let mut stretches = Vec::from_iter(by_cables.into_iter().map(|(cables, paths)| {
        let best = paths.iter().map(|(_, path, _)| path.transport).min();
        let paths = paths.into_iter().filter(|(_, path, _)| Some(path.transport) == best);
        let paths = paths.map(|(number, path, new)| {
            Some(Timed { number, path, new, old: old.get(&(path.identity(), new.polled))? })
        });
        Stretch { cables, paths: paths.collect() }
    }));
    stretches.sort_by_key(|stretch| stretch.cables.len());
    stretches
}

/// The positions of the paths on which a finding would rest.
pub fn suspects(now: &Evidence, before: &Evidence) -> Vec<usize> {
    stretches(now, before).iter().filter_map(Stretch::if_slower).flatten().map(|timed| timed.number).collect()
}

pub(super) fn findings(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let (stretches, mut findings, mut slow_cables) = (stretches(now, before), Vec::new(), BTreeSet::new());
    for stretch in &stretches {
        let Some(paths) = stretch.if_slower().filter(|_| stretch.cables.is_disjoint(&slow_cables)) else { continue };
        let Timed { path, new, old, .. } =
            paths.iter().min_by_key(|timed| timed.path.from_side == Side::West).expect("a stretch has a path");
        let cause =
            format!("Latency from {} to {} was {:.2} µs, and is now {:.2} µs.", path.from, path.to, old.p50, new.p50);
        let fix = "Check that the fabric was idle. To accept the new figures, validate once with --no-baseline.";
        let (finding, topology) = (Finding::new(worse, "latency-regressed", cause, fix), &now.topology);
        findings.extend(now.ends(path).map(|[from, _]| match path.hops {
            1 => finding.at_cable(topology, from),
            _ => finding.on(&topology.nodes[geometry::step(topology, from.node, from.side, 1)].name),
        }));
        slow_cables.extend(stretch.cables.iter().filter(|_| path.hops == 1));
    }
    let compared = stretches.iter().filter(|stretch| stretch.paths.is_some()).count();
    findings.extend(not_compared(now, compared, stretches.len(), worse));
    findings
}

fn not_compared(now: &Evidence, compared: usize, total: usize, worse: Severity) -> Option<Finding> {
    let fix = "Name another, or validate once with --no-baseline.";
    if now.is_untimed() {
        // Nobody asked for the default baseline, so leaving it out is no news.
        let cause = "No path was timed, so latency was not compared with the baseline.";
        let finding = Finding::warning("latency-not-checked", cause, "Validate without --no-latency.");
        (worse == Severity::Error).then_some(finding)
    } else if compared == total {
        None
    } else if compared == 0 {
        let cause = "Latency was not compared: the baseline has other nodes, no timings, or another wait mode.";
        Some(Finding::new(worse, "baseline-unusable", cause, fix))
    } else {
        let cause = format!("The baseline has timings for only {compared} of {total} cables and ways through a node.");
        Some(Finding::info("baseline-partial", cause, fix))
    }
}
