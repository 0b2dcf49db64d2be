//! Traces the failed paths that no known cause accounts for to as few places as explain them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::causes::Causes;
use super::firewalls;
use super::path_findings::{self, Suspect};
use crate::fabric::{NodeId, Topology, Transport};
use crate::plan::firewall::Traffic;
use crate::plan::flows::Block;
use crate::record::finding::{Finding, Severity};
use crate::record::run::{Evidence, NodePath, PathRecord, Status};

/// A path, and every place at which it could fail.
struct Traced<'a> {
    path: &'a PathRecord,
    suspects: BTreeSet<Suspect>,
}

impl<'a> Traced<'a> {
    fn new(topology: &Topology, path: &'a PathRecord) -> Self {
        let mut suspects: BTreeSet<Suspect> =
            path.cables.iter().copied().map(Suspect::Cable).collect();
        if path.transport == Transport::Tcp {
            suspects.insert(Suspect::Server(path.to.node));
        }
        for node in topology.paths.nodes(&path.path()) {
            if node == path.from.node || node == path.to.node {
                suspects.insert(Suspect::End(node));
            } else {
                suspects.insert(Suspect::Transit(node));
            }
        }
        Self { path, suspects }
    }

    fn is_accounted_for(&self, causes: &Causes) -> bool {
        let is_rdma = self.path.transport == Transport::Rdma;
        let mut nodes = self.suspects.iter().filter_map(|suspect| suspect.node());
        if is_rdma && self.path.hops > 1 && nodes.any(|node| causes.relays.contains(&node)) {
            return true;
        }
        self.suspects.iter().any(|suspect| match suspect {
            Suspect::Cable(cable) => causes.cables.contains(cable),
            Suspect::End(node) => {
                causes.nodes.contains(node) || (is_rdma && causes.rdma_ends.contains(node))
            }
            Suspect::Transit(node) | Suspect::Server(node) => causes.nodes.contains(node),
        })
    }
}

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    let required: Vec<Traced<'_>> = evidence
        .paths
        .iter()
        .filter(|path| path.required)
        .map(|path| Traced::new(topology, path))
        .collect();
    blame_firewalls(evidence, &required, causes);
    // TCP first: where it fails too, the fault is not RDMA's.
    for transport in [Transport::Tcp, Transport::Rdma] {
        for rail in topology.rails() {
            let paths: Vec<&Traced<'_>> = required
                .iter()
                .filter(|traced| traced.path.transport == transport && traced.path.rail == rail)
                .collect();
            explain(evidence, transport, &paths, causes);
        }
    }
    if causes.nodes.is_empty() {
        causes
            .findings
            .extend(path_findings::rdma_cm(evidence, &causes.cables));
        causes
            .findings
            .extend(path_findings::node_addresses(evidence, &causes.cables));
        causes
            .findings
            .extend(path_findings::short_ways(evidence, &causes.cables));
    }
}

