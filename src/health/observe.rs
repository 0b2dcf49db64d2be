//! Reads from a run's evidence what has been observed of each cable.

use super::cable::{self, Beacons, Health, Link, Observed, Probe};
use super::neighbours::{Neighbours, strays};
use crate::fabric::{Cable, CableId, PortRef, Topology, Transport};
use crate::facts::counters::{self, Symptom};
use crate::facts::fact::Fact;
use crate::plan::probe::spec::{BEACONS, ProbeFailure};
use crate::record::run::{DataLoss, Evidence, PathRecord, PortActivity, PortRecord, StreamRecord};

/// What has been observed of each of the fabric's cables.
pub fn cables(evidence: &Evidence) -> Vec<Observed> {
    let topology = &evidence.topology;
    let neighbours = Neighbours::of(evidence);
    let strays = strays(evidence, &neighbours);
    let mut all = Vec::new();
    for (id, &cable) in topology.cable_ids().zip(topology.fabric.cables()) {
        let ports: Vec<&PortRecord> = cable.ends().filter_map(|end| evidence.port(end)).collect();
        let absent_end = cable.ends().find(|end| evidence.port(*end).is_none());
        let activities = ports.iter().filter_map(|port| port.activity.seen());
        all.push(Observed {
            link: link(evidence, cable, &ports),
            miscabled: cable.ends().any(|end| strays.contains_key(&end)),
            has_absent_end: absent_end.is_some(),
            beacons: beacons(evidence, &neighbours, cable),
            arp: absent_end.map_or(Fact::NotAsked, |end| arp(evidence, end)),
            probe: probe(topology, &evidence.paths, id),
            counted: absent_end.is_none() && ports.iter().all(|port| port.counted_peer.is_some()),
            corrupts: activities.clone().any(counted_damage),
            data_loss: data_loss(evidence, id),
            flaps: activities.clone().any(|activity| activity.flaps > 1),
        });
    }
    all
}

/// The health of each of the fabric's cables, going by the evidence as it is.
pub fn health(evidence: &Evidence) -> Vec<Health> {
    cables(evidence).iter().map(cable::health).collect()
}

/// For each node, whether its agent answered and has all its ports.
pub fn answering(evidence: &Evidence) -> Vec<bool> {
    let nodes = evidence.environment.iter();
    nodes.map(|node| !node.ports.is_empty()).collect()
}

/// The paths that cross this cable and no node.
pub fn paths_across(paths: &[PathRecord], cable: CableId) -> impl Iterator<Item = &PathRecord> {
    let paths = paths.iter();
    paths.filter(move |path| path.hops == 1 && path.facing && path.cables.contains(&cable))
}

fn link(evidence: &Evidence, cable: Cable, ports: &[&PortRecord]) -> Link {
    if ports.iter().any(|port| !port.facts.link.up) {
        return Link::PortDown;
    }
    if ports.iter().any(|port| !port.facts.link.carrier) {
        return Link::NoCarrier;
    }
    for end in cable.ends() {
        let missing = &evidence.environment[end.node].missing;
        if missing.iter().any(|port| port.at == end) {
            return Link::PortMissing;
        }
    }
    Link::NoFault
}

fn beacons(evidence: &Evidence, neighbours: &Neighbours<'_>, cable: Cable) -> Fact<Beacons> {
    let crossed = match cable.to {
        Some(to) => crossed_between(neighbours, cable.from, to),
        None => crossed_a_switch(evidence, neighbours, cable.from),
    };
    let Some(crossed) = crossed else {
        let mut ports = cable.ends().filter_map(|end| evidence.port(end));
        return match ports.find_map(|port| port.heard.failure()) {
            Some(why) => Fact::Failed(why.into()),
            None => Fact::NotAsked,
        };
    };
    let mut lost = 0;
    for arrived in crossed {
        if arrived > 0 {
            lost += BEACONS.saturating_sub(arrived);
        }
    }
    Fact::Seen(Beacons {
        crossed_both_ways: !crossed.contains(&0),
        lost,
    })
}

/// The beacons that arrived in each direction, if both ports listened.
fn crossed_between(neighbours: &Neighbours<'_>, a: PortRef, b: PortRef) -> Option<[u16; 2]> {
    Some([neighbours.count(a, b)?, neighbours.count(b, a)?])
}

