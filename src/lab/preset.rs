//! The labs that need no topology file: `n1` onwards, each with `west0` and `east0`, in a ring, a chain or on a switch.

use serde::{Deserialize, Serialize};

use super::hardware::{End, Guest, Hardware, Node, Port};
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
    let node = |guest: Guest| {
        let port = |port, interface: &str, sides: &[&str]| Port {
            interface: interface.into(),
            mac: guest.jack(port).default_mac(),
            card: 0,
            names: sides
                .iter()
                .chain([&interface])
                .map(|name| name.to_string())
                .collect(),
        };
        let ports = vec![
            port(WEST, "west0", &["west"]),
            port(EAST, "east0", &["east", "uplink"]),
        ];
        Node {
            name: guest.to_string(),
            ports,
        }
    };
    Hardware {
        nodes: (0..nodes).map(Guest).map(node).collect(),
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
        let cable = |index: usize| {
            let next = End::Port(Guest((index + 1) % nodes).jack(WEST));
            [
                End::Port(Guest(index).jack(EAST)),
                if self.layout == Layout::Switch {
                    End::Switch(0)
                } else {
                    next
                },
            ]
        };
        (0..nodes - usize::from(self.layout == Layout::Chain))
            .map(cable)
            .collect()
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
