//! The ways in which two sides differ, or fall short, other than the one under study.

use std::collections::BTreeSet;
use std::iter::zip;

use serde::Serialize;

use super::Contender;
use super::row::Row;
use crate::fabric::Transport;
use crate::record::job::{Job, JobTransport};
use crate::record::platform::{cards, is_soft, is_virtual};
use crate::record::run::{Run, Verdict};
use crate::units::{count, list, shortened};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub code: &'static str,
    pub text: String,
}

/// Something that two runs should have in common.
struct Property {
    code: &'static str,
    /// What the property is called, in the plural.
    name: &'static str,
    value: String,
}

impl Property {
    fn new(code: &'static str, name: &'static str, value: impl ToString) -> Self {
        Self {
            code,
            name,
            value: value.to_string(),
        }
    }
}

/// Values are compared whole, but shown only this far.
const LONGEST_VALUE: usize = 120;

/// The first property in which two runs differ, in the plural.
pub fn unlike(a: &Run, b: &Run) -> Option<&'static str> {
    let transport = Some(a.evidence.topology.transport());
    for (of_a, of_b) in zip(properties(a, transport), properties(b, transport)) {
        if of_a.value != of_b.value {
            return Some(of_a.name);
        }
    }
    None
}

/// The properties of a run's figures over one transport.
fn properties(run: &Run, transport: Option<Transport>) -> [Property; 6] {
    let topology = &run.evidence.topology;
    [
        Property::new("rails", "rails", topology.rails().count()),
        Property::new("mtu", "MTUs", topology.mtu),
        Property::new("cards", "cards", sorted(cards(run))),
        Property::new("soft", "platforms", platform(run)),
        Property::new("kernel", "kernels", kernels(run)),
        Property::new("wait-mode", "wait modes", wait_modes(run, transport)),
    ]
}

fn platform(run: &Run) -> String {
    let devices = if is_soft(run) { "Soft-RoCE" } else { "cards" };
    let machines = if is_virtual(run) {
        "virtual machines"
    } else {
        "bare metal"
    };
    format!("{devices} on {machines}")
}

fn kernels(run: &Run) -> String {
    let reached = run
        .evidence
        .environment
        .iter()
        .filter(|node| node.unreachable.is_none());
    sorted(reached.map(|node| node.facts.kernel.clone()))
}

fn wait_modes(run: &Run, transport: Option<Transport>) -> String {
    let mut modes = Vec::new();
    for path in &run.evidence.paths {
        if Some(path.transport) == transport
            && let Some(latency) = &path.latency_us
        {
            let mode = if latency.polled {
                "polling"
            } else {
                "sleeping"
            };
            modes.push(mode.to_owned());
        }
    }
    sorted(modes)
}

pub fn warnings([a, b]: [&Contender; 2], rows: &[Row], with_job: bool) -> Vec<Warning> {
    let mut found = differences(a, b);
    for (side, other) in [(a, b), (b, a)] {
        let remarks = match &side.run {
            Some(run) => shortcomings(side, run, other, with_job),
            None => caveats(side, other),
        };
        for (code, text) in remarks {
            found.push(Warning {
                code,
                text: format!("{} {text}.", side.name),
            });
        }
    }
    if let Some(row) = rows.iter().find(|row| row.b_bytes.is_some()) {
        found.push(Warning {
            code: "sizes",
            text: format!(
                "Bandwidth is compared at each side's largest size, and they differ: {}.",
                row.size_names()
            ),
        });
    }
    let unmatched = rows
        .iter()
        .map(|row| row.unmatched_pairs)
        .max()
        .unwrap_or(0);
    if unmatched > 0 {
        found.push(Warning {
            code: "unmatched-pairs",
            text: format!(
                "Left out, as only one side has figures: up to {}.",
                count(unmatched, "node pair")
            ),
        });
    }
    found
}

/// A warning for each property that both sides state, and in which they differ.
fn differences(a: &Contender, b: &Contender) -> Vec<Warning> {
    let mut found = Vec::new();
    for (of_a, of_b) in zip(stated_by_both(a, b), stated_by_both(b, a)) {
        if of_a.value == of_b.value {
            continue;
        }
        let text = format!(
            "The {} differ: {} has {}; {} has {}.",
            of_a.name,
            a.name,
            shortened(&of_a.value, LONGEST_VALUE),
            b.name,
            shortened(&of_b.value, LONGEST_VALUE),
        );
        found.push(Warning {
            code: of_a.code,
            text,
        });
    }
    found
}

