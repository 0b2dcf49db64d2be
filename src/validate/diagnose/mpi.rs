//! Which transport carried the trial MPI job, and the known reasons for a slow one.

use crate::fabric::Topology;
use crate::record::finding::{Code, Finding};
use crate::record::mpi_trial::{BLOCK_BYTES, DONE, REPEATS, Trial};

const LARGEST_PACKET: usize = 4096;
const OUTPUT_LINES: usize = 6;

pub fn diagnose(topology: &Topology, trial: &Trial) -> Vec<Finding> {
    let has = |prefix: &str| trial.info.lines().any(|line| line.starts_with(prefix));
    let mut findings = Vec::new();
    if has("option:dlopen:no") {
        let cause = "Open MPI was built with --disable-dlopen. That has left out its memory hooks in some versions, which slows large messages.";
        findings.push(Finding::warning(
            Code::MpiNoMemoryHooks,
            cause,
            "Use a build without that option.",
        ));
    }
    let chosen = trial
        .info
        .lines()
        .find_map(|line| line.strip_prefix("mca:pml:base:param:pml:value:"))
        .unwrap_or_default();
    if !chosen.is_empty() && chosen.starts_with('^') == chosen.contains("ucx") {
        let cause = format!(
            "This Open MPI is configured with `pml = {chosen}`, so a plain mpirun uses TCP without a word."
        );
        findings.push(Finding::info(
            Code::MpiUcxDisabled,
            cause,
            "Start jobs with the launcher from `hopring export openmpi`.",
        ));
    }
    findings.push(match () {
        () if trial.over_rdma && has("mca:pml:") && !has("mca:pml:ucx:") => Finding::error(
            Code::MpiUcxMissing,
            "This Open MPI has no UCX layer, and so no way to use RoCE.",
            "Install one that was built --with-ucx.",
        ),
        () => outcome(topology, trial),
    });
    findings
        .into_iter()
        .map(|finding| finding.on(&topology.nodes[0].name))
        .collect()
}

fn outcome(topology: &Topology, trial: &Trial) -> Finding {
    let ranks = topology.nodes.len();
    let finished = (0..ranks).all(|rank| {
        trial
            .output
            .lines()
            .any(|line| line.trim() == format!("{DONE} {rank} of {ranks}"))
    });
    if !(trial.succeeded && finished) {
        let lines: Vec<&str> = trial
            .output
            .lines()
            .filter(|line| line.contains(char::is_alphabetic))
            .take(OUTPUT_LINES)
            .collect();
        let fix = "Check that Open MPI is on every node, and that the first node reaches the others' node addresses by ssh.";
        return Finding::error(
            Code::MpiFailed,
            format!("The trial job did not finish: {}", lines.join(" ")),
            fix,
        );
    }
    if !trial.over_rdma {
        let cause =
            "The trial job ran over TCP, as RDMA between all pairs is not proven on this fabric.";
        return Finding::warning(
            Code::MpiTcp,
            cause,
            "See the notes in `hopring export openmpi`.",
        );
    }
    // No node can have sent its share in fewer packets than this.
    let least = ((ranks - 1) * BLOCK_BYTES * REPEATS / LARGEST_PACKET) as u64;
    let short = (0..ranks).find_map(|node| {
        Some((node, (*trial.job_packets.get(node)?)?)).filter(|(_, packets)| *packets < least)
    });
    let is_clear = |node: usize| {
        trial.job_packets.get(node).is_some_and(Option::is_some)
            && trial
                .idle_packets
                .get(node)
                .is_some_and(|idle| idle.is_some_and(|idle| idle < least / 8))
    };
    match short {
        Some((node, packets)) => Finding::error(
            Code::MpiTcpFallback,
            format!(
                "The trial job finished, but not over RDMA: {} sent {packets} RDMA packets, and its data needs {least}.",
                topology.nodes[node].name
            ),
            "Look for an mpirun wrapper, or an override file, that sets pml, btl or UCX_TLS.",
        ),
        None if (0..ranks).all(is_clear) => {
            let packets: u64 = trial.job_packets.iter().flatten().sum();
            Finding::info(
                Code::MpiRdma,
                format!("An all-to-all of {ranks} ranks finished over RDMA, in {packets} packets."),
                "Nothing to do.",
            )
        }
        None => Finding::error(
            Code::MpiUnproven,
            "The trial job finished, but the RDMA counters are missing or were already moving, so they prove nothing.",
            "Validate again while the fabric is idle.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    fn codes(edit: impl FnOnce(&mut Trial)) -> Vec<String> {
        let (info, output) = (
            "mca:pml:ucx:param:x\noption:dlopen:yes".into(),
            format!("{DONE} 1 of 2\n{DONE} 0 of 2\n"),
        );
        let mut trial = Trial {
            info,
            over_rdma: true,
            succeeded: true,
            output,
            idle_packets: vec![Some(0); 2],
            job_packets: vec![Some(500); 2],
        };
        edit(&mut trial);
        diagnose(&topology(2, "transit: tc"), &trial)
            .into_iter()
            .map(|finding| finding.code.to_string())
            .collect()
    }

    #[test]
    fn rdma_is_believed_only_from_a_finished_job_and_counters_that_it_alone_moved() {
        assert_eq!(codes(|_| {}), ["mpi-rdma"]);
        assert_eq!(
            codes(|trial| trial.job_packets[1] = Some(20)),
            ["mpi-tcp-fallback"]
        );
        assert_eq!(
            codes(|trial| trial.idle_packets[0] = Some(400)),
            ["mpi-unproven"]
        );
        assert_eq!(codes(|trial| trial.job_packets[0] = None), ["mpi-unproven"]);
        assert_eq!(
            codes(|trial| trial.output = format!("{DONE} 0 of 1\n{DONE} 0 of 1\n")),
            ["mpi-failed"]
        );
    }

    #[test]
    fn the_known_causes_of_a_slow_job_are_named() {
        assert_eq!(
            codes(|trial| trial.info = "mca:pml:ob1:param:x\noption:dlopen:no".into()),
            ["mpi-no-memory-hooks", "mpi-ucx-missing"]
        );
        assert_eq!(
            codes(|trial| trial.info += "\nmca:pml:base:param:pml:value:^ucx"),
            ["mpi-ucx-disabled", "mpi-rdma"]
        );
    }
}
