//! What one round of a bench measures. It uses only paths that were proven.

use super::collectives::{self, Part};
use super::coverage;
use super::spec::{LATENCY_BYTES, MAX_BYTES};
use super::subject::{Metric, Pair, Subject, Verb};
use crate::fabric::{Layout, Path, Rail, Topology, Transport};

/// qperf times 1 B by default, and perftest 2 B.
const QUICK_SIZES: [usize; 7] = [1, 2, 64, 4 << 10, 64 << 10, 1 << 20, MAX_BYTES];
const STREAM_BYTES: usize = 1 << 20;
/// What perftest and qperf stream by default, and what iperf3 does.
const OTHER_TOOLS_STREAM_BYTES: [usize; 2] = [64 << 10, 128 << 10];
/// Small enough for any socket buffer, since every node sends before it receives.
const HALO_BYTES: usize = 8 << 10;
const MOST_LOADS: usize = 4;

pub enum Experiment {
    /// One after another on one connection.
    Series(Path, Vec<Subject>),
    TwoWay(Path, Subject),
    /// While these other paths stream.
    Loaded(Path, Subject, Vec<(Path, Transport)>),
    Collective(Subject, Vec<Part>),
}

pub fn sizes(full: bool, most: usize) -> Vec<usize> {
    let all: Vec<usize> = if full {
        (0..=MAX_BYTES.ilog2()).map(|power| 1 << power).collect()
    } else {
        QUICK_SIZES.into()
    };
    all.into_iter()
        .filter(|size| *size < most)
        .chain([most])
        .collect()
}

struct Planner<'a> {
    topology: &'a Topology,
    is_proven: &'a dyn Fn(&Path, Transport) -> bool,
}

pub fn round(
    topology: &Topology,
    is_proven: &dyn Fn(&Path, Transport) -> bool,
    sizes: &[usize],
) -> Vec<Experiment> {
    let planner = Planner {
        topology,
        is_proven,
    };
    let stream_bytes = sizes[sizes.len() - 1].min(STREAM_BYTES);
    let mut all = Vec::new();
    for (small, bulk) in [(Verb::Send, Verb::Write), (Verb::Tcp, Verb::Tcp)] {
        all.extend(planner.latencies(small, sizes));
        all.extend(planner.streams(bulk, stream_bytes, planner.stream_paths()));
        for bytes in OTHER_TOOLS_STREAM_BYTES
            .into_iter()
            .filter(|bytes| *bytes < stream_bytes)
        {
            all.extend(planner.streams(bulk, bytes, planner.nearest_path(bulk)));
        }
        all.extend(planner.loaded(small));
        all.extend(planner.collectives(small));
    }
    let registration = |&bytes: &usize| Subject {
        metric: Metric::Registration,
        verb: Verb::Write,
        bytes,
        rail: Rail(0),
        pair: None,
    };
    let path = planner
        .sweep_paths(Rail(0))
        .into_iter()
        .find(|path| planner.is_proven(path, Verb::Write));
    all.extend(path.map(|path| {
        Experiment::Series(
            path,
            sizes
                .iter()
                .filter(|size| **size >= 4096)
                .map(registration)
                .collect(),
        )
    }));
    all
}

