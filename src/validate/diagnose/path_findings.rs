//! The findings about paths that failed: what is said of each kind of place, and what to do there.

use std::collections::BTreeSet;

use crate::fabric::{CableId, NodeId, Topology, Transit, Transport};
use crate::plan::probe::spec::ProbeFailure;
use crate::plan::setting::Stage;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeConfig, Outcome, PathRecord, Status};

/// A place at which a path can fail. They are in the order in which they are preferred when they explain as much.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspect {
    Cable(CableId),
    End(NodeId),
    Transit(NodeId),
    /// The end that listens, which alone a firewall against inbound connections affects.
    Server(NodeId),
}

impl Suspect {
    pub fn node(self) -> Option<NodeId> {
        match self {
            Self::Cable(_) => None,
            Self::End(node) | Self::Transit(node) | Self::Server(node) => Some(node),
        }
    }
}

/// One path failed, and every place on it is cleared.
pub fn isolated(evidence: &Evidence, path: &PathRecord) -> Finding {
    let detail = detail(&evidence.topology, path, 1);
    Finding::error(
        Code::PathFailed,
        format!(
            "Every cable and node on the way carries other paths, large frames included. {detail}"
        ),
        "Validate again. If the same path fails, look for a firewall rule that names its addresses; \
         if another does, for a node that stalls.",
    )
}

/// `count` paths such as `example` fail at `culprit` or, without one, at no one place.
pub fn failed(
    evidence: &Evidence,
    culprit: Option<Suspect>,
    example: &PathRecord,
    count: usize,
) -> Finding {
    let topology = &evidence.topology;
    let node = culprit.and_then(Suspect::node);
    let is_in_transit = match culprit {
        Some(culprit) => matches!(culprit, Suspect::Transit(_)),
        None => example.hops > 1,
    };
    let mut finding = if example.outcome.failure == Some(ProbeFailure::LargeFramesLost) {
        large_frames_lost(topology, example)
    } else if is_in_transit {
        not_passed_on(evidence, node, example.transport)
    } else if example.transport == Transport::Rdma {
        let fix = "If the reason is no answer, look for a firewall rule against UDP 4791, \
                   and for PFC on one side only.";
        Finding::error(Code::RdmaBlocked, "TCP passes, but RDMA does not.", fix)
    } else {
        let fix = where_to_look(evidence, node);
        Finding::error(Code::PathFailed, "Frames arrive, but TCP fails.", fix)
    };
    finding.cause = format!("{} {}", finding.cause, detail(topology, example, count));

    if let Some(Suspect::Cable(cable)) = culprit {
        return finding.at_cable(topology, topology.fabric.cables()[cable].from);
    }
    match node {
        Some(node) => finding.on(&topology.nodes[node].name),
        None => finding,
    }
}

fn detail(topology: &Topology, example: &PathRecord, count: usize) -> String {
    format!(
        "Paths that fail: {count}, such as {} ({}).",
        example.label(topology),
        reason(&example.outcome)
    )
}

fn reason(outcome: &Outcome) -> &str {
    outcome.reason.as_deref().unwrap_or("no reason was given")
}

fn large_frames_lost(topology: &Topology, example: &PathRecord) -> Finding {
    let mtu = topology.port(example.from).mtu;
    let cause = format!("Small frames pass, but something on the way drops frames of {mtu} bytes.");
    let cables = topology.fabric.cables();
    let crosses_a_switch = example
        .cables
        .iter()
        .any(|cable| cables[*cable].to.is_none());
    let fix = if crosses_a_switch {
        "Turn on jumbo frames at the switch, or lower `mtu`."
    } else {
        "Replace the cable, and look for a qdisc or filter that is not hopring's on its ports. Or lower `mtu`."
    };
    Finding::error(Code::MtuMismatch, cause, fix)
}

fn not_passed_on(evidence: &Evidence, node: Option<NodeId>, transport: Transport) -> Finding {
    if evidence.topology.transit == Some(Transit::Firmware) {
        return not_chained(evidence, node, transport);
    }
    if transport == Transport::Tcp {
        let fix = where_to_look(evidence, node);
        return Finding::error(Code::TransitFailed, "Traffic is not passed on.", fix);
    }
    if evidence.topology.has_relays() {
        return Finding::error(
            Code::TransitFailed,
            "TCP is passed on, but RDMA is not, though the cards took the relay's tags and filters.",
            "Look for a filter of your own ahead of hopring's (`tc filter show dev PORT ingress`). If there is none, \
             this card may not relay: use `transit: routed`.",
        );
    }
    Finding::error(
        Code::TransitFailed,
        "TCP is passed on, but RDMA is not. Most likely the card takes RoCE frames for itself before tc sees them.",
        "Use `transit: firmware` if the card has it, or `routed` for RDMA between neighbours only.",
    )
}

fn not_chained(evidence: &Evidence, node: Option<NodeId>, transport: Transport) -> Finding {
    let is_unread = configs(evidence, node)
        .flat_map(|config| &config.firmware)
        .any(|card| card.unreadable.is_some());
    if is_unread && transport == Transport::Tcp {
        return Finding::error(
            Code::TransitFailed,
            "The card does not pass frames on, and its firmware cannot be read. Most likely chaining is off.",
            "Let hopring reach the firmware and run hopring apply --reboot, or use `transit: routed`.",
        );
    }
    let cause = if is_unread {
        format!("The card does not pass {transport} on.")
    } else {
        format!("The card does not pass {transport} on, though chaining reads as on.")
    };
    let fix = "Power cycle the node, and check the chaining arrays. If the card cannot chain, use `transit: routed`.";
    Finding::error(Code::TransitFailed, cause, fix)
}

