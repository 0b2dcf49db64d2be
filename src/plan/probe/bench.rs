//! What one round of a bench measures. It uses only paths that were proven.

use super::collectives::{self, Part};
use super::spec::{LATENCY_BYTES, MAX_BYTES};
use crate::analysis::bench::{Metric, Pair, Subject, Verb};
use crate::analysis::run::{Evidence, Transport};
use crate::fabric::topology::{Layout, Topology};
use crate::fabric::{PortRef, Rail, Side};
use crate::plan::geometry::{self, Path};

const QUICK_SIZES: [usize; 6] = [1, 64, 4 << 10, 64 << 10, 1 << 20, MAX_BYTES];
const STREAM_BYTES: usize = 1 << 20;
/// Small enough for any socket buffer, since every node sends before it receives.
const HALO_BYTES: usize = 8 << 10;
const MOST_LOADS: usize = 4;

pub enum Experiment {
    /// One after another on one connection.
    Series(Path, Vec<Subject>),
    TwoWay(Path, Subject),
    /// While these other ways stream.
    Loaded(Path, Subject, Vec<(Path, Transport)>),
    Collective(Subject, Vec<Part>),
}

pub fn sizes(full: bool, most: usize) -> Vec<usize> {
    let all: Vec<usize> =
        if full { (0..=MAX_BYTES.ilog2()).map(|power| 1 << power).collect() } else { QUICK_SIZES.into() };
    all.into_iter().filter(|size| *size < most).chain([most]).collect()
}

/// The way that a job would take between two nodes.
pub fn best_way(topology: &Topology, from: usize, to: usize) -> Option<Path> {
    geometry::node_way(topology, from, to, None)
}

struct Planner<'a> {
    evidence: &'a Evidence,
    topology: &'a Topology,
}

pub fn round(evidence: &Evidence, sizes: &[usize]) -> Vec<Experiment> {
    let (planner, largest) = (Planner { evidence, topology: &evidence.topology }, sizes[sizes.len() - 1]);
    let mut all = Vec::new();
    for (small, bulk) in [(Verb::Send, Verb::Write), (Verb::Tcp, Verb::Tcp)] {
        all.extend(planner.latencies(small, sizes));
        all.extend(planner.streams(bulk, largest.min(STREAM_BYTES)));
        all.extend(planner.loaded(small));
        all.extend(planner.collectives(small));
    }
    let registration =
        |&bytes: &usize| Subject { metric: Metric::Registration, verb: Verb::Write, bytes, rail: Rail(0), pair: None };
    let way = planner.sweep_ways(Rail(0)).into_iter().find(|way| planner.is_proven(way, Verb::Write));
    all.extend(
        way.map(|way| Experiment::Series(way, sizes.iter().filter(|size| **size >= 4096).map(registration).collect())),
    );
    all
}

