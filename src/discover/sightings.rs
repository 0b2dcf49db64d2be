//! What beacons showed of the nodes' spare ports. A port's index is its position among those that were tried.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::{PortRef, Topology};
use crate::facts::{Firmware, NodeFacts, PortFacts};
use crate::plan::card::CHAINING;
use crate::plan::port_id::pci_slot;

#[derive(Debug, Default)]
pub struct Sightings {
    /// For each node, the ports that were tried, in PCI order.
    pub ports: Vec<Vec<PortFacts>>,
    /// The ports at the other end of each port's cable: several where a socket has several functions.
    pub cabled: BTreeMap<PortRef, Vec<PortRef>>,
    /// The ports that heard each port's flooded beacons.
    pub flooded: BTreeMap<PortRef, Vec<PortRef>>,
    /// For each node, the cards of those ports.
    pub firmware: Vec<Vec<Firmware>>,
    pub nodes: Vec<NodeFacts>,
    /// Where the nodes see hopring's own connections come from.
    pub ssh_clients: Vec<Ipv4Addr>,
    /// The Ethernet ports that were not tried, as a node and a sentence that names the port.
    pub untried: Vec<(usize, String)>,
    /// Spare ports without RDMA hardware are among those.
    pub has_only_cards: bool,
}

impl Sightings {
    pub fn port(&self, port: PortRef) -> &PortFacts {
        &self.ports[port.node][port.index]
    }

    pub fn all(&self) -> impl Iterator<Item = PortRef> {
        self.ports
            .iter()
            .enumerate()
            .flat_map(|(node, ports)| (0..ports.len()).map(move |index| PortRef { node, index }))
    }

    pub fn addresses(&self, port: PortRef) -> impl Iterator<Item = Ipv4Net> {
        self.port(port).link.addresses.iter().copied()
    }

    pub fn card(&self, port: PortRef) -> Option<&Firmware> {
        let slot = pci_slot(self.port(port).link.pci.as_ref()?);
        self.firmware
            .get(port.node)?
            .iter()
            .find(|card| pci_slot(&card.pci) == slot)
    }

    /// `n2 enp1s0f0np0`.
    pub fn label(&self, hosts: &Topology, port: PortRef) -> String {
        format!("{} {}", hosts.node_name(port), self.port(port).link.name)
    }

    /// Each cable from `node`, as its near and far end. The functions of one socket pair off with the other's in order.
    pub fn cables_of(&self, node: usize) -> impl Iterator<Item = (PortRef, PortRef)> {
        self.cabled
            .iter()
            .filter(move |(near, _)| near.node == node)
            .filter_map(|(near, far)| {
                let rank = self
                    .cabled
                    .get(&far[0])?
                    .iter()
                    .position(|port| port == near)?;
                Some((*near, *far.get(rank)?))
            })
    }

    /// Whether a card passes frames on by itself, so that all ports seem to be on one switch.
    pub fn is_chained(&self) -> bool {
        self.firmware.iter().flatten().any(|card| {
            card.rows
                .get(CHAINING)
                .is_some_and(|row| row.current == Some(1))
        }) || self.is_chained_unread()
    }

    /// Whether a card's firmware cannot be read, but flooded beacons went on past the end of their cable.
    /// Neither a router nor hopring's filters pass those on.
    pub fn is_chained_unread(&self) -> bool {
        let went_on = |(from, far): (&PortRef, &Vec<PortRef>)| {
            let is_past = |hearer: &PortRef| {
                far.iter().all(|end| end.node != hearer.node) && hearer.node != from.node
            };
            self.flooded
                .get(from)
                .is_some_and(|hearers| hearers.iter().any(is_past))
        };
        self.firmware
            .iter()
            .flatten()
            .any(|card| card.unreadable.is_some())
            && self.cabled.iter().any(went_on)
    }
}
