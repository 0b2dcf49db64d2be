//! What a lab is made of: its guests, their ports, and the names that commands know them by.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::card::Card;
use crate::error::{Error, Result};
use crate::fabric::{Mac, PortRef};

pub const MAX_GUESTS: usize = 16;
const MANAGEMENT_PORT: u8 = 0xff;

/// A guest's position in the lab. It shows as `n1`, `n2` and so on, which names its files whatever its node is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Guest(pub usize);

/// Where a cable plugs into a guest. `port` is the position among that guest's ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Jack {
    pub guest: Guest,
    pub port: usize,
}

/// One end of a cable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Port(Jack),
    /// A port of the switch with this index.
    Switch(usize),
}

/// A port as a command names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortName {
    pub guest: Guest,
    pub side: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub interface: String,
    pub mac: Mac,
    /// The index of its PCI slot, which has one function or two.
    #[serde(rename = "card")]
    pub slot: usize,
    /// Its number among the slot's functions, which is also that of its physical port.
    #[serde(default)]
    pub function: usize,
    /// What commands may call it. The counters show the first.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    /// Its PCI functions: first those of the topology file, in that order.
    pub ports: Vec<Port>,
    #[serde(default)]
    pub card: Card,
    /// Host chaining is on at its first boot.
    #[serde(default)]
    pub starts_chained: bool,
    /// Its ports get addresses that move the fabric's GID to an index of this node's own.
    #[serde(default)]
    pub has_spare_addresses: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub nodes: Vec<Node>,
    /// The card that the lab was started with. Without one, the card follows the transit.
    #[serde(default = "card_of_a_released_lab")]
    pub named_card: Option<Card>,
}

fn card_of_a_released_lab() -> Option<Card> {
    Some(Card::Plain)
}

impl Guest {
    pub fn number(self) -> usize {
        self.0 + 1
    }

    pub fn jack(self, port: usize) -> Jack {
        Jack { guest: self, port }
    }

    pub fn management_mac(self) -> Mac {
        self.mac(MANAGEMENT_PORT)
    }

    fn mac(self, last: u8) -> Mac {
        Mac([0x52, 0x54, 0, 0x77, self.number() as u8, last])
    }
}

impl Jack {
    /// The jack of a port, in the lab that was built from its topology.
    pub fn of(port: PortRef) -> Self {
        Guest(port.node.0).jack(port.index)
    }

    /// The port's address, unless a topology file gives it another.
    pub fn default_mac(self) -> Mac {
        self.guest.mac(self.port as u8 + 1)
    }

    /// The file name of the socket that this port's frames pass through, and the id of its QEMU device.
    pub fn id(self) -> String {
        format!("{}.port{}", self.guest, self.port)
    }
}

impl Hardware {
    pub fn guests(&self) -> impl Iterator<Item = Guest> + use<> {
        (0..self.nodes.len()).map(Guest)
    }

    pub fn jacks(&self, guest: Guest) -> impl Iterator<Item = Jack> + use<> {
        (0..self.node(guest).ports.len()).map(move |port| guest.jack(port))
    }

    pub fn node(&self, guest: Guest) -> &Node {
        &self.nodes[guest.0]
    }

    pub fn port(&self, jack: Jack) -> &Port {
        &self.node(jack.guest).ports[jack.port]
    }

    /// The card that every guest has.
    pub fn card(&self) -> Card {
        self.nodes[0].card
    }

    pub fn set_card(&mut self, card: Card) {
        for node in &mut self.nodes {
            node.card = card;
        }
    }

    /// The jacks that share this one's physical port, with itself.
    pub fn functions(&self, jack: Jack) -> impl Iterator<Item = Jack> {
        let has_twins = self.node(jack.guest).card == Card::Connectx7;
        let physical_port = self.port(jack).function;
        self.jacks(jack.guest).filter(move |other| {
            *other == jack || (has_twins && self.port(*other).function == physical_port)
        })
    }

    /// The jack that stands for this one's physical port, and so takes the cable.
    pub fn plug(&self, jack: Jack) -> Jack {
        self.functions(jack).next().unwrap_or(jack)
    }

    /// The other port of the same card.
    pub fn sibling(&self, jack: Jack) -> Option<Jack> {
        self.jacks(jack.guest)
            .find(|other| *other != jack && self.port(*other).slot == self.port(jack).slot)
    }

    /// `n2:east`
    pub fn label(&self, jack: Jack) -> String {
        format!(
            "{}:{}",
            self.node(jack.guest).name,
            self.port(jack).names[0]
        )
    }

    /// The nodes' names, in order.
    pub fn names(&self) -> Vec<&str> {
        self.nodes.iter().map(|node| node.name.as_str()).collect()
    }

    pub fn guest(&self, name: &str) -> Result<Guest> {
        if let Some(guest) = self.guests().find(|guest| self.node(*guest).name == name) {
            return Ok(guest);
        }
        Err(Error::bad_input(format!(
            "this lab has no {name}. Its nodes are {}.",
            self.names().join(", ")
        )))
    }

    /// Splits `NODE:PORT`. Either part may have colons of its own, so the longest name of a node counts.
    pub fn port_name(&self, text: &str) -> Result<PortName> {
        let Some(first_colon) = text.find(':') else {
            return Err(Error::bad_input(format!(
                "{text} is not a port. Name one as in n1:east."
            )));
        };
        let colon = text
            .rmatch_indices(':')
            .map(|(colon, _)| colon)
            .find(|colon| self.guest(&text[..*colon]).is_ok())
            .unwrap_or(first_colon);
        Ok(PortName {
            guest: self.guest(&text[..colon])?,
            side: text[colon + 1..].into(),
        })
    }

    pub fn jack(&self, name: &PortName) -> Result<Jack> {
        let node = self.node(name.guest);
        // MAC and PCI addresses are kept in lower case.
        let wanted = if name.side.contains(':') {
            name.side.to_lowercase()
        } else {
            name.side.clone()
        };
        if let Some(port) = node
            .ports
            .iter()
            .position(|port| port.names.contains(&wanted))
        {
            return Ok(name.guest.jack(port));
        }
        let names: Vec<&str> = node
            .ports
            .iter()
            .map(|port| port.names[0].as_str())
            .collect();
        Err(Error::bad_input(format!(
            "{} has no port {}. Its ports are {}.",
            node.name,
            name.side,
            names.join(", ")
        )))
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.number())
    }
}
