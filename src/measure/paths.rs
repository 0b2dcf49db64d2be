//! Probes every path: first a proof that it carries data, then its latency with nothing else running.

use std::collections::BTreeSet;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::sync::{Mutex, Semaphore};

use super::connection::{Connection, Kind, method};
use super::latency;
use crate::cluster::Cluster;
use crate::fabric::{Outage, Path, Topology, Transport};
use crate::plan::probe::spec::{Completion, LIFETIME, Method, ProbeFailure, Work};
use crate::plan::probe::{coverage, schedule};
use crate::progress::Progress;
use crate::record::run::{Evidence, NodePath, Outcome, PathRecord, Status};
use crate::ssh::remote::Answer;

/// More at once would gain little, and could make a slow node miss a deadline.
const PROOFS_PER_NODE: usize = 6;
/// A proven connection is kept until it has been timed, as making one takes longer than timing it.
/// Each costs its nodes a thread, so paths are probed in batches with this many ends on a node.
const KEPT_PER_NODE: usize = 48;

/// How to probe.
#[derive(Default)]
pub struct Options {
    /// Measure latency, and do not only prove the paths.
    pub timed: bool,
    /// Measure bandwidth too.
    pub streamed: bool,
    /// Then load the whole fabric.
    pub loaded: bool,
    pub all_paths: bool,
    pub completion: Completion,
    pub samples: Option<usize>,
}

pub struct Prober<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    slots: Vec<Semaphore>,
    /// Cables that have been tried and carry nothing. A path over one fails without a wait of its own.
    dead: BTreeSet<usize>,
    avoided: Outage,
}

/// A path whose proof has been tried, and its connection if it is still to be timed.
struct Tried<'a> {
    path: &'a Path,
    record: PathRecord,
    kept: Option<(Connection<'a>, Instant)>,
}

impl<'a> Prober<'a> {
    pub fn new(cluster: &'a Cluster, options: &'a Options) -> Self {
        Self {
            cluster,
            options,
            slots: cluster
                .nodes()
                .map(|_| Semaphore::new(PROOFS_PER_NODE))
                .collect(),
            dead: BTreeSet::new(),
            avoided: cluster.avoided(),
        }
    }

    /// The cables over which TCP has no answer. Those to a switch are left out, since a failure could be either of two cables'.
    pub async fn unanswered_cables(&self) -> BTreeSet<usize> {
        let Topology { fabric, paths, .. } = &self.cluster.topology;
        let cables = Vec::from_iter(
            (0..fabric.cables().len()).filter(|cable| fabric.cables()[*cable].to.is_some()),
        );
        let tests = Vec::from_iter(
            cables
                .iter()
                .map(|cable| (paths.across(*cable), Transport::Tcp)),
        );
        let tried = cables.into_iter().zip(self.prove_all(&tests).await);
        let unanswered =
            tried.filter(|(_, record)| record.outcome.failure == Some(ProbeFailure::NoAnswer));
        unanswered.map(|(cable, _)| cable).collect()
    }

    /// Takes for dead those at whose end no beacon arrived. That alone is no proof: firmware may keep beacons from a host.
    pub fn rule_out(&mut self, unanswered: &BTreeSet<usize>, evidence: &Evidence) {
        let deaf = evidence
            .ports()
            .filter(|(_, port)| port.heard.seen().is_some_and(Vec::is_empty));
        self.dead = unanswered
            & &deaf
                .map(|(at, _)| evidence.topology.fabric.cable_at(at))
                .collect();
    }

    fn over_dead_cable(&self, cables: &[usize]) -> Option<Outcome> {
        let topology = &self.cluster.topology;
        let cable =
            topology.fabric.cables()[*cables.iter().find(|cable| self.dead.contains(cable))?];
        Some(Outcome::fail(format!(
            "the cable at {} carries nothing",
            topology.label(cable.from)
        )))
    }

