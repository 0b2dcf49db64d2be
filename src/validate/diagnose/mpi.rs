//! What the trial MPI job showed, and the known reasons for a slow or a failed one.

use crate::fabric::{NodeId, Topology};
use crate::facts::fact::Fact;
use crate::job::traffic::{self, JobTransport, Sent, SetUp};
use crate::node::mpi_job::{BLOCK_BYTES, DONE, REPEATS};
use crate::node::protocol::job::Ending;
use crate::record::finding::{Code, Finding, NOTHING_TO_DO};

const LARGEST_PACKET: usize = 4096;
/// How many lines of a failed job's output its finding quotes.
const OUTPUT_LINES: usize = 6;

/// What was observed of the trial job.
pub struct Trial {
    /// The nodes that ran it, with one rank each. mpirun ran on the first.
    pub nodes: Vec<NodeId>,
    /// The output of `ompi_info --parsable` on the first node.
    pub build: Fact<String>,
    /// The paths that validation proved would give RDMA to an Open MPI with any UCX.
    pub fabric_has_rdma: bool,
    /// The Open MPI of some node was found to have no UCX layer.
    pub lacks_ucx: bool,
    /// Why the job was set up for TCP; `None` if it was set up for RDMA.
    pub why_tcp: Option<String>,
    /// The same for the pairs that are not among `rdma_pairs`.
    pub why_some_tcp: Option<String>,
    pub rdma_pairs: Vec<[NodeId; 2]>,
    pub ending: Ending,
    pub output: String,
    /// What each of `nodes` sent just before the job.
    pub idle: Vec<Option<Sent>>,
    /// What each of `nodes` sent during the job.
    pub sent: Vec<Option<Sent>>,
}

pub fn diagnose(topology: &Topology, trial: &Trial) -> Vec<Finding> {
    let mut findings = match &trial.build {
        Fact::Seen(build) => of_build(build),
        Fact::Failed(why) => vec![Finding::info(
            Code::MpiBuildUnread,
            format!("How this Open MPI was built is not known: {why}."),
            "Put its ompi_info beside mpirun, or on the ssh user's PATH.",
        )],
        Fact::NotAsked => Vec::new(),
    };
    findings.push(of_job(topology, trial));
    let first = &topology.nodes[trial.nodes[0]].name;
    findings
        .into_iter()
        .map(|finding| finding.on(first))
        .collect()
}

/// The rest of the first line of `ompi_info` that starts with `key`.
fn value<'a>(build: &'a str, key: &str) -> Option<&'a str> {
    build.lines().find_map(|line| line.strip_prefix(key))
}

fn of_build(build: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if value(build, "option:dlopen:no").is_some() {
        findings.push(Finding::warning(
            Code::MpiNoMemoryHooks,
            "Open MPI was built with --disable-dlopen. That has left out its memory hooks in some versions, which slows large messages.",
            "Use a build without that option.",
        ));
    }
    if let Some(layers) = value(build, "mca:pml:base:param:pml:value:")
        && !allows_ucx(layers)
    {
        findings.push(Finding::info(
            Code::MpiUcxDisabled,
            format!(
                "This Open MPI is configured with `pml = {layers}`, so a plain mpirun uses TCP without a word."
            ),
            "Start jobs with `hopring run --mpi`, or with the launcher from `hopring export openmpi`.",
        ));
    }
    findings
}

/// Open MPI's `pml` lists the layers that it may use or, after `^`, those that it may not.
fn allows_ucx(layers: &str) -> bool {
    match layers.strip_prefix('^') {
        Some(excluded) => !excluded.contains("ucx"),
        None => layers.is_empty() || layers.contains("ucx"),
    }
}

fn of_job(topology: &Topology, trial: &Trial) -> Finding {
    let lists_no_ucx = trial.build.seen().is_some_and(|build| {
        value(build, "mca:pml:").is_some() && value(build, "mca:pml:ucx:").is_none()
    });
    if trial.fabric_has_rdma && (trial.lacks_ucx || lists_no_ucx) {
        return Finding::error(
            Code::MpiUcxMissing,
            "This Open MPI has no UCX layer, and so no way to use RoCE.",
            "Install one that was built --with-ucx, on every node.",
        );
    }
    if !has_finished(trial) {
        return failure(topology, trial);
    }
    match &trial.why_tcp {
        None => of_transport(topology, trial),
        Some(why) if trial.fabric_has_rdma => Finding::error(
            Code::MpiTcpFallback,
            "The fabric has RDMA, but the ssh user's job could not use it, and ran over TCP.",
            why,
        ),
        Some(why) => Finding::warning(
            Code::MpiTcp,
            "The trial job ran over TCP, as RDMA between all pairs is not proven on this fabric.",
            why,
        ),
    }
}

