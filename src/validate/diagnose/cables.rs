//! Records the health of each cable, and gives the findings that follow from it.

use std::collections::BTreeSet;

use super::causes::Causes;
use super::plugs::miscabled;
use super::signs;
use super::{link_down, modules};
use crate::fabric::{CableId, NodeId, Outage, PortRef};
use crate::facts::counters::Symptom;
use crate::health::cable::{self, Fault, Health, Impairment, Observed};
use crate::health::neighbours::{Neighbours, found_peer, strays};
use crate::health::{observe, outage};
use crate::plan::card::CardSetting;
use crate::plan::probe::spec::BEACONS;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{CableRecord, CableState, Evidence, PortRecord};
use crate::record::stats;

const RESEAT: &str = "Reseat the cable at both ends, then try another.";

/// Whether the order of the cables is proven, and each carries frames.
pub fn are_verified(evidence: &Evidence, cables: &[CableRecord]) -> bool {
    let neighbours = Neighbours::of(evidence);
    for (cable, record) in evidence.topology.fabric.cables().iter().zip(cables) {
        let carries = matches!(record.state, CableState::Up | CableState::Lossy);
        if !carries || !is_proven(evidence, &neighbours, cable.from) {
            return false;
        }
    }
    true
}

/// Whether the other end of the port's cable has been found. On a switch there is none to find.
fn is_proven(evidence: &Evidence, neighbours: &Neighbours<'_>, port: PortRef) -> bool {
    let fabric = &evidence.topology.fabric;
    let mut ends = fabric.cables()[fabric.cable_at(port)].ends();
    fabric.is_switched(port) || ends.any(|end| found_peer(evidence, neighbours, end).is_some())
}

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) -> Vec<CableRecord> {
    let topology = &evidence.topology;
    let neighbours = Neighbours::of(evidence);
    let mut cables = Vec::new();
    for (id, observed) in topology.cable_ids().zip(observe::cables(evidence)) {
        cables.push(Examined::new(evidence, &neighbours, id, observed));
    }

    let strays = strays(evidence, &neighbours);
    if strays.is_empty() {
        report(evidence, &cables, causes);
    } else {
        // Among wrong plugs, an empty port is no news.
        causes.findings.extend(miscabled(topology, &strays));
        causes.cables.extend(topology.cable_ids());
    }
    cables.iter().map(Examined::record).collect()
}

/// Adds a finding for each cable that has one of its own.
fn report(evidence: &Evidence, cables: &[Examined<'_>], causes: &mut Causes) {
    let dead_nodes = outage::of(evidence, &Outage::default()).nodes;
    let mut reported = BTreeSet::new();
    for cable in cables {
        if cable.is_explained_by_a_node(&dead_nodes, causes) {
            continue;
        }
        let Some(finding) = cable.finding() else {
            continue;
        };
        if finding.severity == Severity::Error {
            causes.cables.insert(cable.id);
        }
        // Rails that are PCI functions of one physical port share one cable.
        let from = cable.ends[0];
        if let Some(port) = evidence.port(from)
            && let Some(physical_port) = &port.facts.physical_port
            && !reported.insert((from.node, physical_port, finding.code.clone()))
        {
            continue;
        }
        let finding = finding.at_cable(&evidence.topology, from);
        causes.findings.push(finding);
    }
}

/// A cable's health, as a run records it. The record also says whether the cable's place is proven.
fn state(observed: &Observed, is_proven: bool) -> CableState {
    match cable::health(observed) {
        Health::Dead(Fault::Miscabled) => CableState::Miscabled,
        Health::Dead(Fault::NoCarrier) => CableState::NoCarrier,
        // The fault is the node's, and says nothing of the cable itself.
        Health::Dead(Fault::PortDown | Fault::PortMissing) | Health::Unknown => {
            CableState::NotChecked
        }
        Health::Impaired(Impairment::Lossy | Impairment::VeryLossy) => CableState::Lossy,
        // Without beacons a failed probe is left to the diagnosis of paths, which knows of firewalls.
        _ if observed.beacons.failure().is_some() && !observed.has_absent_end => {
            CableState::NotChecked
        }
        Health::Dead(Fault::Silent) => CableState::Silent,
        // These impairments have findings, but no state of their own.
        Health::Impaired(Impairment::DropsLargeFrames | Impairment::Flapping) | Health::Sound => {
            if is_proven && !observed.has_absent_end {
                CableState::Up
            } else {
                CableState::Unverified
            }
        }
    }
}

struct Examined<'a> {
    evidence: &'a Evidence,
    id: CableId,
    /// A cable to a switch has only one.
    ends: Vec<PortRef>,
    observed: Observed,
    state: CableState,
}

impl<'a> Examined<'a> {
    fn new(
        evidence: &'a Evidence,
        neighbours: &Neighbours<'_>,
        id: CableId,
        observed: Observed,
    ) -> Self {
        let cable = evidence.topology.fabric.cables()[id];
        Self {
            evidence,
            id,
            ends: cable.ends().collect(),
            state: state(&observed, is_proven(evidence, neighbours, cable.from)),
            observed,
        }
    }

    /// The ends that were read.
    fn ports(&self) -> impl Iterator<Item = &PortRecord> {
        self.ends.iter().filter_map(|end| self.evidence.port(*end))
    }

    fn record(&self) -> CableRecord {
        CableRecord {
            state: self.state,
            latency_us: self.latency(),
        }
    }

    fn latency(&self) -> Option<f64> {
        if self.state == CableState::Miscabled {
            return None;
        }
        let topology = &self.evidence.topology;
        let transport = topology.transport_of(&topology.paths.across(self.id));
        let medians = observe::paths_across(&self.evidence.paths, self.id)
            .filter(|path| path.transport == transport)
            .filter_map(|path| Some(path.latency_us.as_ref()?.p50));
        stats::median(medians)
    }

