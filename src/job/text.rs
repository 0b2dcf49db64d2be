//! The lines that open and close a job.

use std::collections::BTreeMap;

use super::choice::Choice;
use super::launch::Outcome;
use super::prepare::Ready;
use super::spec::Job;
use super::traffic::{JobTransport, Sent, SetUp};
use crate::cluster::Snapshot;
use crate::fabric::{NodeId, Topology, Transport};
use crate::node::protocol::job::{Ending, Prepared, Role, Swept};
use crate::units::{count, list};

const MOST_NAMED: usize = 8;

pub const STOPPED: &str = "The job was stopped.";

fn name(topology: &Topology, node: NodeId) -> &str {
    &topology.nodes[node].name
}

fn names(topology: &Topology, nodes: &[NodeId]) -> String {
    let names: Vec<&str> = nodes.iter().map(|node| name(topology, *node)).collect();
    names.join(", ")
}

/// Where the job starts, and what it is set up for.
pub fn opening(topology: &Topology, job: &Job, choice: &Choice) -> String {
    let ranks = count(job.nodes.len() * job.ranks_per_node(), "rank");
    let start = format!("Starting {ranks} on {}", names(topology, &job.nodes));
    if job.nodes.len() == 1 {
        return format!("{start}.");
    }
    let set_up = set_up(choice);
    let hops = choice.most_hops;
    if hops <= 1 {
        return format!("{start}, {set_up}.");
    }
    let why = if choice.is_one_way {
        ", as the library cannot choose the shorter way round"
    } else {
        ""
    };
    format!("{start}, {set_up}. The longest pair has {hops} hops{why}.")
}

fn set_up(choice: &Choice) -> String {
    if choice.why_tcp.is_some() {
        return "set up for TCP".into();
    }
    let rdma = if choice.is_mpi() {
        "set up for RDMA"
    } else if choice.neighbours_only {
        "with NCCL set up for ring collectives over RDMA"
    } else {
        "with NCCL set up for RDMA"
    };
    let mut text = rdma.to_owned();
    if choice.why_some_tcp.is_some() {
        let joined = choice.pairs_over(Transport::Rdma).count();
        text += &format!(" between {joined} of {} pairs", choice.pairs.len());
    }
    if choice.lanes > 1 {
        text += &format!(" on {} rails", choice.lanes);
    }
    if let Some(need) = &choice.unseen_need {
        text += &format!(", which needs {need}");
    }
    text
}

/// Which pairs get what and why, unless all get the best that there is.
pub fn pairs(topology: &Topology, choice: &Choice) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(why) = &choice.why_some_tcp {
        let rdma = pairs_over(topology, choice, Transport::Rdma);
        let tcp = pairs_over(topology, choice, Transport::Tcp);
        lines.push(format!("RDMA: {rdma}."));
        lines.push(format!("TCP: {tcp}. {why}"));
    }
    lines.extend(choice.why_one_way.clone());
    lines
}

fn pairs_over(topology: &Topology, choice: &Choice, transport: Transport) -> String {
    let pairs: Vec<String> = choice
        .pairs_over(transport)
        .map(|pair| topology.names(pair.nodes).join("/"))
        .collect();
    list(&pairs, MOST_NAMED)
}

/// The lines that open a parallel job.
pub fn announcement(topology: &Topology, job: &Job, ready: &Ready) -> Vec<String> {
    let choice = &ready.choice;
    let name = &job.work.name;
    let mut lines = vec![format!(
        "{} Its name is {name}.",
        opening(topology, job, choice)
    )];
    lines.extend(pairs(topology, choice));
    lines.extend(warnings(choice, job.requires_rdma));
    lines
}

/// What the user should know of the job's transport.
fn warnings(choice: &Choice, requires_rdma: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let unmet = if requires_rdma {
        choice.why_tcp.as_ref()
    } else {
        None
    };
    for warning in &choice.warnings {
        if !unmet.is_some_and(|why| why.contains(warning)) {
            lines.push(format!("warning: {warning}"));
        }
    }
    if let Some(why) = unmet {
        lines.push(format!(
            "warning: --require rdma is unlikely to be met. {why}"
        ));
    }
    if requires_rdma && choice.why_some_tcp.is_some() {
        lines.push(
            "warning: --require rdma is met only if the pairs with TCP exchange no data.".into(),
        );
    }
    lines
}

