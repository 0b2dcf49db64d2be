//! Holds what the cables say of themselves against their links and the file.

use std::collections::BTreeSet;

use crate::fabric::{Cable, PortRef};
use crate::facts::phy::Module;
use crate::record::finding::{Code, Finding};
use crate::record::run::{CableRecord, CableState, Evidence};

pub fn diagnose(evidence: &Evidence, records: &[CableRecord]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut seen = BTreeSet::new();
    for (cable, record) in evidence.topology.fabric.cables().iter().zip(records) {
        // Rails that are PCI functions of one physical port share one cable.
        if let Some(name) = physical_port(evidence, cable.from)
            && !seen.insert((cable.from.node, name))
        {
            continue;
        }
        findings.extend(cable.ends().find_map(|end| underrated(evidence, end)));
        findings.extend(other_serial(evidence, cable, record.state));
    }
    findings
}

fn physical_port(evidence: &Evidence, at: PortRef) -> Option<&str> {
    evidence.port(at)?.facts.physical_port.as_deref()
}

fn module(evidence: &Evidence, at: PortRef) -> Option<&Module> {
    evidence.port(at)?.facts.phy.as_ref()?.module.as_ref()
}

/// `Acme P-1, serial 0123, rated for 100 Gb/s`, as far as that is known.
pub fn described(evidence: &Evidence, at: PortRef) -> Option<String> {
    let module = module(evidence, at)?;
    let mut parts = Vec::new();
    match (&module.vendor, &module.part) {
        (Some(vendor), Some(part)) => parts.push(format!("{vendor} {part}")),
        (Some(name), None) | (None, Some(name)) if !name.is_empty() => parts.push(name.clone()),
        _ => {}
    }
    if let Some(serial) = &module.serial {
        parts.push(format!("serial {serial}"));
    }
    if let Some(rating) = module.rating_mbps {
        parts.push(format!("rated for {} Gb/s", f64::from(rating) / 1e3));
    }
    if parts.is_empty() {
        return None;
    }
    Some(parts.join(", "))
}

/// The link at this port is faster than its cable is made for, or the file expects it to be.
pub fn underrated(evidence: &Evidence, at: PortRef) -> Option<Finding> {
    let topology = &evidence.topology;
    let rating = module(evidence, at)?.rating_mbps?;
    let running = evidence.port(at)?.facts.speed_mbps;
    let (demand, speed) = match (running, topology.expect.speed_mbps) {
        (Some(running), _) if running > rating => ("The link runs at", running),
        (_, Some(expected)) if expected > rating && !topology.fabric.segment(at).tcp_only => {
            ("The file expects", expected)
        }
        _ => return None,
    };
    let gbps = f64::from(speed) / 1e3;
    let cause = format!(
        "{demand} {gbps} Gb/s, but the cable is {}.",
        described(evidence, at)?
    );
    let fix = format!("Use a cable that is rated for {gbps} Gb/s.");
    Some(Finding::warning(Code::CableUnderrated, cause, fix).at_cable(topology, at))
}

/// The two ends that the file joins have plugs with different serial numbers.
fn other_serial(evidence: &Evidence, cable: &Cable, state: CableState) -> Option<Finding> {
    let topology = &evidence.topology;
    let near = cable.from;
    let far = cable.to?;
    let here = module(evidence, near)?;
    let there = module(evidence, far)?;
    if here.cable_serial()? == there.cable_serial()? || state == CableState::Miscabled {
        return None;
    }
    let far = topology.label(far);
    let cause = format!(
        "The cable has serial {} here, but {} at {far}.",
        here.serial.as_ref()?,
        there.serial.as_ref()?
    );
    let finding = if state == CableState::Up {
        let fix = "Frames do cross between these two. Unless a device sits between, nothing to do.";
        Finding::info(Code::CableSerialDiffers, cause, fix)
    } else if let Some(other) = other_end(evidence, near) {
        let fix = format!(
            "Its other end is in {}. Move that to {far}.",
            topology.label(other)
        );
        Finding::warning(Code::CableSerialDiffers, cause, fix)
    } else {
        let fix = "These look like ends of two cables. Follow each to its other end.";
        Finding::warning(Code::CableSerialDiffers, cause, fix)
    };
    Some(finding.at_cable(topology, near))
}

/// Another physical port whose plug has the serial number of the one in `near`.
fn other_end(evidence: &Evidence, near: PortRef) -> Option<PortRef> {
    let serial = module(evidence, near)?.cable_serial();
    let own = physical_port(evidence, near);
    for (at, _) in evidence.ports() {
        let is_same_plug = at == near
            || (own.is_some() && at.node == near.node && physical_port(evidence, at) == own);
        if !is_same_plug && module(evidence, at).is_some_and(|other| other.cable_serial() == serial)
        {
            return Some(at);
        }
    }
    None
}
