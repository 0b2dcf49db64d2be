//! An [`Outage`] as the nodes remember it, in terms that outlast an edit of the file.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::port_id::Binding;
use super::roster::Peer;
use crate::fabric::{CableId, Mac, NodeId, Outage, Topology};

/// What node addresses are routed round. Nodes are known by their node addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detour {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cables: Vec<Avoided>,
    pub dead: Vec<Ipv4Addr>,
    #[serde(rename = "aside")]
    pub drained: Vec<Ipv4Addr>,
    #[serde(rename = "unasked")]
    pub unreliable: Vec<Ipv4Addr>,
    /// Goes up with each change, so that the record of a node that was away is known to be out of date.
    pub generation: u64,
}

/// A cable that node addresses are routed round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Avoided {
    pub cable: CableId,
    /// The MAC address of its first end, which shows whether the number still means it once the file has changed.
    pub at: Option<Mac>,
}

impl Detour {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The record that counts among those of the nodes. The first release kept no generation.
    pub fn newest<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter()
            .max_by_key(|detour| (detour.generation, detour.cables.len()))
            .cloned()
            .unwrap_or_default()
    }

    /// This record with each node's address in the roster `now`. A node that has left the roster is dropped.
    pub fn renumbered(self, before: &[Peer], now: &[Peer]) -> Self {
        Self {
            dead: new_addresses(&self.dead, before, now),
            drained: new_addresses(&self.drained, before, now),
            unreliable: new_addresses(&self.unreliable, before, now),
            ..self
        }
    }

    /// The record that follows this one once `outage` is routed round. It is this one if nothing changes.
    pub fn followed_by(&self, topology: &Topology, binding: &Binding, outage: &Outage) -> Self {
        let mut cables = Vec::new();
        for &cable in &outage.cables {
            // The first end may be on a node that is away now.
            let at = first_end(topology, binding, cable).or(self.recorded_end(cable));
            cables.push(Avoided { cable, at });
        }
        let mut next = Self {
            cables,
            dead: addresses_of(topology, &outage.nodes),
            drained: addresses_of(topology, &outage.drained),
            unreliable: addresses_of(topology, &outage.unreliable),
            generation: self.generation,
        };
        if next != *self {
            next.generation += 1;
        }
        next
    }

    fn recorded_end(&self, cable: CableId) -> Option<Mac> {
        self.cables.iter().find(|known| known.cable == cable)?.at
    }

    /// The outage that this records, less any node that the file no longer has, and any cable whose
    /// number it now gives to another.
    pub fn outage(&self, topology: &Topology, binding: &Binding) -> Outage {
        let mut cables = BTreeSet::new();
        for avoided in &self.cables {
            if avoided.is_in(topology, binding) {
                cables.insert(avoided.cable);
            }
        }
        Outage {
            cables,
            nodes: nodes_at(topology, &self.dead),
            drained: nodes_at(topology, &self.drained),
            unreliable: nodes_at(topology, &self.unreliable),
        }
    }
}

impl Avoided {
    /// Whether its number still means this cable, as far as can be seen.
    fn is_in(&self, topology: &Topology, binding: &Binding) -> bool {
        if self.cable.0 >= topology.fabric.cables().len() {
            return false;
        }
        match (self.at, first_end(topology, binding, self.cable)) {
            (Some(then), Some(now)) => then == now,
            _ => true,
        }
    }
}

/// The MAC address of the port that a cable is named by, if that port was found.
fn first_end(topology: &Topology, binding: &Binding, cable: CableId) -> Option<Mac> {
    let port = topology.fabric.cables()[cable].from;
    Some(binding.get(&port)?.mac)
}

fn new_addresses(addresses: &[Ipv4Addr], before: &[Peer], now: &[Peer]) -> Vec<Ipv4Addr> {
    let mut renumbered = Vec::new();
    for &address in addresses {
        if let Some(old) = before.iter().find(|peer| peer.address == address)
            && let Some(new) = old.among(now)
        {
            renumbered.push(new.address);
        }
    }
    renumbered
}

fn addresses_of(topology: &Topology, nodes: &BTreeSet<NodeId>) -> Vec<Ipv4Addr> {
    nodes
        .iter()
        .map(|node| topology.nodes[*node].address)
        .collect()
}

fn nodes_at(topology: &Topology, addresses: &[Ipv4Addr]) -> BTreeSet<NodeId> {
    topology
        .node_ids()
        .filter(|node| addresses.contains(&topology.nodes[*node].address))
        .collect()
}
