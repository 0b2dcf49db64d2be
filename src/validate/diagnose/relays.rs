//! Findings about `transit: relay`: a card or library that refuses its part, and a relay that is slower than TCP.

use std::collections::BTreeMap;

use super::causes::Causes;
use crate::fabric::NodeId;
use crate::measure::bandwidth::relays;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeRecord};
use crate::units::list;

const MOST_NAMED: usize = 8;

/// One finding for each way in which nodes refuse. Each accounts for the relayed paths that touch those.
pub fn refusals(evidence: &Evidence, causes: &mut Causes) {
    let mut by_cause: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
    for (node, record) in evidence.nodes() {
        if let Some(cause) = refusal(record) {
            by_cause.entry(cause).or_default().push(node);
            causes.relays.insert(node);
        }
    }
    for (cause, nodes) in by_cause {
        let names = evidence.topology.names(nodes);
        let cause = format!(
            "On {}, {cause}. Neighbours still have RDMA, and the other pairs TCP.",
            list(&names, MOST_NAMED)
        );
        let fix = "The relay needs a ConnectX-7 or its like with both ports on one card, libmlx5, the legacy eswitch and \
                   PCP trust. See to those and run hopring apply, or use `transit: routed`.";
        causes
            .findings
            .push(Finding::error(Code::RelayRefused, cause, fix).on(names[0]));
    }
}

fn refusal(record: &NodeRecord) -> Option<String> {
    let mut failures = Vec::new();
    if let Some(why) = record
        .ports
        .iter()
        .find_map(|port| port.facts.tags_refused.as_ref())
    {
        failures.push(format!("RoCE is not tagged, as {why}"));
    }
    if record
        .config
        .seen()?
        .not_applied
        .iter()
        .any(|setting| setting.is_relay_filter())
    {
        failures.push(
            "the card refuses the relay's tc filters (flower with skip_sw, pedit and mirred)"
                .into(),
        );
    }
    if failures.is_empty() {
        return None;
    }
    Some(failures.join(", and "))
}

pub fn slow(evidence: &Evidence, causes: &Causes) -> Option<Finding> {
    let topology = &evidence.topology;
    let loser = relays::losers(evidence)
        .into_iter()
        .find(|loser| !causes.explain(topology, &evidence.streams[loser.stream]))?;
    let relay = evidence.streams[loser.stream].through()?;
    let cause = format!(
        "{}. So jobs get TCP in place of the relays.",
        loser.describe(evidence)
    );
    let fix = "A relay's queue is small, and cannot pause its sender. Check that `devlink dev param` shows 4 hairpin \
               queues of 8192.";
    Some(Finding::warning(Code::RelaySlow, cause, fix).on(&topology.nodes[relay].name))
}
