//! What `run` concludes of a job: its exit status, its report and its last lines.

use serde_json::{Value, json};

use super::choice::Choice;
use super::conduct::Ending;
use super::launch::Outcome;
use super::spec::Job;
use super::text;
use super::traffic::{self, JobTransport};
use crate::error::Exit;
use crate::fabric::Topology;

pub struct Verdict {
    /// The exit status of `run`, which is the job's own if that failed.
    pub status: u8,
    /// The body of the `job` document.
    pub report: Value,
    pub last_lines: Vec<String>,
}

impl Verdict {
    pub fn of(
        topology: &Topology,
        job: &Job,
        choice: &Choice,
        outcome: &Outcome,
        requires_rdma: bool,
    ) -> Self {
        let set_up = choice.set_up(job.ranks_per_node());
        let transport = traffic::judge(&outcome.sent(), set_up);
        let status = exit_status(&outcome.ending, transport, requires_rdma);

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
        let report = json!({
            "transport": transport,
            "exit": status,
            "why_tcp": choice.why_any_tcp(),
            "most_hops": choice.most_hops,
            "nodes": nodes,
            "pairs": pairs,
            "cables": cables,
        });

        let mut last_lines = Vec::new();
        last_lines.extend(text::early_end(topology, &outcome.ending));
        last_lines.extend(text::leftovers(topology, outcome));
        last_lines.push(text::closing(topology, choice, set_up, transport, outcome));
        last_lines.extend(text::what_to_try(choice, &outcome.ending, transport));
        Self {
            status,
            report,
            last_lines,
        }
    }
}

/// The report of a job that was never started, so that an earlier job's is not taken for it.
pub fn refusal_report() -> Value {
    json!({"transport": JobTransport::Unknown, "exit": Exit::CouldNotRun as u8, "nodes": []})
}

fn exit_status(ending: &Ending, transport: JobTransport, requires_rdma: bool) -> u8 {
    match ending {
        Ending::Failed { status, .. } => *status,
        Ending::Lost { .. } => Exit::CouldNotRun as u8,
        Ending::Interrupted(signal) => 128 + *signal as u8,
        Ending::Finished if requires_rdma && transport != JobTransport::Rdma => Exit::Fault as u8,
        Ending::Finished => Exit::Done as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;
    use crate::node::protocol::job::Role;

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
