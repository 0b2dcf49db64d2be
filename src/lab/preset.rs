//! The labs that need no topology file: `n1` onwards, each with `west0` and `east0`, in a ring, a chain or on a switch.

use serde::{Deserialize, Serialize};

use super::hardware::{End, Guest, Hardware, Jack, Node, Port};
use crate::error::{Error, Result};
use crate::fabric::topology::{Layout, Transit};

const WEST: usize = 0;
const EAST: usize = 1;

/// A layout, and the transit that the topology file names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Preset {
    layout: Layout,
    transit: Option<Transit>,
}

pub fn hardware(nodes: usize) -> Hardware {
    Hardware {
        nodes: (0..nodes).map(Guest).map(node).collect(),
    }
}

fn node(guest: Guest) -> Node {
    Node {
        name: guest.to_string(),
        ports: vec![
            port(guest.jack(WEST), "west0", &["west"]),
            port(guest.jack(EAST), "east0", &["east", "uplink"]),
        ],
    }
}

fn port(jack: Jack, interface: &str, sides: &[&str]) -> Port {
    let mut names: Vec<String> = sides.iter().map(ToString::to_string).collect();
    names.push(interface.into());
    Port {
        interface: interface.into(),
        mac: jack.default_mac(),
        card: 0,
        names,
    }
}

impl Preset {
    /// No transit means `tc`, except on a switch.
    pub fn new(layout: Layout, transit: Option<Transit>) -> Result<Self> {
        match (layout, transit) {
            (Layout::Switch, None) => Ok(Self { layout, transit }),
            (Layout::Switch, Some(_)) => Err(Error::bad_input(
                "a switch has no transit. Leave out --transit.",
            )),
            _ => Ok(Self {
                layout,
                transit: transit.or(Some(Transit::Tc)),
            }),
        }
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
        let (transit, ports) = match self.transit {
            Some(transit) => (format!("transit: {transit}\n"), "west: west0, east: east0"),
            None => (String::new(), "uplink: east0"),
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
}
