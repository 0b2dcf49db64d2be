//! The nodes of a fabric as it was last applied. Each node keeps the list, so that any controller can tell who has left.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::port_id::Binding;
use crate::fabric::{Mac, Topology};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub host: String,
    pub address: Ipv4Addr,
    /// The MAC addresses of its fabric ports. They are what makes it the same machine under another name.
    pub macs: Vec<Mac>,
}

pub fn of(topology: &Topology, binding: &Binding) -> Vec<Peer> {
    let mut roster = Vec::new();
    for (id, node) in topology.node_ids().zip(&topology.nodes) {
        let macs = topology
            .fabric
            .ports_of(id)
            .filter_map(|at| binding.get(&at))
            .map(|port| port.mac)
            .filter(|mac| *mac != Mac::NONE)
            .collect();
        roster.push(Peer {
            name: node.name.clone(),
            host: node.host.clone(),
            address: node.address,
            macs,
        });
    }
    roster
}

impl Peer {
    pub fn shares_a_port(&self, other: &Self) -> bool {
        self.macs.iter().any(|mac| other.macs.contains(mac))
    }

    /// The same machine in another roster, where it may have a new name, a new host or a new card.
    pub fn among<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        let by_port = others.iter().find(|other| other.shares_a_port(self));
        by_port.or_else(|| others.iter().find(|other| other.host == self.host))
    }
}

/// The peers of `before` that are not among `now`.
pub fn departed<'a>(before: &'a [Peer], now: &[Peer]) -> Vec<&'a Peer> {
    before
        .iter()
        .filter(|old| old.among(now).is_none())
        .collect()
}

/// The old and the new name of each node that has been renamed.
pub fn renamed<'a>(before: &'a [Peer], now: &'a [Peer]) -> Vec<[&'a str; 2]> {
    let mut renamed = Vec::new();
    for new in now {
        if let Some(old) = before.iter().find(|old| old.shares_a_port(new))
            && old.name != new.name
        {
            renamed.push([old.name.as_str(), new.name.as_str()]);
        }
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_host_or_card_is_no_departure_and_another_machine_under_the_old_name_is() {
        let peer = |name: &str, host: &str, mac| Peer {
            name: name.into(),
            host: host.into(),
            address: Ipv4Addr::LOCALHOST,
            macs: vec![Mac([mac; 6])],
        };
        let before = [
            peer("a", "a", 2),
            peer("b", "b", 4),
            peer("c", "c", 6),
            peer("d", "d", 8),
        ];
        let now = [
            peer("z", "z", 2),
            peer("b", "b", 10),
            peer("c", "other", 12),
        ];
        assert_eq!(departed(&before, &now), [&before[2], &before[3]]);
        assert_eq!(renamed(&before, &now), [["a", "z"]]);
    }
}