/// The configuration of the node that is to blame or, without one, of every node that was read.
fn configs(evidence: &Evidence, blamed: Option<NodeId>) -> impl Iterator<Item = &NodeConfig> {
    evidence
        .nodes()
        .filter(move |(node, _)| blamed.is_none_or(|blamed| blamed == *node))
        .filter_map(|(_, record)| record.config.seen())
}

/// Advice for a failure without a known cause. A firewall is named only where one has been seen.
fn where_to_look(evidence: &Evidence, node: Option<NodeId>) -> &'static str {
    let has_firewall = configs(evidence, node)
        .any(|config| !config.firewall_blocks.is_empty() || !config.forward_drops.is_empty());
    if has_firewall {
        "A firewall there drops some traffic. Have it allow the fabric's subnet."
    } else {
        "hopring saw no cause. Check `ip rule`, `tc filter show` and `nft list ruleset` for what is not hopring's."
    }
}

fn crosses_any(cables: &[CableId], faulty: &BTreeSet<CableId>) -> bool {
    cables.iter().any(|cable| faulty.contains(cable))
}

/// A connection through rdma_cm failed, or else could not be tried, over cables that are not `faulty`.
pub fn rdma_cm(evidence: &Evidence, faulty: &BTreeSet<CableId>) -> Option<Finding> {
    let topology = &evidence.topology;
    let (path, outcome) = evidence
        .paths
        .iter()
        .filter(|path| !crosses_any(&path.cables, faulty))
        .filter_map(|path| Some((path, path.rdma_cm.as_ref()?)))
        .filter(|(_, outcome)| !outcome.passed())
        .min_by_key(|(_, outcome)| outcome.status != Status::Fail)?;
    let reason = reason(outcome);
    if outcome.status != Status::Fail {
        let fix = "Install librdmacm, and run `modprobe rdma_ucm`.";
        let finding = Finding::warning(Code::RdmaCmUnavailable, format!("{reason}."), fix);
        return Some(finding.at_cable(topology, path.from));
    }
    let to = topology.node_name(path.to);
    let cause =
        format!("Plain verbs reach {to}, but a connection through rdma_cm fails ({reason}).");
    let fix = if has_broken_device(evidence, path.from.node)
        || has_broken_device(evidence, path.to.node)
    {
        "A link bounce has broken a Soft-RoCE device. Stop the jobs that use it, and run hopring apply."
    } else {
        "The route back must leave by the port that the request came in on. Look for routes that are not hopring's."
    };
    Some(Finding::error(Code::RdmaCmFailed, cause, fix).at_cable(topology, path.from))
}

fn has_broken_device(evidence: &Evidence, node: NodeId) -> bool {
    let Some(config) = evidence.environment[node].config.seen() else {
        return false;
    };
    config
        .pending
        .iter()
        .any(|setting| setting.stage() == Stage::RdmaDevice)
}

/// A node address was not reached, over cables that are not `faulty`.
pub fn node_addresses(evidence: &Evidence, faulty: &BTreeSet<CableId>) -> Option<Finding> {
    let path = evidence
        .node_paths
        .iter()
        .find(|path| !path.outcome.passed() && !crosses_any(&path.cables, faulty))?;
    let from = &evidence.topology.nodes[path.from].name;
    let to = &evidence.topology.nodes[path.to].name;
    if path.outcome.failure == Some(ProbeFailure::PortBlocked) {
        let cause = format!(
            "Other connections pass, but not one from {from} to {to}'s node address ({}). Jobs listen at such ports.",
            reason(&path.outcome)
        );
        let fix = "Have the firewalls on the way allow all TCP between the fabric's addresses. `nft list ruleset` shows their rules.";
        return Some(Finding {
            peer: Some(from.clone()),
            ..Finding::error(Code::NodeAddressFailed, cause, fix).on(to)
        });
    }
    let cause = format!(
        "The ports reach each other, but {to}'s node address is not reached ({}).",
        reason(&path.outcome)
    );
    let finding = Finding::error(
        Code::NodeAddressFailed,
        cause,
        where_to_look(evidence, None),
    );
    Some(Finding {
        peer: Some(to.clone()),
        ..finding.on(from)
    })
}

/// RDMA passed between two ports' own addresses but not between their short-way ones, over cables that are not `faulty`.
pub fn short_ways(evidence: &Evidence, faulty: &BTreeSet<CableId>) -> Option<Finding> {
    let topology = &evidence.topology;
    let failed: Vec<&PathRecord> = evidence
        .short_ways
        .iter()
        .filter(|path| !path.outcome.passed() && !crosses_any(&path.cables, faulty))
        .collect();
    let example = failed.iter().min_by_key(|path| path.hops)?;
    let cause = format!(
        "RDMA passes between the ports' own addresses, but not between their short-way addresses, which jobs use. {}",
        detail(topology, example, failed.len())
    );
    let fix = format!(
        "Look for a rule, route or filter that is not hopring's and covers only part of {}.",
        topology.subnet
    );
    Some(Finding::error(Code::PathFailed, cause, fix))
}