/// Whether the job succeeded, and every rank said that it had checked what it received.
fn has_finished(trial: &Trial) -> bool {
    let ranks = trial.nodes.len();
    for rank in 0..ranks {
        let done = format!("{DONE} {rank} of {ranks}");
        if !trial.output.lines().any(|line| line.trim() == done) {
            return false;
        }
    }
    matches!(trial.ending, Ending::Finished)
}

fn failure(topology: &Topology, trial: &Trial) -> Finding {
    let mut said: Vec<String> = trial
        .output
        .lines()
        .filter(|line| line.contains(char::is_alphabetic))
        .take(OUTPUT_LINES)
        .map(String::from)
        .collect();
    match &trial.ending {
        Ending::Finished | Ending::Rerouted => {}
        Ending::Failed { status, .. } => said.push(format!("(exit status {status})")),
        Ending::Lost { node, cause } => {
            said.push(format!(
                "({} was lost: {cause})",
                topology.nodes[*node].name
            ));
        }
        Ending::Interrupted(_) => said.push("(it ran out of time)".into()),
    }
    Finding::error(
        Code::MpiFailed,
        format!("The trial job did not finish: {}", said.join(" ")),
        "Check that the same Open MPI is on every node. If it is not on the ssh user's PATH, name it with --mpirun.",
    )
}

/// The finding for a job that was set up for RDMA, and has finished.
fn of_transport(topology: &Topology, trial: &Trial) -> Finding {
    let mut sent = Vec::new();
    let mut least = u64::MAX;
    for (node, reading) in trial.nodes.iter().zip(&trial.sent) {
        let peers = trial
            .rdma_pairs
            .iter()
            .filter(|pair| pair.contains(node))
            .count();
        if peers == 0 {
            continue;
        }
        // The node cannot have sent its data in fewer packets than this.
        let share = (peers * BLOCK_BYTES * REPEATS / LARGEST_PACKET) as u64;
        if let Some(reading) = reading
            && reading.falls_short(SetUp::RdmaOfAtLeast(share))
        {
            return Finding::error(
                Code::MpiTcpFallback,
                format!(
                    "The trial job finished, but not over RDMA: {} sent {} RDMA packets, and its data needs {share}.",
                    topology.nodes[*node].name, reading.rdma_packets
                ),
                "Look for an mpirun wrapper, or an override file, that sets pml, btl or UCX_TLS.",
            );
        }
        sent.push(*reading);
        least = least.min(share);
    }
    let was_idle = trial
        .idle
        .iter()
        .all(|idle| idle.is_some_and(|idle| idle.rdma_packets < least / 8));
    if was_idle
        && traffic::judge(&sent, SetUp::RdmaOfAtLeast(least)) == JobTransport::Rdma
        && let Some(packets) = traffic::rdma_packets(&sent)
    {
        return over_rdma(trial, packets);
    }
    Finding::error(
        Code::MpiUnproven,
        "The trial job finished, but the RDMA counters are missing or may have been moved by another program, so they prove nothing.",
        "Validate again while the fabric is idle.",
    )
}

