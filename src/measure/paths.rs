//! Probes every path: first a proof that it carries data, then its latency with nothing else running.

use std::collections::BTreeSet;
use std::time::Instant;

use futures_util::future::{join, join_all};
use tokio::sync::{Mutex, Semaphore};

use super::connection::{Addresses, Connection, Kind, method};
use super::dial::{self, Call};
use super::timing::{Kept, Timer, Tried};
use crate::cluster::Cluster;
use crate::fabric::{CableId, NodeId, Outage, Path, Transport};
use crate::facts::fact::Fact;
use crate::health::cable::{self, Fault, Health, Probe};
use crate::health::observe;
use crate::plan::forwarding;
use crate::plan::probe::spec::{Completion, Method, ProbeFailure, TcpPort, Work};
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
    /// For each node, the proofs that it may still take on.
    slots: Vec<Semaphore>,
    /// A path over one of these cables fails without a wait of its own.
    ruled_out: BTreeSet<CableId>,
    /// A path through one of these nodes is neither probed nor required.
    skipped: BTreeSet<NodeId>,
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
            ruled_out: BTreeSet::new(),
            skipped: BTreeSet::new(),
        }
    }

    /// Spares the paths over each dead cable the wait that a probe across it has had already.
    /// Where probes fail at once, each path is left to give its own reason.
    pub fn rule_out_dead_cables(&mut self, evidence: &Evidence) {
        let cables = evidence.topology.cable_ids();
        for (id, observed) in cables.zip(observe::cables(evidence)) {
            let health = cable::health(&observed);
            // A cable in the wrong port does carry something.
            let carries_nothing = health.is_dead() && health != Health::Dead(Fault::Miscabled);
            if carries_nothing && observed.probe == Fact::Seen(Probe::Unanswered) {
                self.ruled_out.insert(id);
            }
        }
    }

    /// Leaves out the paths between ports that cross these nodes, which do not forward and need not.
    pub fn skip_paths_through(&mut self, nodes: BTreeSet<NodeId>) {
        self.skipped = nodes;
    }

    /// Probes every path between ports and between node addresses, or a sample of them.
    pub async fn paths(&self, sampled: bool, avoided: &Outage) -> (Vec<PathRecord>, Vec<NodePath>) {
        let paths = coverage::paths(&self.cluster.topology, sampled);
        let steps_per_path = if self.options.timed { 2 } else { 1 };
        let progress = Progress::start("Probing paths", paths.len() * steps_per_path);
        // The node addresses are proven beside the first batch, and timing waits for them.
        let quiet = Mutex::new(());
        let node_paths = async {
            let _busy = quiet.lock().await;
            let pairs = coverage::node_paths(&self.cluster.topology, sampled, avoided);
            self.node_paths(pairs, &TcpPort::ALL).await
        };
        let port_paths = self.port_paths(&paths, avoided, &quiet, &progress);
        let (node_paths, port_paths) = join(node_paths, port_paths).await;
        (port_paths, node_paths)
    }

    async fn port_paths(
        &self,
        paths: &[(Path, Transport)],
        avoided: &Outage,
        quiet: &Mutex<()>,
        progress: &Progress,
    ) -> Vec<PathRecord> {
        let mut records = Vec::new();
        for batch in self.batches(paths) {
            let mut proofs = Vec::new();
            for &at in &batch {
                let (path, transport) = &paths[at];
                proofs.push(progress.step(self.try_path(path, *transport, avoided)));
            }
            let mut tried = join_all(proofs).await;
            let _quiet = quiet.lock().await;
            // Connections stay open to the end, so that closing one cannot disturb the timing of the next.
            let proven = tried.iter_mut().filter(|tried| tried.kept.is_some());
            self.timer(paths.len())
                .time(proven.collect(), progress)
                .await;
            for (at, tried) in batch.into_iter().zip(tried) {
                records.push((at, tried.record));
            }
        }
        records.sort_by_key(|(at, _)| *at);
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// Positions in `paths`, in groups whose connections can all be open at once. The paths between two nodes follow each
    /// other, so that their cores are warmed up only once.
    fn batches(&self, paths: &[(Path, Transport)]) -> Vec<Vec<usize>> {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|at| {
            let (path, transport) = &paths[*at];
            (*transport, path.rail, path.end_nodes())
        });
        let ends: Vec<Vec<NodeId>> = order
            .iter()
            .map(|at| paths[*at].0.end_nodes().into())
            .collect();
        let per_node = if self.options.timed {
            KEPT_PER_NODE
        } else {
            usize::MAX
        };
        let mut batches = schedule::rounds(&ends, self.cluster.topology.nodes.len(), per_node);
        for at in batches.iter_mut().flatten() {
            *at = order[*at];
        }
        batches
    }

    async fn try_path(&self, path: &Path, transport: Transport, avoided: &Outage) -> Tried<'a> {
        let topology = &self.cluster.topology;
        let mut tried = Tried::without_connection(PathRecord::unchecked(topology, path, transport));
        let touched = topology.paths.nodes(path);
        if touched.into_iter().any(|node| avoided.is_away(node)) {
            return tried;
        }
        if let Some(outcome) = self.over_dead_cable(&tried.record.cables) {
            tried.record.outcome = outcome;
            return tried;
        }
        let crossed = forwarding::crossed(&topology.paths, path);
        if crossed.iter().any(|node| self.skipped.contains(node)) {
            tried.record.required = false;
            tried.record.outcome = Outcome::not_checked("a firewall on the way blocks forwarding");
            return tried;
        }
        match self.prove(path, self.kind(transport)).await {
            Ok(connection) if self.options.timed => {
                let since = Instant::now();
                tried.kept = Some(Kept { connection, since });
            }
            Ok(connection) => drop(connection),
            Err(outcome) => {
                tried.record.outcome = outcome;
                return tried;
            }
        }
        tried.record.outcome = Outcome::PASS;
        if transport == Transport::Rdma && coverage::tests_a_cable(topology, path) {
            tried.record.rdma_cm = Some(self.rdma_cm(path).await);
        }
        tried
    }

    fn over_dead_cable(&self, cables: &[CableId]) -> Option<Outcome> {
        let topology = &self.cluster.topology;
        let dead = cables.iter().find(|cable| self.ruled_out.contains(cable))?;
        let place = topology.label(topology.fabric.cables()[*dead].from);
        Some(Outcome::fail(format!(
            "the cable at {place} carries nothing"
        )))
    }

    async fn rdma_cm(&self, path: &Path) -> Outcome {
        let kind = Kind::new(Method::RdmaCm);
        let mut outcome = self.outcome(path, kind).await;
        // Its messages are datagrams, which the kernel sends again only after a probe has timed out.
        if !outcome.passed() {
            outcome = self.outcome(path, kind).await;
        }
        if outcome.failure == Some(ProbeFailure::NoRdmaCm) {
            outcome.status = Status::NotChecked;
        }
        outcome
    }

    /// Proves TCP between these pairs of node addresses, and has each node of a pair dial these ports on the other.
    /// A record that fails has the direction that failed.
    pub async fn node_paths(
        &self,
        pairs: Vec<(Path, Vec<CableId>)>,
        ports: &[TcpPort],
    ) -> Vec<NodePath> {
        let proofs = pairs
            .into_iter()
            .map(|(path, cables)| self.node_path(path, cables));
        let mut records = join_all(proofs).await;
        // A proof has checked the routes at both ends, so no call strays from the fabric.
        let mut proven: Vec<&mut NodePath> = records
            .iter_mut()
            .filter(|record| record.outcome.passed())
            .collect();
        let mut calls = Vec::new();
        for record in &proven {
            calls.push(self.call(record.from, record.to));
            calls.push(self.call(record.to, record.from));
        }
        let reached = dial::all(self.cluster, &calls, ports).await;
        for (record, both_ways) in proven.iter_mut().zip(reached.chunks(2)) {
            if let Err(outcome) = &both_ways[0] {
                record.outcome = outcome.clone();
            } else if let Err(outcome) = &both_ways[1] {
                record.outcome = outcome.clone();
                std::mem::swap(&mut record.from, &mut record.to);
                record.cables.reverse();
            }
        }
        records
    }

    fn call(&self, from: NodeId, to: NodeId) -> Call {
        let nodes = &self.cluster.topology.nodes;
        Call {
            from,
            to,
            address: nodes[to].address,
            source: Some(nodes[from].address),
        }
    }

    /// Proves TCP between two node addresses, whose routes use `cables`.
    pub async fn node_path(&self, path: Path, cables: Vec<CableId>) -> NodePath {
        let kind = Kind::between_node_addresses(self.cluster);
        let outcome = match self.over_dead_cable(&cables) {
            Some(outcome) => outcome,
            None => self.outcome(&path, kind).await,
        };
        NodePath {
            from: path.from.node,
            to: path.to.node,
            cables,
            outcome,
        }
    }

    /// Proves these paths, and does not time them.
    pub async fn prove_all(&self, paths: &[(Path, Transport)]) -> Vec<PathRecord> {
        let proofs = paths
            .iter()
            .map(|(path, transport)| self.prove_one(path, *transport));
        join_all(proofs).await
    }

    /// Proves RDMA between the short-way addresses of each path's ends.
    pub async fn prove_short_ways(&self, paths: &[Path]) -> Vec<PathRecord> {
        let kind = Kind {
            addresses: Addresses::ShortWay,
            ..self.kind(Transport::Rdma)
        };
        let proofs = paths.iter().map(async |path| PathRecord {
            outcome: self.outcome(path, kind).await,
            ..PathRecord::unchecked(&self.cluster.topology, path, Transport::Rdma)
        });
        join_all(proofs).await
    }

    pub async fn prove_one(&self, path: &Path, transport: Transport) -> PathRecord {
        PathRecord {
            outcome: self.outcome(path, self.kind(transport)).await,
            ..PathRecord::unchecked(&self.cluster.topology, path, transport)
        }
    }

    fn kind(&self, transport: Transport) -> Kind {
        let topology = &self.cluster.topology;
        Kind::new(method(topology, transport, self.options.completion))
    }

    async fn outcome(&self, path: &Path, kind: Kind) -> Outcome {
        match self.prove(path, kind).await {
            Ok(_connection) => Outcome::PASS,
            Err(outcome) => outcome,
        }
    }

    /// Returns the connection that passed, or an outcome that is no pass.
    async fn prove(&self, path: &Path, kind: Kind) -> Result<Connection<'a>, Outcome> {
        // Slots are taken in the order of the nodes, so that no two proofs wait for each other.
        let [first, second] = path.end_nodes();
        for node in [first, second] {
            if !self.cluster.is_whole(node) {
                let name = self.cluster.name(node);
                return Err(Outcome::not_checked(format!("{name} could not be used")));
            }
        }
        let _first_slot = self.slots[first].acquire().await;
        let _second_slot = self.slots[second].acquire().await;
        let mut carried = self.carry_data(path, kind).await;
        // A queue that a job keeps full drops large frames too, but seldom for so long twice.
        if carried
            .as_ref()
            .is_err_and(|cause| cause.probe_failure() == Some(ProbeFailure::LargeFramesLost))
        {
            carried = self.carry_data(path, kind).await;
        }
        carried.map_err(|cause| Outcome {
            failure: cause.probe_failure(),
            ..Outcome::fail(cause.to_string())
        })
    }

    async fn carry_data(&self, path: &Path, kind: Kind) -> Answer<Connection<'a>> {
        let connection = Connection::open(self.cluster, path, kind).await?;
        // For rdma_cm, the connection is the proof.
        if kind.method != Method::RdmaCm {
            connection.perform(Work::Prove).await?;
        }
        Ok(connection)
    }

    /// Times the paths at these positions once more, each on a new connection.
    pub async fn time_again(&self, evidence: &mut Evidence, positions: &[usize]) {
        let progress = Progress::start("Timing slower paths again", positions.len());
        let mut tried: Vec<Tried<'_>> = positions
            .iter()
            .map(|at| Tried::without_connection(evidence.paths[*at].clone()))
            .collect();
        let timer = self.timer(positions.len());
        timer.time(tried.iter_mut().collect(), &progress).await;
        for (at, tried) in positions.iter().zip(tried) {
            evidence.paths[*at] = tried.record;
        }
    }

    fn timer(&self, path_count: usize) -> Timer<'a> {
        Timer {
            cluster: self.cluster,
            completion: self.options.completion,
            samples: self.options.samples,
            path_count,
        }
    }
}
