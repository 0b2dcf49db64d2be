//! The traffic that a fabric needs through a node's firewalls, and what of it they drop.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::firewall::{Firewall, Traffic};
use super::port_id::PortId;
use super::setting::{Item, Setting, Sysctl};

/// Traffic that the fabric needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    pub port: String,
    /// The port's own address, which stands for any address of the fabric.
    pub address: Ipv4Addr,
    pub traffic: Traffic,
}

/// A flow that a firewall drops.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub firewall: Firewall,
    pub port: String,
    pub traffic: Traffic,
    /// Docker's chains are among the firewall's rules.
    pub docker: bool,
}

impl Block {
    pub fn new(firewall: Firewall, flow: &Flow) -> Self {
        Self {
            firewall,
            port: flow.port.clone(),
            traffic: flow.traffic.clone(),
            docker: false,
        }
    }

    pub fn is_of_forwarding(&self) -> bool {
        matches!(self.traffic, Traffic::Forward(_))
    }

    /// The setting that lets the flow through. One zone of firewalld's serves all of a port's traffic.
    pub fn opening(&self) -> Option<Setting> {
        if !self.firewall.can_be_opened() {
            return None;
        }
        let traffic = if self.firewall == Firewall::Firewalld {
            Traffic::Input
        } else {
            self.traffic.clone()
        };
        let opening = Item::Opening(self.firewall.clone(), traffic);
        Some(Setting::new(&self.port, opening))
    }
}

/// The chains among `blocks` that drop forwarded packets, each as `table chain`.
pub fn forward_drops(blocks: &[Block]) -> Vec<String> {
    let mut chains = Vec::new();
    for block in blocks {
        let chain = match &block.firewall {
            Firewall::Nftables(chain) => chain.clone(),
            Firewall::Ufw | Firewall::Iptables | Firewall::IptablesLegacy => {
                "filter FORWARD".into()
            }
            Firewall::Firewalld | Firewall::Unread(_) => continue,
        };
        if block.is_of_forwarding() && !chains.contains(&chain) {
            chains.push(chain);
        }
    }
    chains
}

/// All that passes a node's firewall once it has these settings. Layer-2 transit and a card's RDMA go round it.
pub fn flows(ports: &[PortId], settings: &[Setting]) -> Vec<Flow> {
    let mut flows = Vec::new();
    for port in ports {
        let Some(address) = address_of(port, settings) else {
            continue;
        };
        let mut kinds = vec![Traffic::Input, Traffic::Output];
        for other in ports {
            if other.name != port.name && forwards(port, settings) && forwards(other, settings) {
                kinds.push(Traffic::Forward(other.name.clone()));
            }
        }
        for traffic in kinds {
            flows.push(Flow {
                port: port.name.clone(),
                address,
                traffic,
            });
        }
    }
    flows
}

fn address_of(port: &PortId, settings: &[Setting]) -> Option<Ipv4Addr> {
    settings.iter().find_map(|setting| match setting.item {
        Item::Address { address, .. } if setting.port == port.name => Some(address.addr()),
        _ => None,
    })
}

fn forwards(port: &PortId, settings: &[Setting]) -> bool {
    settings.contains(&Setting::new(
        &port.name,
        Item::Sysctl(Sysctl::Forwarding, 1),
    ))
}
