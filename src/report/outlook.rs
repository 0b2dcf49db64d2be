//! What a run means for the user's jobs, and what to type next.

use super::findings::heading;
use super::rows::has_rails;
use crate::fabric::Transport;
use crate::facts::Ucx;
use crate::job::proof::Proof;
use crate::job::rdma::{self, Library};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Code, Severity};
use crate::record::run::{Away, Run, Verdict};

pub fn lines(run: &Run) -> Vec<(Cell, String)> {
    let (jobs, next) = match run.verdict {
        Verdict::Pass if run.bench.is_some() => (
            transport(run),
            "To hold this run against another, run hopring compare RUN OTHER.".into(),
        ),
        Verdict::Pass => (
            transport(run),
            "Start a job with hopring run FILE --mpi -- PROGRAM.".into(),
        ),
        Verdict::Degraded => degraded(run),
        Verdict::Fail => failed(run),
    };
    vec![
        (Cell::new(Tone::Strong, "Jobs:"), jobs),
        (Cell::new(Tone::Strong, "Next:"), next),
    ]
}

fn transport(run: &Run) -> String {
    let nodes = Vec::from_iter(0..run.evidence.topology.nodes.len());
    let proof = Proof::of(&run.evidence, &nodes);
    let has_rdma = |ucx| rdma::choose(&proof, Library::Ucx(ucx)).is_some();
    match () {
        () if run.evidence.topology.transport() == Transport::Tcp => "They run over TCP, as the file turns RoCE off.",
        () if run.evidence.sampled => {
            "Neighbours have RDMA. hopring run proves the paths of each job before it starts."
        }
        () if has_rdma(Ucx::Unknown) => "An MPI job on all the nodes can use RDMA.",
        () if has_rdma(Ucx::READS_ROUTES) => {
            "An MPI job on all the nodes can use RDMA with UCX 1.19 or later, and TCP otherwise."
        }
        () => "An MPI job on all the nodes runs over TCP. On nodes that are all cabled to each other, it can use RDMA.",
    }
    .into()
}

fn degraded(run: &Run) -> (String, String) {
    let evidence = &run.evidence;
    if evidence.node_paths.is_empty()
        || evidence
            .node_paths
            .iter()
            .any(|path| !path.outcome.passed())
    {
        let jobs = "MPI and other jobs on all the nodes cannot run now, as some node addresses do not answer.";
        return (
            jobs.into(),
            "Run hopring heal FILE to route round the fault, and then repair it.".into(),
        );
    }
    let away = Vec::from_iter(
        evidence
            .environment
            .iter()
            .filter(|node| node.away.is_some())
            .map(|node| node.name.as_str()),
    );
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
    let next = match () {
        () if is_back => "Run hopring heal FILE to take the node back.",
        () if evidence.avoided().is_empty() => "Repair the fault, and validate again.",
        () => "Once all is back, run hopring heal FILE.",
    };
    (jobs, next.into())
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
    (
        jobs.into(),
        format!("Start with {}. {fix}", heading(first, has_rails(run))),
    )
}
