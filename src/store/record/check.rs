//! Checks that the figures of a run from a file are possible and agree with its verdict, so that its readers need not.

use crate::fabric::{Hops, Rail, Topology};
use crate::record::bench::Bench;
use crate::record::run::{Evidence, Run, Verdict};
use crate::record::verdict;
use crate::store::v1::{Checked, position, require};

/// Outside these lies no measurement in any unit, and within them squares and ratios stay finite.
const FIGURES: std::ops::RangeInclusive<f64> = 1e-12..=1e12;

pub fn run(run: &Run) -> Checked<()> {
    let Evidence {
        topology,
        paths,
        node_paths,
        ..
    } = &run.evidence;
    let listed = |cables: &[usize]| {
        require(
            cables.iter().all(|&cable| cable < run.cables.len()),
            "a path crosses a cable that is not listed",
        )
    };
    figures(run.cables.iter().filter_map(|cable| cable.latency_us))?;
    for path in paths {
        pair(topology, [path.from.node, path.to.node], path.hops).and(listed(&path.cables))?;
        figures(
            path.latency_us
                .iter()
                .flat_map(|latency| [latency.min, latency.p50, latency.p99, latency.max]),
        )?;
    }
    node_paths
        .iter()
        .try_for_each(|path| pair(topology, [path.from, path.to], 1).and(listed(&path.cables)))?;
    for stream in &run.evidence.streams {
        let rates = [
            stream.gbit_s,
            stream.both_ways_gbit_s,
            stream.expected_gbit_s,
            stream.background_gbit_s,
        ];
        pair(topology, [stream.from.node, stream.to.node], 1)
            .and(figures(rates.into_iter().flatten()))?;
    }
    for flow in run.evidence.loads.iter().flat_map(|load| &load.flows) {
        let latency = flow
            .latency_us
            .iter()
            .flat_map(|latency| [latency.p50, latency.p99]);
        pair(topology, [flow.from.node, flow.to.node], 1)
            .and(figures(latency.chain([flow.seconds])))?;
    }
    for fit in &run.chain {
        rail(topology, fit.rail)?;
        let line = [
            fit.base_us,
            fit.per_hop_us,
            fit.base_margin_us,
            fit.per_hop_margin_us,
        ];
        require(
            line.iter()
                .flatten()
                .all(|figure| figure.abs() <= *FIGURES.end()),
            "a fit is out of range",
        )?;
        fit.by_hops
            .iter()
            .try_for_each(|row| hops(topology, row.hops).and(figures([row.p50_us, row.p99_us])))?;
    }
    if run.verdict == Verdict::Pass
        && let Some(reason) = verdict::against_a_pass(run)
    {
        return Err(format!("its verdict is pass, but {reason}"));
    }
    run.bench
        .iter()
        .try_for_each(|measured| bench(topology, measured))
}

fn bench(topology: &Topology, bench: &Bench) -> Checked<()> {
    for measurement in &bench.measurements {
        rail(topology, measurement.subject.rail)?;
        if let Some(named) = &measurement.subject.pair {
            pair(
                topology,
                [
                    position(topology, &named.from)?,
                    position(topology, &named.to)?,
                ],
                named.hops,
            )?;
        }
        figures(
            measurement
                .rounds
                .iter()
                .flat_map(|round| round.p99.into_iter().chain([round.value])),
        )?;
    }
    bench
        .counters
        .iter()
        .try_for_each(|port| position(topology, &port.node).and(rail(topology, port.rail)))?;
    figures(
        bench
            .job
            .iter()
            .flat_map(|job| &job.runs)
            .map(|run| run.seconds),
    )
}

fn rail(topology: &Topology, rail: Rail) -> Checked<()> {
    require(
        rail.0 < topology.fabric.rail_count(),
        &format!("rail {rail} is not in its topology"),
    )
}

fn hops(topology: &Topology, hops: Hops) -> Checked<()> {
    require(
        (1..topology.nodes.len()).contains(&hops),
        "a hop count does not fit its topology",
    )
}

fn pair(topology: &Topology, [from, to]: [usize; 2], length: Hops) -> Checked<()> {
    hops(topology, length).and(require(from != to, "a path ends where it starts"))
}

fn figures(values: impl IntoIterator<Item = f64>) -> Checked<()> {
    let wrong = values
        .into_iter()
        .find(|value| *value != 0.0 && !FIGURES.contains(value));
    wrong.map_or(Ok(()), |value| {
        Err(format!("{value:e} is no possible measurement"))
    })
}
