//! Whether flow control covers RoCE: it is on, and RoCE arrives at the priority that it is on for.

use crate::fabric::{Transport, Trust};
use crate::plan::card::CardSetting;
use crate::plan::roce::{self, Profile};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, PortRecord};

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    evidence
        .ports()
        .filter_map(|(_, port)| wrong_priority(evidence, port))
        .chain(off(evidence))
        .collect()
}

/// Whether the port is to sort RoCE by its DSCP, and has a map that says so. Any other map shows as drift.
pub fn maps_dscp(evidence: &Evidence, port: &PortRecord) -> bool {
    let profile = Profile::of(&evidence.topology);
    let has_entry = |setting: &CardSetting| matches!(setting, CardSetting::Trust(map) if map.contains(&(profile.dscp.0, profile.priority)));
    evidence.topology.port(port.at).rdma
        && profile.trust == Trust::Dscp
        && port.facts.qos.iter().any(has_entry)
}

/// Each RDMA path that passed brought its last port at least one packet.
fn wrong_priority(evidence: &Evidence, port: &PortRecord) -> Option<Finding> {
    let Profile {
        dscp,
        priority,
        pfc,
        ..
    } = Profile::of(&evidence.topology);
    let arrived = port.activity.seen()?.arrived_by_priority?;
    let passed = evidence
        .paths
        .iter()
        .filter(|path| path.transport == Transport::Rdma && path.outcome.passed());
    let least = passed.filter(|path| path.to == port.at).count() as u64;
    let counted = *arrived.get(usize::from(priority))?;
    let (busiest, most) = arrived
        .into_iter()
        .enumerate()
        .max_by_key(|(_, packets)| *packets)?;
    if !maps_dscp(evidence, port) || counted >= least || most < least {
        return None;
    }
    let cause = format!(
        "RoCE is sent with DSCP {}, for priority {priority}, but {counted} packets arrived at that priority and {most} \
         at priority {busiest}.{}",
        dscp.0,
        if pfc {
            " So PFC does not protect it."
        } else {
            ""
        }
    );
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
    let is_unprotected = |port: &PortRecord| {
        let qos = &port.facts.qos;
        qos.contains(&CardSetting::Pause {
            rx: false,
            tx: false,
        }) && !qos
            .iter()
            .any(|setting| matches!(setting, CardSetting::Pfc(1..)))
    };
    let mut cabled = evidence
        .ports()
        .filter(|(at, _)| topology.port(*at).rdma && !topology.fabric.is_switched(*at));
    cabled.find(|(_, port)| port.facts.has_hardware_rdma() && is_unprotected(port))?;
    let cause = "Pause and PFC are off, and no switch marks ECN on a cable, so congestion loses packets and RDMA resends.";
    let fix = if roce::can_deadlock(topology) {
        "Pause could deadlock this ring. If jobs lose packets, use `transit: routed`, or open it into a chain."
    } else {
        "Set `roce.mode` to pause, and run hopring apply."
    };
    Some(Finding::info(Code::FlowControlOff, cause, fix))
}
