//! Which cables, and which ways through a node, have become slower since an earlier run.

use std::collections::{BTreeMap, BTreeSet};

use crate::fabric::{CableId, Topology};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, Latency, PathRecord};

/// A median must also have grown by this factor to count.
const SLOWER: f64 = 1.25;
/// The same for a probe that sleeps, whose trip a core's idle state or a busy neighbour can stretch by half.
const SLOWER_ASLEEP: f64 = 2.0;
/// And by this much, since on a card another core or clock frequency alone can make a quarter's difference.
const LEAST_RISE_US: f64 = 0.5;

/// A path that the present run has timed.
struct Timed<'a> {
    /// Its position among the present run's paths.
    number: usize,
    path: &'a PathRecord,
    new: &'a Latency,
    /// The earlier run's timing, if it was taken in the same way.
    old: Option<&'a Latency>,
}

impl Timed<'_> {
    /// Whether the median has grown, and even the fastest round trip is slower than 99% were before.
    fn is_slower(&self) -> bool {
        let Some(old) = self.old else {
            return false;
        };
        let factor = if self.new.polled {
            SLOWER
        } else {
            SLOWER_ASLEEP
        };
        self.new.min > old.p99
            && self.new.p50 > factor * old.p50
            && self.new.p50 - old.p50 >= LEAST_RISE_US
    }
}

/// One cable or two in a row, and the paths over just those, by the best transport that passed.
struct Stretch<'a> {
    cables: BTreeSet<CableId>,
    paths: Vec<Timed<'a>>,
}

impl Stretch<'_> {
    /// Whether it is slower in both directions.
    fn is_slower(&self) -> bool {
        self.paths.iter().all(Timed::is_slower)
    }

    fn is_compared(&self) -> bool {
        self.paths.iter().all(|timed| timed.old.is_some())
    }
}

fn timed<'a>(now: &'a Evidence, before: &'a Evidence) -> Vec<Timed<'a>> {
    let mut earlier = BTreeMap::new();
    for path in &before.paths {
        if let Some(latency) = &path.latency_us {
            earlier.insert((before.identity(path), latency.polled), latency);
        }
    }
    let mut timed = Vec::new();
    for (number, path) in now.paths.iter().enumerate() {
        if let Some(new) = &path.latency_us {
            let old = earlier.get(&(now.identity(path), new.polled)).copied();
            timed.push(Timed {
                number,
                path,
                new,
                old,
            });
        }
    }
    timed
}

/// Every stretch that was timed, with single cables first.
fn stretches<'a>(now: &'a Evidence, before: &'a Evidence) -> Vec<Stretch<'a>> {
    let mut by_cables: BTreeMap<BTreeSet<CableId>, Vec<Timed<'a>>> = BTreeMap::new();
    for timed in timed(now, before) {
        if timed.path.facing && timed.path.hops <= 2 {
            let cables = timed.path.cables.iter().copied().collect();
            by_cables.entry(cables).or_default().push(timed);
        }
    }
    let mut stretches = Vec::new();
    for (cables, mut paths) in by_cables {
        let best = paths.iter().map(|timed| timed.path.transport).min();
        paths.retain(|timed| Some(timed.path.transport) == best);
        stretches.push(Stretch { cables, paths });
    }
    stretches.sort_by_key(|stretch| stretch.cables.len());
    stretches
}

/// The positions of all paths that are slower, though one alone makes no finding.
pub fn slower_paths(now: &Evidence, before: &Evidence) -> Vec<usize> {
    timed(now, before)
        .into_iter()
        .filter(Timed::is_slower)
        .map(|timed| timed.number)
        .collect()
}

/// The positions of the paths on which a finding would rest.
pub fn suspects(now: &Evidence, before: &Evidence) -> Vec<usize> {
    stretches(now, before)
        .into_iter()
        .filter(Stretch::is_slower)
        .flat_map(|stretch| stretch.paths)
        .map(|timed| timed.number)
        .collect()
}

pub fn findings(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let topology = &now.topology;
    let stretches = stretches(now, before);
    let mut findings = Vec::new();
    let mut slow_cables = BTreeSet::new();
    for stretch in &stretches {
        // A slow cable explains every slow way over it.
        if !stretch.is_slower() || !stretch.cables.is_disjoint(&slow_cables) {
            continue;
        }
        let outward = stretch
            .paths
            .iter()
            .min_by_key(|timed| !topology.fabric.is_first_end(timed.path.from));
        let Some(timed) = outward else {
            continue;
        };
        findings.extend(regressed(topology, timed, worse));
        if timed.path.hops == 1 {
            slow_cables.extend(&stretch.cables);
        }
    }
    findings.extend(not_compared(now, &stretches, worse));
    findings
}

/// The finding is at the path's cable, or on the node that it passes through.
fn regressed(topology: &Topology, timed: &Timed<'_>, worse: Severity) -> Option<Finding> {
    let path = timed.path;
    let cause = format!(
        "Latency from {} to {} was {:.2} µs, and is now {:.2} µs.",
        topology.node_name(path.from),
        topology.node_name(path.to),
        timed.old?.p50,
        timed.new.p50
    );
    let fix = "Check that the fabric was idle. To accept the new figures, validate once with --no-baseline.";
    let finding = Finding::new(worse, Code::LatencyRegressed, cause, fix);
    if path.hops == 1 {
        return Some(finding.at_cable(topology, path.from));
    }
    Some(finding.on(topology.node_name(topology.paths.next_hop(&path.path()))))
}

fn not_compared(now: &Evidence, stretches: &[Stretch<'_>], worse: Severity) -> Option<Finding> {
    if now.is_untimed() {
        // Nobody asked for the default baseline, so leaving it out is no news.
        if worse != Severity::Error {
            return None;
        }
        let cause = "No path was timed, so latency was not compared with the baseline.";
        return Some(Finding::warning(
            Code::LatencyNotChecked,
            cause,
            "Validate without --no-latency.",
        ));
    }
    let total = stretches.len();
    let compared = stretches
        .iter()
        .filter(|stretch| stretch.is_compared())
        .count();
    if compared == total {
        return None;
    }
    let fix = "Name another, or validate once with --no-baseline.";
    if compared == 0 {
        let cause = "Latency was not compared: the baseline has other nodes, no timings, or another wait mode.";
        return Some(Finding::new(worse, Code::BaselineUnusable, cause, fix));
    }
    let cause = format!(
        "The baseline has timings for only {compared} of {total} cables and ways through a node."
    );
    Some(Finding::info(Code::BaselinePartial, cause, fix))
}
