//! Holds the cables against the file's `expect`, and against their counters.

use super::signs;
use crate::facts::counters::Symptom;
use crate::record::finding::{Code, Finding};
use crate::record::run::{CableRecord, Evidence};

pub fn diagnose(evidence: &Evidence, cables: &[CableRecord]) -> Vec<Finding> {
    let (topology, mut findings) = (&evidence.topology, Vec::new());
    for (described, cable) in topology.fabric.cables().iter().zip(cables) {
        // The limits are for the fast cables, not for a LAN beside them.
        let from = described.from;
        if topology.fabric.segment(from).tcp_only {
            continue;
        }
        let ends = described.ends();
        let linked = ends
            .filter_map(|end| Some((end, &evidence.port(end)?.facts)))
            .filter(|(_, facts)| facts.link.carrier);
        if let Some((least, (end, facts))) = topology
            .expect
            .speed_mbps
            .zip(linked.min_by_key(|(_, facts)| facts.speed_mbps))
            && facts.speed_mbps < Some(least)
        {
            let speed = facts
                .speed_mbps
                .map_or("unknown".into(), |speed| format!("{speed} Mb/s"));
            let cause = format!("The link's speed is {speed}, and the file expects {least} Mb/s.");
            findings.push(
                Finding::error(
                    Code::SpeedLow,
                    cause,
                    "Check the cable's rating, and `ethtool` at both ends.",
                )
                .at_cable(topology, end),
            );
        }
        if let Some((most, latency)) = topology
            .expect
            .neighbour_latency_us
            .zip(cable.latency_us)
            .filter(|(most, latency)| latency > most)
        {
            let cause = format!(
                "Latency over this cable is {latency:.2} µs, and the file expects at most {most} µs."
            );
            let fix = "Check that the fabric was idle, then see `hopring inspect` for the slot and the CPU's power settings.";
            findings.push(Finding::error(Code::LatencyHigh, cause, fix).at_cable(topology, from));
        }
    }
    if topology.expect.neighbour_latency_us.is_some() && evidence.is_untimed() {
        let cause = "No path was timed, so `expect.neighbour_latency` was not checked.";
        findings.push(Finding::warning(
            Code::LatencyNotChecked,
            cause,
            "Validate without --no-latency.",
        ));
    }
    findings
}

/// Retransmission hides a little loss from the probes, and beacons can miss it.
pub fn resent(evidence: &Evidence) -> Option<Finding> {
    let ports = Vec::from_iter(evidence.ports().map(|(at, _)| at));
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
