//! Says what a node's firewalls will block, and blames them for the paths that then fail.

use std::collections::BTreeMap;

use crate::fabric::Topology;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::Block;
use crate::record::finding::{Code, Finding, Severity};

/// One finding for each firewall among `blocks`.
pub fn findings(topology: &Topology, blocks: &[Block], severity: Severity) -> Vec<Finding> {
    let mut by_firewall: BTreeMap<&Firewall, Vec<&Block>> = BTreeMap::new();
    blocks
        .iter()
        .for_each(|block| by_firewall.entry(&block.firewall).or_default().push(block));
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
    let ports = |traffic| {
        let ports = blocks
            .iter()
            .filter(|block| block.traffic == traffic)
            .map(|block| block.port.as_str());
        Some(ports.collect::<Vec<_>>().join(" and ")).filter(|ports| !ports.is_empty())
    };
    let at_an_end = [
        ports(Traffic::Input).map(|ports| format!("connections that arrive on {ports}")),
        ports(Traffic::Output).map(|ports| format!("connections that leave by {ports}")),
    ];
    let code = if at_an_end.iter().any(Option::is_some) {
        Code::FirewallBlocks
    } else {
        Code::ForwardDropped
    };
    let forwarded = blocks
        .iter()
        .any(|block| matches!(block.traffic, Traffic::Forward(_)));
    let what: Vec<String> = at_an_end
        .into_iter()
        .flatten()
        .chain(forwarded.then(|| "what this node should forward".into()))
        .collect();
    let what = what.join(", and ");
    let by_hand = format!("Have it accept {} on the fabric's ports.", topology.subnet);
    let (cause, fix) = match firewall {
        Firewall::Unread(why) => {
            let cause = format!(
                "The firewall could not be read, so it is not known to let the fabric through: {why}."
            );
            return Finding::warning(Code::FirewallUnread, cause, by_hand);
        }
        Firewall::Nftables(_) => (
            format!(
                "By its policy, {firewall} drops {what}, unless one of its rules accepts them."
            ),
            format!("{by_hand} hopring does not change a ruleset that was written by hand."),
        ),
        _ => {
            let dockers =
                code == Code::ForwardDropped && *firewall != Firewall::Ufw && blocks[0].docker;
            let name = if dockers {
                format!("Docker's policy in {firewall}")
            } else {
                firewall.to_string()
            };
            let open = "Add `firewall: open` to the file and run hopring apply, which opens the fabric's ports alone.";
            let shadowed = "An earlier rule overrides hopring's. Remove it, or move it down.";
            (
                format!("{name} blocks {what}."),
                if topology.open_firewall {
                    shadowed
                } else {
                    open
                }
                .into(),
            )
        }
    };
    Finding::new(severity, code, cause, fix)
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