fn over_rdma(trial: &Trial, packets: u64) -> Finding {
    let ranks = trial.nodes.len();
    let Some(why) = &trial.why_some_tcp else {
        return Finding::info(
            Code::MpiRdma,
            format!("An all-to-all of {ranks} ranks finished over RDMA, in {packets} packets."),
            NOTHING_TO_DO,
        );
    };
    let cause = format!(
        "An all-to-all of {ranks} ranks finished with RDMA between {} of its {} pairs, in {packets} packets, and TCP between the rest.",
        trial.rdma_pairs.len(),
        ranks * (ranks - 1) / 2
    );
    Finding::warning(Code::MpiTcp, cause, why)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    fn sent(rdma_packets: u64, opened_rdma: bool) -> Option<Sent> {
        Some(Sent {
            rdma_packets,
            tcp_packets: 60,
            opened_rdma,
        })
    }

    fn build(text: &str) -> Fact<String> {
        Fact::Seen(text.into())
    }

    /// The findings of a trial on the last two nodes of three, which passes unless it is edited.
    fn findings(edit: impl FnOnce(&mut Trial)) -> Vec<Finding> {
        let topology = topology(3, "transit: tc");
        let mut trial = Trial {
            nodes: topology.node_ids().skip(1).collect(),
            build: build("mca:pml:ucx:param:x\noption:dlopen:yes"),
            fabric_has_rdma: true,
            lacks_ucx: false,
            why_tcp: None,
            why_some_tcp: None,
            rdma_pairs: vec![[NodeId(1), NodeId(2)]],
            ending: Ending::Finished,
            output: format!("{DONE} 1 of 2\n{DONE} 0 of 2\n"),
            idle: vec![sent(0, false); 2],
            sent: vec![sent(500, true); 2],
        };
        edit(&mut trial);
        diagnose(&topology, &trial)
    }

    fn codes(edit: impl FnOnce(&mut Trial)) -> Vec<String> {
        findings(edit)
            .iter()
            .map(|finding| finding.code.to_string())
            .collect()
    }

    #[test]
    fn rdma_is_believed_only_from_a_finished_job_and_counters_that_it_alone_moved() {
        assert_eq!(codes(|_| {}), ["mpi-rdma"]);
        assert_eq!(
            codes(|trial| trial.sent[1] = sent(20, true)),
            ["mpi-tcp-fallback"]
        );
        assert_eq!(
            codes(|trial| trial.idle[0] = sent(400, false)),
            ["mpi-unproven"]
        );
        assert_eq!(codes(|trial| trial.idle[0] = None), ["mpi-unproven"]);
        assert_eq!(codes(|trial| trial.sent[0] = None), ["mpi-unproven"]);
        assert_eq!(
            codes(|trial| trial.sent[0] = sent(500, false)),
            ["mpi-unproven"]
        );
        assert_eq!(
            codes(|trial| trial.output = format!("{DONE} 0 of 1\n{DONE} 0 of 1\n")),
            ["mpi-failed"]
        );
        assert_eq!(
            codes(|trial| trial.ending = Ending::Interrupted(libc::SIGTERM)),
            ["mpi-failed"]
        );
    }

    #[test]
    fn a_node_with_two_peers_must_send_twice_the_share_of_one_with_one() {
        let share = (BLOCK_BYTES * REPEATS / LARGEST_PACKET) as u64;
        for (middle, code) in [(2 * share, "mpi-rdma"), (share, "mpi-tcp-fallback")] {
            let found = codes(|trial| {
                trial.nodes.insert(0, NodeId(0));
                trial.rdma_pairs.push([NodeId(0), NodeId(1)]);
                trial.output = format!("{DONE} 0 of 3\n{DONE} 1 of 3\n{DONE} 2 of 3\n");
                trial.sent = vec![sent(share, true), sent(middle, true), sent(share, true)];
            });
            assert_eq!(found, [code]);
        }
    }

    #[test]
    fn the_findings_name_the_nodes_that_ran_the_job() {
        let found = findings(|trial| trial.sent[1] = sent(0, false));
        assert_eq!(found[0].node.as_deref(), Some("n2"));
        assert!(
            found[0]
                .cause
                .contains("n3 sent 0 RDMA packets, and its data needs 128")
        );
    }

    #[test]
    fn the_known_causes_of_a_slow_job_are_named() {
        assert_eq!(
            codes(|trial| trial.build = build("mca:pml:ob1:param:x\noption:dlopen:no")),
            ["mpi-no-memory-hooks", "mpi-ucx-missing"]
        );
        assert_eq!(
            codes(|trial| {
                trial.build = build("mca:pml:ucx:param:x\nmca:pml:base:param:pml:value:^ucx");
            }),
            ["mpi-ucx-disabled", "mpi-rdma"]
        );
    }

    #[test]
    fn a_missing_ucx_is_an_error_only_where_the_fabric_has_rdma() {
        for (fabric_has_rdma, code) in [(true, "mpi-ucx-missing"), (false, "mpi-tcp")] {
            let found = codes(|trial| {
                trial.fabric_has_rdma = fabric_has_rdma;
                trial.lacks_ucx = true;
                trial.why_tcp = Some("This Open MPI has no UCX layer.".into());
            });
            assert_eq!(found, [code]);
        }
    }

    #[test]
    fn a_job_that_is_denied_the_rdma_which_root_proved_fails() {
        let found = findings(|trial| trial.why_tcp = Some("The device cannot be opened.".into()));
        assert_eq!(found[0].code, Code::MpiTcpFallback);
        assert_eq!(found[0].severity, crate::record::finding::Severity::Error);
    }

    #[test]
    fn a_build_that_could_not_be_asked_is_not_taken_for_a_sound_one() {
        assert_eq!(
            codes(|trial| trial.build = Fact::Failed("ompi_info: it failed".into())),
            ["mpi-build-unread", "mpi-rdma"]
        );
    }
}
