//! What beacons showed of the nodes' spare ports. A port's index is its position among those that were tried.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::{NodeId, PortRef, Topology};
use crate::facts::{Firmware, NodeFacts, PortFacts};
use crate::plan::card::CHAINING;
use crate::plan::port_id::pci_slot;

#[derive(Debug, Default)]
pub struct Sightings {
    /// For each node, the ports that were tried, in PCI order.
    pub ports: Vec<Vec<PortFacts>>,
    /// The ports at the other end of each port's cable: several where a physical port has several PCI functions.
    pub cabled: BTreeMap<PortRef, Vec<PortRef>>,
    /// The ports of its own node that heard a port, where no other node did.
    pub looped: BTreeMap<PortRef, Vec<PortRef>>,
    /// The ports that heard each port's flooded beacons.
    pub flooded: BTreeMap<PortRef, Vec<PortRef>>,
    /// For each node, the cards of those ports.
    pub firmware: Vec<Vec<Firmware>>,
    pub nodes: Vec<NodeFacts>,
    /// Where the nodes see hopring's own connections come from.
    pub ssh_clients: Vec<Ipv4Addr>,
    /// The Ethernet ports that were not tried, as a node and a sentence that names the port.
    pub untried: Vec<(NodeId, String)>,
    /// Only RDMA cards were tried, so spare ports without RDMA hardware are among `untried`.
    pub has_only_cards: bool,
}

impl Sightings {
    pub fn port(&self, port: PortRef) -> &PortFacts {
        &self.ports[port.node][port.index]
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        NodeId::all(self.ports.len())
    }

    /// Every port that was tried.
    pub fn all(&self) -> impl Iterator<Item = PortRef> {
        self.node_ids()
            .flat_map(|node| (0..self.ports[node].len()).map(move |index| PortRef { node, index }))
    }

    /// The ports that heard this port's flooded beacons.
    pub fn flood_hearers(&self, port: PortRef) -> &[PortRef] {
        self.flooded.get(&port).map_or(&[], Vec::as_slice)
    }

    pub fn addresses(&self, port: PortRef) -> impl Iterator<Item = Ipv4Net> {
        self.port(port).link.addresses.iter().copied()
    }

    pub fn slot(&self, port: PortRef) -> Option<&str> {
        Some(pci_slot(self.port(port).link.pci.as_ref()?))
    }

    pub fn card(&self, port: PortRef) -> Option<&Firmware> {
        let slot = self.slot(port)?;
        self.firmware
            .get(port.node.0)?
            .iter()
            .find(|card| pci_slot(&card.pci) == slot)
    }

    /// `n2 enp1s0f0np0`.
    pub fn label(&self, hosts: &Topology, port: PortRef) -> String {
        format!("{} {}", hosts.node_name(port), self.port(port).link.name)
    }

    /// Each cable from `node`, as its near and far end.
    pub fn cables_of(&self, node: NodeId) -> Vec<(PortRef, PortRef)> {
        let mut cables = Vec::new();
        for &near in self.cabled.keys() {
            if near.node == node
                && let Some(far) = self.far_end(near)
            {
                cables.push((near, far));
            }
        }
        cables
    }

    /// The PCI functions of one physical port pair off with the other's in order.
    fn far_end(&self, near: PortRef) -> Option<PortRef> {
        let far_functions = self.cabled.get(&near)?;
        let near_functions = self.cabled.get(&far_functions[0])?;
        let rank = near_functions.iter().position(|port| *port == near)?;
        far_functions.get(rank).copied()
    }

    /// Whether a card passes frames on by itself, so that all ports seem to be on one switch.
    pub fn is_chained(&self) -> bool {
        let mut cards = self.firmware.iter().flatten();
        cards.any(has_chaining_on) || self.is_chained_unread()
    }

    /// Whether a card's firmware cannot be read, but flooded beacons went on past the end of their cable.
    /// Neither a router nor hopring's filters pass those on.
    pub fn is_chained_unread(&self) -> bool {
        let mut cards = self.firmware.iter().flatten();
        if !cards.any(|card| card.unreadable.is_some()) {
            return false;
        }
        for (&from, far) in &self.cabled {
            for hearer in self.flood_hearers(from) {
                if hearer.node != from.node && far.iter().all(|end| end.node != hearer.node) {
                    return true;
                }
            }
        }
        false
    }
}

fn has_chaining_on(card: &Firmware) -> bool {
    card.rows
        .get(CHAINING)
        .is_some_and(|row| row.current == Some(1))
}
