//! What one round of a bench measures. It uses only paths that were proven.

use super::collectives::{self, Part};
use super::coverage;
use super::spec::{LATENCY_BYTES, MAX_BYTES};
use super::subject::{Metric, Pair, Subject, Verb};
use crate::fabric::{Layout, NodeId, Path, Rail, Topology, Transport};

/// qperf times 1 B by default, and perftest 2 B.
const QUICK_SIZES: [usize; 7] = [1, 2, 64, 4 << 10, 64 << 10, 1 << 20, MAX_BYTES];
const STREAM_BYTES: usize = 1 << 20;
/// What perftest and qperf stream by default, and what iperf3 does.
const OTHER_TOOLS_STREAM_BYTES: [usize; 2] = [64 << 10, 128 << 10];
/// Small enough for any socket buffer, since every node sends before it receives.
const HALO_BYTES: usize = 8 << 10;
const MOST_LOADS: usize = 4;
const SMALLEST_REGISTRATION: usize = 4096;

pub enum Experiment {
    /// Subjects that are timed one after another on one connection.
    Series(Path, Vec<Subject>),
    /// Paths that stream together, and whose rates are summed.
    Streams(Vec<Path>, Subject),
    /// A subject that is measured while these other paths stream.
    Loaded(Path, Subject, Vec<(Path, Transport)>),
    /// Each node's part, in the topology's order.
    Collective(Subject, Vec<Part>),
}

/// The message sizes of a sweep that ends at `most`.
pub fn sizes(full: bool, most: usize) -> Vec<usize> {
    let mut sizes: Vec<usize> = if full {
        (0..=MAX_BYTES.ilog2()).map(|power| 1 << power).collect()
    } else {
        QUICK_SIZES.into()
    };
    sizes.retain(|size| *size < most);
    sizes.push(most);
    sizes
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
        all.extend(planner.pair_latencies(small));
        all.extend(planner.latency_sweeps(small, sizes));
        all.extend(planner.streams(bulk, stream_bytes, planner.stream_paths()));
        for bytes in OTHER_TOOLS_STREAM_BYTES {
            if bytes < stream_bytes {
                all.extend(planner.streams(bulk, bytes, planner.nearest_path(bulk)));
            }
        }
        all.extend(planner.loaded(small));
        all.extend(planner.collectives(small));
    }
    all.extend(planner.registration(sizes));
    all
}

fn subject_without_pair(metric: Metric, verb: Verb, bytes: usize) -> Subject {
    Subject {
        metric,
        verb,
        bytes,
        rail: Rail(0),
        pair: None,
    }
}

struct Planner<'a> {
    topology: &'a Topology,
    is_proven: &'a dyn Fn(&Path, Transport) -> bool,
}

