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
        findings.extend(held_up(evidence, load));
        findings.extend(unchecked(evidence, load));
    }
    // A faulty cable shows again in every load that crosses it, and a want of flow control at every target.
    if causes.cables.is_empty() && !findings.iter().any(Finding::is_error) {
        let worst = many_to_one
            .into_iter()
            .filter_map(|load| held_up(evidence, load).or_else(|| congestion(evidence, load)))
            .min_by_key(|finding| finding.severity);
        findings.extend(worst);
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

/// A sentence that says when a loss was seen, where, and how large it was.
fn described(evidence: &Evidence, load: &LoadRecord, loss: &Loss) -> String {
    let what = match loss.counter {
        Some(name) => format!("{name} rose by {}", loss.count),
        None => format!("TCP resent {}", count(loss.count as usize, "packet")),
    };
    let share = match loss.packets {
        0 => String::new(),
        packets => format!(
            ", {}% of its packets",
            figure(100.0 * loss.count as f64 / packets as f64)
        ),
    };
    let port = evidence.topology.label(loss.port);
    format!("{}, {what} at {port}{share}.", during(evidence, load))
}

fn severity_of(loss: &Loss) -> Severity {
    if loss.is_faulty() {
        Severity::Error
    } else {
        Severity::Warning
    }
}

/// With all cables loaded, each port carries only its own cable's streams. Both ends of a stream see its losses, so the
/// end with more stands for both: on a switch, that is the one which has them from either side.
fn lossy_cables(evidence: &Evidence, load: &LoadRecord, causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    let fabric = &topology.fabric;
    let losses = loss::losses(evidence, load);
    let mut explained = BTreeSet::new();
    let mut findings = Vec::new();
    let mut overruns = Vec::new();
    for loss in &losses {
        // TCP finds its pace by losing a packet now and then.
        if loss.counter.is_none() && !loss.is_faulty() {
            continue;
        }
        if !explained.insert(loss.port) {
            continue;
        }
        let sent = load.flows.iter().filter(|flow| flow.from == loss.port);
        explained.extend(sent.map(|flow| flow.to));
        let cable = fabric.cable_at(loss.port);
        if causes.cables.contains(&cable) {
            continue;
        }
        let is_mutual = losses
            .iter()
            .any(|other| Some(other.port) == fabric.peer(loss.port));
        let port = if is_mutual {
            fabric.cables()[cable].from
        } else {
            loss.port
        };
        let finding = lossy_cable(evidence, load, loss).at_cable(topology, port);
        if may_be_overrun(evidence, loss) {
            overruns.push(finding);
        } else {
            findings.push(finding);
        }
    }
    // Most cables do not fail at once. Cards that cannot take both ports' traffic do.
    if overruns.len() > 1 && 2 * overruns.len() > fabric.cables().len() {
        let fix = format!(
            "Most cables lost some, so suspect the cards' PCIe links (hopring inspect). {NO_FLOW_CONTROL}"
        );
        findings.push(Finding {
            severity: Severity::Warning,
            fix,
            ..overruns.swap_remove(0)
        });
    } else {
        findings.extend(overruns);
    }
    findings
}

fn lossy_cable(evidence: &Evidence, load: &LoadRecord, loss: &Loss) -> Finding {
    let fix = if loss.counter.and_then(symptom) == Some(Symptom::Corruption) {
        "Frames arrive damaged. Reseat the cable, then try another."
    } else {
        "If no job was running, reseat the cable, then try another. If the loss stays at the port, see hopring \
         inspect for its PCIe link."
    };
    Finding::new(
        severity_of(loss),
        Code::LossUnderLoad,
        described(evidence, load, loss),
        fix,
    )
}

/// Whether a card may have dropped sound frames that it could not take, having no means to hold the sender back.
fn may_be_overrun(evidence: &Evidence, loss: &Loss) -> bool {
    let Some(symptom) = loss.counter.and_then(symptom) else {
        return false;
    };
    let is_card = evidence
        .port(loss.port)
        .is_some_and(|port| port.facts.has_hardware_rdma());
    symptom != Symptom::Corruption && is_card && !has_flow_control(evidence, loss.port)
}

fn has_flow_control(evidence: &Evidence, port: PortRef) -> bool {
    let Some(port) = evidence.port(port) else {
        return false;
    };
    port.facts.qos.iter().any(|setting| {
        matches!(
            setting,
            CardSetting::Pause { tx: true, .. } | CardSetting::Pfc(1..)
        )
    })
}

/// Only RDMA is judged, since it is TCP's own way to lose packets where streams meet.
fn congestion(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let losses = loss::losses(evidence, load);
    let loss = losses
        .iter()
        .find(|loss| loss.counter.is_some() && carries_only_rdma(load, loss.port))?;
    let fabric = &evidence.topology.fabric;
    let is_rdma_passed_on = load.flows.iter().any(|flow| {
        flow.transport == Transport::Rdma
            && fabric.segment_number(flow.from) != fabric.segment_number(flow.to)
    });
    let cause = described(evidence, load, loss);
    let finding = if !has_flow_control(evidence, loss.port) {
        Finding::warning(Code::LossUnderLoad, cause, NO_FLOW_CONTROL)
    } else if is_rdma_passed_on {
        let fix = "Flow control does not cover a node's forwarding queue. A switch or more cables would avoid that.";
        Finding::warning(Code::LossUnderLoad, cause, fix)
    } else {
        let fix = "Flow control should have prevented that. Check that every port on the way, a switch's too, has the same \
                   pause or PFC settings.";
        Finding::new(severity_of(loss), Code::LossUnderLoad, cause, fix)
    };
    Some(finding.at_cable(&evidence.topology, loss.port))
}

fn carries_only_rdma(load: &LoadRecord, port: PortRef) -> bool {
    let mut flows: Vec<&Flow> = load
        .flows
        .iter()
        .filter(|flow| flow.from == port || flow.to == port)
        .collect();
    // A port that only forwards may carry any of them.
    if flows.is_empty() {
        flows.extend(&load.flows);
    }
    flows.iter().all(|flow| flow.transport == Transport::Rdma)
}

/// Streams were held up: by pause frames where those show, or else for no known reason.
fn held_up(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    for port in load.risen.keys() {
        if let Some(rise) = rise(load, *port, Symptom::PauseStorm) {
            return Some(storm(evidence, load, *port, &rise));
        }
    }
    for flow in &load.flows {
        if let Some(effect) = collapse(evidence, load, flow)
            && let Some(rise) = rise(load, flow.from, Symptom::Pause)
        {
            return Some(storm(
                evidence,
                load,
                flow.from,
                &format!("{rise}, and {effect}"),
            ));
        }
    }
    stall(evidence, load)
}

/// `rx_pause_ctrl_phy rose by 12`, if a counter with that symptom rose at the port.
fn rise(load: &LoadRecord, port: PortRef, wanted: Symptom) -> Option<String> {
    let risen = load.risen.get(&port)?;
    let (name, rise) = risen
        .iter()
        .find(|(name, _)| symptom(name) == Some(wanted))?;
    Some(format!("{name} rose by {rise}"))
}

/// Says how a flow stopped, or fell far below the rate that it has with no other cable loaded.
fn collapse(evidence: &Evidence, load: &LoadRecord, flow: &Flow) -> Option<String> {
    let stream = evidence.streams.iter().find(|stream| {
        stream.is_of_a_cable() && stream.from == flow.from && stream.to == flow.to
    })?;
    let alone = stream.both_ways_gbit_s?;
    if flow.failure.is_some() {
        return Some("its stream stopped".into());
    }
    if load.target.is_none() && flow.gbit_s() < STORM_SHARE * alone {
        return Some(format!(
            "its stream fell from {} to {}",
            gbps(alone),
            gbps(flow.gbit_s())
        ));
    }
    None
}

fn storm(evidence: &Evidence, load: &LoadRecord, port: PortRef, seen: &str) -> Finding {
    let cause = format!(
        "{}, pause frames held this port: {seen}.",
        during(evidence, load)
    );
    let fix = "A card is not draining what it receives, or the pauses go round the ring. See hopring inspect at both ends, \
               and try `roce: lossy`.";
    Finding::error(Code::LossUnderLoad, cause, fix).at_cable(&evidence.topology, port)
}

fn stall(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let topology = &evidence.topology;
    let stalled: Vec<&Flow> = load
        .flows
        .iter()
        .filter(|flow| flow.failure.is_some())
        .collect();
    let first = stalled.first()?;
    let cause = format!(
        "{}, {} of {} stalled, such as the one from {} to {} ({}).",
        during(evidence, load),
        stalled.len(),
        count(load.flows.len(), "stream"),
        topology.node_name(first.from),
        topology.node_name(first.to),
        first.failure.as_ref()?
    );
    let fix = "If it is one stream, reseat its cable. If it is many, suspect a deadlock of pause frames, and try `roce: lossy`.";
    Some(Finding::error(Code::LossUnderLoad, cause, fix).at_cable(topology, first.from))
}

/// Where a small loss would not have shown.
fn unchecked(evidence: &Evidence, load: &LoadRecord) -> Option<Finding> {
    let mut uncounted = BTreeSet::new();
    let mut too_few = BTreeSet::new();
    for flow in load.flows.iter().filter(|flow| flow.failure.is_none()) {
        if !counts_resending(evidence, flow) {
            uncounted.insert(flow.from);
        } else if loss::packets(evidence, flow) < ENOUGH_PACKETS {
            too_few.insert(flow.from);
        }
    }
    let cause = if !uncounted.is_empty() {
        format!(
            "Nothing that hopring knows counts resent packets at {}.",
            named(evidence, &uncounted)
        )
    } else if !too_few.is_empty() {
        format!(
            "Too few packets left {} to show a small loss.",
            named(evidence, &too_few)
        )
    } else {
        return None;
    };
    let fix = "Go by the streams' rates there, which loss would lower.";
    Some(Finding::warning(Code::LossNotChecked, cause, fix))
}

fn counts_resending(evidence: &Evidence, flow: &Flow) -> bool {
    match flow.transport {
        Transport::Rdma => evidence
            .port(flow.from)
            .is_some_and(|port| can_show(&port.facts.counters, Symptom::Retransmission)),
        Transport::Tcp => flow.resent.is_some(),
    }
}

fn named(evidence: &Evidence, ports: &BTreeSet<PortRef>) -> String {
    let labels: Vec<String> = ports
        .iter()
        .map(|port| evidence.topology.label(*port))
        .collect();
    list(&labels, MOST_NAMED)
}
