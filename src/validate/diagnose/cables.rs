//! The state of each cable, and the findings that follow from it.

use std::collections::BTreeSet;

use super::causes::Causes;
use super::plugs::{found_peer, miscabled, strays};
use super::signs::{self, Sign};
use super::{link_down, modules};
use crate::fabric::{Cable, Outage, PortRef};
use crate::facts::counters::Symptom;
use crate::health::neighbours::Neighbours;
use crate::plan::card::CardSetting;
use crate::plan::probe::spec::BEACONS;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::outage::Signs;
use crate::record::run::{CableRecord, CableState, Evidence, PathRecord};
use crate::record::stats;

/// One lost frame could be a busy host's doing.
const LOST_BEACONS_TOLERATED: u16 = 1;

/// Whether the order of the cables is proven, and each carries frames.
pub fn are_verified(evidence: &Evidence, cables: &[CableRecord]) -> bool {
    let neighbours = neighbours(evidence);
    let is_proven = |cable: &Cable| {
        cable.to.is_none()
            || cable
                .ends()
                .any(|end| found_peer(evidence, &neighbours, end).is_some())
    };
    cables
        .iter()
        .all(|cable| matches!(cable.state, CableState::Up | CableState::Lossy))
        && evidence.topology.fabric.cables().iter().all(is_proven)
}

fn neighbours(evidence: &Evidence) -> Neighbours<'_> {
    Neighbours::new(
        evidence
            .ports()
            .filter_map(|(at, port)| Some((at, port.heard.seen()?.as_slice()))),
    )
}

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) -> Vec<CableRecord> {
    let topology = &evidence.topology;
    let neighbours = neighbours(evidence);
    let strays = strays(evidence, &neighbours);
    causes.findings.extend(miscabled(topology, &strays));

    let examine = |(number, described): (usize, &Cable)| {
        let cable = Examined {
            evidence,
            neighbours: &neighbours,
            number,
            ends: described.ends().collect(),
        };
        let state = if cable.ends.iter().any(|end| strays.contains_key(end)) {
            CableState::Miscabled
        } else {
            cable.state()
        };
        let latency_us = if state == CableState::Miscabled {
            None
        } else {
            cable.latency()
        };
        (cable, CableRecord { state, latency_us })
    };
    let (examined, cables): (Vec<_>, Vec<_>) = topology
        .fabric
        .cables()
        .iter()
        .enumerate()
        .map(examine)
        .unzip();
    let dead = Signs::of(evidence, &cables)
        .outage(topology, &Outage::default())
        .nodes;
    let mut reported = BTreeSet::new();
    for (cable, state) in examined.iter().zip(cables.iter().map(|cable| cable.state)) {
        let (number, from) = (cable.number, cable.ends[0]);
        // A node's own fault can silence its cables, and among wrong plugs an empty port is no news.
        let accounted = cable.ends.iter().any(|end| {
            let is_gone = dead.contains(&end.node) || evidence.environment[end.node].away.is_some();
            is_gone || (causes.nodes.contains(&end.node) && state != CableState::NoCarrier)
        });
        let finding = cable
            .finding(state)
            .filter(|_| !accounted && strays.is_empty());
        if state == CableState::Miscabled
            || finding
                .as_ref()
                .is_some_and(|f| f.severity == Severity::Error)
        {
            causes.cables.insert(number);
        }
        // Rails that are functions of one socket share one cable.
        let physical_port = evidence
            .port(from)
            .and_then(|port| port.facts.physical_port.as_ref());
        let finding = finding.filter(|finding| {
            physical_port.is_none()
                || reported.insert((from.node, physical_port, finding.code.clone()))
        });
        causes
            .findings
            .extend(finding.map(|finding| finding.at_cable(topology, from)));
    }
    if !strays.is_empty() {
        causes.cables.extend(0..cables.len());
    }
    cables
}

struct Examined<'a> {
    evidence: &'a Evidence,
    neighbours: &'a Neighbours<'a>,
    number: usize,
    /// One on a switch.
    ends: Vec<PortRef>,
}