impl Planner<'_> {
    fn is_proven(&self, way: &Path, verb: Verb) -> bool {
        // A sampled validation leaves most long ways out; a bench then finds out for itself.
        let probed = self.evidence.paths.iter().filter(|path| path.transport == verb.transport());
        let mut alike = probed.filter(|path| path.is_facing() && (path.hops > 1) == (way.hops > 1)).peekable();
        let exact = alike.clone().find(|path| self.evidence.ends(path) == Some([way.from, way.to]));
        exact.map_or_else(
            || alike.peek().is_some() && alike.all(|path| path.outcome.passed()),
            |path| path.outcome.passed(),
        )
    }

    fn subject(&self, metric: Metric, verb: Verb, bytes: usize, way: &Path) -> Subject {
        let [from, to] = [way.from, way.to].map(|end| self.topology.nodes[end.node].name.clone());
        let best = best_way(self.topology, way.from.node, way.to.node).is_some_and(|best| best.hops == way.hops);
        Subject { metric, verb, bytes, rail: way.from.rail, pair: Some(Pair { from, to, hops: way.hops, best }) }
    }

    /// From the first node, one way for each hop count. On a switch, to the peers that a ring would reach that way.
    fn sweep_ways(&self, rail: Rail) -> Vec<Path> {
        let (count, on_a_switch) = (self.topology.nodes.len(), self.topology.layout == Layout::Switch);
        let from = PortRef { node: 0, side: if on_a_switch { Side::Uplink } else { Side::East }, rail };
        let chosen = |peer: usize| (count <= 8 || peer.is_power_of_two()) && (!on_a_switch || peer <= count / 2);
        geometry::facing_ways(self.topology, from).filter(|way| chosen(way.to.node)).collect()
    }

    fn latencies(&self, small: Verb, sizes: &[usize]) -> Vec<Experiment> {
        let count = self.topology.nodes.len();
        let pairs = (0..count).flat_map(|from| (from + 1..count).map(move |to| (from, to)));
        let pairs = pairs.filter(|(from, _)| !geometry::is_large(count) || *from == 0);
        let best = pairs
            .filter_map(|(from, to)| best_way(self.topology, from, to))
            .map(|way| (way, vec![(small, LATENCY_BYTES)]));
        let verbs: &[Verb] = if small == Verb::Tcp { &[Verb::Tcp] } else { &[Verb::Send, Verb::Write, Verb::Read] };
        let steps = verbs.iter().flat_map(|verb| sizes.iter().map(|bytes| (*verb, *bytes)));
        let sweep = self.sweep_ways(Rail(0)).into_iter().map(|way| {
            let is_best = best_way(self.topology, 0, way.to.node).as_ref() == Some(&way);
            (way, steps.clone().filter(|step| !is_best || *step != (small, LATENCY_BYTES)).collect())
        });
        let series = |(way, steps): (Path, Vec<(Verb, usize)>)| {
            let subjects =
                steps.into_iter().map(|(verb, bytes)| self.subject(Metric::Latency, verb, bytes, &way)).collect();
            Experiment::Series(way, subjects)
        };
        best.chain(sweep).filter(|(way, _)| self.is_proven(way, small)).map(series).collect()
    }

    /// Over every cable, as a bad one may show only under load, and at each hop count.
    fn streams(&self, verb: Verb, bytes: usize) -> Vec<Experiment> {
        let mut ways: Vec<Path> = geometry::cables(self.topology)
            .into_iter()
            .filter_map(|from| geometry::across(self.topology, from))
            .collect();
        ways.extend(self.topology.rails().flat_map(|rail| self.sweep_ways(rail)).filter(|way| way.to.node > 1));
        let both = |way: Path| {
            let subject = |metric| self.subject(metric, verb, bytes, &way);
            [
                Experiment::Series(way.clone(), vec![subject(Metric::Bandwidth)]),
                Experiment::TwoWay(way.clone(), subject(Metric::TwoWayBandwidth)),
            ]
        };
        ways.into_iter().filter(|way| self.is_proven(way, verb)).flat_map(both).collect()
    }

    /// The first node and the one opposite, while others stream to their opposites, all the same way round.
    fn loaded(&self, verb: Verb) -> Option<Experiment> {
        let count = self.topology.nodes.len();
        let way = best_way(self.topology, 0, count / 2).filter(|way| self.is_proven(way, verb))?;
        let load = |node: usize| {
            let (from, peer) = (PortRef { node, ..way.from }, (node + count.div_ceil(2)) % count);
            let load = geometry::facing_ways(self.topology, from).find(|load| load.to.node == peer).or(best_way(
                self.topology,
                node,
                peer,
            ))?;
            [verb, Verb::Tcp].into_iter().find(|verb| self.is_proven(&load, *verb)).map(|verb| (load, verb.transport()))
        };
        let loads: Vec<_> = (usize::from(count > 2)..count)
            .filter(|node| *node != way.to.node)
            .filter_map(load)
            .take(MOST_LOADS)
            .collect();
        let subject = self.subject(Metric::LoadedLatency, verb, LATENCY_BYTES, &way);
        (!loads.is_empty()).then_some(Experiment::Loaded(way, subject, loads))
    }

    fn collectives(&self, verb: Verb) -> Vec<Experiment> {
        let all = [
            (Metric::Halo, HALO_BYTES, collectives::halo(self.topology)),
            (Metric::Allreduce, 8, collectives::allreduce(self.topology.nodes.len())),
        ];
        let is_possible = |parts: &[Part]| {
            let mut pairs = parts
                .iter()
                .enumerate()
                .flat_map(|(node, part)| part.peers().into_iter().map(move |peer| (node, peer)));
            pairs.all(|(node, peer)| best_way(self.topology, node, peer).is_some_and(|way| self.is_proven(&way, verb)))
        };
        let experiment = |(metric, bytes, parts)| {
            Experiment::Collective(Subject { metric, verb, bytes, rail: Rail(0), pair: None }, parts)
        };
        all.into_iter().filter(|(_, _, parts)| is_possible(parts)).map(experiment).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn subjects(run: &crate::analysis::run::Run, full: bool) -> Vec<Subject> {
        let of = |experiment| match experiment {
            Experiment::Series(_, subjects) => subjects,
            Experiment::TwoWay(_, subject) | Experiment::Loaded(_, subject, _) | Experiment::Collective(subject, _) => {
                vec![subject]
            }
        };
        round(&run.evidence, &sizes(full, MAX_BYTES)).into_iter().flat_map(of).collect()
    }

    #[test]
    fn a_rings_load_crosses_the_cable_that_is_timed() {
        for count in 2..=8 {
            let evidence = testing::run(count, "transit: tc").evidence;
            let shares = |experiment: &Experiment| {
                let Experiment::Loaded(way, _, loads) = experiment else { return false };
                loads.iter().any(|(load, _)| {
                    load.cables(&evidence.topology).iter().any(|cable| way.cables(&evidence.topology).contains(cable))
                })
            };
            assert_eq!(round(&evidence, &[1]).iter().filter(|experiment| shares(experiment)).count(), 2, "{count}");
        }
    }

    #[test]
    fn a_round_measures_nothing_twice() {
        for (count, head) in (2..=5)
            .flat_map(|count| ["transit: tc", "layout: switch", "layout: chain\ntransit: tc"].map(|head| (count, head)))
        {
            let subjects = subjects(&testing::run(count, head), true);
            assert!(
                subjects.iter().enumerate().all(|(at, subject)| !subjects[..at].contains(subject)),
                "{count} {head}"
            );
        }
    }

    #[test]
    fn a_routed_ring_is_not_asked_for_rdma_past_a_neighbour() {
        let subjects = subjects(&testing::routed(), false);
        let has =
            |verb, wanted: fn(&Subject) -> bool| subjects.iter().any(|subject| subject.verb == verb && wanted(subject));
        let far = |subject: &Subject| subject.pair.as_ref().is_some_and(|pair| pair.hops > 1);
        assert!(has(Verb::Tcp, far) && !has(Verb::Send, far));
        assert!(has(Verb::Send, |s| s.metric == Metric::Halo) && !has(Verb::Send, |s| s.metric == Metric::Allreduce));
    }
}
