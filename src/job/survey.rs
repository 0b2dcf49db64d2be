//! Probes the paths that a job would take, and no others.

use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::time::timeout;

use super::cut;
use super::libraries::Found;
use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{self, Needs};
use super::tcp::Tcp;
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric::{CableId, NodeId, Outage, Path, Transport};
use crate::facts::Detail;
use crate::health::{observe, outage};
use crate::measure::connection::Addresses;
use crate::measure::examine::{Purpose, examine};
use crate::measure::paths::{Options, Prober};
use crate::measure::streams;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::TcpPort;
use crate::progress::Progress;
use crate::record::run::{Evidence, NodeRecord, PathRecord, PortRecord};
use crate::ssh::remote::Answer;

/// How long to dial a node outside the job, which is asked only to help to find a dead cable.
const BYSTANDER_TIMEOUT: Duration = Duration::from_secs(15);

/// Probes what the job `needs`. It is an error if the nodes do not reach each other at all.
pub async fn survey(
    cluster: &mut Cluster,
    nodes: &[NodeId],
    needs: Needs,
    libraries: &Found,
) -> Result<Evidence> {
    let evidence = probe(cluster, nodes, &needs, libraries).await?;
    let proof = Proof::of(&evidence, nodes);
    let Some(pair) = proof.unjoined() else {
        return Ok(evidence);
    };
    // A job can do without the node addresses if TCP joins the ports.
    if needs != Needs::NodeAddresses && Tcp::of(&proof).is_ok() {
        return Ok(evidence);
    }
    let avoided = cluster.avoided();
    let outage = find_outage(cluster).await;
    Err(Error {
        exit: Exit::Fault,
        message: cut::explain(&proof, pair, &outage, &avoided),
    })
}

/// Tries the best way for each thing that is needed, and the next best for as long as one fails.
async fn probe(
    cluster: &Cluster,
    nodes: &[NodeId],
    needs: &Needs,
    libraries: &Found,
) -> Result<Evidence> {
    let _progress = Progress::start("Probing the job's paths", 1);
    let mut evidence = Evidence::blank(&cluster.topology);
    let records = cluster
        .each(nodes.to_vec(), async |node| read_node(cluster, node).await)
        .await?;
    for (node, record) in nodes.iter().zip(records) {
        evidence.environment[*node] = record;
    }
    libraries.record_in(&mut evidence);

    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let best = next_paths(&evidence, nodes, needs);
    let node_paths = prober.node_paths(node_paths(cluster, nodes), &[TcpPort::Ephemeral]);
    (evidence.node_paths, (evidence.paths, evidence.short_ways)) =
        join(node_paths, best.prove(&prober)).await;
    loop {
        let next_best = next_paths(&evidence, nodes, needs);
        if !next_best.is_empty() {
            let (paths, short_ways) = next_best.prove(&prober).await;
            evidence.paths.extend(paths);
            evidence.short_ways.extend(short_ways);
            continue;
        }
        let relayed = untried_relays(&evidence, nodes, needs);
        if relayed.is_empty() {
            return Ok(evidence);
        }
        streams::compare_relays(cluster, &mut evidence, &relayed).await;
    }
}

/// The relayed paths that the job would take, unless they have been held against TCP or need not be.
fn untried_relays(evidence: &Evidence, nodes: &[NodeId], needs: &Needs) -> Vec<Path> {
    let mut relayed = Vec::new();
    let Needs::Transport(libraries) = needs else {
        return relayed;
    };
    if !evidence.topology.has_relays() || !evidence.streams.is_empty() {
        return relayed;
    }
    let proof = Proof::of(evidence, nodes);
    for rdma in libraries
        .iter()
        .filter_map(|library| rdma::choose(&proof, *library))
    {
        relayed.extend(rdma.paths().filter(|path| path.hops > 1));
    }
    relayed
}

/// Paths that are still to be probed.
#[derive(Default)]
struct Untried {
    paths: Vec<(Path, Transport)>,
    short_ways: Vec<Path>,
}

