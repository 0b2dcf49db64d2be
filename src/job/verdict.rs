//! What `run` concludes of a job: its exit status, its report and its last lines.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::choice::Choice;
use super::launch::Outcome;
use super::spec::Job;
use super::text;
use super::traffic::{self, JobTransport};
use crate::error::{Error, Exit};
use crate::fabric::{NodeId, Topology};
use crate::node::protocol::job::{Ending, Role};
use crate::node::protocol::keeper;
use crate::store::job::{End, JobRecord, State};

/// The end of a job that has run for so many `seconds`.
pub fn end(
    topology: &Topology,
    job: &Job,
    choice: &Choice,
    outcome: &Outcome,
    seconds: f64,
) -> End {
    let set_up = choice.set_up(job.ranks_per_node());
    let transport = traffic::judge(&outcome.sent(), set_up);
    let status = exit_status(&outcome.ending, transport, job.requires_rdma);

    let mut lines = Vec::new();
    lines.extend(text::early_end(topology, &outcome.ending));
    lines.extend(text::leftovers(topology, outcome));
    let mut sent = outcome.sent().into_iter().flatten();
    if job.is_announced || transport != JobTransport::Unknown || sent.any(|node| node.opened_rdma) {
        lines.push(text::closing(topology, choice, set_up, transport, outcome));
    }
    lines.extend(text::what_to_try(choice, &outcome.ending, transport));
    let silent = outcome.nodes.iter().filter(|node| node.swept.is_none());
    let silent = topology.names(silent.map(|node| node.node));
    End {
        unconfirmed: silent.into_iter().map(Into::into).collect(),
        state: state(&outcome.ending),
        status,
        seconds,
        report: Some(details(topology, job, choice, outcome, transport)),
        lines,
    }
}

fn details(
    topology: &Topology,
    job: &Job,
    choice: &Choice,
    outcome: &Outcome,
    transport: JobTransport,
) -> Value {
    let mut nodes = Vec::new();
    for (position, node) in outcome.nodes.iter().enumerate() {
        nodes.push(json!({
            "name": topology.nodes[node.node].name,
            "rank": position * job.ranks_per_node(),
            "exit": node.status,
            "sent": node.sent,
        }));
    }
    let mut pairs = Vec::new();
    for pair in &choice.pairs {
        pairs.push(json!({
            "nodes": topology.names(pair.nodes),
            "transport": pair.transport,
            "hops": pair.hops,
        }));
    }
    let mut cables = Vec::new();
    for &cable in &choice.rdma_cables {
        cables.push(json!({
            "at": topology.label(topology.fabric.cables()[cable].from),
            "rdma_packets": outcome.rdma_over(&topology.fabric, cable),
        }));
    }
    json!({
        "transport": transport,
        "seconds": outcome.seconds(),
        "why_tcp": choice.why_any_tcp(),
        "most_hops": choice.most_hops,
        "nodes": nodes,
        "pairs": pairs,
        "cables": cables,
    })
}

pub fn without_pairs(end: &End) -> End {
    let mut end = end.clone();
    if let Some(Value::Object(report)) = &mut end.report {
        report.remove("pairs");
    }
    end
}

fn has_pairs(end: &End) -> bool {
    end.report
        .as_ref()
        .is_some_and(|report| report.get("pairs").is_some())
}

/// The end of a job whose programs were not running: it was stopped, or else its start has failed.
pub fn never_started(stop: Option<Ending>, error: &Error, seconds: f64) -> End {
    let mut end = End {
        state: State::Lost,
        status: Exit::CouldNotRun as u8,
        seconds,
        report: None,
        unconfirmed: Vec::new(),
        lines: vec![format!("The job could not be started: {error}.")],
    };
    if let Some(ending @ Ending::Interrupted(_)) = stop {
        end.state = State::Stopped;
        end.status = exit_status(&ending, JobTransport::Unknown, false);
        end.lines = vec![text::STOPPED.into()];
    }
    end
}

/// The record of each node on which the job is over, by the node's name.
pub type Records = BTreeMap<String, JobRecord>;

