//! Probes the paths that a job would take, and no others.

use std::path::Path as FilePath;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::cut;
use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{self, Needs};
use super::tcp::Tcp;
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric::{Outage, Path, Transport};
use crate::facts::{Detail, Ucx};
use crate::measure::paths::{Options, Prober};
use crate::node::protocol::job::{self, Environment};
use crate::progress::Progress;
use crate::record::run::{Evidence, NodeRecord, PortRecord};

/// For a node outside the job, which is asked only to help to find a dead cable.
const BYSTANDER_PATIENCE: Duration = Duration::from_secs(15);

/// The least capable UCX that this mpirun has on any of the nodes.
pub async fn ucx(
    cluster: &Cluster,
    nodes: &[usize],
    mpirun: &FilePath,
    environment: &Environment,
) -> Result<Ucx> {
    if nodes.len() < 2 || cluster.topology.transport() == Transport::Tcp {
        return Ok(Ucx::Unknown);
    }
    let found = cluster
        .each(nodes.to_vec(), async |node| {
            cluster
                .remote(node)?
                .ask_job(job::Ucx(mpirun.into(), environment.clone()))
                .await
        })
        .await?;
    Ok(found.into_iter().min().unwrap_or(Ucx::Unknown))
}

/// Tries the best way for each thing that is needed, and the next best for as long as one fails.
/// It is an error if the nodes do not reach each other at all.
pub async fn survey(cluster: &mut Cluster, nodes: &[usize], needs: Needs) -> Result<Evidence> {
    let progress = Progress::start("Probing the job's paths", 1);
    let mut evidence = read_nodes(cluster, nodes).await?;
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let untried = next_paths(&evidence, nodes, &needs);
    let node_paths = node_paths(cluster, nodes)
        .into_iter()
        .map(|(path, cables)| prober.node_path(path, cables));
    (evidence.node_paths, evidence.paths) =
        tokio::join!(join_all(node_paths), prober.prove_all(&untried));
    while let untried @ [_, ..] = &next_paths(&evidence, nodes, &needs)[..] {
        evidence.paths.extend(prober.prove_all(untried).await);
    }
    drop(progress);
    let proof = Proof::of(&evidence, nodes);
    match proof.unjoined() {
        Some(pair) if needs == Needs::NodeAddresses || Tcp::of(&proof).is_err() => {
            let avoided = cluster.avoided();
            Err(Error {
                exit: Exit::Fault,
                message: cut::explain(&proof, pair, &find_dead(cluster).await, &avoided),
            })
        }
        _ => Ok(evidence),
    }
}

async fn read_nodes(cluster: &Cluster, nodes: &[usize]) -> Result<Evidence> {
    let mut evidence = Evidence::blank(&cluster.topology);
    let read = async |node| {
        let ports = cluster
            .read_ports(node, Detail::Link)
            .await?
            .into_iter()
            .map(|(at, facts)| PortRecord::new(at, facts));
        let facts = cluster.facts(node)?.clone();
        Ok(NodeRecord {
            name: cluster.name(node).into(),
            facts,
            ports: ports.collect(),
            ..NodeRecord::default()
        })
    };
    for (node, record) in nodes.iter().zip(cluster.each(nodes.to_vec(), read).await?) {
        evidence.environment[*node] = record;
    }
    Ok(evidence)
}

/// One for each pair, and one back to the first node, so that every node's firewall is tried.
fn node_paths(cluster: &Cluster, nodes: &[usize]) -> Vec<(Path, Vec<usize>)> {
    let routes = cluster.topology.paths_round(&cluster.avoided());
    let ends = pairs(nodes).chain(nodes.get(1).map(|second| (*second, nodes[0])));
    ends.filter_map(|(from, to)| routes.between(from, to))
        .map(|path| (path, routes.cables(&path)))
        .collect()
}

/// The untried paths of the best choices that have not failed yet. None, if the nodes cannot be joined at all.
fn next_paths(evidence: &Evidence, nodes: &[usize], needs: &Needs) -> Vec<(Path, Transport)> {
    let Needs::Transport(libraries) = needs else {
        return Vec::new();
    };
    let hoped = Proof::of(evidence, nodes).hoping();
    let Ok(tcp) = Tcp::of(&hoped) else {
        return Vec::new();
    };
    let mut paths = Vec::from_iter(tcp.paths.into_iter().map(|path| (path, Transport::Tcp)));
    for rdma in libraries
        .iter()
        .filter_map(|library| rdma::choose(&hoped, *library))
    {
        paths.extend(rdma.paths().map(|path| (*path, Transport::Rdma)));
    }
    paths.retain(|(path, transport)| !hoped.is_tried(*transport, path));
    paths.sort_by_key(|(path, transport)| (path.from, path.to, *transport));
    paths.dedup();
    paths
}

/// The cables of rail 0 that carry nothing, and the nodes that cannot be asked.
async fn find_dead(cluster: &mut Cluster) -> Outage {
    let _progress = Progress::start("Looking for the fault", 1);
    let bystanders = Vec::from_iter(cluster.nodes().filter(|node| !cluster.is_connected(*node)));
    let members = join_all(
        bystanders
            .iter()
            .map(|node| timeout(BYSTANDER_PATIENCE, cluster.dial_without_asking(*node))),
    )
    .await;
    for (node, member) in bystanders.into_iter().zip(members) {
        if let Ok(member) = member {
            cluster.admit([(node, member)]);
        }
    }
    let topology = &cluster.topology;
    let cables = 0..topology.fabric.first_rail().len();
    let tests = Vec::from_iter(
        cables
            .clone()
            .map(|cable| (topology.paths.across(cable), Transport::Tcp)),
    );
    let records = Prober::new(cluster, &Options::default())
        .prove_all(&tests)
        .await;
    let passes = |cable: &usize| {
        records
            .iter()
            .any(|record| record.outcome.passed() && record.cables.contains(cable))
    };
    let is_tried = |cable: &usize| {
        [records[*cable].from, records[*cable].to]
            .iter()
            .all(|end| cluster.is_whole(end.node))
    };
    Outage {
        cables: cables
            .filter(|cable| is_tried(cable) && !passes(cable))
            .collect(),
        nodes: cluster
            .nodes()
            .filter(|node| !cluster.is_whole(*node))
            .collect(),
        ..Outage::default()
    }
}
