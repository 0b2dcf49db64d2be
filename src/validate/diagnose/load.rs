//! Places what went wrong under load at its ports.

use std::collections::BTreeSet;

use super::causes::Causes;
use crate::fabric::{PortRef, Transport};
use crate::facts::counters::{Symptom, can_show, symptom};
use crate::measure::bandwidth::loss::{self, ENOUGH_PACKETS, Loss};
use crate::plan::card::CardSetting;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::Evidence;
use crate::units::{count, figure, gbps, list};

/// A stream that is paused down to this share of its own pace is held by more than a PCIe link that two ports share.
const STORM_SHARE: f64 = 0.25;
const MOST_NAMED: usize = 4;
const NO_FLOW_CONTROL: &str = "Nothing holds the senders back, so a job will be slowed by resending. See `roce.mode` for pause and PFC.";

pub fn diagnose(evidence: &Evidence, causes: &Causes) -> Vec<Finding> {
    let (all_cables, many_to_one): (Vec<_>, Vec<_>) = evidence
        .loads
        .iter()
        .partition(|load| load.target.is_none());
    let mut findings = Vec::new();
    for load in all_cables {
        findings.extend(lossy_cables(evidence, load, causes));
        findings.extend(storm(evidence, load).or_else(|| stall(evidence, load)));
        findings.extend(unchecked(evidence, load));
    }
    // A faulty cable shows again in every load that crosses it, and a want of flow control at every target.
    if causes.cables.is_empty()
        && findings
            .iter()
            .all(|finding| finding.severity != Severity::Error)
    {
        let of_load = |load: &LoadRecord| {
            storm(evidence, load)
                .or_else(|| stall(evidence, load))
                .or_else(|| congestion(evidence, load))
        };
        findings.extend(
            many_to_one
                .into_iter()
                .filter_map(of_load)
                .min_by_key(|finding| finding.severity),
        );
    }
    findings
}

fn during(evidence: &Evidence, load: &LoadRecord) -> String {
    match load.target {
        None => "While all cables were loaded".into(),
        Some(node) => format!(
            "While {} nodes sent to {}",
            load.flows.len(),
            evidence.topology.nodes[node].name
        ),
    }
}

fn described(evidence: &Evidence, loss: &Loss) -> String {
    let port = evidence.topology.label(loss.port);
    let share = match loss.packets {
        0 => String::new(),
        packets => format!(
            ", {}% of its packets",
            figure(100.0 * loss.count as f64 / packets as f64)
        ),
    };
    match loss.counter {
        Some(name) => format!("{name} rose by {} at {port}{share}", loss.count),
        None => format!(
            "TCP resent {} at {port}{share}",
            count(loss.count as usize, "packet")
        ),
    }
}

/// Each port then carries only its own cable's streams. Both ends of a stream see its losses, so the end with more stands
/// for both: on a switch, that is the one which has them from either side.
fn lossy_cables(evidence: &Evidence, load: &LoadRecord, causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    let losses = loss::losses(evidence, load);
    let mut explained = BTreeSet::new();
    let mut findings = Vec::new();
    let mut overruns = Vec::new();
    // TCP finds its pace by losing a packet now and then.
    for loss in losses
        .iter()
        .filter(|loss| loss.counter.is_some() || loss.is_faulty())
    {
        if !explained.insert(loss.port) {
            continue;
        }
        explained.extend(
            load.flows
                .iter()
                .filter(|flow| flow.from == loss.port)
                .map(|flow| flow.to),
        );
        let cable = topology.fabric.cable_at(loss.port);
        if causes.cables.contains(&cable) {
            continue;
        }
        let is_mutual = losses
            .iter()
            .any(|other| Some(other.port) == topology.fabric.peer(loss.port));
        let port = if is_mutual {
            topology.fabric.cables()[cable].from
        } else {
            loss.port
        };
        let severity = if loss.is_faulty() {
            Severity::Error
        } else {
            Severity::Warning
        };
        let cause = format!("{}, {}.", during(evidence, load), described(evidence, loss));
        let fix = match loss.counter.and_then(symptom) {
            Some(Symptom::Corruption) => {
                "Frames arrive damaged. Reseat the cable, then try another."
            }
            _ => {
                "If no job was running, reseat the cable, then try another. If the loss stays at the port, see hopring \
                 inspect for its PCIe link."
            }
        };
        let finding =
            Finding::new(severity, Code::LossUnderLoad, cause, fix).at_cable(topology, port);
        let may_overrun = loss
            .counter
            .and_then(symptom)
            .is_some_and(|symptom| symptom != Symptom::Corruption)
            && evidence
                .port(loss.port)
                .is_some_and(|port| port.facts.has_hardware_rdma())
            && !has_flow_control(evidence, loss.port);
        if may_overrun {
            overruns.push(finding)
        } else {
            findings.push(finding)
        }
    }
    // Most cables do not fail at once. Cards that cannot take both ports' traffic do.
    if overruns.len() > 1 && 2 * overruns.len() > topology.fabric.cables().len() {
        let fix = format!(
            "Most cables lost some, so suspect the cards' PCIe links (hopring inspect). {NO_FLOW_CONTROL}"
        );
        overruns = vec![Finding {
            severity: Severity::Warning,
            fix,
            ..overruns.swap_remove(0)
        }];
    }
    [findings, overruns].concat()
}

fn has_flow_control(evidence: &Evidence, port: PortRef) -> bool {
    let is_on = |setting: &CardSetting| {
        matches!(
            setting,
            CardSetting::Pause { tx: true, .. } | CardSetting::Pfc(1..)
        )
    };
    evidence
        .port(port)
        .is_some_and(|port| port.facts.qos.iter().any(is_on))
}