impl Examined<'_> {
    /// The beacons that crossed in each direction. Through a switch, from and to the best other port.
    fn crossed(&self) -> Option<[u16; 2]> {
        match self.ends[..] {
            [a, b] => Some([self.neighbours.count(a, b)?, self.neighbours.count(b, a)?]),
            _ => {
                let port = self.ends[0];
                let others = || {
                    self.evidence
                        .topology
                        .fabric
                        .segment(port)
                        .ports
                        .iter()
                        .copied()
                        .filter(|other| *other != port)
                };
                // It takes this port and one other to hear anything.
                self.neighbours.count(port, port)?;
                others()
                    .filter_map(|other| self.evidence.port(other))
                    .find(|other| other.heard.seen().is_some() && other.facts.link.carrier)?;
                let out = others()
                    .filter_map(|other| self.neighbours.count(port, other))
                    .max();
                let back = others()
                    .filter_map(|other| self.neighbours.count(other, port))
                    .max();
                Some([out, back].map(|most| most.unwrap_or(0)))
            }
        }
    }

    fn own_paths(&self) -> impl Iterator<Item = &PathRecord> {
        self.evidence
            .paths
            .iter()
            .filter(|path| path.hops == 1 && path.facing && path.cables.contains(&self.number))
    }

    fn state(&self) -> CableState {
        let ports = Vec::from_iter(self.ends.iter().filter_map(|end| self.evidence.port(*end)));
        if ports.iter().any(|port| !port.facts.link.up) {
            return CableState::NotChecked;
        }
        if ports.iter().any(|port| !port.facts.link.carrier) {
            return CableState::NoCarrier;
        }
        if let Some(absent) = self
            .ends
            .iter()
            .find(|end| self.evidence.port(**end).is_none())
        {
            let asked = self.evidence.ports().flat_map(|(_, port)| &port.asked);
            return match asked
                .filter(|(at, _)| at == absent)
                .map(|(_, answered)| *answered)
                .max()
            {
                Some(true) => CableState::Unverified,
                Some(false) => CableState::Silent,
                None => CableState::NotChecked,
            };
        }
        let Some(crossed) = self.crossed() else {
            return CableState::NotChecked;
        };
        // A switch or a card's firmware may keep beacons to itself.
        let counted = ports.iter().all(|port| port.counted_peer.is_some());
        let carries = counted || self.own_paths().any(|path| path.outcome.passed());
        let proven = |end: &PortRef| {
            self.evidence.topology.fabric.is_switched(*end)
                || found_peer(self.evidence, self.neighbours, *end).is_some()
        };
        if crossed.contains(&0) && !carries {
            CableState::Silent
        } else if self.lost() > LOST_BEACONS_TOLERATED || self.damage().is_some() {
            CableState::Lossy
        } else if self.ends.iter().any(proven) {
            CableState::Up
        } else {
            CableState::Unverified
        }
    }

    /// Not counting a direction in which all were kept back.
    fn lost(&self) -> u16 {
        self.crossed()
            .into_iter()
            .flatten()
            .filter(|crossed| *crossed > 0)
            .map(|crossed| BEACONS.saturating_sub(crossed))
            .sum()
    }

    fn damage(&self) -> Option<Sign<'_>> {
        signs::at(self.evidence, &self.ends)
            .into_iter()
            .find(|sign| sign.symptom == Symptom::Corruption)
    }

    fn lossy(&self, far: &str) -> String {
        let damage = self
            .damage()
            .map(|sign| format!("; {}", sign.seen(self.evidence)))
            .unwrap_or_default();
        let fec = self
            .ends
            .iter()
            .find_map(|end| self.evidence.port(*end)?.facts.phy.as_ref()?.active_fec);
        let fec = fec
            .map(|fec| format!(" Active FEC is {fec}."))
            .unwrap_or_default();
        let cable = self
            .ends
            .iter()
            .find_map(|end| modules::described(self.evidence, *end));
        let cable = cable
            .map(|cable| format!(" The cable is {cable}."))
            .unwrap_or_default();
        format!(
            "The cable to {far} lost {} of {} frames{damage}.{fec}{cable}",
            self.lost(),
            2 * BEACONS
        )
    }

    fn finding(&self, state: CableState) -> Option<Finding> {
        let topology = &self.evidence.topology;
        let far = self
            .ends
            .get(1)
            .map_or("the switch".into(), |end| topology.label(*end));
        let flaps = self
            .ends
            .iter()
            .filter_map(|end| Some(self.evidence.port(*end)?.activity.seen()?.flaps))
            .max()
            .unwrap_or(0);
        let reseat = "Reseat the cable at both ends, then try another.";
        Some(match state {
            _ if flaps > 1 => Finding::error(
                Code::LinkFlapping,
                format!("The link to {far} came and went {flaps} times during the run."),
                format!("{reseat} If it goes on, set the same `fec` at both ends."),
            ),
            CableState::NoCarrier => link_down::finding(self.evidence, &self.ends, &far),
            CableState::Silent => Finding::error(
                Code::CableSilent,
                format!("The cable to {far} has carrier, but no frame crosses it."),
                reseat,
            ),
            CableState::Lossy => Finding::error(Code::CableLossy, self.lossy(&far), reseat),
            CableState::Unverified => Finding::warning(
                Code::HopsUnverified,
                format!(
                    "Neither beacons nor port counters prove that this cable goes straight to {far}, so there is no per-hop latency."
                ),
                "Validate again while the fabric is idle.",
            ),
            CableState::Up => return self.disagreement(&far),
            CableState::NotChecked => Finding::warning(
                Code::HopsUnverified,
                format!(
                    "Beacons could not be exchanged with {far}, so the cabling is not checked and there is no per-hop latency."
                ),
                "Run again with -v, which says why.",
            ),
            CableState::Miscabled => return None,
        })
    }

    /// Covers what the file does not pin down, such as FEC. What it does shows as drift.
    fn disagreement(&self, far: &str) -> Option<Finding> {
        let [near_port, far_port] =
            [self.ends.first()?, self.ends.get(1)?].map(|end| self.evidence.port(*end));
        let (near, other) = (&near_port?.facts.qos, &far_port?.facts.qos);
        let differs = |ours: &CardSetting| {
            Some((
                ours.clone(),
                other
                    .iter()
                    .find(|theirs| theirs.name() == ours.name() && *theirs != ours)?,
            ))
        };
        // Each end keeps its own entries for the DSCPs that RoCE does not use.
        let maps_dscp =
            |setting: &CardSetting| matches!(setting, CardSetting::Trust(map) if !map.is_empty());
        let (ours, theirs) = near
            .iter()
            .filter_map(differs)
            .find(|(ours, theirs)| !(maps_dscp(ours) && maps_dscp(theirs)))?;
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

    fn latency(&self) -> Option<f64> {
        let topology = &self.evidence.topology;
        let transport = topology.transport_of(&topology.paths.across(self.number));
        stats::median(
            self.own_paths()
                .filter(|path| path.transport == transport)
                .filter_map(|path| Some(path.latency_us.as_ref()?.p50)),
        )
    }
}
