//! Which nodes are set aside after a `heal`.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::fabric::{NodeId, Outage, Topology};
use crate::health::cable::Health;
use crate::health::outage::Condition;
use crate::plan::forwarding::Forwarders;

/// What the user says of single nodes.
#[derive(Clone, Default)]
pub struct Wishes {
    /// Set these aside.
    pub without: BTreeSet<NodeId>,
    /// Take these back.
    pub with: BTreeSet<NodeId>,
}

impl Wishes {
    /// Refuses what no fabric could grant, before any node is asked.
    pub fn check(&self, topology: &Topology) -> Result<()> {
        if let Some(node) = self.with.intersection(&self.without).next() {
            let name = &topology.nodes[*node].name;
            return Err(Error::bad_input(format!(
                "--with and --without both name {name}. Choose one."
            )));
        }
        if self.without.len() == topology.nodes.len() {
            return Err(Error::bad_input(
                "--without names every node. Leave at least one.",
            ));
        }
        Ok(())
    }

    /// The nodes that are to be aside, given those that are.
    pub fn applied_to(
        &self,
        topology: &Topology,
        drained: &BTreeSet<NodeId>,
    ) -> Result<BTreeSet<NodeId>> {
        let drained = &(drained | &self.without) - &self.with;
        if drained.len() == topology.nodes.len() {
            return Err(Error::bad_input(
                "every other node is set aside already. Take one back with --with.",
            ));
        }
        Ok(drained)
    }

    /// A `heal` that names no node, and has no fault to go round or to come back from, can only be meant to take nodes back.
    /// Returns those of them that run.
    pub fn implied_returns(
        &self,
        topology: &Topology,
        condition: &Condition,
        before: &Outage,
        found: &Outage,
    ) -> BTreeSet<NodeId> {
        // Routes may keep a faulty cable or node only because a node is aside.
        let mut found = found.clone();
        found.cables.extend(
            topology
                .cable_ids()
                .filter(|cable| matches!(condition.cables[*cable], Health::Impaired(_))),
        );
        let forwarders = Forwarders::of(topology, &found);
        found.unreliable.extend(
            condition
                .not_forwarding
                .iter()
                .filter(|node| forwarders.contains(**node)),
        );
        let names_a_node = !self.with.is_empty() || !self.without.is_empty();
        if names_a_node
            || has_another_fault(topology, before)
            || has_another_fault(topology, &found)
        {
            return BTreeSet::new();
        }
        &found.drained - &found.nodes
    }
}

/// Whether the outage has anything in it but the drained nodes and their own cables.
fn has_another_fault(topology: &Topology, outage: &Outage) -> bool {
    let is_elsewhere = outage.cables.iter().any(|cable| {
        let mut ends = topology.fabric.cables()[*cable].ends();
        !ends.any(|end| outage.drained.contains(&end.node))
    });
    is_elsewhere || !(&outage.nodes | &outage.unreliable).is_subset(&outage.drained)
}
