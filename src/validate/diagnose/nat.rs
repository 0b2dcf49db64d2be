//! Names the nodes that rewrite the source addresses of the fabric's traffic.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use super::causes::Causes;
use crate::fabric::NodeId;
use crate::plan::probe::spec::ProbeFailure;
use crate::record::finding::{Code, Finding};
use crate::record::run::Evidence;

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    let mut connections = Vec::new();
    for path in evidence.paths.iter().filter(|path| path.required) {
        connections.push((path.from.node, path.to.node, path.outcome.failure));
    }
    for path in &evidence.node_paths {
        connections.push((path.from, path.to, path.outcome.failure));
    }
    let mut named = BTreeSet::new();
    for (from, to, failure) in connections {
        let Some(ProbeFailure::Translated(address)) = failure else {
            continue;
        };
        let holder = holder(evidence, address);
        if !named.insert(holder) {
            continue;
        }
        let cause = format!(
            "A connection from {} arrives at {} from {address}, so NAT rewrites it. MPI and NCCL know their peers by address.",
            topology.nodes[from].name, topology.nodes[to].name
        );
        let fix = "Find the masquerade or SNAT rule with `nft list ruleset` or `iptables -t nat -S`, and keep it off the fabric's ports.";
        let finding = Finding::error(Code::AddressTranslated, cause, fix);
        match holder {
            Some(node) => {
                causes.nodes.insert(node);
                causes.findings.push(finding.on(&topology.nodes[node].name));
            }
            None => causes.findings.push(finding),
        }
    }
}

fn holder(evidence: &Evidence, address: Ipv4Addr) -> Option<NodeId> {
    for (node, record) in evidence.nodes() {
        let mut addresses = record.facts.links.iter().flat_map(|link| &link.addresses);
        if addresses.any(|held| held.addr() == address) {
            return Some(node);
        }
    }
    // The nodes may have been read before an `apply` gave them their addresses.
    let mut ports = evidence.topology.ports();
    let (at, _) = ports.find(|(_, port)| port.address.addr() == address)?;
    Some(at.node)
}