/// The beacons that went to and came from the best other port on the switch.
fn crossed_a_switch(
    evidence: &Evidence,
    neighbours: &Neighbours<'_>,
    port: PortRef,
) -> Option<[u16; 2]> {
    let mut out = 0;
    let mut back = 0;
    let mut has_witness = false;
    for &other in &evidence.topology.fabric.segment(port).ports {
        if other == port {
            continue;
        }
        out = out.max(neighbours.count(port, other).unwrap_or(0));
        back = back.max(neighbours.count(other, port).unwrap_or(0));
        let has_carrier = evidence
            .port(other)
            .is_some_and(|other| other.facts.link.carrier);
        has_witness |= has_carrier && neighbours.has_listened(other);
    }
    // It takes this port and one other to hear anything.
    if !neighbours.has_listened(port) || !has_witness {
        return None;
    }
    Some([out, back])
}

/// Whether the port of an absent node answered anyone who asked for it.
fn arp(evidence: &Evidence, absent: PortRef) -> Fact<bool> {
    let mut outcome = Fact::NotAsked;
    for (_, port) in evidence.ports() {
        if port.asked.contains(&(absent, true)) {
            return Fact::Seen(true);
        }
        if port.asked.contains(&(absent, false)) {
            outcome = Fact::Seen(false);
        }
    }
    outcome
}

/// What those of `paths` that cross the cable say of it.
pub fn probe(topology: &Topology, paths: &[PathRecord], cable: CableId) -> Fact<Probe> {
    let results: Vec<Probe> = paths_across(paths, cable).map(result_of).collect();
    // Through a switch, either of two cables could be at fault. A sound one is cleared by any probe that passes.
    if topology.fabric.cables()[cable].to.is_none() && results.contains(&Probe::Passed) {
        return Fact::Seen(Probe::Passed);
    }
    let most_telling_first = [
        Probe::LargeFramesLost,
        Probe::Passed,
        Probe::Unanswered,
        Probe::Inconclusive,
    ];
    for result in most_telling_first {
        if results.contains(&result) {
            return Fact::Seen(result);
        }
    }
    Fact::NotAsked
}

fn result_of(path: &PathRecord) -> Probe {
    if path.outcome.passed() {
        return Probe::Passed;
    }
    // RDMA has failures of its own.
    if path.transport != Transport::Tcp {
        return Probe::Inconclusive;
    }
    match path.outcome.failure {
        Some(ProbeFailure::LargeFramesLost) => Probe::LargeFramesLost,
        Some(ProbeFailure::NoAnswer) => Probe::Unanswered,
        _ => Probe::Inconclusive,
    }
}

/// The worst loss of a stream that is put down to this cable.
fn data_loss(evidence: &Evidence, cable: CableId) -> Option<DataLoss> {
    let streams = evidence.streams.iter();
    streams
        .filter(|stream| stream.lossy().is_some() && stream.through().is_none())
        .filter(|stream| lossy_cable(evidence, stream) == cable)
        .filter_map(StreamRecord::lossy)
        .max_by(|a, b| a.share().total_cmp(&b.share()))
}

/// Through a switch, that is the receiver's if all that it receives is lossy, and not all that the sender sends.
fn lossy_cable(evidence: &Evidence, lossy: &StreamRecord) -> CableId {
    let mut sends_some_whole = false;
    let mut receives_some_whole = false;
    for other in &evidence.streams {
        if other.is_of_a_cable() && other.lossy().is_none() {
            sends_some_whole |= other.from == lossy.from;
            receives_some_whole |= other.to == lossy.to;
        }
    }
    let fabric = &evidence.topology.fabric;
    if sends_some_whole && !receives_some_whole {
        fabric.cable_at(lossy.to)
    } else {
        fabric.cable_at(lossy.from)
    }
}

fn counted_damage(activity: &PortActivity) -> bool {
    activity.risen.iter().any(|(counter, rise)| {
        counters::symptom(counter) == Some(Symptom::Corruption)
            && *rise > counters::TOLERATED_DAMAGE
    })
}
