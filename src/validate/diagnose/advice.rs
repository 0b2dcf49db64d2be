//! What is worth knowing about a topology before any node is asked.

use crate::fabric::{Layout, MAX_RELAYS, RoceMode, Topology, Transit, Transport, Trust};
use crate::plan::roce::{self, Profile};
use crate::record::finding::{Code, Finding, NOTHING_TO_DO};

pub fn of(topology: &Topology) -> Vec<Finding> {
    let mut findings = Vec::new();
    if topology.roce.mode == RoceMode::Off {
        return findings;
    }
    findings.extend(routed_rdma(topology));
    findings.extend(relay(topology));
    let profile = Profile::of(topology);
    if (profile.pfc || profile.pause) && roce::can_deadlock(topology) {
        let cause = "With PFC or pause round a ring, every node can end up waiting for the next, and traffic stops.";
        findings.push(Finding::warning(
            Code::RingDeadlock,
            cause,
            "Prefer `roce: {mode: lossy}`, or open the ring into a chain.",
        ));
    }
    if !(profile.pfc || profile.pause || profile.ecn) {
        let cause = "With no flow control and no ECN, nothing slows a sender, and congestion loses packets.";
        findings.push(Finding::warning(
            Code::NoCongestionControl,
            cause,
            "Turn `roce.ecn` on, or use the mode pause or lossless.",
        ));
    }
    if profile.trust == Trust::Pcp && profile.priority != 0 {
        let cause = format!(
            "Fabric frames have no VLAN tag, so under PCP trust they arrive at priority 0, not {}.",
            profile.priority
        );
        findings.push(Finding::warning(
            Code::PriorityUntagged,
            cause,
            "Leave `roce.priority` out, or set `roce.trust: dscp`.",
        ));
    }
    if profile.trust == Trust::Dscp && (topology.is_bridged() || topology.has_relays()) {
        let cause = "mlx5 offloads tc only under PCP trust, and host chaining is said not to work with DSCP.";
        findings.push(Finding::warning(
            Code::TrustAgainstTransit,
            cause,
            "Leave `roce.trust` out.",
        ));
    }
    findings
}

fn relay(topology: &Topology) -> Option<Finding> {
    if !topology.has_relays() {
        return None;
    }
    let mut cause =
        "hopring's relay has run only against a model of a ConnectX-7, and never on a card."
            .to_owned();
    if topology
        .paths
        .between_all()
        .any(|path| !topology.carries_rdma(&path))
    {
        cause += &format!(
            " It goes through {MAX_RELAYS} nodes at most, so the furthest pairs have only TCP."
        );
    }
    let fix = format!(
        "{NOTHING_TO_DO} Each relayed path is probed. `transit: routed` is the same fabric without it."
    );
    Some(Finding::info(Code::RelayUntried, cause, fix))
}

fn routed_rdma(topology: &Topology) -> Option<Finding> {
    let has_far_pairs = topology
        .paths
        .between_all()
        .any(|path| path.hops > 1 && topology.transport_of(&path) == Transport::Rdma);
    let is_mesh = topology.layout == Layout::Mesh;
    let has_transit = if is_mesh {
        has_far_pairs
    } else {
        topology.nodes.len() > 2
    };
    if topology.transit != Some(Transit::Routed) || !has_transit {
        return None;
    }
    let which = if has_far_pairs {
        "between nodes that are not neighbours"
    } else {
        "the long way round"
    };
    let cause = format!(
        "A card keeps RoCE packets from the kernel's routing, so expect only TCP {which}. RDMA there is probed, but not required."
    );
    let fix = if is_mesh {
        "For RDMA between two nodes, give them a cable or a switch in common."
    } else {
        "For RDMA past a neighbour, use `transit: firmware` on ConnectX-5 cards, or `relay` on ConnectX-7."
    };
    Some(Finding::info(Code::RoutedRdma, cause, fix))
}