impl Planner<'_> {
    fn is_proven(&self, path: &Path, verb: Verb) -> bool {
        (self.is_proven)(path, verb.transport())
    }

    /// The path that a job would take between two nodes.
    fn best(&self, from: NodeId, to: NodeId) -> Option<Path> {
        self.topology.paths.between(from, to)
    }

    fn subject(&self, metric: Metric, verb: Verb, bytes: usize, path: &Path) -> Subject {
        let best = self.best(path.from.node, path.to.node);
        let from_side = if self.topology.layout == Layout::Mesh {
            Some(self.topology.port(path.from).name.clone())
        } else {
            None
        };
        let pair = Pair {
            from: self.topology.node_name(path.from).to_owned(),
            to: self.topology.node_name(path.to).to_owned(),
            hops: path.hops,
            best: best.is_some_and(|best| best.hops == path.hops),
            from_side,
        };
        Subject {
            metric,
            verb,
            bytes,
            rail: path.rail,
            pair: Some(pair),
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
        if *layout == Layout::Mesh {
            let mut best: Vec<Path> = paths.between_all().collect();
            best.sort_by_key(|path| (path.hops, self.topology.transport_of(path)));
            best.dedup_by_key(|path| path.hops);
            best.retain(|path| path.hops <= 4 || path.hops.is_power_of_two());
            return best;
        }
        let Some(first) = fabric
            .cables()
            .iter()
            .find(|cable| fabric.rail(cable.from) == rail)
        else {
            return Vec::new();
        };
        let peers = self.sweep_peers();
        paths
            .facing(first.from)
            .filter(|path| peers.contains(&path.to.node))
            .collect()
    }

    /// The nodes at which a sweep's paths may end, outside a mesh.
    fn sweep_peers(&self) -> Vec<NodeId> {
        let count = self.topology.nodes.len();
        let mut peers = Vec::new();
        for (position, node) in self.topology.node_ids().enumerate() {
            let is_sampled = count <= 8 || position.is_power_of_two();
            let is_mirrored = self.topology.layout == Layout::Switch && position > count / 2;
            if is_sampled && !is_mirrored {
                peers.push(node);
            }
        }
        peers
    }

    /// Whether [`Self::pair_latencies`] times this path.
    fn is_timed_pair(&self, path: &Path) -> bool {
        let times_all = !coverage::is_large(self.topology.nodes.len());
        (times_all || coverage::is_first_node(self.topology, path.from.node))
            && coverage::is_best(self.topology, path)
    }

    /// A small message between each pair of nodes.
    fn pair_latencies(&self, small: Verb) -> Vec<Experiment> {
        let mut experiments = Vec::new();
        for path in self.topology.paths.between_all() {
            if self.is_timed_pair(&path) && self.is_proven(&path, small) {
                let subject = self.subject(Metric::Latency, small, LATENCY_BYTES, &path);
                experiments.push(Experiment::Series(path, vec![subject]));
            }
        }
        experiments
    }

    /// Each verb and size at each hop count, less what [`Self::pair_latencies`] has.
    fn latency_sweeps(&self, small: Verb, sizes: &[usize]) -> Vec<Experiment> {
        let verbs: &[Verb] = if small == Verb::Tcp {
            &[Verb::Tcp]
        } else {
            &[Verb::Send, Verb::Write, Verb::Read]
        };
        let mut experiments = Vec::new();
        for path in self.sweep_paths(Rail(0)) {
            if !self.is_proven(&path, small) {
                continue;
            }
            let mut subjects = Vec::new();
            for &verb in verbs {
                for &bytes in sizes {
                    let is_timed_already =
                        verb == small && bytes == LATENCY_BYTES && self.is_timed_pair(&path);
                    if !is_timed_already {
                        subjects.push(self.subject(Metric::Latency, verb, bytes, &path));
                    }
                }
            }
            experiments.push(Experiment::Series(path, subjects));
        }
        experiments
    }

    /// Every cable, as a bad one may show only under load, and each hop count.
    fn stream_paths(&self) -> Vec<Path> {
        let topology = self.topology;
        let mut paths: Vec<Path> = topology
            .cable_ids()
            .map(|cable| topology.paths.across(cable))
            .collect();
        for rail in topology.rails() {
            let sweep = self.sweep_paths(rail).into_iter();
            paths.extend(sweep.filter(|path| !coverage::tests_a_cable(topology, path)));
        }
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
        let mut experiments = Vec::new();
        for path in paths {
            if self.is_proven(&path, verb) {
                let one_way = self.subject(Metric::Bandwidth, verb, bytes, &path);
                let two_way = self.subject(Metric::TwoWayBandwidth, verb, bytes, &path);
                experiments.push(Experiment::Streams(vec![path], one_way));
                experiments.push(Experiment::Streams(vec![path, path.reversed()], two_way));
            }
        }
        experiments
    }

    /// Times the first node and the one opposite, while others stream to their opposites, all the same way round.
    fn loaded(&self, verb: Verb) -> Option<Experiment> {
        let nodes: Vec<NodeId> = self.topology.node_ids().collect();
        let count = nodes.len();
        let timed = self.best(nodes[0], nodes[count / 2])?;
        if !self.is_proven(&timed, verb) {
            return None;
        }
        let mut loads = Vec::new();
        for (position, &node) in nodes.iter().enumerate() {
            // The timed path's own nodes send no load, except that of two nodes the first must.
            let is_timed = node == timed.to.node || position == 0 && count > 2;
            if !is_timed && loads.len() < MOST_LOADS {
                let opposite = nodes[(position + count.div_ceil(2)) % count];
                loads.extend(self.load_beside(&timed, node, opposite, verb));
            }
        }
        if loads.is_empty() {
            return None;
        }
        let subject = self.subject(Metric::LoadedLatency, verb, LATENCY_BYTES, &timed);
        Some(Experiment::Loaded(timed, subject, loads))
    }

    /// A stream between two nodes that leaves by the same side as `timed`, if one does. TCP will do where `verb` cannot.
    fn load_beside(
        &self,
        timed: &Path,
        from: NodeId,
        to: NodeId,
        verb: Verb,
    ) -> Option<(Path, Transport)> {
        let side = &self.topology.port(timed.from).name;
        let same_way = match self.topology.port_named(from, side, timed.rail) {
            Some(port) => coverage::facing(self.topology, port).find(|path| path.to.node == to),
            None => None,
        };
        let path = same_way.or(self.best(from, to))?;
        if self.is_proven(&path, verb) {
            Some((path, verb.transport()))
        } else if self.is_proven(&path, Verb::Tcp) {
            Some((path, Transport::Tcp))
        } else {
            None
        }
    }

    fn collectives(&self, verb: Verb) -> Vec<Experiment> {
        let all = [
            (Metric::Halo, HALO_BYTES, collectives::halo(self.topology)),
            (Metric::Allreduce, 8, collectives::allreduce(self.topology)),
        ];
        let mut experiments = Vec::new();
        for (metric, bytes, parts) in all {
            if self.all_peers_are_proven(&parts, verb) {
                let subject = subject_without_pair(metric, verb, bytes);
                experiments.push(Experiment::Collective(subject, parts));
            }
        }
        experiments
    }

    fn all_peers_are_proven(&self, parts: &[Part], verb: Verb) -> bool {
        for (node, part) in self.topology.node_ids().zip(parts) {
            for peer in part.peers() {
                let path = self.best(node, peer);
                if !path.is_some_and(|path| self.is_proven(&path, verb)) {
                    return false;
                }
            }
        }
        true
    }

    fn registration(&self, sizes: &[usize]) -> Option<Experiment> {
        let mut paths = self.sweep_paths(Rail(0)).into_iter();
        let path = paths.find(|path| self.is_proven(path, Verb::Write))?;
        let subjects = sizes
            .iter()
            .filter(|bytes| **bytes >= SMALLEST_REGISTRATION)
            .map(|bytes| subject_without_pair(Metric::Registration, Verb::Write, *bytes))
            .collect();
        Some(Experiment::Series(path, subjects))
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
            Experiment::Streams(_, subject)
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