    /// A node's own fault can silence its cables, but only a node that is gone takes their carrier.
    fn is_explained_by_a_node(&self, dead_nodes: &BTreeSet<NodeId>, causes: &Causes) -> bool {
        for end in &self.ends {
            let is_away = self.evidence.environment[end.node].away.is_some();
            if is_away || dead_nodes.contains(&end.node) {
                return true;
            }
            if causes.nodes.contains(&end.node) && self.state != CableState::NoCarrier {
                return true;
            }
        }
        false
    }

    fn finding(&self) -> Option<Finding> {
        let far = match self.ends.get(1) {
            Some(end) => self.evidence.topology.label(*end),
            None => "the switch".into(),
        };
        if self.observed.flaps {
            return Some(self.flapping(&far));
        }
        Some(match self.state {
            CableState::NoCarrier => link_down::finding(self.evidence, &self.ends, &far),
            CableState::Silent => Finding::error(
                Code::CableSilent,
                format!("The cable to {far} has carrier, but no frame crosses it."),
                RESEAT,
            ),
            CableState::Lossy => self.lossy(&far),
            CableState::Unverified => Finding::warning(
                Code::HopsUnverified,
                format!(
                    "Neither beacons nor port counters prove that this cable goes straight to {far}, so there is no per-hop latency."
                ),
                "Validate again while the fabric is idle.",
            ),
            CableState::NotChecked => self.not_checked(&far),
            CableState::Up => return self.stray_damage(&far).or_else(|| self.disagreement(&far)),
            CableState::Miscabled => return None,
        })
    }

    fn not_checked(&self, far: &str) -> Finding {
        let mut cause = format!(
            "Beacons could not be exchanged with {far}, so the cabling is not checked and there is no per-hop latency."
        );
        let Some(why) = self.observed.beacons.failure() else {
            return Finding::warning(
                Code::HopsUnverified,
                cause,
                "Run again with -v, which says why.",
            );
        };
        cause += &format!(" {why}.");
        Finding::warning(
            Code::HopsUnverified,
            cause,
            "Remove that cause, and validate again.",
        )
    }

    fn flapping(&self, far: &str) -> Finding {
        let activities = self.ports().filter_map(|port| port.activity.seen());
        let flaps = activities.map(|activity| activity.flaps).max().unwrap_or(0);
        Finding::error(
            Code::LinkFlapping,
            format!("The link to {far} came and went {flaps} times during the run."),
            format!("{RESEAT} If it goes on, set the same `fec` at both ends."),
        )
    }

    fn damage(&self) -> Option<signs::Sign<'_>> {
        signs::at(self.evidence, &self.ends)
            .into_iter()
            .find(|sign| sign.symptom == Symptom::Corruption)
    }

    fn stray_damage(&self, far: &str) -> Option<Finding> {
        let cause = format!(
            "On the cable to {far}, {}. A sound cable has that now and then.",
            self.damage()?.seen(self.evidence)
        );
        let fix = "If it happens again, reseat the cable at both ends.";
        Some(Finding::warning(Code::CableLossy, cause, fix))
    }

    fn lossy(&self, far: &str) -> Finding {
        let beacons = self.observed.beacons.seen();
        let lost = beacons.map_or(0, |beacons| beacons.lost);
        let mut cause = match self.observed.data_loss {
            Some(loss) => format!("The cable to {far} lost {loss}"),
            None => format!("The cable to {far} lost {lost} of {} frames", 2 * BEACONS),
        };
        if let Some(sign) = self.damage() {
            cause += &format!("; {}", sign.seen(self.evidence));
        }
        cause += ".";
        let fec = self
            .ports()
            .find_map(|port| port.facts.phy.as_ref()?.active_fec);
        if let Some(fec) = fec {
            cause += &format!(" Active FEC is {fec}.");
        }
        let mut ends = self.ends.iter();
        if let Some(cable) = ends.find_map(|end| modules::described(self.evidence, *end)) {
            cause += &format!(" The cable is {cable}.");
        }
        Finding::error(Code::CableLossy, cause, RESEAT)
    }

    /// Covers what the file does not pin down, such as FEC. What it does shows as drift.
    fn disagreement(&self, far: &str) -> Option<Finding> {
        let near_port = self.evidence.port(self.ends[0])?;
        let far_port = self.evidence.port(*self.ends.get(1)?)?;
        let (ours, theirs) = first_difference(&near_port.facts.qos, &far_port.facts.qos)?;
        let cause = format!(
            "{} is {} here, but {} at {far}.",
            ours.name(),
            ours.value(),
            theirs.value()
        );
        Some(Finding::warning(
            Code::EndsDiffer,
            cause,
            "Set it in the file, and run hopring apply.",
        ))
    }
}

fn first_difference<'a>(
    near: &'a [CardSetting],
    far: &'a [CardSetting],
) -> Option<(&'a CardSetting, &'a CardSetting)> {
    for ours in near {
        let mut far = far.iter();
        let Some(theirs) = far.find(|theirs| theirs.name() == ours.name() && *theirs != ours)
        else {
            continue;
        };
        // Each end keeps its own entries for the DSCPs that RoCE does not use.
        if !(maps_dscp(ours) && maps_dscp(theirs)) {
            return Some((ours, theirs));
        }
    }
    None
}

fn maps_dscp(setting: &CardSetting) -> bool {
    matches!(setting, CardSetting::Trust(map) if !map.is_empty())
}
