//! Runs the trial MPI job from the first node, as the ssh user and with the exported launcher.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::diagnose;
use crate::cluster::Cluster;
use crate::export::{self, Kind};
use crate::facts::Ucx;
use crate::job::proof::Proof;
use crate::job::rdma::{self, Library};
use crate::progress::Progress;
use crate::record::finding::{Code, Finding};
use crate::record::mpi_trial::Trial;
use crate::record::run::Run;
use crate::ssh::dialogue::Asking;
use crate::ssh::{agents, client, login};

const JOB_DEADLINE: Duration = Duration::from_secs(240);
/// mpirun can outlive SIGTERM.
const KILL_AFTER: Duration = Duration::from_secs(10);
const OUTPUT_BYTES: usize = 1 << 20;

pub async fn check(cluster: &Cluster, run: &Run, mpirun: &str) -> Vec<Finding> {
    match trial(cluster, run, mpirun).await {
        Ok(trial) => diagnose::mpi::diagnose(&cluster.topology, &trial),
        Err(cause) => {
            vec![Finding::error(
                Code::MpiFailed,
                format!("No job could be started: {cause}"),
                "Repair the fabric first.",
            )]
        }
    }
}

async fn trial(cluster: &Cluster, run: &Run, mpirun: &str) -> Result<Trial, String> {
    let nodes = Vec::from_iter(
        cluster
            .nodes()
            .filter(|node| run.evidence.environment[*node].away.is_none()),
    );
    let first = &cluster.topology.nodes[*nodes.first().ok_or("no node is left.")?].host;
    let proof = Proof::of(&run.evidence, &nodes);
    let launcher =
        export::settings(Kind::Openmpi, &proof, Ucx::Unknown).map_err(|error| error.message)?;
    let quote = |text: &str| {
        shlex::try_quote(text)
            .map(String::from)
            .map_err(|error| error.to_string())
    };
    let (mpirun, progress) = (quote(mpirun)?, Progress::start("Running an MPI job", 2));
    let since = async |before: &[Option<u64>]| {
        let now = cluster.rdma_packets().await;
        (
            now.iter()
                .zip(before)
                .map(|(now, before)| (*now)?.checked_sub((*before)?))
                .collect(),
            now,
        )
    };

    let start = cluster.rdma_packets().await;
    let ask = format!(
        "PATH=$(dirname \"$(command -v {mpirun})\"):$PATH ompi_info --parsable -c --param pml all --level 9"
    );
    let (_, info) = progress.step(shell(cluster, first, &ask)).await?;
    let (idle_packets, before) = since(&start).await;

    let rank = quote(&format!(
        "[ -x {0} ] && exec {0} mpi-job; exec {1} mpi-job",
        agents::path(),
        login::INSTALLED
    ))?;
    let (deadline, grace) = (JOB_DEADLINE.as_secs(), KILL_AFTER.as_secs());
    let job = format!(
        "MPIRUN={mpirun} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 timeout -v -k {grace} {deadline} sh -c {} sh -- sh -c {rank}",
        quote(&launcher)?
    );
    let (succeeded, output) = progress.step(shell(cluster, first, &job)).await?;
    Ok(Trial {
        info,
        over_rdma: rdma::choose(&proof, Library::Ucx(Ucx::Unknown)).is_some(),
        succeeded,
        output,
        idle_packets,
        job_packets: since(&before).await.0,
    })
}

/// Whether `command` succeeded on `host`, and what it printed. It goes by stdin, so that
/// the user's login shell never sees it.
async fn shell(cluster: &Cluster, host: &str, command: &str) -> Result<(bool, String), String> {
    let script = format!(
        "{{ {command} </dev/null 2>&1; printf '\\nstatus %s\\n' $?; }} | tail -c {OUTPUT_BYTES}\n"
    );
    let run = async {
        let (mut child, mut questions) = client::start(
            &cluster.topology.ssh,
            host,
            &[],
            &["exec sh".into()],
            Asking::Allowed,
        )?;
        child
            .stdin
            .take()
            .expect("piped")
            .write_all(script.as_bytes())
            .await?;
        questions
            .during(child.wait_with_output())
            .await
            .map_err(std::io::Error::other)?
    };
    let ended = tokio::time::timeout(JOB_DEADLINE + 4 * KILL_AFTER, run)
        .await
        .map_err(|_| "mpirun did not end in time.")?;
    let output = ended.map_err(|error| format!("ssh: {error}."))?;
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    Ok((text.ends_with("\nstatus 0\n"), text))
}
