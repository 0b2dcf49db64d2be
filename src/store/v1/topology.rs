//! A topology inside a run record. The file lists the nodes and their ports, and the graph is built again from those.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::names::{Checked, Place, require};
use crate::fabric::{
    Expect, Fabric, Fec, Layout, MAX_NODES, MAX_PORTS, MAX_RAILS, Medium, NodeId, Outage,
    PathTable, PortRef, Rail, Roce, RoceMode, Segment, Selector, Side, Ssh, Transit, short_way,
    topology as model,
};

#[derive(Serialize, Deserialize)]
pub struct StoredTopology {
    name: Option<String>,
    layout: Layout,
    transit: Option<Transit>,
    subnet: Ipv4Net,
    mtu: u32,
    fec: Option<Fec>,
    devlink: BTreeMap<String, String>,
    ssh: Ssh,
    roce: Roce,
    expect: Expect,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_firewall: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    heals_itself: bool,
    nodes: Vec<Node>,
    /// Only a mesh lists its cables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cables: Vec<MeshCable>,
}

#[derive(Serialize, Deserialize)]
struct Node {
    name: String,
    id: u8,
    host: String,
    address: Ipv4Addr,
    ports: Vec<Port>,
}

#[derive(Serialize, Deserialize)]
struct Port {
    side: String,
    rail: Rail,
    device: Selector,
    address: Ipv4Net,
}

#[derive(Serialize, Deserialize)]
struct MeshCable {
    ends: Vec<Place>,
    switch: bool,
    mtu: u32,
    tcp_only: bool,
}

impl StoredTopology {
    pub fn of(topology: &model::Topology) -> Self {
        let mut cables = Vec::new();
        if topology.layout == Layout::Mesh {
            for segment in topology.fabric.segments() {
                cables.push(MeshCable::of(topology, segment));
            }
        }
        Self {
            name: topology.name.clone(),
            layout: topology.layout,
            transit: topology.transit,
            subnet: topology.subnet,
            mtu: topology.mtu,
            fec: topology.fec,
            devlink: topology.devlink.clone(),
            ssh: topology.ssh.clone(),
            roce: topology.roce.clone(),
            expect: topology.expect.clone(),
            open_firewall: topology.open_firewall,
            heals_itself: topology.heals_itself,
            nodes: topology.nodes.iter().map(Node::of).collect(),
            cables,
        }
    }

    pub fn into_model(self) -> Checked<model::Topology> {
        let count = self.nodes.len();
        require(
            (2..=MAX_NODES).contains(&count),
            &format!("it has {count} nodes, not 2 to {MAX_NODES}"),
        )?;
        let names: HashSet<&String> = self.nodes.iter().map(|node| &node.name).collect();
        require(names.len() == count, "two nodes have one name")?;
        require(
            (self.layout == Layout::Switch) == self.transit.is_none(),
            "its layout and transit disagree",
        )?;
        let fabric = self.fabric().ok_or("its ports do not fit its layout")?;
        let nodes = fabric.node_ids().map(|id| self.node(&fabric, id)).collect();
        let paths = Arc::new(PathTable::new(&fabric, &Outage::default()));
        let mut topology = model::Topology {
            file: Default::default(),
            name: self.name,
            layout: self.layout,
            transit: self.transit,
            subnet: self.subnet,
            mtu: self.mtu,
            fec: self.fec,
            devlink: self.devlink,
            ssh: self.ssh,
            roce: self.roce,
            expect: self.expect,
            open_firewall: self.open_firewall,
            heals_itself: self.heals_itself,
            nodes,
            fabric,
            paths,
        };
        short_way::assign(&mut topology);
        Ok(topology)
    }

    /// A node as the model has it, where each port also knows its MTU and whether it has RDMA.
    fn node(&self, fabric: &Fabric, id: NodeId) -> model::Node {
        let node = &self.nodes[id];
        let mut ports = Vec::new();
        for (at, port) in fabric.ports_of(id).zip(&node.ports) {
            let cable = self.cables.get(fabric.segment_number(at));
            ports.push(model::Port {
                name: port.side.clone(),
                rail: port.rail,
                device: port.device.clone(),
                address: port.address,
                short_way: None,
                mtu: cable.map_or(self.mtu, |cable| cable.mtu),
                rdma: self.roce.mode != RoceMode::Off && !fabric.segment(at).tcp_only,
            });
        }
        model::Node {
            name: node.name.clone(),
            id: node.id,
            host: node.host.clone(),
            address: node.address,
            ports,
        }
    }

    /// The graph, if it has exactly the ports that the nodes list.
    fn fabric(&self) -> Option<Fabric> {
        let highest_rail = self
            .nodes
            .first()?
            .ports
            .iter()
            .map(|port| port.rail.0)
            .max()?;
        if highest_rail >= MAX_RAILS {
            return None;
        }
        let fabric = match self.layout.fabric(self.nodes.len(), highest_rail + 1) {
            Some(fabric) => fabric,
            None => self.mesh()?,
        };
        if !fabric.node_ids().all(|id| self.has_ports_of(&fabric, id)) {
            return None;
        }
        Some(fabric)
    }

    /// Whether a node lists the ports that the graph gives it, in the graph's order.
    fn has_ports_of(&self, fabric: &Fabric, id: NodeId) -> bool {
        let ports = &self.nodes[id].ports;
        if ports.len() != fabric.ports_of(id).count() || ports.len() > MAX_PORTS {
            return false;
        }
        for (at, port) in fabric.ports_of(id).zip(ports) {
            let is_named =
                self.layout == Layout::Mesh || port.side == Side::of(fabric, at).to_string();
            if !is_named || port.rail != fabric.rail(at) {
                return false;
            }
        }
        true
    }

    /// The graph of a mesh. A node's ports are in the order in which the cables name them.
    fn mesh(&self) -> Option<Fabric> {
        let mut used = vec![0; self.nodes.len()];
        let mut segments = Vec::new();
        for cable in &self.cables {
            let mut ports = Vec::new();
            for end in &cable.ends {
                let node = self.nodes.get(end.node.0)?;
                let index = used[end.node];
                if node.ports.get(index)?.side != end.side {
                    return None;
                }
                used[end.node] += 1;
                ports.push(PortRef {
                    node: end.node,
                    index,
                });
            }
            let medium = match ports.len() {
                0 | 1 => return None,
                2 if !cable.switch => Medium::Cable,
                _ => Medium::Switch,
            };
            segments.push(Segment {
                tcp_only: cable.tcp_only,
                ..Segment::new(medium, Rail(0), ports)
            });
        }
        Some(Fabric::new(self.nodes.len(), segments))
    }
}

impl Node {
    fn of(node: &model::Node) -> Self {
        let mut ports = Vec::new();
        for port in &node.ports {
            ports.push(Port {
                side: port.name.clone(),
                rail: port.rail,
                device: port.device.clone(),
                address: port.address,
            });
        }
        Self {
            name: node.name.clone(),
            id: node.id,
            host: node.host.clone(),
            address: node.address,
            ports,
        }
    }
}

impl MeshCable {
    fn of(topology: &model::Topology, segment: &Segment) -> Self {
        Self {
            ends: segment
                .ports
                .iter()
                .map(|end| Place::of(topology, *end))
                .collect(),
            switch: segment.medium == Medium::Switch,
            mtu: topology.port(segment.ports[0]).mtu,
            tcp_only: segment.tcp_only,
        }
    }
}

/// Whether two topologies agree in all that a run record keeps of one.
pub fn is_same(a: &model::Topology, b: &model::Topology) -> bool {
    json!(StoredTopology::of(a)) == json!(StoredTopology::of(b))
}
