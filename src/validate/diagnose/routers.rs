//! Whether the routing daemons of `heal: nodes` would go round a fault.

use super::causes::Causes;
use crate::fabric::{PortRef, Rail};
use crate::plan::router::{BGP_PORT, RouterReport, SessionState};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{CableRecord, CableState, Evidence};

pub fn slow(report: &RouterReport) -> Option<Finding> {
    let cause = format!(
        "The routing daemon cannot use BFD here: {}. A cable that dies but keeps its carrier is noticed after 3 s.",
        report.without_bfd.as_ref()?
    );
    Some(Finding::warning(
        Code::RouterSlow,
        cause,
        "If that is too slow, remove the cause and run hopring apply.",
    ))
}

pub fn diagnose(evidence: &Evidence, cables: &[CableRecord], causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    let report = |node: usize| {
        evidence.environment[node]
            .router
            .as_ref()
            .filter(|_| !causes.nodes.contains(&node))
    };
    let state = |near: PortRef, far: PortRef| {
        let is_up = cables[topology.fabric.cable_at(near)].state == CableState::Up;
        let sessions = &report(near.node).filter(|_| is_up)?.sessions;
        let found = sessions
            .iter()
            .find(|(to, _)| *to == topology.port(far).address.addr());
        Some(found.map_or(SessionState::Down, |(_, state)| *state))
    };
    let session = |near: PortRef, far: PortRef| {
        let states = [state(near, far)?, state(far, near)?];
        let both_have_bfd = [near, far]
            .iter()
            .all(|end| report(end.node).is_some_and(|one| one.without_bfd.is_none()));
        let far_end = topology.short_label(far);
        let finding = if states.contains(&SessionState::HeldDown) {
            let cause = format!(
                "The link to {far_end} failed a moment ago, so the nodes keep off it for up to 5 minutes."
            );
            Finding::warning(
                Code::RouterSessionDown,
                cause,
                "Wait, or run hopring heal to use it now.",
            )
        } else if states.contains(&SessionState::Down) {
            let cause =
                format!("The cable works, but the routing daemon has no session with {far_end}.");
            Finding::error(
                Code::RouterSessionDown,
                cause,
                format!("Check that TCP port {BGP_PORT} is open on the fabric's ports."),
            )
        } else if states.contains(&SessionState::Unwatched) && both_have_bfd {
            let cause = format!(
                "BFD is not up with {far_end}. If that cable dies but keeps its carrier, noticing takes 3 s."
            );
            Finding::warning(
                Code::RouterSlow,
                cause,
                "Check that UDP port 3784 is open on the fabric's ports.",
            )
        } else {
            return None;
        };
        Some(finding.at_cable(topology, near))
    };
    let mut findings = Vec::new();
    for segment in topology
        .fabric
        .segments()
        .iter()
        .filter(|segment| segment.rail == Rail(0))
    {
        for (at, near) in segment.ports.iter().enumerate() {
            findings.extend(
                segment.ports[at + 1..]
                    .iter()
                    .find_map(|far| session(*near, *far)),
            );
        }
    }
    let is_whole = cables.iter().all(|cable| cable.state == CableState::Up)
        && causes
            .findings
            .iter()
            .all(|finding| finding.severity != Severity::Error)
        && findings
            .iter()
            .all(|finding| finding.code != Code::RouterSessionDown);
    for (node, own) in topology.nodes.iter().enumerate() {
        let Some(report) = report(node) else { continue };
        findings.extend(slow(report).map(|finding| finding.on(&own.name)));
        let unrouted = topology
            .nodes
            .iter()
            .find(|other| *other != own && !report.routes.contains(&other.address));
        if let Some(other) = unrouted.filter(|_| is_whole) {
            let cause = format!(
                "The routing daemon has its sessions, but has put no route to {} in the kernel.",
                other.name
            );
            findings.push(
                Finding::error(
                    Code::RouterDown,
                    cause,
                    "Look for BIRD's messages in the node's journal.",
                )
                .on(&own.name),
            );
        }
    }
    findings
}
