//! Says what a node's firewalls will block, and blames them for the paths that then fail.

use std::collections::BTreeMap;

use crate::fabric::{NodeId, Topology};
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::Block;
use crate::plan::forwarding::{self, Forwarders};
use crate::record::finding::{Code, Finding, Severity};

/// What the rules of a node's firewalls will mean for the fabric, before any probe has been sent.
pub fn forecast(
    topology: &Topology,
    forwarders: &Forwarders,
    node: NodeId,
    blocks: &[Block],
) -> Vec<Finding> {
    if blocks
        .iter()
        .any(|block| forwarders.stops_jobs(node, block))
    {
        return findings(topology, blocks, Severity::Warning);
    }
    if !forwarding::may_be_needed(topology, node) {
        return Vec::new();
    }
    spare_findings(topology, blocks)
}

/// The warnings for blocks of forwarding that no job uses.
pub fn spare_findings(topology: &Topology, blocks: &[Block]) -> Vec<Finding> {
    let mut findings = findings(topology, blocks, Severity::Warning);
    for finding in &mut findings {
        finding.cause = format!("{} {}", finding.cause, cost_of_not_forwarding(topology));
    }
    findings
}

pub fn cost_of_not_forwarding(topology: &Topology) -> &'static str {
    if topology.heals_itself {
        "No job's traffic crosses this node now, but `heal: nodes` cannot route round a fault through it."
    } else {
        "No job's traffic crosses this node now, but hopring heal cannot route round a fault through it."
    }
}

/// One finding for each firewall among `blocks`.
pub fn findings(topology: &Topology, blocks: &[Block], severity: Severity) -> Vec<Finding> {
    let mut by_firewall: BTreeMap<&Firewall, Vec<&Block>> = BTreeMap::new();
    for block in blocks {
        by_firewall.entry(&block.firewall).or_default().push(block);
    }
    by_firewall
        .into_iter()
        .map(|(firewall, blocks)| finding(topology, firewall, &blocks, severity))
        .collect()
}

fn finding(
    topology: &Topology,
    firewall: &Firewall,
    blocks: &[&Block],
    severity: Severity,
) -> Finding {
    let code = if blocks.iter().all(|block| block.is_of_forwarding()) {
        Code::ForwardDropped
    } else {
        Code::FirewallBlocks
    };
    let what = blocked_traffic(blocks);
    let by_hand = format!("Have it accept {} on the fabric's ports.", topology.subnet);
    match firewall {
        Firewall::Unread(why) => {
            let cause = format!(
                "The firewall could not be read, so it is not known to let the fabric through: {why}."
            );
            Finding::warning(Code::FirewallUnread, cause, by_hand)
        }
        Firewall::Nftables(_) => {
            let cause = format!(
                "By its policy, {firewall} drops {what}, unless one of its rules accepts them."
            );
            let fix =
                format!("{by_hand} hopring does not change a ruleset that was written by hand.");
            Finding::new(severity, code, cause, fix)
        }
        _ => {
            let is_dockers =
                code == Code::ForwardDropped && *firewall != Firewall::Ufw && blocks[0].docker;
            let cause = if is_dockers {
                format!("Docker's policy in {firewall} blocks {what}.")
            } else {
                format!("{firewall} blocks {what}.")
            };
            let fix = if topology.open_firewall {
                "An earlier rule overrides hopring's. Remove it, or move it down."
            } else {
                "Add `firewall: open` to the file and run hopring apply, which opens the fabric's ports alone."
            };
            Finding::new(severity, code, cause, fix)
        }
    }
}

/// `connections that arrive on w and e, and what this node should forward`.
fn blocked_traffic(blocks: &[&Block]) -> String {
    let mut arriving = Vec::new();
    let mut leaving = Vec::new();
    for block in blocks {
        match block.traffic {
            Traffic::Input => arriving.push(block.port.as_str()),
            Traffic::Output => leaving.push(block.port.as_str()),
            Traffic::Forward(_) => {}
        }
    }
    let mut kinds = Vec::new();
    if !arriving.is_empty() {
        kinds.push(format!(
            "connections that arrive on {}",
            arriving.join(" and ")
        ));
    }
    if !leaving.is_empty() {
        kinds.push(format!(
            "connections that leave by {}",
            leaving.join(" and ")
        ));
    }
    if blocks.iter().any(|block| block.is_of_forwarding()) {
        kinds.push("what this node should forward".into());
    }
    kinds.join(", and ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    #[test]
    fn each_firewall_has_one_finding_that_says_what_it_blocks() {
        let block = |firewall, port: &str, traffic| Block {
            firewall,
            port: port.into(),
            traffic,
            docker: true,
        };
        let blocks = [
            block(Firewall::Firewalld, "w", Traffic::Input),
            block(Firewall::IptablesLegacy, "w", Traffic::Forward("e".into())),
            block(Firewall::Firewalld, "w", Traffic::Forward("e".into())),
            block(Firewall::Firewalld, "e", Traffic::Input),
            block(Firewall::Unread("it timed out".into()), "e", Traffic::Input),
        ];
        let found = findings(&topology(3, "transit: routed"), &blocks, Severity::Warning);
        assert_eq!(
            Vec::from_iter(
                found
                    .iter()
                    .map(|finding| format!("{}: {}", finding.code, finding.cause))
            ),
            [
                "firewall-blocks: firewalld blocks connections that arrive on w and e, and what this node should forward.",
                "forward-dropped: Docker's policy in iptables-legacy blocks what this node should forward.",
                "firewall-unread: The firewall could not be read, so it is not known to let the fabric through: it timed out.",
            ]
        );
    }
}
