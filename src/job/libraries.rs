//! Asks the nodes, as the ssh user, what the libraries that a job would load can do.

use std::collections::BTreeMap;
use std::path::Path;

use super::spec::Job;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::{NodeId, Transport};
use crate::facts::Ucx;
use crate::facts::libraries::Libraries;
use crate::node::protocol::job::{self, FindNccl, Libfabric};
use crate::record::run::Evidence;

#[derive(Default)]
pub struct Found(BTreeMap<NodeId, Libraries>);

impl Found {
    /// Puts these in place of the system's libraries, which a job need not use.
    pub fn record_in(&self, evidence: &mut Evidence) {
        for node in evidence.topology.node_ids() {
            let found = self.0.get(&node).cloned().unwrap_or_default();
            evidence.environment[node].facts.libraries = found;
        }
    }
}

fn could_use_rdma(cluster: &Cluster, nodes: &[NodeId]) -> bool {
    nodes.len() > 1 && cluster.topology.transport() == Transport::Rdma
}

/// The least capable UCX that this mpirun has on any of the nodes, and the devices of each.
pub async fn of_open_mpi(
    cluster: &Cluster,
    nodes: &[NodeId],
    mpirun: &Path,
) -> Result<(Ucx, Found)> {
    let mut found = Found::default();
    if !could_use_rdma(cluster, nodes) {
        return Ok((Ucx::Unknown, found));
    }
    let answers = cluster
        .each(nodes.to_vec(), async |node| {
            let call = job::Ucx(mpirun.into());
            cluster.remote(node)?.ask_job(call).await
        })
        .await?;
    let least = answers.iter().map(|answer| answer.version).min();
    for (&node, answer) in nodes.iter().zip(answers) {
        found.0.entry(node).or_default().ucx = answer.verbs;
    }
    Ok((least.unwrap_or(Ucx::Unknown), found))
}

pub async fn of_intel_mpi(cluster: &Cluster, nodes: &[NodeId]) -> Result<Found> {
    if !could_use_rdma(cluster, nodes) {
        return Ok(Found::default());
    }
    let answers = cluster
        .each(nodes.to_vec(), async |node| {
            cluster.remote(node)?.ask_job(Libfabric).await
        })
        .await?;
    Ok(Found(nodes.iter().copied().zip(answers).collect()))
}

/// Adds the NCCL of the job's program. Between two nodes any version will do.
pub async fn add_nccl(cluster: &Cluster, job: &Job, found: &mut Found) -> Result<()> {
    if !could_use_rdma(cluster, &job.nodes) || job.nodes.len() == 2 {
        return Ok(());
    }
    let answers = cluster
        .each(job.nodes.clone(), async |node| {
            cluster.remote(node)?.ask_job(FindNccl).await
        })
        .await?;
    for (&node, nccl) in job.nodes.iter().zip(answers) {
        found.0.entry(node).or_default().nccl = nccl;
    }
    Ok(())
}
