//! What `plan` foresees of a draft that it accepts.

use crate::apply::proposal::{Proposal, Proposed};
use crate::fabric::Topology;
use crate::plan::change::Change;
use crate::plan::forwarding;
use crate::plan::setting::Item;
use crate::record::finding::Severity;
use crate::units::list;
use crate::validate::diagnose::firewalls;

const MOST_NAMED: usize = 4;

#[derive(Debug, Default)]
pub struct Forecast {
    /// Why the draft needs `firewall: open`, if it does.
    pub why_open_firewall: Option<String>,
}

impl Forecast {
    pub fn of(draft: &Topology, proposal: &Proposal) -> Self {
        Self {
            why_open_firewall: why_open_firewall(draft, &proposal.nodes),
        }
    }
}

fn why_open_firewall(draft: &Topology, nodes: &[Proposed]) -> Option<String> {
    let mut first_cause = None;
    let mut alike = Vec::new();
    let mut others = Vec::new();
    for node in nodes {
        let Some(cause) = blocking_cause(draft, node) else {
            continue;
        };
        if *first_cause.get_or_insert(cause.clone()) == cause {
            alike.push(node.name.clone());
        } else {
            others.push(node.name.clone());
        }
    }
    let mut why = format!("on {}, {}", list(&alike, MOST_NAMED), first_cause?);
    if !others.is_empty() {
        why += &format!("; also for {}", list(&others, MOST_NAMED));
    }
    Some(why)
}

/// What would stop a job or a detour on this node, and `firewall: open` would mend.
fn blocking_cause(draft: &Topology, node: &Proposed) -> Option<String> {
    let mut blocks = node.diff.blocks.clone();
    let may_forward = forwarding::may_be_needed(draft, node.node);
    blocks.retain(|block| {
        block.firewall.can_be_opened() && (may_forward || !block.is_of_forwarding())
    });
    for finding in firewalls::findings(draft, &blocks, Severity::Warning) {
        if finding.severity == Severity::Warning {
            return Some(finding.cause.trim_end_matches('.').to_owned());
        }
    }
    // A firewall that an earlier file opened blocks nothing now, but would once this file had closed it.
    for change in &node.diff.changes {
        if let Change::Remove { from } = change
            && let Item::Opening(firewall, _) = &from.item
        {
            return Some(format!("hopring has opened {firewall} already"));
        }
    }
    None
}