impl Planner<'_> {
    fn is_proven(&self, path: &Path, verb: Verb) -> bool {
        (self.is_proven)(path, verb.transport())
    }

    /// The path that a job would take between two nodes.
    fn best(&self, from: usize, to: usize) -> Option<Path> {
        self.topology.paths.between(from, to)
    }

    fn subject(&self, metric: Metric, verb: Verb, bytes: usize, path: &Path) -> Subject {
        let [from, to] = [path.from, path.to].map(|end| self.topology.node_name(end).to_owned());
        let best = self
            .best(path.from.node, path.to.node)
            .is_some_and(|best| best.hops == path.hops);
        let from_side = (self.topology.layout == Layout::Mesh)
            .then(|| self.topology.port(path.from).name.clone());
        Subject {
            metric,
            verb,
            bytes,
            rail: path.rail,
            pair: Some(Pair {
                from,
                to,
                hops: path.hops,
                best,
                from_side,
            }),
        }
    }

    /// One path for each hop count. On a switch, to the peers that a ring would reach that way.
    fn sweep_paths(&self, rail: Rail) -> Vec<Path> {
        let Topology {
            layout,
            fabric,
            paths,
            ..
        } = self.topology;
        let count = fabric.node_count();
        if *layout == Layout::Mesh {
            let mut best: Vec<Path> = paths.between_all().collect();
            best.sort_by_key(|path| (path.hops, self.topology.transport_of(path)));
            best.dedup_by_key(|path| path.hops);
            best.retain(|path| path.hops <= 4 || path.hops.is_power_of_two());
            return best;
        }
        let chosen = |peer: usize| {
            (count <= 8 || peer.is_power_of_two())
                && (*layout != Layout::Switch || peer <= count / 2)
        };
        let first = fabric
            .cables()
            .iter()
            .find(|cable| fabric.rail(cable.from) == rail);
        first
            .into_iter()
            .flat_map(|cable| paths.facing(cable.from))
            .filter(|path| chosen(path.to.node))
            .collect()
    }

    fn latencies(&self, small: Verb, sizes: &[usize]) -> Vec<Experiment> {
        let count = self.topology.nodes.len();
        let is_timed = |path: &Path| !coverage::is_large(count) || path.from.node == 0;
        let best = self
            .topology
            .paths
            .between_all()
            .filter(is_timed)
            .map(|path| (path, vec![(small, LATENCY_BYTES)]));
        let verbs: &[Verb] = if small == Verb::Tcp {
            &[Verb::Tcp]
        } else {
            &[Verb::Send, Verb::Write, Verb::Read]
        };
        let steps = verbs
            .iter()
            .flat_map(|verb| sizes.iter().map(|bytes| (*verb, *bytes)));
        let sweep = self.sweep_paths(Rail(0)).into_iter().map(|path| {
            let is_best = is_timed(&path) && self.best(path.from.node, path.to.node) == Some(path);
            (
                path,
                steps
                    .clone()
                    .filter(|step| !is_best || *step != (small, LATENCY_BYTES))
                    .collect(),
            )
        });
        let series = |(path, steps): (Path, Vec<(Verb, usize)>)| {
            let subjects = steps
                .into_iter()
                .map(|(verb, bytes)| self.subject(Metric::Latency, verb, bytes, &path))
                .collect();
            Experiment::Series(path, subjects)
        };
        best.chain(sweep)
            .filter(|(path, _)| self.is_proven(path, small))
            .map(series)
            .collect()
    }

    /// Every cable, as a bad one may show only under load, and each hop count.
    fn stream_paths(&self) -> Vec<Path> {
        let mut paths: Vec<Path> = (0..self.topology.fabric.cables().len())
            .map(|cable| self.topology.paths.across(cable))
            .collect();
        let sweep = self
            .topology
            .rails()
            .flat_map(|rail| self.sweep_paths(rail));
        paths.extend(sweep.filter(|path| !coverage::tests_a_cable(self.topology, path)));
        paths
    }

    /// One pair with the fewest hops, since other tools are mostly run between neighbours.
    fn nearest_path(&self, verb: Verb) -> Option<Path> {
        self.topology
            .paths
            .between_all()
            .filter(|path| self.is_proven(path, verb))
            .min_by_key(|path| path.hops)
    }

    fn streams(
        &self,
        verb: Verb,
        bytes: usize,
        paths: impl IntoIterator<Item = Path>,
    ) -> Vec<Experiment> {
        let both = |path: Path| {
            let subject = |metric| self.subject(metric, verb, bytes, &path);
            [
                Experiment::Series(path, vec![subject(Metric::Bandwidth)]),
                Experiment::TwoWay(path, subject(Metric::TwoWayBandwidth)),
            ]
        };
        paths
            .into_iter()
            .filter(|path| self.is_proven(path, verb))
            .flat_map(both)
            .collect()
    }

    /// The first node and the one opposite, while others stream to their opposites, all the same way round.
    fn loaded(&self, verb: Verb) -> Option<Experiment> {
        let count = self.topology.nodes.len();
        let path = self
            .best(0, count / 2)
            .filter(|path| self.is_proven(path, verb))?;
        let load = |node: usize| {
            let peer = (node + count.div_ceil(2)) % count;
            let same_side =
                self.topology
                    .port_named(node, &self.topology.port(path.from).name, path.rail);
            let mut onward = same_side
                .into_iter()
                .flat_map(|from| coverage::facing(self.topology, from));
            let load = onward
                .find(|load| load.to.node == peer)
                .or(self.best(node, peer))?;
            [verb, Verb::Tcp]
                .into_iter()
                .find(|verb| self.is_proven(&load, *verb))
                .map(|verb| (load, verb.transport()))
        };
        let loads: Vec<_> = (usize::from(count > 2)..count)
            .filter(|node| *node != path.to.node)
            .filter_map(load)
            .take(MOST_LOADS)
            .collect();
        let subject = self.subject(Metric::LoadedLatency, verb, LATENCY_BYTES, &path);
        (!loads.is_empty()).then_some(Experiment::Loaded(path, subject, loads))
    }

    fn collectives(&self, verb: Verb) -> Vec<Experiment> {
        let all = [
            (Metric::Halo, HALO_BYTES, collectives::halo(self.topology)),
            (
                Metric::Allreduce,
                8,
                collectives::allreduce(self.topology.nodes.len()),
            ),
        ];
        let is_possible = |parts: &[Part]| {
            let mut pairs = parts
                .iter()
                .enumerate()
                .flat_map(|(node, part)| part.peers().into_iter().map(move |peer| (node, peer)));
            pairs.all(|(node, peer)| {
                self.best(node, peer)
                    .is_some_and(|path| self.is_proven(&path, verb))
            })
        };
        let experiment = |(metric, bytes, parts)| {
            Experiment::Collective(
                Subject {
                    metric,
                    verb,
                    bytes,
                    rail: Rail(0),
                    pair: None,
                },
                parts,
            )
        };
        all.into_iter()
            .filter(|(_, _, parts)| is_possible(parts))
            .map(experiment)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::probe::subject::{Metric, Subject, Verb};
    use crate::record::run::Evidence;
    use crate::testing;

    fn planned(evidence: &Evidence, sizes: &[usize]) -> Vec<Experiment> {
        round(
            &evidence.topology,
            &|path, transport| evidence.proves(path, transport),
            sizes,
        )
    }

    fn subjects(run: &crate::record::run::Run, full: bool) -> Vec<Subject> {
        let of = |experiment| match experiment {
            Experiment::Series(_, subjects) => subjects,
            Experiment::TwoWay(_, subject)
            | Experiment::Loaded(_, subject, _)
            | Experiment::Collective(subject, _) => {
                vec![subject]
            }
        };
        planned(&run.evidence, &sizes(full, MAX_BYTES))
            .into_iter()
            .flat_map(of)
            .collect()
    }

    #[test]
    fn a_rings_load_crosses_the_cable_that_is_timed() {
        for count in 2..=8 {
            let evidence = testing::run(count, "transit: tc").evidence;
            let shares = |experiment: &Experiment| {
                let Experiment::Loaded(path, _, loads) = experiment else {
                    return false;
                };
                loads.iter().any(|(load, _)| {
                    evidence
                        .topology
                        .paths
                        .cables(load)
                        .iter()
                        .any(|cable| evidence.topology.paths.cables(path).contains(cable))
                })
            };
            assert_eq!(
                planned(&evidence, &[1])
                    .iter()
                    .filter(|experiment| shares(experiment))
                    .count(),
                2,
                "{count}"
            );
        }
    }

    #[test]
    fn a_default_bench_has_the_default_sizes_of_other_tools_and_those_of_old_runs() {
        let subjects = subjects(&testing::run(4, "transit: tc"), false);
        let sizes = |metric, verb| {
            let own = subjects
                .iter()
                .filter(|subject| (subject.metric, subject.verb) == (metric, verb));
            let best = own.filter(|subject| subject.pair.as_ref().is_none_or(|pair| pair.best));
            Vec::from_iter(std::collections::BTreeSet::from_iter(
                best.map(|subject| subject.bytes),
            ))
        };
        for verb in [Verb::Send, Verb::Write, Verb::Read, Verb::Tcp] {
            assert_eq!(
                sizes(Metric::Latency, verb),
                [1, 2, 64, 4 << 10, 64 << 10, 1 << 20, 8 << 20]
            );
        }
        for verb in [Verb::Write, Verb::Tcp] {
            assert_eq!(
                sizes(Metric::Bandwidth, verb),
                [64 << 10, 128 << 10, 1 << 20]
            );
            assert_eq!(
                sizes(Metric::TwoWayBandwidth, verb),
                [64 << 10, 128 << 10, 1 << 20]
            );
        }
    }

    #[test]
    fn a_round_measures_nothing_twice() {
        for (count, head) in (2..=5).flat_map(|count| {
            [
                "transit: tc",
                "layout: switch",
                "layout: chain\ntransit: tc",
            ]
            .map(|head| (count, head))
        }) {
            let subjects = subjects(&testing::run(count, head), true);
            assert!(
                subjects
                    .iter()
                    .enumerate()
                    .all(|(at, subject)| !subjects[..at].contains(subject)),
                "{count} {head}"
            );
        }
    }

    #[test]
    fn a_mesh_streams_over_each_of_its_cables_once_and_asks_no_workstation_for_rdma() {
        for topology in crate::fabric::testing::meshes() {
            let cables = topology.fabric.cables().len();
            let subjects = subjects(&testing::healthy(topology), false);
            assert!(
                subjects
                    .iter()
                    .enumerate()
                    .all(|(at, subject)| !subjects[..at].contains(subject))
            );
            let pairs = |wanted: fn(&Subject) -> bool| {
                subjects
                    .iter()
                    .filter(move |s| wanted(s))
                    .filter_map(|s| s.pair.as_ref())
            };
            assert!(
                pairs(|s| (s.metric, s.verb) == (Metric::Bandwidth, Verb::Tcp))
                    .filter(|pair| pair.hops == 1)
                    .count()
                    >= cables
            );
            assert!(
                pairs(|s| s.verb != Verb::Tcp)
                    .all(|pair| !pair.from.starts_with('w') && !pair.to.starts_with('w'))
            );
        }
    }

    #[test]
    fn a_routed_ring_is_not_asked_for_rdma_past_a_neighbour() {
        let subjects = subjects(&testing::routed(), false);
        let has = |verb, wanted: fn(&Subject) -> bool| {
            subjects
                .iter()
                .any(|subject| subject.verb == verb && wanted(subject))
        };
        let far = |subject: &Subject| subject.pair.as_ref().is_some_and(|pair| pair.hops > 1);
        assert!(has(Verb::Tcp, far) && !has(Verb::Send, far));
        assert!(
            has(Verb::Send, |s| s.metric == Metric::Halo)
                && !has(Verb::Send, |s| s.metric == Metric::Allreduce)
        );
    }
}
