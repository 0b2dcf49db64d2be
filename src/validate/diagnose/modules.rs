//! Holds what the cables say of themselves against their links and the file.

use std::collections::BTreeSet;

use crate::fabric::{Cable, PortRef};
use crate::facts::phy::Module;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{CableRecord, CableState, Evidence};

pub fn diagnose(evidence: &Evidence, records: &[CableRecord]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut physical_ports = BTreeSet::new();
    for (cable, record) in evidence.topology.fabric.cables().iter().zip(records) {
        // Rails that are functions of one socket share one cable.
        let physical_port = evidence
            .port(cable.from)
            .and_then(|port| port.facts.physical_port.as_ref());
        if physical_port.is_some() && !physical_ports.insert((cable.from.node, physical_port)) {
            continue;
        }
        findings.extend(cable.ends().find_map(|end| underrated(evidence, end)));
        findings.extend(other_serial(evidence, cable, record.state));
    }
    findings
}

fn module(evidence: &Evidence, at: PortRef) -> Option<&Module> {
    evidence.port(at)?.facts.phy.as_ref()?.module.as_ref()
}

/// `Acme P-1, serial 0123, rated for 100 Gb/s`, as far as that is known.
pub fn described(evidence: &Evidence, at: PortRef) -> Option<String> {
    let Module {
        vendor,
        part,
        serial,
        rating_mbps,
        ..
    } = module(evidence, at)?;
    let name = Vec::from_iter([vendor, part].into_iter().flatten().cloned()).join(" ");
    let parts = [
        (!name.is_empty()).then_some(name),
        serial.as_ref().map(|serial| format!("serial {serial}")),
        rating_mbps.map(|rating| format!("rated for {} Gb/s", f64::from(rating) / 1e3)),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// If the link at this port is faster than its cable is made for, or the file expects it to be.
pub fn underrated(evidence: &Evidence, at: PortRef) -> Option<Finding> {
    let topology = &evidence.topology;
    let rating = module(evidence, at)?.rating_mbps?;
    let expected = if topology.fabric.segment(at).tcp_only {
        None
    } else {
        topology.expect.speed_mbps
    };
    let demands = [
        ("The link runs at", evidence.port(at)?.facts.speed_mbps),
        ("The file expects", expected),
    ];
    let (demand, speed) = demands
        .into_iter()
        .find_map(|(demand, speed)| Some((demand, speed.filter(|s| *s > rating)?)))?;
    let gbps = f64::from(speed) / 1e3;
    let cause = format!(
        "{demand} {gbps} Gb/s, but the cable is {}.",
        described(evidence, at)?
    );
    let fix = format!("Use a cable that is rated for {gbps} Gb/s.");
    Some(Finding::warning(Code::CableUnderrated, cause, fix).at_cable(topology, at))
}

fn other_serial(evidence: &Evidence, cable: &Cable, state: CableState) -> Option<Finding> {
    let topology = &evidence.topology;
    let serial = |at| module(evidence, at)?.cable_serial();
    let (near, far) = (cable.from, cable.to?);
    if serial(near)? == serial(far)? || state == CableState::Miscabled {
        return None;
    }
    let [here, there] =
        [near, far].map(|end| module(evidence, end).and_then(|module| module.serial.as_deref()));
    let cause = format!(
        "The cable has serial {} here, but {} at {}.",
        here?,
        there?,
        topology.label(far)
    );
    let physical_port =
        |at: PortRef| Some((at.node, evidence.port(at)?.facts.physical_port.as_ref()?));
    let is_elsewhere = |at: &PortRef| {
        *at != near && (physical_port(near).is_none() || physical_port(*at) != physical_port(near))
    };
    let other_end = evidence
        .ports()
        .map(|(at, _)| at)
        .filter(is_elsewhere)
        .find(|at| serial(*at) == serial(near));
    let (severity, fix) = match other_end.map(|at| topology.label(at)) {
        _ if state == CableState::Up => (
            Severity::Info,
            "Frames do cross between these two. Unless a device sits between, nothing to do."
                .into(),
        ),
        Some(other) => (
            Severity::Warning,
            format!(
                "Its other end is in {other}. Move that to {}.",
                topology.label(far)
            ),
        ),
        None => (
            Severity::Warning,
            "These look like ends of two cables. Follow each to its other end.".into(),
        ),
    };
    Some(Finding::new(severity, Code::CableSerialDiffers, cause, fix).at_cable(topology, near))
}
