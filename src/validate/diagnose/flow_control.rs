//! Whether flow control covers RoCE: it is on, and RoCE arrives at the priority that it is on for.

use crate::fabric::{Topology, Transport, Trust};
use crate::plan::card::CardSetting;
use crate::plan::roce::{self, Profile};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, PortRecord};

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> = evidence
        .ports()
        .filter_map(|(_, port)| wrong_priority(evidence, port))
        .collect();
    findings.extend(off(evidence));
    findings
}

/// Whether the port is to sort RoCE by its DSCP, and has a map that says so. Any other map shows as drift.
pub fn maps_dscp(evidence: &Evidence, port: &PortRecord) -> bool {
    let profile = Profile::of(&evidence.topology);
    if !evidence.topology.port(port.at).rdma || profile.trust != Trust::Dscp {
        return false;
    }
    let entry = (profile.dscp.0, profile.priority);
    port.facts
        .qos
        .iter()
        .any(|setting| matches!(setting, CardSetting::Trust(map) if map.contains(&entry)))
}

fn wrong_priority(evidence: &Evidence, port: &PortRecord) -> Option<Finding> {
    let arrived = port.activity.seen()?.arrived_by_priority?;
    if !maps_dscp(evidence, port) {
        return None;
    }
    let Profile {
        dscp,
        priority,
        pfc,
        ..
    } = Profile::of(&evidence.topology);
    // Each RDMA path that passed brought its last port at least one packet.
    let least = evidence
        .paths
        .iter()
        .filter(|path| {
            path.to == port.at && path.transport == Transport::Rdma && path.outcome.passed()
        })
        .count() as u64;
    let counted = *arrived.get(usize::from(priority))?;
    let (busiest, most) = arrived
        .into_iter()
        .enumerate()
        .max_by_key(|(_, packets)| *packets)?;
    if counted >= least || most < least {
        return None;
    }
    let mut cause = format!(
        "RoCE is sent with DSCP {}, for priority {priority}, but {counted} packets arrived at that priority and {most} \
         at priority {busiest}.",
        dscp.0
    );
    if pfc {
        cause += " So PFC does not protect it.";
    }
    let fix = "Look for a switch that rewrites DSCP, and for a DCB agent or firmware that overrides the port's map.";
    let severity = if pfc {
        Severity::Error
    } else {
        Severity::Warning
    };
    Some(Finding::new(severity, Code::PriorityWrong, cause, fix).at(&evidence.topology, port.at))
}

/// On a cable there is no switch to mark ECN, so only flow control can slow a sender.
fn off(evidence: &Evidence) -> Option<Finding> {
    let topology = &evidence.topology;
    if !evidence
        .ports()
        .any(|(_, port)| is_unprotected(topology, port))
    {
        return None;
    }
    let cause = "Pause and PFC are off, and no switch marks ECN on a cable, so congestion loses packets and RDMA resends.";
    let fix = if roce::can_deadlock(topology) {
        "Pause could deadlock this ring. If jobs lose packets, use `transit: routed`, or open it into a chain."
    } else {
        "Set `roce.mode` to pause, and run hopring apply."
    };
    Some(Finding::info(Code::FlowControlOff, cause, fix))
}

/// Whether a card's port carries RoCE over a direct cable, with neither pause nor PFC.
fn is_unprotected(topology: &Topology, port: &PortRecord) -> bool {
    let qos = &port.facts.qos;
    let is_pause_off = qos.contains(&CardSetting::Pause {
        rx: false,
        tx: false,
    });
    let has_pfc = qos
        .iter()
        .any(|setting| matches!(setting, CardSetting::Pfc(1..)));
    topology.port(port.at).rdma
        && !topology.fabric.is_switched(port.at)
        && port.facts.has_hardware_rdma()
        && is_pause_off
        && !has_pfc
}
