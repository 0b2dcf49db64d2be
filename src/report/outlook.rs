//! What a run means for the user's jobs, and what to type next.

use std::path::Path;

use super::findings::heading;
use super::rows::has_rails;
use crate::fabric::{NodeId, Transport};
use crate::facts::Ucx;
use crate::facts::libraries::NcclVersion;
use crate::job::proof::Proof;
use crate::job::rdma::{self, Library, Pairing};
use crate::job::readiness;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Code, Severity};
use crate::record::run::{Away, Evidence, Run, Verdict};
use crate::text::typed;

/// What the nodes seem to be for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Mpi,
    Gpus,
    Proxmox,
}

impl Purpose {
    fn of(evidence: &Evidence) -> Self {
        let mut nodes = evidence.environment.iter();
        if nodes.any(|node| node.facts.kernel.ends_with("-pve")) {
            Self::Proxmox
        } else if evidence.has_gpus() {
            Self::Gpus
        } else {
            Self::Mpi
        }
    }
}

pub fn lines(run: &Run, saved_as: Option<&Path>) -> Vec<(Cell, String)> {
    let (jobs, next) = match run.verdict {
        Verdict::Pass if run.bench.is_some() => (transport(run), after_bench(run, saved_as)),
        Verdict::Pass => (transport(run), after_validation(&run.evidence)),
        Verdict::Degraded => degraded(run),
        Verdict::Fail => failed(run),
    };
    vec![
        (Cell::new(Tone::Strong, "Jobs:"), jobs),
        (Cell::new(Tone::Strong, "Next:"), next),
    ]
}

fn after_validation(evidence: &Evidence) -> String {
    let file = &evidence.topology.file;
    match Purpose::of(evidence) {
        Purpose::Mpi => format!("Start a job with hopring run {file} --mpi -- PROGRAM."),
        Purpose::Gpus => format!("Start torchrun or a server with hopring run {file} -- PROGRAM."),
        Purpose::Proxmox => format!("For Ceph's settings, run hopring export ceph {file}."),
    }
}

fn after_bench(run: &Run, saved_as: Option<&Path>) -> String {
    let saved = saved_as.map_or("RUN".into(), typed);
    if has_traffic(run) {
        format!("To see what a switch would do for this job, run hopring forecast {saved}.")
    } else {
        format!("To hold this run against another, run hopring compare {saved} OTHER.")
    }
}

fn has_traffic(run: &Run) -> bool {
    let mut jobs = run.bench.iter().flat_map(|bench| bench.jobs());
    jobs.any(|job| job.traffic.is_some())
}

/// The transport that jobs get on a fabric that has passed.
fn transport(run: &Run) -> String {
    let evidence = &run.evidence;
    let purpose = Purpose::of(evidence);
    if purpose == Purpose::Proxmox {
        return "Ceph and migration can use each node's own address on the fabric, over TCP."
            .into();
    }
    if evidence.topology.transport() == Transport::Tcp {
        return "They run over TCP, as the file turns RoCE off.".into();
    }
    if evidence.sampled {
        return "Neighbours have RDMA. hopring run proves the paths of each job before it starts."
            .into();
    }
    let nodes: Vec<NodeId> = evidence.topology.node_ids().collect();
    let proof = Proof::of_validation(evidence, &nodes);
    if purpose == Purpose::Gpus {
        return format!("{} {}", for_nccl(&proof), for_mpi(&proof));
    }
    for_mpi(&proof)
}

fn for_mpi(proof: &Proof) -> String {
    if readiness::ucx_on_any_port(proof).is_some() {
        return "An MPI job runs over TCP with the system's UCX, until ucx-no-device is mended."
            .into();
    }
    let all = proof.nodes.len() * (proof.nodes.len() - 1) / 2;
    let with_any = pairs_with_rdma(proof, Ucx::Unknown);
    let with_new = pairs_with_rdma(proof, Ucx::READS_ROUTES);
    if with_any == all {
        return "An MPI job on all the nodes can use RDMA.".into();
    }
    if with_any == 0 && with_new == 0 {
        let some = if proof.topology.is_bridged() {
            "any two of them"
        } else {
            "nodes that are all cabled to each other"
        };
        return format!("An MPI job on all the nodes runs over TCP. On {some}, it can use RDMA.");
    }
    let start = "An MPI job on all the nodes can use RDMA";
    if with_new <= with_any {
        return format!("{start} between {with_any} of its {all} pairs, and TCP between the rest.");
    }
    let between = if with_new == all {
        String::new()
    } else {
        format!(" between {with_new} of its {all} pairs")
    };
    let otherwise = if with_any == 0 {
        "TCP".into()
    } else {
        format!("between {with_any} of its {all} pairs")
    };
    format!("{start}{between} with UCX 1.19 or later, and {otherwise} otherwise.")
}

fn pairs_with_rdma(proof: &Proof, ucx: Ucx) -> usize {
    rdma::choose(proof, Library::Ucx(ucx)).map_or(0, |rdma| rdma.joined_pairs().len())
}

fn for_nccl(proof: &Proof) -> String {
    let Some(rdma) = rdma::choose(proof, Library::Nccl) else {
        return "NCCL gets sockets.".into();
    };
    let version = match rdma.pairing {
        Pairing::Any => String::new(),
        _ => format!(" {} or later", NcclVersion::BY_SUBNET),
    };
    let only = if rdma.joins_all(proof) {
        ""
    } else {
        ", for ring collectives only"
    };
    format!("NCCL{version} gets RDMA{only}.")
}

fn degraded(run: &Run) -> (String, String) {
    let evidence = &run.evidence;
    let file = &evidence.topology.file;
    if evidence.node_paths.is_empty()
        || evidence
            .node_paths
            .iter()
            .any(|path| !path.outcome.passed())
    {
        let jobs = "MPI and other jobs on all the nodes cannot run now, as some node addresses do not answer.";
        return (
            jobs.into(),
            format!("Run hopring heal {file} to route round the fault, and then repair it."),
        );
    }
    let away: Vec<&str> = evidence
        .environment
        .iter()
        .filter(|node| node.away.is_some())
        .map(|node| node.name.as_str())
        .collect();
    let without = if away.is_empty() {
        String::new()
    } else {
        format!(" without {}", away.join(", "))
    };
    let jobs = format!(
        "They can run{without}, but may be slower or fall back on TCP. hopring run says which."
    );
    let is_back = evidence
        .environment
        .iter()
        .any(|node| node.away == Some(Away::Back));
    let avoided = evidence.avoided();
    let drained = evidence.topology.names(avoided.drained.iter().copied());
    let next = if is_back {
        format!("Run hopring heal {file} to take the node back.")
    } else if avoided.is_empty() {
        "Repair the fault, and validate again.".into()
    } else if drained.is_empty() {
        format!("Once all is back, run hopring heal {file}.")
    } else {
        format!(
            "Once all is back, run hopring heal {file} --with {}.",
            drained.join(",")
        )
    };
    (jobs, next)
}

fn failed(run: &Run) -> (String, String) {
    let Some(first) = run
        .findings
        .iter()
        .find(|finding| finding.severity == Severity::Error)
    else {
        return (
            "Do not count on them.".into(),
            "Validate again with -v.".into(),
        );
    };
    let jobs = match first.code {
        Code::NotConfigured => "They cannot use the fabric yet.",
        _ => "They may fail, hang or run slowly until that is fixed.",
    };
    let fix = first.fix.lines().next().unwrap_or_default();
    let fix = run.evidence.topology.file.named_in(fix);
    (
        jobs.into(),
        format!("Start with {}. {fix}", heading(first, has_rails(run))),
    )
}
