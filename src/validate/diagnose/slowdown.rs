//! Which cables, and which ways through a node, have become slower since an earlier run.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, Latency, PathRecord};

/// A median must also have grown by this factor to count.
const SLOWER: f64 = 1.25;
/// And by this much, since on a card another core or clock frequency alone can make a quarter's difference.
const LEAST_RISE_US: f64 = 0.5;

/// A path that the present run has timed.
struct Timed<'a> {
    /// Its position among the present run's paths.
    number: usize,
    path: &'a PathRecord,
    new: &'a Latency,
    /// If the earlier run timed it in the same way.
    old: Option<&'a Latency>,
}

impl Timed<'_> {
    /// Even the fastest round trip is slower than 99% were before.
    fn is_slower(&self) -> bool {
        let has_grown = |old: &Latency| {
            self.new.p50 > SLOWER * old.p50 && self.new.p50 - old.p50 >= LEAST_RISE_US
        };
        self.old
            .is_some_and(|old| self.new.min > old.p99 && has_grown(old))
    }
}

/// One cable or two in a row, and the paths over just those, by the best transport that passed.
struct Stretch<'a> {
    cables: BTreeSet<usize>,
    paths: Vec<Timed<'a>>,
}

impl Stretch<'_> {
    /// In both directions.
    fn is_slower(&self) -> bool {
        self.paths.iter().all(Timed::is_slower)
    }
}

fn timed<'a>(now: &'a Evidence, before: &'a Evidence) -> impl Iterator<Item = Timed<'a>> {
    let old = before
        .paths
        .iter()
        .filter_map(|path| Some((path, path.latency_us.as_ref()?)));
    let old: BTreeMap<_, &Latency> = old
        .map(|(path, latency)| ((before.identity(path), latency.polled), latency))
        .collect();
    now.paths
        .iter()
        .enumerate()
        .filter_map(move |(number, path)| {
            let new = path.latency_us.as_ref()?;
            Some(Timed {
                number,
                path,
                new,
                old: old.get(&(now.identity(path), new.polled)).copied(),
            })
        })
}

/// Single cables come first.
fn stretches<'a>(now: &'a Evidence, before: &'a Evidence) -> Vec<Stretch<'a>> {
    let mut by_cables: BTreeMap<BTreeSet<usize>, Vec<Timed<'a>>> = BTreeMap::new();
    for timed in timed(now, before).filter(|timed| timed.path.facing && timed.path.hops <= 2) {
        by_cables
            .entry(timed.path.cables.iter().copied().collect())
            .or_default()
            .push(timed);
    }
    let mut stretches = Vec::from_iter(by_cables.into_iter().map(|(cables, mut paths)| {
        let best = paths.iter().map(|timed| timed.path.transport).min();
        paths.retain(|timed| Some(timed.path.transport) == best);
        Stretch { cables, paths }
    }));
    stretches.sort_by_key(|stretch| stretch.cables.len());
    stretches
}

/// The positions of all paths that are slower, though one alone makes no finding.
pub fn slower_paths(now: &Evidence, before: &Evidence) -> Vec<usize> {
    timed(now, before)
        .filter(Timed::is_slower)
        .map(|timed| timed.number)
        .collect()
}

/// The positions of the paths on which a finding would rest.
pub fn suspects(now: &Evidence, before: &Evidence) -> Vec<usize> {
    let slower = stretches(now, before)
        .into_iter()
        .filter(Stretch::is_slower);
    slower
        .flat_map(|stretch| stretch.paths)
        .map(|timed| timed.number)
        .collect()
}

pub fn findings(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let (stretches, mut findings, mut slow_cables) =
        (stretches(now, before), Vec::new(), BTreeSet::new());
    for stretch in stretches.iter().filter(|stretch| stretch.is_slower()) {
        let eastward = stretch
            .paths
            .iter()
            .min_by_key(|timed| !now.topology.fabric.is_first_end(timed.path.from));
        let news = eastward.filter(|_| stretch.cables.is_disjoint(&slow_cables));
        let Some(Timed {
            path,
            new,
            old: Some(old),
            ..
        }) = news
        else {
            continue;
        };
        let topology = &now.topology;
        let [from, to] = [path.from, path.to].map(|end| topology.node_name(end));
        let cause = format!(
            "Latency from {from} to {to} was {:.2} µs, and is now {:.2} µs.",
            old.p50, new.p50
        );
        let fix = "Check that the fabric was idle. To accept the new figures, validate once with --no-baseline.";
        let finding = Finding::new(worse, Code::LatencyRegressed, cause, fix);
        findings.push(match path.hops {
            1 => finding.at_cable(topology, path.from),
            _ => finding.on(topology.node_name(topology.paths.next_hop(&path.path()))),
        });
        slow_cables.extend(stretch.cables.iter().filter(|_| path.hops == 1));
    }
    let compared = stretches
        .iter()
        .filter(|stretch| stretch.paths.iter().all(|timed| timed.old.is_some()))
        .count();
    findings.extend(not_compared(now, compared, stretches.len(), worse));
    findings
}

fn not_compared(now: &Evidence, compared: usize, total: usize, worse: Severity) -> Option<Finding> {
    let fix = "Name another, or validate once with --no-baseline.";
    if now.is_untimed() {
        // Nobody asked for the default baseline, so leaving it out is no news.
        let cause = "No path was timed, so latency was not compared with the baseline.";
        let finding = Finding::warning(
            Code::LatencyNotChecked,
            cause,
            "Validate without --no-latency.",
        );
        (worse == Severity::Error).then_some(finding)
    } else if compared == total {
        None
    } else if compared == 0 {
        let cause = "Latency was not compared: the baseline has other nodes, no timings, or another wait mode.";
        Some(Finding::new(worse, Code::BaselineUnusable, cause, fix))
    } else {
        let cause = format!(
            "The baseline has timings for only {compared} of {total} cables and ways through a node."
        );
        Some(Finding::info(Code::BaselinePartial, cause, fix))
    }
}
