//! The latency of a small message between each two nodes, on the ways that MPI takes.

use std::collections::BTreeMap;

use super::series::{Series, ordered};
use crate::fabric::{Hops, Rail, Transport};
use crate::facts::Ucx;
use crate::job::routing::{self, Ways};
use crate::plan::probe::spec::LATENCY_BYTES;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::job::{Job, Routing};
use crate::record::run::Run;
use crate::record::stats::{interpolate, mean};

const ONLY_NEW: &str = "has no MPI job on all its nodes to show their ways, so those are taken to be as under UCX 1.19 or later. \
    An older one would use TCP";
const BETTER_WITH_NEW: &str = "has no MPI job on all its nodes to show their ways, so those are taken to be as under a UCX before \
    1.19. A later one does better";

/// A small message's latency between the nodes of a side's MPI job, or else between all its nodes.
#[derive(Debug)]
pub struct MpiPaths {
    pub series: Vec<Series>,
    /// How these differ from the shortest ways between all the nodes.
    pub detours: Vec<String>,
}

impl MpiPaths {
    pub fn of(run: &Run, job: Option<&Job>, between_all: &Routing) -> Self {
        let setup = job.and_then(|job| job.setup.as_ref());
        let Some(setup) = setup.filter(|it| it.slots.is_some() && it.nodes.len() > 1) else {
            return Self::over(run, between_all);
        };
        let mut paths = Self::over(run, &setup.routing);
        if setup.nodes.len() < run.evidence.topology.nodes.len() {
            paths.series.retain(|it| {
                it.pair
                    .iter()
                    .flatten()
                    .all(|node| setup.nodes.contains(node))
            });
            paths.detours.push("between the job's nodes".into());
        }
        paths
    }

    fn over(run: &Run, routing: &Routing) -> Self {
        Self {
            series: series(run, routing),
            detours: routing::detour(routing).into_iter().collect(),
        }
    }
}

/// What the job had, if it is an MPI job on all the nodes. Otherwise it is the RDMA that any UCX would get, with a caveat if
/// that depends on the version.
pub fn routing(
    run: &Run,
    job: Option<&Job>,
    transport: Transport,
) -> (Routing, Option<&'static str>) {
    if transport == Transport::Tcp {
        return (Routing::shortest(transport), None);
    }
    if let Some(setup) = job.and_then(|job| job.setup.as_ref())
        && setup.slots.is_some()
        && setup.nodes.len() == run.evidence.topology.nodes.len()
    {
        return (setup.routing.clone(), None);
    }
    let with_any = routing::of_validation(&run.evidence, Ucx::Unknown);
    let with_new = routing::of_validation(&run.evidence, Ucx::READS_ROUTES);
    if with_new.transport == Transport::Tcp {
        (Routing::shortest(transport), None)
    } else if with_any.transport == Transport::Tcp {
        (with_new, Some(ONLY_NEW))
    } else if routing::detour(&with_any) == routing::detour(&with_new) {
        (with_any, None)
    } else {
        (with_any, Some(BETTER_WITH_NEW))
    }
}

/// The mean latency of each round, by transport and hops.
struct ByHops(BTreeMap<(Transport, Hops), Vec<f64>>);

impl ByHops {
    fn of(run: &Run) -> Self {
        let mut all = BTreeMap::<_, Vec<Vec<f64>>>::new();
        for measurement in run.bench.iter().flat_map(|bench| &bench.measurements) {
            let subject = &measurement.subject;
            if let Some(pair) = &subject.pair
                && (subject.metric, subject.bytes) == (Metric::Latency, LATENCY_BYTES)
                && matches!(subject.verb, Verb::Send | Verb::Tcp)
            {
                let rounds = measurement.rounds.iter().map(|round| round.value);
                let key = (subject.verb.transport(), pair.hops);
                all.entry(key).or_default().push(rounds.collect());
            }
        }
        if all.is_empty() {
            for fit in run.chain.iter().filter(|fit| fit.rail == Rail(0)) {
                for row in &fit.by_hops {
                    all.insert((fit.transport, row.hops), vec![vec![row.p50_us]]);
                }
            }
        }
        let rounds = all.values().flatten().map(Vec::len).min().unwrap_or(0);
        let mut means = BTreeMap::new();
        for (key, series) in all {
            let of_rounds = (0..rounds).filter_map(|round| mean(series.iter().map(|it| it[round])));
            means.insert(key, of_rounds.collect());
        }
        Self(means)
    }

    fn rounds(&self) -> usize {
        self.0.values().next().map_or(0, Vec::len)
    }

    fn at(&self, transport: Transport, hops: Hops, round: usize) -> Option<f64> {
        let own = self.0.range((transport, 0)..=(transport, Hops::MAX));
        let points: Vec<(f64, f64)> = own
            .map(|((_, hops), us)| (*hops as f64, us[round]))
            .collect();
        interpolate(&points, hops as f64)
    }
}

/// Half the round trip of each pair. It is empty if some way has no figure.
fn series(run: &Run, routing: &Routing) -> Vec<Series> {
    let topology = &run.evidence.topology;
    let by_hops = ByHops::of(run);
    let ways = Ways::new(&run.evidence, routing);
    let mut all = Vec::new();
    for path in topology.paths.between_all() {
        let (a, b) = (path.from.node, path.to.node);
        let Some((there, back)) = ways.between(a, b).zip(ways.between(b, a)) else {
            continue;
        };
        let mut rounds = Vec::new();
        for round in 0..by_hops.rounds() {
            let out = by_hops.at(there.transport, there.hops, round);
            let home = by_hops.at(back.transport, back.hops, round);
            rounds.extend(out.zip(home).map(|(out, home)| (out + home) / 2.0));
        }
        if rounds.is_empty() {
            return Vec::new();
        }
        all.push(Series {
            metric: Metric::Latency,
            verb: Some(Verb::Send),
            bytes: LATENCY_BYTES,
            rail: Rail(0),
            pair: Some(ordered(&topology.nodes[a].name, &topology.nodes[b].name)),
            rounds,
        });
    }
    all
}
