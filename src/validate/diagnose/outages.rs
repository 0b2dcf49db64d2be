//! Findings about nodes that are dead or set aside, about a fabric in parts, and about what `heal` has done.

use super::causes::Causes;
use crate::fabric::{Outage, Topology};
use crate::record::finding::{Code, Finding};
use crate::record::outage::{self, Signs};
use crate::record::run::{Away, CableRecord, CableState, Evidence};

/// Says of each node that is out of reach what its cables show.
pub fn diagnose(evidence: &Evidence, cables: &[CableRecord], causes: &mut Causes) {
    let topology = &evidence.topology;
    let signs = Signs::of(evidence, cables);
    let outage = signs.outage(topology, &Outage::default());
    for finding in causes
        .findings
        .iter_mut()
        .filter(|finding| finding.code == Code::NodeUnreachable)
    {
        let Some(node) = finding
            .node
            .as_ref()
            .and_then(|name| topology.position(name))
        else {
            continue;
        };
        let mut own = topology
            .fabric
            .ports_of(node)
            .filter_map(|port| signs.cables.get(topology.fabric.cable_at(port)));
        if outage.nodes.contains(&node) {
            finding.cause +=
                " Its neighbours get no sign of life from it either, so it seems to be off.";
            finding.fix = match evidence.environment[node].away {
                Some(_) if topology.heals_itself && !evidence.avoided().is_away(node) => "Switch it on.",
                Some(_) => "Switch it on, and then run hopring heal.",
                None if topology.fabric.has_loop() => {
                    "Switch it on, or run hopring heal to route round it. If it is still booting, validate with --wait."
                }
                None => "Switch it on. If it is still booting, validate with --wait.",
            }
            .into();
        } else if !signs.answering[node] && own.any(|works| *works == Some(true)) {
            finding.cause += " It still answers on the fabric, so it is running.";
        }
    }
    let parts = outage::parts(topology, &outage);
    if parts.len() > 1
        && cables
            .iter()
            .all(|cable| cable.state != CableState::Miscabled)
    {
        let cause = format!(
            "The fabric is in {} parts: {}.",
            parts.len(),
            outage::named_parts(topology, &parts)
        );
        causes.findings.push(Finding::info(
            Code::FabricSplit,
            cause,
            "Until that is repaired, give jobs --nodes of one part.",
        ));
    }
}

/// One for each node that is away and answers or need not.
pub fn away(evidence: &Evidence) -> impl Iterator<Item = Finding> {
    evidence.environment.iter().filter_map(|record| {
        let finding = match record.away? {
            Away::Drained => Finding::warning(
                Code::NodeSetAside,
                "It is set aside, so it was not checked, and hopring run leaves it out.",
                "Run hopring heal to take it back.",
            ),
            Away::Back => Finding::warning(
                Code::Healed,
                "It answers again, but the other nodes are still routed round it, so it was not checked.",
                "Run hopring heal to take it back.",
            ),
            Away::Dead => return None,
        };
        Some(finding.on(&record.name))
    })
}

/// What is left from a repair.
pub fn detours(evidence: &Evidence, cables: &[CableRecord]) -> Vec<Finding> {
    let (topology, avoided) = (&evidence.topology, evidence.avoided());
    let of_cable = |number: &usize| {
        let cause = format!(
            "Node addresses are routed round the cable at {}.",
            topology.cable_label(*number)
        );
        match cables[*number].state {
            CableState::Up => Finding::warning(
                Code::Healed,
                cause,
                "That cable works again. Run hopring heal to use it.",
            ),
            _ => Finding::info(
                Code::Healed,
                cause,
                "Run hopring heal again once it is repaired.",
            ),
        }
    };
    let of_node = |node: &usize| {
        let cause = "The last heal could not change its routes, so the others keep off it.";
        Finding::warning(Code::Healed, cause, "Run hopring heal again.")
            .on(&topology.nodes[*node].name)
    };
    avoided
        .cables
        .iter()
        .map(of_cable)
        .chain(avoided.unasked.difference(&avoided.drained).map(of_node))
        .collect()
}

/// What an `apply` leaves as it is.
pub fn kept(topology: &Topology, avoided: &Outage) -> Vec<Finding> {
    let of_cable = |cable: &usize| {
        let cause = format!(
            "Node addresses stay routed round the cable at {}.",
            topology.cable_label(*cable)
        );
        Finding::info(Code::Healed, cause, "Run hopring heal once it is repaired.")
    };
    let of_node = |node: &usize| {
        Finding::info(
            Code::NodeSetAside,
            "It stays set aside.",
            "Run hopring heal to take it back.",
        )
        .on(&topology.nodes[*node].name)
    };
    let of_dead_node = |node: &usize| {
        Finding::info(
            Code::Healed,
            "The other nodes stay routed round it.",
            "Run hopring heal to take it back.",
        )
        .on(&topology.nodes[*node].name)
    };
    let nodes = avoided
        .drained
        .iter()
        .map(of_node)
        .chain(avoided.nodes.difference(&avoided.drained).map(of_dead_node));
    avoided.cables.iter().map(of_cable).chain(nodes).collect()
}