/// What the user should know before any command starts.
pub fn cautions(snapshot: &Snapshot, job: &Job, ready: &Ready) -> Vec<String> {
    let topology = &snapshot.topology;
    let mut lines = Vec::new();
    for (other, mut nodes) in snapshot.running_jobs() {
        nodes.retain(|node| job.nodes.contains(node));
        if !nodes.is_empty() {
            let nodes = names(topology, &nodes);
            lines.push(format!("warning: the job {other} is running on {nodes}."));
        }
    }
    if job.work.folder.is_some()
        && let Some(nodes) = those(topology, ready, |node| !node.has_folder)
    {
        lines.push(format!(
            "warning: this folder is not on {nodes}, so the job starts in the home folder there."
        ));
    }
    if ready.is_on_ports {
        lines.push(
            "warning: the node addresses do not work, so the job uses the ports' own. Run hopring validate to see why."
                .into(),
        );
    }
    if let Some(container) = &job.work.container
        && let Some(nodes) = those(topology, ready, |node| node.lacks_image)
    {
        let image = crate::text::quoted(&container.image);
        let file = &topology.file;
        lines.push(format!(
            "warning: Docker has to pull the image on {nodes}. If it is on one node or here, run hopring copy {file} --image {image}."
        ));
    }
    if let Some(nodes) = those(topology, ready, |node| node.lacks_gpu_toolkit) {
        lines.push(format!(
            "warning: the container gets no GPU on {nodes}. Install the NVIDIA Container Toolkit there."
        ));
    }
    lines
}

/// The names of the job's nodes of which something is so, if there are any.
fn those(topology: &Topology, ready: &Ready, is_so: impl Fn(&Prepared) -> bool) -> Option<String> {
    let mut nodes = Vec::new();
    for (node, prepared) in ready.nodes.iter().zip(&ready.prepared) {
        if is_so(prepared) {
            nodes.push(*node);
        }
    }
    Some(names(topology, &nodes)).filter(|names| !names.is_empty())
}

/// Each of the nodes' warnings once, after the names of those that gave it.
pub fn by_node(topology: &Topology, nodes: &[NodeId], warnings: &[Vec<String>]) -> Vec<String> {
    let mut givers: BTreeMap<&String, Vec<NodeId>> = BTreeMap::new();
    for (node, own) in nodes.iter().zip(warnings) {
        for warning in own {
            givers.entry(warning).or_default().push(*node);
        }
    }
    let mut lines = Vec::new();
    for (warning, nodes) in givers {
        lines.push(format!("warning: {}: {warning}.", names(topology, &nodes)));
    }
    lines
}

/// Why the job ended early, if it did.
pub fn early_end(topology: &Topology, ending: &Ending) -> Option<String> {
    match ending {
        Ending::Finished => None,
        Ending::Failed { node, role, status } => {
            let what = match role {
                Role::Rank | Role::MpiRank => "A rank",
                Role::Mpirun => "mpirun",
                Role::Daemon => "Open MPI's daemon",
            };
            Some(format!(
                "{what} on {} exited with status {status}, which ended the job.",
                name(topology, *node)
            ))
        }
        Ending::Lost { node, cause } => Some(format!(
            "{} was lost, which ended the job: {cause}.",
            name(topology, *node)
        )),
        Ending::Interrupted(libc::SIGTERM) => Some(STOPPED.into()),
        Ending::Interrupted(_) => Some("The job was interrupted.".into()),
        Ending::Rerouted => Some("The routes between the job's nodes have moved.".into()),
    }
}

/// A warning for each node on which processes had to be ended, or may still run.
pub fn leftovers(topology: &Topology, outcome: &Outcome) -> Vec<String> {
    let has_finished = matches!(outcome.ending, Ending::Finished);
    let mut lines = Vec::new();
    for node in &outcome.nodes {
        let name = name(topology, node.node);
        lines.push(match node.swept {
            Some(Swept::Signalled | Swept::Killed) if has_finished => format!(
                "warning: the job left processes running on {name}, which were ended. If they had work to do, wait for them."
            ),
            Some(Swept::Nothing | Swept::Signalled) => continue,
            Some(Swept::Killed) => format!(
                "warning: processes on {name} had to be killed. A container that they started themselves may still run."
            ),
            Some(Swept::Left(left)) => format!(
                "warning: {left} of the job's processes on {name} could not be ended."
            ),
            None => continue,
        });
    }
    lines
}

