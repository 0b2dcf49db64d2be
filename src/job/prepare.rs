//! Proves a job's paths, chooses its transport, and works out what each node is to start.

use std::collections::BTreeSet;

use super::choice::Choice;
use super::libraries::{self, Found};
use super::nccl::ray;
use super::networks::pairs;
use super::programs::{Basis, Programs};
use super::proof::Proof;
use super::rdma::{Library, Needs};
use super::readiness::Readiness;
use super::settings::nccl;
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
    let (prepared, (library, found)) =
        tokio::try_join!(ask_nodes(cluster, job), ask_libraries(cluster, job))?;
    // An MPI job may use NCCL as well.
    let needs = Needs::Transport(vec![library, Library::Nccl]);
    let evidence = survey::survey(cluster, &job.nodes, needs, &found).await?;

    let proof = Proof::of(&evidence, &job.nodes);
    let avoided = cluster.avoided();
    let own = Readiness::of(&proof, library);
    let mut choice = Choice::new(&proof, &own, &avoided);
    let basis = Basis {
        proof: &proof,
        tcp: Tcp::of(&proof)?,
        rdma: own.rdma,
        rdma_for_nccl: Readiness::of(&proof, Library::Nccl).rdma,
        prepared: &prepared,
    };
    if ray::is_named_in(&job.command) {
        let variables = nccl::variables(&proof, &basis.tcp, basis.rdma_for_nccl.as_ref());
        choice
            .warnings
            .extend(nccl::note_for_ray(&proof, &variables));
    }
    let mut without_folder = Vec::new();
    for (&node, answer) in job.nodes.iter().zip(&prepared) {
        if !answer.has_folder {
            without_folder.push(node);
        }
    }
    Ok(Ready {
        nodes: job.nodes.clone(),
        choice,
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

/// The library whose transport counts as the job's, and what each node has of it.
async fn ask_libraries(cluster: &Cluster, job: &Job) -> Result<(Library, Found)> {
    let mut library = Library::Nccl;
    let mut found = Found::default();
    if let Some(mpi) = &job.mpi {
        let ucx;
        (ucx, found) =
            libraries::of_open_mpi(cluster, &job.nodes, &mpi.mpirun, &job.environment).await?;
        library = Library::Ucx(ucx);
    }
    libraries::add_nccl(cluster, job, &mut found).await?;
    Ok((library, found))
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
