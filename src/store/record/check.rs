//! Checks that a run from a file agrees with itself, so that its readers need not.

use std::collections::HashSet;

use crate::analysis::bench::Bench;
use crate::analysis::diagnose::verdict;
use crate::analysis::run::{Run, Verdict};
use crate::fabric::topology::{Layout, MAX_NODES, MAX_RAILS, Topology};
use crate::fabric::{Hops, Rail};

/// Outside these lies no measurement in any unit, and within them squares and ratios stay finite.
const FIGURES: std::ops::RangeInclusive<f64> = 1e-12..=1e12;

type Checked = Result<(), String>;

/// What the rest of a record may refer to.
struct Known<'a> {
    names: HashSet<&'a str>,
    rails: usize,
    cables: usize,
}

pub fn run(run: &Run) -> Checked {
    let (evidence, nodes) = (&run.evidence, &run.evidence.topology.nodes);
    let known = Known::new(&evidence.topology, run.cables.len())?;
    let in_order = evidence.environment.iter().map(|node| &node.name).eq(nodes.iter().map(|node| &node.name));
    require(in_order, "its environment does not list its topology's nodes")?;
    for port in evidence.environment.iter().flat_map(|node| &node.ports) {
        known.rail(port.rail)?;
        let mut senders = port.heard.iter().flatten();
        require(senders.all(|heard| heard.from.node < nodes.len()), "a beacon comes from no known node")?;
    }
    for cable in &run.cables {
        known.rail(cable.rail)?;
        cable.to.iter().chain([&cable.from]).try_for_each(|name| known.node(name))?;
        figures(cable.latency_us)?;
    }
    for path in &evidence.paths {
        known.pair(&path.from, &path.to, path.hops)?;
        known.rail(path.rail)?;
        known.cables(&path.cables)?;
        figures(path.latency_us.iter().flat_map(|latency| [latency.min, latency.p50, latency.p99, latency.max]))?;
    }
    for path in &evidence.node_paths {
        known.pair(&path.from, &path.to, 1)?;
        known.cables(&path.cables)?;
    }
    for fit in &run.chain {
        known.rail(fit.rail)?;
        let line = [fit.base_us, fit.per_hop_us, fit.base_margin_us, fit.per_hop_margin_us];
        require(line.iter().flatten().all(|figure| figure.abs() <= *FIGURES.end()), "a fit is out of range")?;
        fit.by_hops.iter().try_for_each(|row| known.hops(row.hops).and(figures([row.p50_us, row.p99_us])))?;
    }
    if run.verdict == Verdict::Pass
        && let Some(reason) = verdict::against_a_pass(run)
    {
        return Err(format!("its verdict is pass, but {reason}"));
    }
    run.bench.iter().try_for_each(|measured| bench(measured, &known))
}

fn bench(bench: &Bench, known: &Known) -> Checked {
    for measurement in &bench.measurements {
        known.rail(measurement.subject.rail)?;
        measurement.subject.pair.iter().try_for_each(|pair| known.pair(&pair.from, &pair.to, pair.hops))?;
        figures(measurement.rounds.iter().flat_map(|round| round.p99.into_iter().chain([round.value])))?;
    }
    bench.counters.iter().try_for_each(|port| known.node(&port.node).and(known.rail(port.rail)))?;
    figures(bench.job.iter().flat_map(|job| &job.runs).map(|run| run.seconds))
}

impl<'a> Known<'a> {
    fn new(topology: &'a Topology, cables: usize) -> Result<Self, String> {
        let count = topology.nodes.len();
        require((2..=MAX_NODES).contains(&count), &format!("it has {count} nodes, not 2 to {MAX_NODES}"))?;
        let names: HashSet<&str> = topology.nodes.iter().map(|node| node.name.as_str()).collect();
        require(names.len() == count, "two nodes have one name")?;
        require((topology.layout == Layout::Switch) == topology.transit.is_none(), "its layout and transit disagree")?;
        require(topology.ports().all(|(place, _)| place.rail.0 < MAX_RAILS), "it has too many rails")?;
        Ok(Self { names, rails: topology.rails().count(), cables })
    }

    fn node(&self, name: &str) -> Checked {
        self.names.contains(name).then_some(()).ok_or_else(|| format!("the node {name:.64} is not in its topology"))
    }

    fn rail(&self, rail: Rail) -> Checked {
        (rail.0 < self.rails).then_some(()).ok_or_else(|| format!("rail {rail} is not in its topology"))
    }

    fn hops(&self, hops: Hops) -> Checked {
        require((1..self.names.len()).contains(&hops), "a hop count does not fit its topology")
    }

    fn pair(&self, from: &str, to: &str, hops: Hops) -> Checked {
        self.node(from).and(self.node(to)).and(self.hops(hops)).and(require(from != to, "a path ends where it starts"))
    }

    fn cables(&self, cables: &[usize]) -> Checked {
        require(cables.iter().all(|&cable| cable < self.cables), "a path crosses a cable that is not listed")
    }
}

fn figures(values: impl IntoIterator<Item = f64>) -> Checked {
    let wrong = values.into_iter().find(|value| *value != 0.0 && !FIGURES.contains(value));
    wrong.map_or(Ok(()), |value| Err(format!("{value:e} is no possible measurement")))
}

fn require(holds: bool, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
