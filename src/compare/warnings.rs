//! The ways in which two sides differ, or fall short, other than the one under study.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Contender;
use super::row::Row;
use crate::fabric::Transport;
use crate::record::platform::{cards, is_soft, is_virtual};
use crate::record::run::{Run, Verdict};
use crate::units::{count, list, shortened};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub code: &'static str,
    pub text: String,
}

/// A code, the name of a property, and its value for a run's figures over a transport.
type Property = (
    &'static str,
    &'static str,
    fn(Option<Transport>, &Run) -> String,
);

const PROPERTIES: [Property; 7] = [
    ("nodes", "nodes", |_, run| {
        sorted(
            run.evidence
                .topology
                .nodes
                .iter()
                .map(|node| node.name.clone()),
        )
    }),
    ("rails", "rails", |_, run| {
        run.evidence.topology.rails().count().to_string()
    }),
    ("mtu", "MTUs", |_, run| {
        run.evidence.topology.mtu.to_string()
    }),
    ("cards", "cards", |_, run| sorted(cards(run))),
    ("soft", "platforms", |_, run| {
        let machines = if is_virtual(run) {
            "virtual machines"
        } else {
            "bare metal"
        };
        format!(
            "{} on {machines}",
            if is_soft(run) { "Soft-RoCE" } else { "cards" }
        )
    }),
    ("kernel", "kernels", |_, run| {
        let reached = run
            .evidence
            .environment
            .iter()
            .filter(|node| node.unreachable.is_none());
        sorted(reached.map(|node| node.facts.kernel.clone()))
    }),
    ("wait-mode", "wait modes", |transport, run| {
        let own = run
            .evidence
            .paths
            .iter()
            .filter(|path| Some(path.transport) == transport);
        sorted(own.filter_map(|path| {
            Some(
                if path.latency_us.as_ref()?.polled {
                    "polling"
                } else {
                    "sleeping"
                }
                .into(),
            )
        }))
    }),
];

/// Values are compared whole, but shown only this far.
const LONGEST_VALUE: usize = 120;

/// The first property in which two runs differ, in the plural.
pub fn unlike(a: &Run, b: &Run) -> Option<&'static str> {
    let transport = Some(a.evidence.topology.transport());
    PROPERTIES
        .iter()
        .find(|(_, _, value)| value(transport, a) != value(transport, b))
        .map(|(_, what, _)| *what)
}

pub fn warnings(sides @ [a, b]: [&Contender; 2], rows: &[Row], with_job: bool) -> Vec<Warning> {
    let mut found = Vec::new();
    let mut warn = |code, text| found.push(Warning { code, text });
    let mut contrast = |code, what: &str, values: [String; 2]| {
        if values[0] != values[1] {
            let [of_a, of_b] = values.map(|value| shortened(&value, LONGEST_VALUE));
            warn(
                code,
                format!(
                    "The {what} differ: {} has {of_a}; {} has {of_b}.",
                    a.name, b.name
                ),
            );
        }
    };
    contrast(
        "transport",
        "transports",
        sides.map(Contender::transport_name),
    );
    if let (Some(run_a), Some(run_b)) = (&a.run, &b.run) {
        for (code, what, value) in PROPERTIES {
            contrast(
                code,
                what,
                [value(a.transport, run_a), value(b.transport, run_b)],
            );
        }
    }
    if let (Some(job_a), Some(job_b)) = (&a.job, &b.job) {
        contrast(
            "job-command",
            "jobs",
            [job_a.command.clone(), job_b.command.clone()],
        );
    }
    if a.tool == b.tool && !a.setup.is_empty() && !b.setup.is_empty() {
        let own = |side: &Contender, other: &Contender| {
            let parts =
                Vec::from_iter(side.setup.iter().filter(|part| !other.setup.contains(part)));
            if parts.is_empty() {
                "nothing stated".into()
            } else {
                list(&parts, usize::MAX)
            }
        };
        contrast("setup", "set-ups", [own(a, b), own(b, a)]);
    }
    for [side, other] in [[a, b], [b, a]] {
        let found = match &side.run {
            Some(run) => shortcomings(side, run, other, with_job),
            None => caveats(side, other),
        };
        found
            .into_iter()
            .for_each(|(code, text)| warn(code, format!("{} {text}.", side.name)));
    }
    if let Some(row) = rows.iter().find(|row| row.b_bytes.is_some()) {
        warn(
            "sizes",
            format!(
                "Bandwidth is compared at each side's largest size, and they differ: {}.",
                row.size_names()
            ),
        );
    }
    if let Some(most) = rows
        .iter()
        .map(|row| row.unmatched_pairs)
        .max()
        .filter(|&most| most > 0)
    {
        warn(
            "unmatched-pairs",
            format!(
                "Left out, as only one side has figures: up to {}.",
                count(most, "node pair")
            ),
        );
    }
    found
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
    let incomplete = run
        .bench
        .as_ref()
        .is_some_and(|bench| bench.interrupted || !bench.failures.is_empty());
    let idle = side
        .job
        .iter()
        .flat_map(|job| &job.runs)
        .any(|run| run.rdma_packets == Some(0));
    let checks = [
        (
            meets_tcp_tool && side.transport == Some(Transport::Rdma),
            "transport",
            "is compared by its RDMA figures. Add :tcp to its name to set TCP against TCP",
        ),
        (
            run.verdict != Verdict::Pass,
            "verdict",
            "did not pass validation, so its figures may be those of a fault",
        ),
        (
            !run.hops_verified,
            "hops-unverified",
            "has unverified cabling, so its best paths may not be the shortest",
        ),
        (
            incomplete,
            "incomplete",
            "has measurements that failed or were interrupted",
        ),
        (
            with_job && idle && side.transport == Some(Transport::Rdma),
            "job-without-rdma",
            "ran a job that moved no RDMA packets",
        ),
    ];
    checks
        .into_iter()
        .filter(|check| check.0)
        .map(|(_, code, text)| (code, text.into()))
        .collect()
}

fn sorted(values: impl IntoIterator<Item = String>) -> String {
    list(&Vec::from_iter(BTreeSet::from_iter(values)), usize::MAX)
}
