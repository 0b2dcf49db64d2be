//! Checks that the figures of a run from a file are possible and agree with its verdict, so that its readers need not.

use std::collections::BTreeSet;

use crate::fabric::{CableId, Hops, NodeId, Rail, Topology};
use crate::record::bench::Bench;
use crate::record::job::Job;
use crate::record::run::{Evidence, Fit, Run, Verdict};
use crate::record::verdict;
use crate::store::v1::{Checked, position, require};

/// Outside these lies no measurement in any unit, and within them squares and ratios stay finite.
const FIGURES: std::ops::RangeInclusive<f64> = 1e-12..=1e12;

pub fn run(run: &Run) -> Checked<()> {
    let topology = &run.evidence.topology;
    figures(run.cables.iter().filter_map(|cable| cable.latency_us))?;
    paths(&run.evidence)?;
    streams(&run.evidence)?;
    loads(&run.evidence)?;
    for line in &run.chain {
        fit(topology, line)?;
    }
    if run.verdict == Verdict::Pass
        && let Some(reason) = verdict::against_a_pass(run)
    {
        return Err(format!("its verdict is pass, but {reason}"));
    }
    if let Some(measured) = &run.bench {
        bench(topology, measured)?;
    }
    Ok(())
}

fn paths(evidence: &Evidence) -> Checked<()> {
    let topology = &evidence.topology;
    for path in &evidence.paths {
        hops(topology, path.hops)?;
        distinct(path.from.node, path.to.node)?;
        cables(topology, &path.cables)?;
        if let Some(latency) = &path.latency_us {
            figures([latency.min, latency.p50, latency.p99, latency.max])?;
        }
    }
    for path in &evidence.node_paths {
        distinct(path.from, path.to)?;
        cables(topology, &path.cables)?;
    }
    Ok(())
}

fn streams(evidence: &Evidence) -> Checked<()> {
    for stream in &evidence.streams {
        distinct(stream.from.node, stream.to.node)?;
        figures(stream.gbit_s)?;
        figures(stream.both_ways_gbit_s)?;
        figures(stream.expected_gbit_s)?;
        figures(stream.background_gbit_s)?;
        figures(stream.processors)?;
    }
    Ok(())
}

fn loads(evidence: &Evidence) -> Checked<()> {
    for flow in evidence.loads.iter().flat_map(|load| &load.flows) {
        distinct(flow.from.node, flow.to.node)?;
        if let Some(latency) = &flow.latency_us {
            figures([latency.p50, latency.p99])?;
        }
        figures([flow.seconds])?;
    }
    Ok(())
}

fn fit(topology: &Topology, fit: &Fit) -> Checked<()> {
    rail(topology, fit.rail)?;
    // Unlike a measurement, these may be negative.
    for figure in [
        fit.base_us,
        fit.per_hop_us,
        fit.base_margin_us,
        fit.per_hop_margin_us,
    ] {
        let in_range = figure.is_none_or(|figure| figure.abs() <= *FIGURES.end());
        require(in_range, "a fit is out of range")?;
    }
    for row in &fit.by_hops {
        hops(topology, row.hops)?;
        figures([row.p50_us, row.p99_us])?;
    }
    Ok(())
}

fn bench(topology: &Topology, bench: &Bench) -> Checked<()> {
    for measurement in &bench.measurements {
        rail(topology, measurement.subject.rail)?;
        if let Some(pair) = &measurement.subject.pair {
            let from = position(topology, &pair.from)?;
            let to = position(topology, &pair.to)?;
            hops(topology, pair.hops)?;
            distinct(from, to)?;
        }
        for round in &measurement.rounds {
            figures(round.p99)?;
            figures([round.value])?;
        }
    }
    for port in &bench.counters {
        position(topology, &port.node)?;
        rail(topology, port.rail)?;
    }
    for timed in bench.jobs() {
        job(topology, timed)?;
    }
    Ok(())
}

fn job(topology: &Topology, job: &Job) -> Checked<()> {
    for run in &job.runs {
        figures([run.seconds])?;
        figures(run.figure)?;
        require(
            run.mpi_seconds
                .is_none_or(|it| (0.0..=run.seconds).contains(&it)),
            "a run of the job was in MPI for longer than it took",
        )?;
        require(
            run.figure.is_none_or(|figure| figure > 0.0)
                && run.figure.is_some() == job.figure().is_some(),
            "a run of the job lacks its figure",
        )?;
    }
    let Some(setup) = &job.setup else {
        return Ok(());
    };
    let mut nodes = BTreeSet::new();
    for name in &setup.nodes {
        require(
            nodes.insert(position(topology, name)?),
            "the job has a node twice",
        )?;
    }
    let ranks = setup.ranks();
    let mut flows = job.traffic.iter().flatten();
    require(
        ranks > 0
            && flows.all(|flow| flow.rank < ranks && flow.to < nodes.len() && flow.messages > 0),
        "the job's traffic does not fit its ranks",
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

fn distinct(from: NodeId, to: NodeId) -> Checked<()> {
    require(from != to, "a path ends where it starts")
}

fn cables(topology: &Topology, crossed: &[CableId]) -> Checked<()> {
    let listed = topology.fabric.cables();
    require(
        crossed.iter().all(|cable| cable.0 < listed.len()),
        "a path crosses a cable that is not listed",
    )
}

fn figures(values: impl IntoIterator<Item = f64>) -> Checked<()> {
    for value in values {
        if value != 0.0 && !FIGURES.contains(&value) {
            return Err(format!("{value:e} is no possible measurement"));
        }
    }
    Ok(())
}
