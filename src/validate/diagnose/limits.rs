//! Holds the cables against the file's `expect`, and against their counters.

use super::signs;
use crate::fabric::{Cable, PortRef, Topology};
use crate::facts::counters::Symptom;
use crate::record::finding::{Code, Finding};
use crate::record::run::{CableRecord, Evidence};

pub fn diagnose(evidence: &Evidence, records: &[CableRecord]) -> Vec<Finding> {
    let topology = &evidence.topology;
    let mut findings = Vec::new();
    for (cable, record) in topology.fabric.cables().iter().zip(records) {
        // The limits are for the fast cables, not for a LAN beside them.
        if topology.fabric.segment(cable.from).tcp_only {
            continue;
        }
        findings.extend(speed_low(evidence, cable));
        findings.extend(latency_high(topology, cable, record));
    }
    if topology.expect.neighbour_latency_us.is_some() && evidence.is_untimed() {
        let cause = "No path was timed, so `expect.neighbour_latency` was not checked.";
        let fix = "Validate without --no-latency.";
        findings.push(Finding::warning(Code::LatencyNotChecked, cause, fix));
    }
    findings
}

fn speed_low(evidence: &Evidence, cable: &Cable) -> Option<Finding> {
    let least = evidence.topology.expect.speed_mbps?;
    let slowest = cable
        .ends()
        .filter_map(|end| evidence.port(end))
        .filter(|port| port.facts.link.carrier)
        .min_by_key(|port| port.facts.speed_mbps)?;
    let speed = match slowest.facts.speed_mbps {
        Some(speed) if speed >= least => return None,
        Some(speed) => format!("{speed} Mb/s"),
        None => "unknown".into(),
    };
    let cause = format!("The link's speed is {speed}, and the file expects {least} Mb/s.");
    let fix = "Check the cable's rating, and `ethtool` at both ends.";
    Some(Finding::error(Code::SpeedLow, cause, fix).at_cable(&evidence.topology, slowest.at))
}

fn latency_high(topology: &Topology, cable: &Cable, record: &CableRecord) -> Option<Finding> {
    let most = topology.expect.neighbour_latency_us?;
    let latency = record.latency_us?;
    if latency <= most {
        return None;
    }
    let cause = format!(
        "Latency over this cable is {latency:.2} µs, and the file expects at most {most} µs."
    );
    let fix = "Check that the fabric was idle, then see `hopring inspect` for the slot and the CPU's power settings.";
    Some(Finding::error(Code::LatencyHigh, cause, fix).at_cable(topology, cable.from))
}

/// Retransmission hides a little loss from the probes, and beacons can miss it.
pub fn resent(evidence: &Evidence) -> Option<Finding> {
    let ports: Vec<PortRef> = evidence.ports().map(|(at, _)| at).collect();
    let sign = signs::at(evidence, &ports)
        .into_iter()
        .find(|sign| sign.symptom == Symptom::Retransmission)?;
    let cause = format!(
        "RDMA had to resend packets during the run: {}.",
        sign.seen(evidence)
    );
    let fix = "If no job was congesting the fabric, suspect a cable: hopring validate --load shows which.";
    Some(Finding::warning(Code::PacketsResent, cause, fix).at(&evidence.topology, sign.at))
}