/// The properties of `side` that `other` states too.
fn stated_by_both(side: &Contender, other: &Contender) -> Vec<Property> {
    let mut stated = vec![Property::new(
        "transport",
        "transports",
        side.transport_name(),
    )];
    if let Some(run) = &side.run
        && other.run.is_some()
    {
        let nodes = sorted(side.aliases.values().cloned());
        stated.push(Property::new("nodes", "nodes", nodes));
        stated.extend(properties(run, side.transport));
    }
    if let Some(job) = &side.job
        && other.job.is_some()
    {
        stated.push(Property::new("job-command", "jobs", job.identity()));
        stated.push(Property::new("job-timing", "jobs' timings", timing(job)));
        if let Some(setup) = &job.setup
            && other.job.as_ref().is_some_and(|job| job.setup.is_some())
        {
            let ranks = count(setup.ranks(), "rank");
            let options = format!("{ranks}, with options whose digest is {}", setup.options);
            stated.push(Property::new("job-command", "jobs", options));
        }
    }
    if side.tool == other.tool && !side.setup.is_empty() && !other.setup.is_empty() {
        stated.push(Property::new("setup", "set-ups", own_setup(side, other)));
    }
    stated
}

fn timing(job: &Job) -> String {
    match job.figure() {
        Some(figure) if figure.is_rate => format!("the rate in {}", figure.pattern),
        Some(figure) => format!("the time in {}", figure.pattern),
        None if job.setup.is_none() => "the whole command".into(),
        None if job.is_timed_without_mpi_start() => "its ranks without MPI's start".into(),
        None => "its ranks' whole lives".into(),
    }
}

/// The parts of a side's set-up that the other side's lacks.
fn own_setup(side: &Contender, other: &Contender) -> String {
    let parts: Vec<&String> = side
        .setup
        .iter()
        .filter(|part| !other.setup.contains(part))
        .collect();
    if parts.is_empty() {
        return "nothing stated".into();
    }
    list(&parts, usize::MAX)
}

fn caveats(side: &Contender, other: &Contender) -> Vec<(&'static str, String)> {
    let mut caveats = side.caveats.clone();
    if other.run.is_some() {
        let text = "does not record its path through the fabric, so it is set against the other side's mean over pairs";
        caveats.push(("imported", text.into()));
    }
    caveats
}

fn shortcomings(
    side: &Contender,
    run: &Run,
    other: &Contender,
    with_job: bool,
) -> Vec<(&'static str, String)> {
    let meets_tcp_tool = other.run.is_none() && other.transport == Some(Transport::Tcp);
    let incomplete = run.bench.as_ref().is_some_and(|bench| {
        bench.interrupted || bench.job_failure.is_some() || !bench.failures.is_empty()
    });
    let idle = side
        .job
        .iter()
        .flat_map(|job| &job.runs)
        .any(|run| run.rdma_packets == Some(0) || run.transport == Some(JobTransport::Tcp));
    let is_rdma = side.transport == Some(Transport::Rdma);

    let mut found = Vec::new();
    if other.run.is_some() {
        found.clone_from(&side.caveats);
    }
    if meets_tcp_tool && is_rdma {
        let text = "is compared by its RDMA figures. Add :tcp to its name to set TCP against TCP";
        found.push(("transport", text.into()));
    }
    if run.verdict != Verdict::Pass {
        let text = "did not pass validation, so its figures may be those of a fault";
        found.push(("verdict", text.into()));
    }
    if !run.hops_verified {
        let text = "has unverified cabling, so its best paths may not be the shortest";
        found.push(("hops-unverified", text.into()));
    }
    if incomplete {
        let text = "has measurements that failed or were interrupted";
        found.push(("incomplete", text.into()));
    }
    if with_job && !is_rdma && side.job.as_ref().is_some_and(Job::took_other_transport) {
        found.push(("transport", "ran a job that used RDMA all the same".into()));
    }
    if with_job && idle && is_rdma {
        let text = "ran a job that did not use RDMA";
        found.push(("job-without-rdma", text.into()));
    }
    found
}

/// The distinct values, in order, as a list in words.
fn sorted(values: impl IntoIterator<Item = String>) -> String {
    let distinct: BTreeSet<String> = values.into_iter().collect();
    let distinct: Vec<String> = distinct.into_iter().collect();
    list(&distinct, usize::MAX)
}