/// The end that the nodes' `records` of a job give. The conductor's word counts for more than a lone keeper's.
pub fn of_records(job: &JobRecord, records: &Records) -> End {
    let ends = records.values().filter_map(|record| record.end.as_ref());
    let best = ends.min_by_key(|end| {
        (
            end.report.is_none(),
            !has_pairs(end),
            end.state != State::Stopped,
        )
    });
    let mut end = best.cloned().unwrap_or_else(|| End {
        state: State::Lost,
        status: Exit::CouldNotRun as u8,
        seconds: 0.0,
        report: None,
        lines: vec![format!(
            "The job is lost: no node has a record of its end, as after a reboot of {}.",
            job.nodes.join(", ")
        )],
        unconfirmed: Vec::new(),
    });
    for name in &end.unconfirmed {
        if !records.contains_key(name) {
            let warning = format!(
                "warning: {name} did not confirm the job's end. If it still runs, it ends the job by itself."
            );
            end.lines.insert(end.lines.len().saturating_sub(1), warning);
        }
    }
    end
}

/// The ending that these `exits` of a job's nodes amount to, if any. A conductor that is cut off has not heard of them.
pub fn ending_of(job: &JobRecord, exits: &BTreeMap<NodeId, keeper::Exit>) -> Option<Ending> {
    if job.restart {
        return None;
    }
    for (&node, exit) in exits {
        let role = if exit.is_of_mpirun {
            Role::Mpirun
        } else {
            Role::Rank
        };
        if exit.status != 0 {
            let status = exit.status;
            return Some(Ending::Failed { node, role, status });
        }
    }
    if exits.len() == job.nodes.len() || exits.values().any(|exit| exit.is_of_mpirun) {
        return Some(Ending::Finished);
    }
    None
}

/// The body of the `job` document. Without an `end`, the job is running.
pub fn report(name: &str, end: Option<&End>) -> Value {
    let details = end.and_then(|end| end.report.clone());
    let mut report = details.filter(Value::is_object).unwrap_or_else(no_details);
    report["name"] = name.into();
    report["state"] = json!(end.map_or(State::Running, |end| end.state));
    report["exit"] = json!(end.map(|end| end.status));
    report
}

fn no_details() -> Value {
    json!({"transport": JobTransport::Unknown, "nodes": []})
}

/// The report of a job that was never started, so that an earlier job's is not taken for it.
pub fn refusal_report(exit: Exit) -> Value {
    let mut report = no_details();
    report["exit"] = (exit as u8).into();
    report
}

fn state(ending: &Ending) -> State {
    match ending {
        Ending::Finished | Ending::Failed { .. } => State::Exited,
        Ending::Interrupted(_) => State::Stopped,
        Ending::Lost { .. } | Ending::Rerouted => State::Lost,
    }
}

fn exit_status(ending: &Ending, transport: JobTransport, requires_rdma: bool) -> u8 {
    match ending {
        Ending::Failed { status, .. } => *status,
        Ending::Lost { .. } | Ending::Rerouted => Exit::CouldNotRun as u8,
        Ending::Interrupted(signal) => 128 + *signal as u8,
        Ending::Finished if requires_rdma && transport != JobTransport::Rdma => Exit::Fault as u8,
        Ending::Finished => Exit::Done as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    #[test]
    fn only_proven_rdma_meets_the_requirement_and_the_jobs_own_failure_comes_first() {
        for transport in [
            JobTransport::Tcp,
            JobTransport::Mixed,
            JobTransport::Unknown,
        ] {
            assert_eq!(exit_status(&Ending::Finished, transport, true), 1);
            assert_eq!(exit_status(&Ending::Finished, transport, false), 0);
        }
        assert_eq!(exit_status(&Ending::Finished, JobTransport::Rdma, true), 0);

        let node = topology(2, "transit: routed").node_ids().next().unwrap();
        let failed = Ending::Failed {
            node,
            role: Role::Rank,
            status: 7,
        };
        let lost = Ending::Lost {
            node,
            cause: "it is silent".into(),
        };
        for (ending, status) in [
            (failed, 7),
            (lost, 3),
            (Ending::Interrupted(libc::SIGINT), 130),
        ] {
            assert_eq!(exit_status(&ending, JobTransport::Tcp, true), status);
        }
    }
}
