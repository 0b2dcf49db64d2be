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
use crate::measure::examine::{Purpose, examine};
use crate::measure::paths::{Options, Prober};
use crate::plan::probe::coverage;
use crate::plan::probe::spec::TcpPort;
use crate::progress::Progress;
use crate::record::run::{Evidence, NodeRecord, PortRecord};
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
    (evidence.node_paths, evidence.paths) = join(node_paths, prober.prove_all(&best)).await;
    loop {
        let next_best = next_paths(&evidence, nodes, needs);
        if next_best.is_empty() {
            return Ok(evidence);
        }
        evidence.paths.extend(prober.prove_all(&next_best).await);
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
fn next_paths(evidence: &Evidence, nodes: &[NodeId], needs: &Needs) -> Vec<(Path, Transport)> {
    let Needs::Transport(libraries) = needs else {
        return Vec::new();
    };
    let hoped = Proof::of(evidence, nodes).hoping();
    let Ok(tcp) = Tcp::of(&hoped) else {
        return Vec::new();
    };
    let mut paths = Vec::new();
    for path in tcp.paths {
        paths.push((path, Transport::Tcp));
    }
    for library in libraries.iter() {
        if let Some(rdma) = rdma::choose(&hoped, *library) {
            paths.extend(rdma.paths().map(|path| (*path, Transport::Rdma)));
        }
    }
    paths.retain(|(path, transport)| !hoped.is_tried(*transport, path));
    paths.sort_by_key(|(path, transport)| (path.from, path.to, *transport));
    paths.dedup();
    paths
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
