//! Runs the trial job of `validate --mpi`, which starts as any job of `run --mpi` does.

use std::collections::BTreeMap;
use std::time::Duration;

use super::diagnose;
use super::diagnose::mpi::Trial;
use crate::cluster::Cluster;
use crate::error::{Context, Error, Result};
use crate::fabric::{NodeId, Transport};
use crate::facts::Ucx;
use crate::facts::fact::Fact;
use crate::job::meter::Meter;
use crate::job::proof::Proof;
use crate::job::rdma::{self, Library};
use crate::job::spec::{Job, Mpi};
use crate::job::{launch, prepare};
use crate::node::protocol::job::{AGENT_VARIABLE, Ending, Work};
use crate::progress::Progress;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, Run};

const JOB_TIMEOUT: Duration = Duration::from_secs(240);

pub async fn check(cluster: &Cluster, run: &Run, mpirun: &str) -> Vec<Finding> {
    match run_trial(&run.evidence, mpirun).await {
        Ok(trial) => diagnose::mpi::diagnose(&cluster.topology, &trial),
        Err(error) => vec![Finding::error(
            Code::MpiFailed,
            format!(
                "No job could be started: {}",
                error.message.replace('\n', " ")
            ),
            "Repair the fabric first.",
        )],
    }
}

async fn run_trial(evidence: &Evidence, mpirun: &str) -> Result<Trial> {
    let job = trial_job(evidence, mpirun)?;
    // Validation's own agents are root's, and root's limits and PATH are not those of a job.
    let named = Some(job.nodes.clone());
    let (mut cluster, _) = Cluster::for_job(evidence.topology.clone(), named).await;
    cluster.require_configured_on(&job.nodes)?;
    prepare::assign(&cluster, &job).await?;
    let ready = prepare::prepare(&mut cluster, &job).await?;

    let progress = Progress::start("Running an MPI job", 2);
    let idle_meter = Meter::start(&cluster, &job.nodes, ready.ports.clone()).await;
    let build = progress
        .step(prepare::mpi_build(&cluster, job.nodes[0], mpirun.as_ref()))
        .await;
    let idle = idle_meter.sent().await;

    let mut remotes = BTreeMap::new();
    for &node in &job.nodes {
        remotes.insert(node, cluster.remote(node).context(cluster.name(node))?);
    }
    let launched = launch::launch(&remotes, &ready, || {}, end_when_overdue());
    let outcome = progress.step(launched).await;
    let output = launch::tails(remotes.into_values()).await.concat();

    let proof = Proof::of_validation(evidence, &job.nodes);
    Ok(Trial {
        build: Fact::from(build),
        fabric_has_rdma: rdma::choose(&proof, Library::Ucx(Ucx::Unknown))
            .is_some_and(|rdma| rdma.joins_all(&proof)),
        lacks_ucx: ready.choice.library == Library::Ucx(Ucx::Missing),
        rdma_pairs: ready
            .choice
            .pairs_over(Transport::Rdma)
            .map(|pair| pair.nodes)
            .collect(),
        why_tcp: ready.choice.why_tcp,
        why_some_tcp: ready.choice.why_some_tcp,
        idle,
        sent: outcome.sent(),
        ending: outcome.ending,
        output,
        nodes: job.nodes,
    })
}

/// One rank on each node that is not away. The rank is that node's agent, run as `hopring mpi-job`.
fn trial_job(evidence: &Evidence, mpirun: &str) -> Result<Job> {
    let nodes: Vec<NodeId> = evidence
        .topology
        .node_ids()
        .filter(|node| evidence.environment[*node].away.is_none())
        .collect();
    if nodes.is_empty() {
        return Err(Error::could_not_run("no node is left."));
    }
    let rank = format!("exec ${AGENT_VARIABLE} mpi-job");
    Ok(Job {
        nodes,
        work: Work {
            command: vec!["/bin/sh".into(), "-c".into(), rank.into()],
            ..Work::default()
        },
        mpi: Some(Mpi {
            mpirun: mpirun.into(),
            slots: 1,
        }),
        ..Job::default()
    })
}

async fn end_when_overdue() -> Ending {
    tokio::time::sleep(JOB_TIMEOUT).await;
    Ending::Interrupted(libc::SIGTERM)
}
