//! An outage as the nodes remember it, in terms that outlast an edit of the file.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::port_id::Binding;
use super::roster::Peer;
use crate::fabric::{Mac, Outage, Topology};

/// What node addresses are routed round. Nodes are known by their node addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detour {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cables: Vec<Avoided>,
    pub dead: Vec<Ipv4Addr>,
    #[serde(rename = "aside")]
    pub drained: Vec<Ipv4Addr>,
    pub unasked: Vec<Ipv4Addr>,
    /// Goes up with each change, so that the record of a node that was away is known to be out of date.
    pub generation: u64,
}

/// A cable that node addresses are routed round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Avoided {
    pub cable: usize,
    /// Its first end, which shows whether the number still means it once the file has changed.
    pub at: Option<Mac>,
}

impl Detour {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The one that counts among the nodes' records. The first release kept no generation.
    pub fn newest<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter()
            .max_by_key(|detour| (detour.generation, detour.cables.len()))
            .cloned()
            .unwrap_or_default()
    }

    /// The same nodes, by their addresses in the roster `now`. One that has left it is dropped.
    pub fn renumbered(self, before: &[Peer], now: &[Peer]) -> Self {
        let follow = |address: Ipv4Addr| {
            Some(
                before
                    .iter()
                    .find(|old| old.address == address)?
                    .among(now)?
                    .address,
            )
        };
        let [dead, drained, unasked] = [self.dead, self.drained, self.unasked]
            .map(|addresses| addresses.into_iter().filter_map(follow).collect());
        Self {
            dead,
            drained,
            unasked,
            ..self
        }
    }

    /// The record that follows this one once `outage` is routed round. It is this one if nothing changes.
    pub fn followed_by(&self, topology: &Topology, binding: &Binding, outage: &Outage) -> Self {
        let addresses = |nodes: &BTreeSet<usize>| {
            nodes
                .iter()
                .map(|node| topology.nodes[*node].address)
                .collect()
        };
        let avoided = |&cable: &usize| {
            let known = self
                .cables
                .iter()
                .find(|avoided| avoided.cable == cable)
                .and_then(|avoided| avoided.at);
            Avoided {
                cable,
                at: first_end(topology, binding, cable).or(known),
            }
        };
        let same = Self {
            cables: outage.cables.iter().map(avoided).collect(),
            dead: addresses(&outage.nodes),
            drained: addresses(&outage.drained),
            unasked: addresses(&outage.unasked),
            generation: self.generation,
        };
        Self {
            generation: self.generation + u64::from(same != *self),
            ..same
        }
    }

    /// Less any node that the file no longer has, and any cable whose number it now gives to another.
    pub fn outage(&self, topology: &Topology, binding: &Binding) -> Outage {
        let is_the_same = |Avoided { cable, at }: &&Avoided| {
            let now = first_end(topology, binding, *cable);
            *cable < topology.fabric.first_rail().len()
                && at.zip(now).is_none_or(|(then, now)| then == now)
        };
        let positions = |addresses: &[Ipv4Addr]| {
            (0..topology.nodes.len())
                .filter(|node| addresses.contains(&topology.nodes[*node].address))
                .collect()
        };
        Outage {
            cables: self
                .cables
                .iter()
                .filter(is_the_same)
                .map(|avoided| avoided.cable)
                .collect(),
            nodes: positions(&self.dead),
            drained: positions(&self.drained),
            unasked: positions(&self.unasked),
        }
    }
}

/// The MAC address of the port that a cable is named by.
fn first_end(topology: &Topology, binding: &Binding, cable: usize) -> Option<Mac> {
    Some(binding.get(&topology.fabric.cables().get(cable)?.from)?.mac)
}
