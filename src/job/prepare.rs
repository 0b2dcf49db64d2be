//! Proves a job's paths, chooses its transport, and works out what each node is to start.

use std::collections::BTreeSet;

use super::choice::Choice;
use super::networks::pairs;
use super::programs::{Basis, Programs};
use super::proof::Proof;
use super::rdma::{self, Library, Needs};
use super::spec::Job;
use super::survey;
use super::tcp::Tcp;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::{NodeId, Outage, Path, PortRef};
use crate::node::protocol::job::{Prepare, Prepared};

/// A job whose paths are proven, and which has only to be started.
pub struct Ready {
    pub nodes: Vec<NodeId>,
    pub choice: Choice,
    /// The nodes that lack the job's folder.
    pub without_folder: Vec<NodeId>,
    /// The ports on the job's own paths. Other jobs may be using the rest.
    pub ports: BTreeSet<PortRef>,
    pub(super) programs: Programs,
}

pub async fn prepare(cluster: &mut Cluster, job: &Job) -> Result<Ready> {
    cluster.require_configured_on(&job.nodes)?;
    let (prepared, library) = tokio::try_join!(ask_nodes(cluster, job), library(cluster, job))?;
    // An MPI job may use NCCL as well.
    let needs = Needs::Transport(vec![library, Library::Nccl]);
    let evidence = survey::survey(cluster, &job.nodes, needs).await?;

    let proof = Proof::of(&evidence, &job.nodes);
    let basis = Basis {
        proof: &proof,
        tcp: Tcp::of(&proof)?,
        rdma: rdma::choose(&proof, library),
        rdma_for_nccl: rdma::choose(&proof, Library::Nccl),
        prepared: &prepared,
    };
    let mut without_folder = Vec::new();
    for (&node, answer) in job.nodes.iter().zip(&prepared) {
        if !answer.has_folder {
            without_folder.push(node);
        }
    }
    let avoided = cluster.avoided();
    Ok(Ready {
        nodes: job.nodes.clone(),
        choice: Choice::new(&proof, library, basis.rdma.as_ref(), &avoided),
        without_folder,
        ports: ports_in_use(&basis, &avoided),
        programs: Programs::of(job, &basis),
    })
}

async fn ask_nodes(cluster: &Cluster, job: &Job) -> Result<Vec<Prepared>> {
    cluster
        .each(job.nodes.clone(), async |node| {
            cluster
                .remote(node)?
                .ask_job(Prepare(job.folder.clone()))
                .await
        })
        .await
}

/// The library whose transport counts as the job's.
async fn library(cluster: &Cluster, job: &Job) -> Result<Library> {
    let Some(mpi) = &job.mpi else {
        return Ok(Library::Nccl);
    };
    let ucx = survey::ucx(cluster, &job.nodes, &mpi.mpirun, &job.environment).await?;
    Ok(Library::Ucx(ucx))
}

/// The ends of the routes between the job's nodes, and of every other path that it was given.
fn ports_in_use(basis: &Basis, avoided: &Outage) -> BTreeSet<PortRef> {
    let routes = basis.proof.topology.paths_round(avoided);
    let mut paths: Vec<Path> = pairs(basis.proof.nodes)
        .filter_map(|(a, b)| routes.between(a, b))
        .collect();
    paths.extend(&basis.tcp.paths);
    if let Some(rdma) = &basis.rdma {
        paths.extend(rdma.paths());
    }
    if let Some(rdma) = &basis.rdma_for_nccl {
        paths.extend(rdma.paths());
    }
    paths.iter().flat_map(|path| [path.from, path.to]).collect()
}