    pub async fn paths(&self, sampled: bool, avoided: &Outage) -> (Vec<PathRecord>, Vec<NodePath>) {
        let topology = &self.cluster.topology;
        let paths = coverage::paths(topology, sampled);
        let progress = Progress::start(
            "Probing paths",
            paths.len() * (1 + usize::from(self.options.timed)),
        );
        let fabric = Mutex::new(());
        let node_paths = async {
            let _busy = fabric.lock().await;
            self.node_paths(sampled, avoided).await
        };
        let records = async {
            let ends: Vec<Vec<usize>> = paths
                .iter()
                .map(|(path, _)| vec![path.from.node, path.to.node])
                .collect();
            let share = if self.options.timed {
                KEPT_PER_NODE
            } else {
                usize::MAX
            };
            let mut records = Vec::new();
            for batch in schedule::rounds(&ends, topology.nodes.len(), share) {
                let prove =
                    |job: &usize| progress.step(self.path(&paths[*job].0, paths[*job].1, avoided));
                let mut tried = join_all(batch.iter().map(prove)).await;
                let _quiet = fabric.lock().await;
                // Connections stay open to the end, so that closing one cannot disturb the timing of the next.
                self.time(
                    tried
                        .iter_mut()
                        .filter(|tried| tried.kept.is_some())
                        .collect(),
                    &progress,
                )
                .await;
                records.extend(
                    batch
                        .into_iter()
                        .zip(tried.into_iter().map(|tried| tried.record)),
                );
            }
            records.sort_by_key(|(job, _)| *job);
            records.into_iter().map(|(_, record)| record).collect()
        };
        let (node_paths, records) = tokio::join!(node_paths, records);
        (records, node_paths)
    }

    async fn node_paths(&self, sampled: bool, avoided: &Outage) -> Vec<NodePath> {
        let paths = coverage::node_paths(&self.cluster.topology, sampled, avoided);
        join_all(
            paths
                .into_iter()
                .map(|(path, cables)| self.node_path(path, cables)),
        )
        .await
    }

    /// Only proves these paths.
    pub async fn prove_all(&self, paths: &[(Path, Transport)]) -> Vec<PathRecord> {
        let topology = &self.cluster.topology;
        let prove = async |(path, transport): &(Path, Transport)| {
            let (outcome, _) = self
                .prove(
                    path,
                    Kind::new(method(topology, *transport, self.options.completion)),
                )
                .await;
            PathRecord {
                outcome,
                ..PathRecord::unchecked(topology, path, *transport)
            }
        };
        join_all(paths.iter().map(prove)).await
    }

