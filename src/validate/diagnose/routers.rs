//! Whether the routing daemons of `heal: nodes` would go round a fault.

use super::causes::Causes;
use crate::fabric::{NodeId, PortRef};
use crate::facts::fact::Fact;
use crate::plan::router::{BGP_PORT, RouterReport, STANDBY_PORT, SessionState};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{CableRecord, CableState, Evidence};

const READ_THE_JOURNAL: &str = "Look for BIRD's messages in the node's journal.";

/// Warns that a daemon cannot use BFD, or that this could not be learnt.
pub fn slow(report: &Fact<RouterReport>) -> Option<Finding> {
    let (cause, fix) = match report {
        Fact::Seen(report) => (
            format!(
                "The routing daemon cannot use BFD here: {}. A cable that dies but keeps its carrier is noticed after 3 s.",
                report.without_bfd.as_ref()?
            ),
            "If that is too slow, remove the cause and run hopring apply.",
        ),
        Fact::Failed(why) => (
            format!("It is not known whether the routing daemon can use BFD here: {why}."),
            READ_THE_JOURNAL,
        ),
        Fact::NotAsked => return None,
    };
    Some(Finding::warning(Code::RouterSlow, cause, fix))
}

pub fn diagnose(evidence: &Evidence, cables: &[CableRecord], causes: &Causes) -> Vec<Finding> {
    let daemons = Daemons {
        evidence,
        cables,
        causes,
    };
    let mut findings = daemons.session_findings();
    // A missing route is the daemon's own fault only where nothing else is wrong.
    let expects_all_routes = cables.iter().all(|cable| cable.state == CableState::Up)
        && causes
            .findings
            .iter()
            .all(|finding| finding.severity != Severity::Error)
        && findings
            .iter()
            .all(|finding| finding.code != Code::RouterSessionDown)
        && evidence
            .nodes()
            .all(|(_, record)| record.router.failure().is_none());
    for (node, record) in evidence.nodes() {
        if causes.nodes.contains(&node) {
            continue;
        }
        let name = &evidence.topology.nodes[node].name;
        if let Fact::Failed(why) = &record.router {
            findings.push(unanswered(why).on(name));
            continue;
        }
        if let Some(finding) = slow(&record.router) {
            findings.push(finding.on(name));
        }
        if expects_all_routes && let Some(finding) = daemons.missing_route(node) {
            findings.push(finding.on(name));
        }
    }
    findings
}

fn unanswered(why: &str) -> Finding {
    let cause = format!(
        "The routing daemon could not be asked, so it is not known to route round a fault: {why}."
    );
    let fix = format!("{READ_THE_JOURNAL} If it has ended, run hopring apply.");
    Finding::error(Code::RouterDown, cause, fix)
}

struct Daemons<'a> {
    evidence: &'a Evidence,
    cables: &'a [CableRecord],
    causes: &'a Causes,
}

impl Daemons<'_> {
    /// The report of a node that has no fault of its own.
    fn report(&self, node: NodeId) -> Option<&RouterReport> {
        if self.causes.nodes.contains(&node) {
            return None;
        }
        self.evidence.environment[node].router.seen()
    }

    /// For each port, the first finding about its sessions with the ports after it.
    fn session_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for segment in self.evidence.topology.fabric.segments() {
            for (at, near) in segment.ports.iter().enumerate() {
                let mut later = segment.ports[at + 1..].iter();
                findings.extend(later.find_map(|far| self.session_finding(*near, *far)));
            }
        }
        findings
    }

    /// The session as the daemon at `near` sees it, if it gave a report and its cable is up.
    fn state(&self, near: PortRef, far: PortRef) -> Option<SessionState> {
        let topology = &self.evidence.topology;
        if self.cables[topology.fabric.cable_at(near)].state != CableState::Up {
            return None;
        }
        let address = topology.port(far).address.addr();
        for &(to, state) in &self.report(near.node)?.sessions {
            if to == address {
                return Some(state);
            }
        }
        Some(SessionState::Down)
    }

    fn has_bfd(&self, node: NodeId) -> bool {
        self.report(node)
            .is_some_and(|report| report.without_bfd.is_none())
    }

    fn session_finding(&self, near: PortRef, far: PortRef) -> Option<Finding> {
        let topology = &self.evidence.topology;
        let states = [self.state(near, far)?, self.state(far, near)?];
        let both_have_bfd = self.has_bfd(near.node) && self.has_bfd(far.node);
        let far_end = topology.short_label(far);
        let finding = if states.contains(&SessionState::HeldDown) {
            Finding::warning(
                Code::RouterSessionDown,
                format!(
                    "The link to {far_end} failed a moment ago, so for up to 5 minutes the nodes use it only where they must."
                ),
                "Wait, or run hopring heal to use it now.",
            )
        } else if states.contains(&SessionState::Down) {
            Finding::error(
                Code::RouterSessionDown,
                format!("The cable works, but the routing daemon has no session with {far_end}."),
                format!("Check that TCP port {BGP_PORT} is open on the fabric's ports."),
            )
        } else if states.contains(&SessionState::WithoutStandby) {
            Finding::warning(
                Code::RouterSlow,
                format!(
                    "There is no standby session with {far_end}. After a failure, that cable cannot be used for 30 s."
                ),
                format!(
                    "Check that TCP port {STANDBY_PORT} is open on the fabric's ports, and run hopring heal."
                ),
            )
        } else if states.contains(&SessionState::Unwatched) && both_have_bfd {
            Finding::warning(
                Code::RouterSlow,
                format!(
                    "BFD is not up with {far_end}. If that cable dies but keeps its carrier, noticing takes 3 s."
                ),
                "Check that UDP port 3784 is open on the fabric's ports.",
            )
        } else {
            return None;
        };
        Some(finding.at_cable(topology, near))
    }

    fn missing_route(&self, node: NodeId) -> Option<Finding> {
        let routes = &self.report(node)?.routes;
        let nodes = &self.evidence.topology.nodes;
        let unrouted = nodes
            .iter()
            .find(|other| **other != nodes[node] && !routes.contains(&other.address))?;
        let cause = format!(
            "The routing daemon has its sessions, but has put no route to {} in the kernel.",
            unrouted.name
        );
        Some(Finding::error(Code::RouterDown, cause, READ_THE_JOURNAL))
    }
}