impl Untried {
    fn add(&mut self, proof: &Proof, addresses: Addresses, transport: Transport, path: Path) {
        if proof.is_tried(addresses, transport, &path) {
            return;
        }
        if addresses == Addresses::ShortWay {
            self.short_ways.push(path);
        } else {
            self.paths.push((path, transport));
        }
    }

    fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.short_ways.is_empty()
    }

    async fn prove(&self, prober: &Prober<'_>) -> (Vec<PathRecord>, Vec<PathRecord>) {
        join(
            prober.prove_all(&self.paths),
            prober.prove_short_ways(&self.short_ways),
        )
        .await
    }
}

async fn read_node(cluster: &Cluster, node: NodeId) -> Answer<NodeRecord> {
    let mut ports = Vec::new();
    for (at, facts) in cluster.read_ports(node, Detail::Link).await? {
        ports.push(PortRecord::new(at, facts));
    }
    Ok(NodeRecord {
        name: cluster.name(node).into(),
        facts: cluster.facts(node)?.clone(),
        ports,
        ..NodeRecord::default()
    })
}

fn node_paths(cluster: &Cluster, nodes: &[NodeId]) -> Vec<(Path, Vec<CableId>)> {
    let topology = &cluster.topology;
    let detours = topology.paths_round(&cluster.avoided());
    pairs(nodes)
        .filter_map(|(from, to)| coverage::route(topology, &detours, from, to))
        .collect()
}

/// The untried paths of the best choices that have not failed yet. None, if the nodes cannot be joined at all.
fn next_paths(evidence: &Evidence, nodes: &[NodeId], needs: &Needs) -> Untried {
    let mut untried = Untried::default();
    let (Needs::Transport(libraries) | Needs::Rdma(libraries)) = needs else {
        return untried;
    };
    let hoped = Proof::of(evidence, nodes).hoping();
    let Ok(tcp) = Tcp::of(&hoped) else {
        return untried;
    };
    for path in tcp.paths {
        untried.add(&hoped, Addresses::Ports, Transport::Tcp, path);
    }
    for rdma in libraries
        .iter()
        .filter_map(|library| rdma::choose(&hoped, *library))
    {
        for path in rdma.paths() {
            untried.add(&hoped, rdma.addresses, Transport::Rdma, *path);
        }
    }
    untried
        .paths
        .sort_by_key(|(path, transport)| (path.from, path.to, *transport));
    untried.paths.dedup();
    untried
}

/// Examines the whole fabric, and returns the cables that do not work and the nodes that show no life.
async fn find_outage(cluster: &mut Cluster) -> Outage {
    let progress = Progress::start("Looking for the fault", 1);
    connect_bystanders(cluster).await;
    let mut evidence = Evidence::blank(&cluster.topology);
    let records = cluster
        .each_whole(async |node| read_node(cluster, node).await)
        .await;
    for (node, record) in records {
        match record {
            Ok(record) => evidence.environment[node] = record,
            Err(cause) => cluster.disconnect(node, cause),
        }
    }
    drop(progress);
    examine(cluster, &mut evidence, Purpose::Routing).await;

    let mut outage = outage::of(&evidence, &Outage::default());
    // Only root can ask by ARP. Without that, a node that is out of reach may well be the fault.
    let cables = observe::health(&evidence);
    for node in cluster.nodes() {
        if !cluster.is_whole(node) && !outage::shows_life(&cluster.topology, &cables, node) {
            outage.nodes.insert(node);
        }
    }
    outage
}

/// Dials the nodes outside the job.
async fn connect_bystanders(cluster: &mut Cluster) {
    let bystanders: Vec<NodeId> = cluster
        .nodes()
        .filter(|node| !cluster.is_connected(*node))
        .collect();
    let dials = bystanders
        .iter()
        .map(|node| timeout(BYSTANDER_TIMEOUT, cluster.dial_without_asking(*node)));
    let dialled = join_all(dials).await;
    for (node, in_time) in bystanders.into_iter().zip(dialled) {
        if let Ok(member) = in_time {
            cluster.admit([(node, member)]);
        }
    }
}
