//! Times the command of `--run`: on this machine and through `sh`, as the user would type it.

use std::process::Stdio;
use std::time::Instant;

use crate::cluster::Cluster;
use crate::job::meter::Meter;
use crate::job::traffic;
use crate::record::job::JobRun;
use crate::record::run::Evidence;

pub async fn time(cluster: &Cluster, evidence: &Evidence, command: &str) -> Result<JobRun, String> {
    let meter = Meter::start_everywhere(cluster).await;
    let start = Instant::now();
    let mut shell = tokio::process::Command::new("sh");
    shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .kill_on_drop(true);
    let status = shell
        .status()
        .await
        .map_err(|error| format!("The job could not be started: {error}."))?;
    let seconds = start.elapsed().as_secs_f64();
    if !status.success() {
        return Err(format!(
            "The command failed ({status}). --run starts it on this machine, with none of the fabric's settings; give it after -- to have it started on the nodes."
        ));
    }
    let mut rdma_packets = None;
    if evidence.ports().any(|(_, port)| port.facts.rdma.is_some()) {
        rdma_packets = traffic::rdma_packets(&meter.sent().await);
    }
    Ok(JobRun {
        seconds,
        rdma_packets,
        ..JobRun::default()
    })
}