/// Only RDMA is judged, since it is TCP's own way to lose packets where streams meet.
fn congestion(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let has_only_rdma = |port: PortRef| {
        let ends_here = |flow: &&Flow| flow.from == port || flow.to == port;
        // A port that only forwards may carry any of them.
        let forwards = !load.flows.iter().any(|flow| ends_here(&flow));
        load.flows
            .iter()
            .filter(|flow| forwards || ends_here(flow))
            .all(|flow| flow.transport == Transport::Rdma)
    };
    let losses = loss::losses(evidence, load);
    let loss = losses
        .iter()
        .find(|loss| loss.counter.is_some() && has_only_rdma(loss.port))?;
    let fabric = &evidence.topology.fabric;
    let is_passed_on = |flow: &Flow| {
        flow.transport == Transport::Rdma
            && fabric.segment_number(flow.from) != fabric.segment_number(flow.to)
    };
    let (severity, fix) = if !has_flow_control(evidence, loss.port) {
        (Severity::Warning, NO_FLOW_CONTROL)
    } else if load.flows.iter().any(is_passed_on) {
        (
            Severity::Warning,
            "Flow control does not cover a node's forwarding queue. A switch or more cables would avoid that.",
        )
    } else {
        let fix = "Flow control should have prevented that. Check that every port on the way, a switch's too, has the same \
                   pause or PFC settings.";
        (
            if loss.is_faulty() {
                Severity::Error
            } else {
                Severity::Warning
            },
            fix,
        )
    };
    let cause = format!("{}, {}.", during(evidence, load), described(evidence, loss));
    Some(
        Finding::new(severity, Code::LossUnderLoad, cause, fix)
            .at_cable(&evidence.topology, loss.port),
    )
}

fn storm(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let risen = |port: PortRef, wanted: Symptom| {
        load.risen
            .get(&port)?
            .iter()
            .find(|(name, _)| symptom(name) == Some(wanted))
            .map(|rise| (port, rise))
    };
    let declared = || {
        Some((
            load.risen
                .keys()
                .find_map(|port| risen(*port, Symptom::PauseStorm))?,
            String::new(),
        ))
    };
    let held_back = |flow: &Flow| {
        let alone = evidence
            .streams
            .iter()
            .find(|one| (one.from, one.to) == (flow.from, flow.to))?
            .both_ways_gbit_s?;
        let effect = match &flow.failure {
            Some(_) => ", and its stream stopped".into(),
            None if load.target.is_none() && flow.gbit_s() < STORM_SHARE * alone => {
                format!(
                    ", and its stream fell from {} to {}",
                    gbps(alone),
                    gbps(flow.gbit_s())
                )
            }
            None => return None,
        };
        Some((risen(flow.from, Symptom::Pause)?, effect))
    };
    let ((port, (name, rise)), effect) =
        declared().or_else(|| load.flows.iter().find_map(held_back))?;
    let cause = format!(
        "{}, pause frames held this port: {name} rose by {rise}{effect}.",
        during(evidence, load)
    );
    let fix = "A card is not draining what it receives, or the pauses go round the ring. See hopring inspect at both ends, \
               and try `roce: lossy`.";
    Some(Finding::error(Code::LossUnderLoad, cause, fix).at_cable(&evidence.topology, port))
}

fn stall(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let stalled = Vec::from_iter(
        load.flows
            .iter()
            .filter_map(|flow| Some((flow, flow.failure.as_ref()?))),
    );
    let (first, reason) = stalled.first()?;
    let [from, to] = [first.from, first.to].map(|end| evidence.topology.node_name(end));
    let cause = format!(
        "{}, {} of {} stalled, such as the one from {from} to {to} ({reason}).",
        during(evidence, load),
        stalled.len(),
        count(load.flows.len(), "stream")
    );
    let fix = "If it is one stream, reseat its cable. If it is many, suspect a deadlock of pause frames, and try `roce: lossy`.";
    Some(Finding::error(Code::LossUnderLoad, cause, fix).at_cable(&evidence.topology, first.from))
}

fn unchecked(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let has_counter = |port: PortRef| {
        evidence
            .port(port)
            .is_some_and(|port| can_show(&port.facts.counters, Symptom::Retransmission))
    };
    let finished = || load.flows.iter().filter(|flow| flow.failure.is_none());
    let ports = |lacks: &dyn Fn(&Flow) -> bool| {
        let ports =
            BTreeSet::from_iter(finished().filter(|flow| lacks(flow)).map(|flow| flow.from));
        let labels = Vec::from_iter(ports.into_iter().map(|port| evidence.topology.label(port)));
        (!labels.is_empty()).then(|| list(&labels, MOST_NAMED))
    };
    let is_uncounted = |flow: &Flow| match flow.transport {
        Transport::Rdma => !has_counter(flow.from),
        Transport::Tcp => flow.resent.is_none(),
    };
    let uncounted = ports(&is_uncounted)
        .map(|ports| format!("Nothing that hopring knows counts resent packets at {ports}."));
    let too_few = || ports(&|flow| loss::packets(evidence, flow) < ENOUGH_PACKETS);
    let cause = uncounted.or_else(|| {
        Some(format!(
            "Too few packets left {} to show a small loss.",
            too_few()?
        ))
    })?;
    Some(Finding::warning(
        Code::LossNotChecked,
        cause,
        "Go by the streams' rates there, which loss would lower.",
    ))
}
