//! The traffic that a fabric needs through a node's firewalls, and what of it they drop.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::firewall::{Firewall, Traffic};
use super::setting::{Item, Setting, Sysctl};

/// Traffic that the fabric needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    pub port: String,
    /// The port's own, which stands for any address of the fabric.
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

    /// The setting that lets the flow through. One zone of firewalld's serves all of a port's traffic.
    pub fn opening(&self) -> Option<Setting> {
        let traffic = if self.firewall == Firewall::Firewalld {
            Traffic::Input
        } else {
            self.traffic.clone()
        };
        self.firewall
            .can_be_opened()
            .then(|| Setting::new(&self.port, Item::Opening(self.firewall.clone(), traffic)))
    }
}

/// All that passes a node's firewall once it has these settings. Layer-2 transit and a card's RDMA go round it.
pub fn flows(ports: &[&str], settings: &[Setting]) -> Vec<Flow> {
    let forwards =
        |port: &str| settings.contains(&Setting::new(port, Item::Sysctl(Sysctl::Forwarding, 1)));
    let mut flows = Vec::new();
    for port in ports {
        let own = settings.iter().find_map(|setting| match setting.item {
            Item::Address { address, .. } if setting.port == *port => Some(address.addr()),
            _ => None,
        });
        let Some(address) = own else { continue };
        let onward = ports
            .iter()
            .filter(|other| *other != port && forwards(port) && forwards(other));
        let all = [Traffic::Input, Traffic::Output]
            .into_iter()
            .chain(onward.map(|other| Traffic::Forward((*other).into())));
        flows.extend(all.map(|traffic| Flow {
            port: (*port).into(),
            address,
            traffic,
        }));
    }
    flows
}