    async fn path(&self, path: &'a Path, transport: Transport, avoided: &Outage) -> Tried<'a> {
        let topology = &self.cluster.topology;
        if !avoided.is_empty()
            && topology
                .paths
                .nodes(path)
                .into_iter()
                .any(|node| avoided.is_away(node))
        {
            return Tried {
                path,
                record: PathRecord::unchecked(topology, path, transport),
                kept: None,
            };
        }
        let (outcome, connection) = match self.over_dead_cable(&topology.paths.cables(path)) {
            Some(outcome) => (outcome, None),
            None => {
                self.prove(
                    path,
                    Kind::new(method(topology, transport, self.options.completion)),
                )
                .await
            }
        };
        let kept = connection
            .filter(|_| self.options.timed)
            .map(|connection| (connection, Instant::now()));
        let mut rdma_cm = None;
        if outcome.passed()
            && transport == Transport::Rdma
            && coverage::tests_a_cable(topology, path)
        {
            rdma_cm = Some(self.rdma_cm(path).await);
        }
        Tried {
            path,
            record: PathRecord {
                outcome,
                rdma_cm,
                ..PathRecord::unchecked(topology, path, transport)
            },
            kept,
        }
    }

    async fn rdma_cm(&self, path: &Path) -> Outcome {
        let mut outcome = self.prove(path, Kind::new(Method::RdmaCm)).await.0;
        // Its messages are datagrams, which the kernel sends again only after a probe's patience has run out.
        if !outcome.passed() {
            outcome = self.prove(path, Kind::new(Method::RdmaCm)).await.0;
        }
        if outcome.failure == Some(ProbeFailure::NoRdmaCm) {
            Outcome {
                status: Status::NotChecked,
                ..outcome
            }
        } else {
            outcome
        }
    }

    pub async fn node_path(&self, path: Path, cables: Vec<usize>) -> NodePath {
        // A daemon may settle a tie its own way, and a node that was away may have other routes than the rest.
        let any_port = self.cluster.topology.heals_itself || !self.avoided.is_empty();
        let outcome = match self.over_dead_cable(&cables) {
            Some(outcome) => outcome,
            None => {
                self.prove(
                    &path,
                    Kind {
                        node_addresses: true,
                        any_port,
                        ..Kind::new(Method::Tcp)
                    },
                )
                .await
                .0
            }
        };
        NodePath {
            from: path.from.node,
            to: path.to.node,
            cables,
            outcome,
        }
    }

    /// With a pass comes the connection that passed.
    async fn prove(&self, path: &Path, kind: Kind) -> (Outcome, Option<Connection<'a>>) {
        let ends = [
            path.from.node.min(path.to.node),
            path.from.node.max(path.to.node),
        ];
        if let Some(absent) = ends.into_iter().find(|node| !self.cluster.is_whole(*node)) {
            return (
                Outcome::not_checked(format!("{} could not be used", self.cluster.name(absent))),
                None,
            );
        }
        let _slots = (
            self.slots[ends[0]].acquire().await,
            self.slots[ends[1]].acquire().await,
        );
        let proof = async {
            let connection = Connection::open(self.cluster, path, kind).await?;
            if kind.method != Method::RdmaCm {
                connection.perform(Work::Prove).await?;
            }
            Answer::Ok(connection)
        };
        proof.await.map_or_else(
            |cause| {
                (
                    Outcome {
                        failure: cause.probe_failure(),
                        ..Outcome::fail(cause.to_string())
                    },
                    None,
                )
            },
            |connection| (Outcome::PASS, Some(connection)),
        )
    }

    /// Times these paths once more, each on a new connection.
    pub async fn time_again(&self, evidence: &mut Evidence, numbers: &[usize]) {
        let paths: Vec<(usize, Path)> = numbers
            .iter()
            .map(|number| (*number, evidence.paths[*number].path()))
            .collect();
        let mut tried: Vec<Tried<'_>> = paths
            .iter()
            .map(|(number, path)| Tried {
                path,
                record: evidence.paths[*number].clone(),
                kept: None,
            })
            .collect();
        self.time(
            tried.iter_mut().collect(),
            &Progress::start("Timing slower paths again", paths.len()),
        )
        .await;
        paths
            .iter()
            .zip(tried)
            .for_each(|((number, _), tried)| evidence.paths[*number] = tried.record);
    }

    /// A path that has a timing already keeps the one with the fastest trip.
    async fn time(&self, mut proven: Vec<&mut Tried<'_>>, progress: &Progress) {
        let topology = &self.cluster.topology;
        let jobs: Vec<Vec<usize>> = proven
            .iter()
            .map(|tried| topology.paths.nodes(tried.path))
            .collect();
        for round in schedule::timing_rounds(&jobs, topology.nodes.len()) {
            let time = async |job: &usize| {
                let Tried { path, record, kept } = &*proven[*job];
                // With many samples to take, a connection's turn may come after its ends have given up.
                match kept
                    .as_ref()
                    .filter(|(_, since)| since.elapsed() < LIFETIME / 2)
                {
                    Some((connection, _)) => {
                        latency::over(connection, record.transport, self.options.samples).await
                    }
                    None => {
                        latency::of(
                            self.cluster,
                            path,
                            record.transport,
                            self.options.completion,
                            self.options.samples,
                        )
                        .await
                    }
                }
            };
            let latencies = join_all(round.iter().map(|job| progress.step(time(job)))).await;
            for (job, latency) in round.into_iter().zip(latencies) {
                let record = &mut proven[job].record;
                match (latency, record.latency_us.take()) {
                    (Ok(new), old) => {
                        record.latency_us = old.filter(|old| old.min < new.min).or(Some(new))
                    }
                    (Err(cause), _) => {
                        record.outcome =
                            Outcome::fail(format!("it carried data, then failed: {cause}"))
                    }
                }
            }
        }
    }
}
