//! One rail's cables with their states, before they are drawn in any format.

use super::table::{Cell, Table};
use crate::fabric::{Layout, NodeId};

#[derive(Clone, Debug)]
pub struct Diagram {
    pub layout: Layout,
    pub nodes: Vec<String>,
    /// The switches' names: `switch`, or `switch 1` onwards.
    pub switches: Vec<String>,
    pub cables: Vec<Wire>,
}

#[derive(Clone, Debug)]
pub struct Wire {
    pub from: Plug,
    pub to: FarEnd,
    pub state: Cell,
    pub latency: Option<Cell>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plug {
    pub node: NodeId,
    /// The port's name, only where the drawing does not imply it.
    pub port: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FarEnd {
    Node(Plug),
    Switch(usize),
}

impl Diagram {
    /// `n1`, or `n1 eth0`.
    pub fn label(&self, plug: &Plug) -> String {
        let node = &self.nodes[plug.node];
        match &plug.port {
            Some(port) => format!("{node} {port}"),
            None => node.clone(),
        }
    }

    /// The cables as a table, for formats that cannot draw.
    pub fn table(&self) -> Table {
        let mut table = Table {
            remarks: true,
            ..Table::new(2, ["from", "to", "latency", "state"])
        };
        for cable in &self.cables {
            let to = match &cable.to {
                FarEnd::Node(plug) => self.label(plug),
                FarEnd::Switch(switch) => self.switches[*switch].clone(),
            };
            let latency = cable.latency.clone().unwrap_or_else(Cell::absent);
            table.row([
                Cell::plain(self.label(&cable.from)),
                Cell::plain(to),
                latency,
                cable.state.clone(),
            ]);
        }
        table
    }
}

impl Wire {
    pub fn label(&self) -> String {
        match &self.latency {
            Some(latency) => format!("{} {}", self.state.text, latency.text),
            None => self.state.text.clone(),
        }
    }
}
