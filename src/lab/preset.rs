//! The labs that need no topology file: `n1` onwards, each with a west and an east port, in a ring, a chain or on a switch.

use serde::{Deserialize, Serialize};

use super::card::Card;
use super::hardware::{End, Guest, Hardware, Node, Port};
use super::spark;
use crate::error::{Error, Result};
use crate::fabric::topology::{Layout, Transit};

/// The positions of a guest's ports. A second rail follows in the same order.
const WEST: usize = 0;
const EAST: usize = 1;

/// A layout, the transit that the topology file names, and the guests' card.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Preset {
    layout: Layout,
    pub transit: Option<Transit>,
    pub card: Card,
}

pub fn hardware(nodes: usize, card: Card) -> Hardware {
    Hardware {
        nodes: (0..nodes).map(|index| node(Guest(index), card)).collect(),
        named_card: Some(card),
    }
}

fn node(guest: Guest, card: Card) -> Node {
    let mut ports = Vec::new();
    for slot in 0..interfaces(card, WEST).len() {
        for side in [WEST, EAST] {
            let interface = interfaces(card, side)[slot];
            let mut names = match (slot, side) {
                (0, WEST) => vec!["west".into()],
                (0, _) => vec!["east".into(), "uplink".into()],
                _ => Vec::new(),
            };
            names.push(interface.into());
            ports.push(Port {
                interface: interface.into(),
                mac: guest.jack(ports.len()).default_mac(),
                slot,
                function: physical_port(card, side),
                names,
            });
        }
    }
    Node {
        name: guest.to_string(),
        ports,
        card,
        starts_chained: false,
        has_spare_addresses: false,
    }
}

fn physical_port(card: Card, side: usize) -> usize {
    match (card, side) {
        (Card::Connectx7, WEST) => spark::WEST_PORT,
        (Card::Connectx7, _) => spark::EAST_PORT,
        _ => side,
    }
}

/// A side's interface on each rail.
fn interfaces(card: Card, side: usize) -> &'static [&'static str] {
    match (card, side) {
        (Card::Connectx7, _) => &spark::INTERFACES[physical_port(card, side)],
        (_, WEST) => &["west0"],
        _ => &["east0"],
    }
}

impl Preset {
    /// The card and the transit each follow from the other. With neither, they are `plain` and `tc`.
    pub fn new(layout: Layout, transit: Option<Transit>, card: Option<Card>) -> Result<Self> {
        let transit = match (layout, transit) {
            (Layout::Switch, None) => None,
            (Layout::Switch, Some(_)) => {
                return Err(Error::bad_input(
                    "a switch has no transit. Leave out --transit.",
                ));
            }
            (_, Some(transit)) => Some(transit),
            (_, None) => Some(card.unwrap_or_default().usual_transit()),
        };
        Ok(Self {
            layout,
            transit,
            card: card.unwrap_or(Card::default_under(transit)),
        })
    }

    pub fn cables(self, nodes: usize) -> Vec<[End; 2]> {
        let count = match self.layout {
            Layout::Chain => nodes - 1,
            _ => nodes,
        };
        let mut cables = Vec::new();
        for index in 0..count {
            let east = End::Port(Guest(index).jack(EAST));
            let far = match self.layout {
                Layout::Switch => End::Switch(0),
                _ => End::Port(Guest((index + 1) % nodes).jack(WEST)),
            };
            cables.push([east, far]);
        }
        cables
    }

    pub fn topology_file(self, nodes: usize) -> String {
        let west = self.devices(WEST);
        let east = self.devices(EAST);
        let (transit, ports) = match self.transit {
            Some(transit) => (
                format!("transit: {transit}\n"),
                format!("west: {west}, east: {east}"),
            ),
            None => (String::new(), format!("uplink: {east}")),
        };
        let nodes: String = (0..nodes)
            .map(|index| format!("  - {}\n", Guest(index)))
            .collect();
        format!(
            "name: lab\nlayout: {}\n{transit}ssh: {{config: ./ssh_config}}\nports: {{{ports}}}\nroce: {{soft: true}}\n\
             nodes:\n{nodes}",
            self.layout
        )
    }

    /// A side's devices, as the topology file lists them.
    fn devices(self, side: usize) -> String {
        match interfaces(self.card, side) {
            [only] => (*only).to_owned(),
            rails => format!("[{}]", rails.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_card_and_the_transit_follow_from_each_other() {
        use Card::{Connectx3, Connectx5, Connectx7, Plain};
        use Transit::{Firmware, Relay, Routed, Tc};
        for (transit, card, expected) in [
            (None, None, (Tc, Plain)),
            (Some(Tc), None, (Tc, Plain)),
            (Some(Routed), None, (Routed, Connectx5)),
            (Some(Firmware), None, (Firmware, Connectx5)),
            (Some(Relay), None, (Relay, Connectx7)),
            (None, Some(Connectx5), (Firmware, Connectx5)),
            (None, Some(Connectx7), (Routed, Connectx7)),
            (None, Some(Connectx3), (Routed, Connectx3)),
            (Some(Tc), Some(Connectx5), (Tc, Connectx5)),
        ] {
            let preset = Preset::new(Layout::Ring, transit, card).unwrap();
            assert_eq!((preset.transit.unwrap(), preset.card), expected);
        }
        let switch = Preset::new(Layout::Switch, None, None).unwrap();
        assert_eq!((switch.transit, switch.card), (None, Connectx5));
    }
}