/// Among the paths of one transport and rail, blames the place that explains the most failures, and so on until none
/// is left. A place that a passing path crosses is cleared.
fn explain(evidence: &Evidence, transport: Transport, paths: &[&Traced<'_>], causes: &mut Causes) {
    let mut cleared = BTreeSet::new();
    let mut some_transit_works = false;
    let mut open = Vec::new();
    for &traced in paths {
        if traced.path.outcome.passed() {
            cleared.extend(traced.suspects.iter().copied());
            some_transit_works |= traced.path.hops > 1;
        } else if !traced.is_accounted_for(causes) {
            open.push(traced);
        }
    }

    while !open.is_empty() {
        let suspects: BTreeSet<Suspect> = open
            .iter()
            .flat_map(|traced| traced.suspects.difference(&cleared))
            .copied()
            .collect();
        let transits = suspects
            .iter()
            .filter(|suspect| matches!(suspect, Suspect::Transit(_)))
            .count();
        // With nothing of the kind passing anywhere, no one place is to blame.
        let culprit = match likeliest(&suspects, &open) {
            Some(Suspect::Transit(_)) if !some_transit_works && transits > 1 => None,
            Some(Suspect::Cable(_) | Suspect::End(_) | Suspect::Server(_))
                if cleared.is_empty() =>
            {
                None
            }
            likeliest => likeliest,
        };
        let (explained, rest): (Vec<&Traced<'_>>, Vec<&Traced<'_>>) = open
            .iter()
            .partition(|traced| culprit.is_none_or(|culprit| traced.suspects.contains(&culprit)));
        let example = explained
            .iter()
            .map(|traced| traced.path)
            .min_by_key(|path| path.hops)
            .expect("a suspect comes from an open path");
        // A lasting fault breaks the way back too, and may lie where no suspect does, as between two switches.
        let finding = if suspects.is_empty() && open.len() == 1 {
            path_findings::isolated(evidence, example)
        } else {
            path_findings::failed(evidence, culprit, example, explained.len())
        };
        add_unless_known(&mut causes.findings, finding);
        blame(&evidence.topology, culprit, transport, causes);
        open = rest;
    }
}

/// The suspect on the most of the failed paths, and the first of equals.
fn likeliest(suspects: &BTreeSet<Suspect>, failed: &[&Traced<'_>]) -> Option<Suspect> {
    suspects.iter().copied().min_by_key(|suspect| {
        let on_it = failed
            .iter()
            .filter(|traced| traced.suspects.contains(suspect));
        Reverse(on_it.count())
    })
}

fn add_unless_known(findings: &mut Vec<Finding>, finding: Finding) {
    let is_known = findings
        .iter()
        .any(|known| known.code == finding.code && known.node == finding.node);
    if !is_known {
        findings.push(finding);
    }
}

/// Lets the culprit account for the failures that are looked at later. A node that fails only RDMA accounts for none.
fn blame(topology: &Topology, culprit: Option<Suspect>, transport: Transport, causes: &mut Causes) {
    match culprit {
        Some(Suspect::Cable(cable)) => {
            causes.cables.insert(cable);
        }
        _ if transport == Transport::Rdma => {}
        Some(Suspect::End(node) | Suspect::Transit(node) | Suspect::Server(node)) => {
            causes.nodes.insert(node);
        }
        None => causes.nodes.extend(topology.node_ids()),
    }
}

/// Rules alone prove nothing. A firewall is the cause where they would drop TCP, and none of that kind has passed.
fn blame_firewalls(evidence: &Evidence, required: &[Traced<'_>], causes: &mut Causes) {
    let tcp: Vec<&Traced<'_>> = required
        .iter()
        .filter(|traced| {
            traced.path.transport == Transport::Tcp && !traced.is_accounted_for(causes)
        })
        .collect();
    for (node, record) in evidence.nodes() {
        let Some(config) = record.config.seen() else {
            continue;
        };
        let borne_out: Vec<Block> = config
            .firewall_blocks
            .iter()
            .filter(|block| is_borne_out(evidence, node, block, &tcp, causes))
            .cloned()
            .collect();
        for finding in firewalls::findings(&evidence.topology, &borne_out, Severity::Error) {
            if finding.is_error() {
                causes.nodes.insert(node);
            }
            causes.findings.push(finding.on(&record.name));
        }
    }
}

/// Whether some paths meet the block, and all of those failed.
fn is_borne_out(
    evidence: &Evidence,
    node: NodeId,
    block: &Block,
    paths: &[&Traced<'_>],
    causes: &Causes,
) -> bool {
    let mut statuses: Vec<Status> = paths
        .iter()
        .filter(|traced| meets(evidence, node, block, traced))
        .map(|traced| traced.path.outcome.status)
        .collect();
    // In a mesh, only the node addresses take the detours of `heal`.
    if statuses.is_empty() && block.is_of_forwarding() {
        for path in &evidence.node_paths {
            if path.crosses(&evidence.topology, node) && !has_a_cause(evidence, path, causes) {
                statuses.push(path.outcome.status);
            }
        }
    }
    !statuses.is_empty() && statuses.iter().all(|status| *status == Status::Fail)
}

/// Whether a known cause lies on the way between two node addresses.
fn has_a_cause(evidence: &Evidence, path: &NodePath, causes: &Causes) -> bool {
    for cable in &path.cables {
        let mut ends = evidence.topology.fabric.cables()[*cable].ends();
        if causes.cables.contains(cable) || ends.any(|end| causes.nodes.contains(&end.node)) {
            return true;
        }
    }
    false
}

/// Whether a path meets a block in the firewall of `node`.
fn meets(evidence: &Evidence, node: NodeId, block: &Block, traced: &Traced<'_>) -> bool {
    let end = match block.traffic {
        Traffic::Input => traced.path.to,
        Traffic::Output => traced.path.from,
        Traffic::Forward(_) => return traced.suspects.contains(&Suspect::Transit(node)),
    };
    end.node == node
        && evidence
            .port(end)
            .is_some_and(|port| port.facts.link.name == block.port)
}
