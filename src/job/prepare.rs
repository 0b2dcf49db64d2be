//! Proves a job's paths, chooses its transport, and works out what each node is to start.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::choice::Choice;
use super::libraries::{self, Found};
use super::meter::{self, Ports};
use super::networks::pairs;
use super::obstacles;
use super::programs::{Basis, Programs};
use super::proof::Proof;
use super::rdma::{Library, Needs};
use super::readiness::Readiness;
use super::rendezvous;
use super::settings::nccl;
use super::spec::Job;
use super::survey;
use super::tcp::Tcp;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Outage, Path, PortRef, Transport};
use crate::node::protocol::job::{Assign, MpiBuild, Prepare, Prepared, Profiling};
use crate::record::finding::Code;
use crate::ssh::remote::Answer;

/// A job whose paths are proven, and which has only to be started.
#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub nodes: Vec<NodeId>,
    pub choice: Choice,
    /// What each of the nodes said of itself.
    pub prepared: Vec<Prepared>,
    /// The ports on the job's own paths. Other jobs may be using the rest.
    pub ports: Ports,
    /// Its TCP uses the ports' own addresses, since the node addresses have failed.
    pub is_on_ports: bool,
    /// Where the first node's keeper can be reached.
    pub conductor: SocketAddrV4,
    /// The node addresses, if the job is to start again when the routes between them move.
    pub watched_addresses: BTreeMap<NodeId, Ipv4Addr>,
    pub(super) programs: Programs,
}

impl Ready {
    pub fn set_profiling(&mut self, profiling: Profiling) {
        for rank in &mut self.programs.ranks {
            rank.program.profiling = profiling;
        }
    }
}

/// What `ompi_info` says of the Open MPI that this mpirun belongs to.
pub async fn mpi_build(cluster: &Cluster, node: NodeId, mpirun: &OsStr) -> Answer<String> {
    cluster.remote(node)?.ask_job(MpiBuild(mpirun.into())).await
}

/// Tells the agents of a controller's logins what the job is. That comes before [`prepare`].
pub async fn assign(cluster: &Cluster, job: &Job) -> Result<()> {
    let assigning = cluster.each(job.nodes.clone(), async |node| {
        let call = Assign(job.work.clone());
        cluster.remote(node)?.ask_job(call).await
    });
    assigning.await.map(drop)
}

pub async fn prepare(cluster: &mut Cluster, job: &Job) -> Result<Ready> {
    cluster.require_configured_on(&job.nodes)?;
    let (prepared, (library, found)) =
        tokio::try_join!(ask_nodes(cluster, job), ask_libraries(cluster, job))?;
    // An MPI job may use NCCL as well.
    let libraries = vec![library, Library::Nccl];
    let needs = match job.transport {
        None => Needs::Transport(libraries),
        Some(Transport::Rdma) => Needs::Rdma(libraries),
        Some(Transport::Tcp) => Needs::Transport(Vec::new()),
    };
    let evidence = survey::survey(cluster, &job.nodes, needs, &found).await?;

    let proof = Proof::of(&evidence, &job.nodes);
    let avoided = cluster.avoided();
    let own = readiness(&proof, job, library);
    let for_nccl = readiness(&proof, job, Library::Nccl);
    let mut choice = Choice::new(&proof, &own, &avoided);
    if job.transport == Some(Transport::Rdma)
        && let Some(why) = &choice.why_tcp
    {
        let message = format!("--transport rdma: this job can have none. {why}");
        return Err(Error::could_not_run(message));
    }
    let tcp = Tcp::of(&proof)?;
    choice
        .warnings
        .extend(nccl_warnings(&proof, job, &tcp, &for_nccl));
    let first = tcp.addresses[0];
    let [rendezvous_port, keepers_port] = rendezvous::ports(cluster, &job.nodes, first).await?;
    let basis = Basis {
        rendezvous_port,
        proof: &proof,
        tcp,
        rdma: own.rdma,
        rdma_for_nccl: for_nccl.rdma,
        prepared: &prepared,
    };
    let mut watched_addresses = BTreeMap::new();
    if job.restart {
        for &node in &job.nodes {
            watched_addresses.insert(node, cluster.topology.nodes[node].address);
        }
    }
    Ok(Ready {
        nodes: job.nodes.clone(),
        choice,
        ports: meter::named(cluster, ports_in_use(&basis, &avoided)),
        is_on_ports: !basis.tcp.ports.is_empty(),
        conductor: SocketAddrV4::new(first, keepers_port),
        watched_addresses,
        programs: Programs::of(job, &basis),
        prepared,
    })
}

fn readiness<'a>(proof: &Proof<'a>, job: &Job, library: Library) -> Readiness<'a> {
    if job.transport == Some(Transport::Tcp) {
        return Readiness::told_to_use_tcp(library);
    }
    // A container's daemon sets its limits.
    let is_in_container =
        job.work.container.is_some() || job.mentions(&["docker", "podman", "nerdctl"]);
    if library == Library::Nccl && is_in_container {
        Readiness::under_other_limits(proof, library)
    } else {
        Readiness::of(proof, library)
    }
}

/// What the job's own library does not already say of NCCL.
fn nccl_warnings(proof: &Proof, job: &Job, tcp: &Tcp, for_nccl: &Readiness) -> Vec<String> {
    let mut shortfalls = Vec::new();
    let may_use_it = proof
        .records()
        .any(|node| node.facts.has_nvidia_gpu || node.facts.libraries.nccl.is_some());
    if job.mpi.is_some() && may_use_it {
        shortfalls.clone_from(&for_nccl.shortfalls);
        shortfalls.retain(|shortfall| shortfall.code != Code::MemlockLow);
    }
    if job.mentions(&["ray", "vllm"]) {
        let variables = nccl::variables(proof, tcp, for_nccl.rdma.as_ref());
        shortfalls.extend(nccl::copied_by_ray(proof, &variables));
    }
    shortfalls.iter().map(ToString::to_string).collect()
}

/// It is an error if the job could not start on one of them.
async fn ask_nodes(cluster: &Cluster, job: &Job) -> Result<Vec<Prepared>> {
    let asking = cluster.each(job.nodes.clone(), async |node| {
        cluster.remote(node)?.ask_job(Prepare).await
    });
    let prepared = asking.await?;
    obstacles::refuse(&cluster.topology, job, &prepared)?;
    Ok(prepared)
}

/// The library whose transport counts as the job's, and what each node has of it.
async fn ask_libraries(cluster: &Cluster, job: &Job) -> Result<(Library, Found)> {
    let mut library = Library::Nccl;
    let mut found = Found::default();
    if let Some(mpi) = &job.mpi {
        let ucx;
        (ucx, found) = libraries::of_open_mpi(cluster, &job.nodes, mpi.mpirun.as_ref()).await?;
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