/// What the counters prove, and if that is not RDMA, why.
pub fn closing(
    topology: &Topology,
    choice: &Choice,
    set_up: SetUp,
    transport: JobTransport,
    outcome: &Outcome,
) -> String {
    let sent: Vec<Sent> = outcome.nodes.iter().filter_map(|node| node.sent).collect();
    let rdma: u64 = sent.iter().map(|node| node.rdma_packets).sum();
    let tcp: u64 = sent.iter().map(|node| node.tcp_packets).sum();
    match transport {
        JobTransport::Rdma => format!(
            "The job ran over RDMA: its nodes sent {rdma} RDMA packets.{}",
            by_cable(topology, choice, outcome)
        ),
        JobTransport::Tcp => format!(
            "The job ran over TCP: its nodes sent {tcp} TCP packets on the fabric. {}",
            why_not_rdma(choice)
        ),
        JobTransport::Mixed => {
            let idle = outcome
                .nodes
                .iter()
                .find(|node| node.sent.is_some_and(|sent| !sent.used_rdma(set_up)));
            let idle = match idle {
                Some(idle) => format!(", none of them from {},", name(topology, idle.node)),
                None => String::new(),
            };
            format!(
                "The job's transport was mixed: its nodes sent {rdma} RDMA packets{idle} and {tcp} TCP packets.{}",
                by_cable(topology, choice, outcome)
            )
        }
        JobTransport::Unknown => why_unknown(topology, outcome, set_up, rdma, tcp),
    }
}

/// A further sentence on the cables that were to carry RDMA, if there are several.
fn by_cable(topology: &Topology, choice: &Choice, outcome: &Outcome) -> String {
    let all = choice.rdma_cables.len();
    if all < 2 {
        return String::new();
    }
    let mut idle = Vec::new();
    for &cable in &choice.rdma_cables {
        if outcome.rdma_over(&topology.fabric, cable) == 0 {
            idle.push(topology.label(topology.fabric.cables()[cable].from));
        }
    }
    if idle.is_empty() {
        return format!(" RDMA crossed each of its {all} cables.");
    }
    let crossed = all - idle.len();
    format!(
        " RDMA crossed {crossed} of its {all} cables, and not at {}.",
        list(&idle, MOST_NAMED)
    )
}

/// What to try after a job that was set up for RDMA, and failed before it had used that.
pub fn what_to_try(choice: &Choice, ending: &Ending, transport: JobTransport) -> Option<String> {
    let Ending::Failed { status, .. } = ending else {
        return None;
    };
    // Docker's and a shell's statuses for a program that could not be started.
    let is_as_set_up = transport == JobTransport::Rdma
        || (transport == JobTransport::Mixed && choice.why_some_tcp.is_some());
    if choice.why_tcp.is_some() || is_as_set_up || matches!(status, 125..=127) {
        return None;
    }
    let need = match &choice.unseen_need {
        Some(need) => format!("check that the job has {need}. Then "),
        None => String::new(),
    };
    Some(if choice.is_mpi() {
        format!(
            "If MPI did not start, {need}run hopring validate FILE --mpi, which tries it with a program of its own."
        )
    } else {
        format!(
            "If NCCL did not connect, {need}add --env NCCL_DEBUG=INFO to see why, or --env NCCL_NET=Socket to do without RDMA."
        )
    })
}

fn why_not_rdma(choice: &Choice) -> &str {
    if let Some(why) = &choice.why_tcp {
        why
    } else if choice.why_some_tcp.is_some() {
        "Either the pairs with RDMA exchanged nothing, or a wrapper, an --env or a file sets pml, btl or UCX_TLS."
    } else if choice.is_mpi() {
        "RDMA was set up. Look for a wrapper, an --env or a file that sets pml, btl or UCX_TLS."
    } else {
        "RDMA was set up, but the program did not take it. NCCL does, and so does MPI under --mpi."
    }
}

/// `rdma` and `tcp` are the packets that all the nodes sent.
fn why_unknown(
    topology: &Topology,
    outcome: &Outcome,
    set_up: SetUp,
    rdma: u64,
    tcp: u64,
) -> String {
    if outcome.nodes.len() == 1 {
        return "The job ran on one node, so it needed no transport.".into();
    }
    if let Some(unread) = outcome.nodes.iter().find(|node| node.sent.is_none()) {
        let name = name(topology, unread.node);
        return format!(
            "The job's transport is unknown: the counters of {name} could not be read."
        );
    }
    let mut sent = outcome.nodes.iter().filter_map(|node| node.sent);
    if sent.all(|node| node.used_rdma(set_up)) {
        for node in &outcome.nodes {
            if let Some(sent) = node.sent.filter(Sent::is_brief) {
                return format!(
                    "The job's transport is unknown: with {} RDMA and {} TCP packets, {} sent too little to tell the \
                     job's data from its start.",
                    sent.rdma_packets,
                    sent.tcp_packets,
                    name(topology, node.node)
                );
            }
        }
    }
    if rdma > tcp {
        return format!(
            "The job's transport is unknown: its nodes sent {rdma} RDMA packets, but none of its own processes had a \
             device open. A container counts as the job's only under --image."
        );
    }
    "The job's transport is unknown: its nodes sent next to nothing over the fabric.".into()
}
