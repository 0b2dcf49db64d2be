//! A topology inside a run record, and the names by which the record refers to its ports.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::fabric::{
    Expect, Fabric, Fec, Layout, MAX_NODES, MAX_PORTS, MAX_RAILS, Medium, Outage, PathTable,
    PortRef, Rail, Roce, RoceMode, Segment, Selector, Side, Ssh, Transit, topology as model,
};

/// Otherwise, what is wrong with the record.
pub type Checked<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub struct Topology {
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
    /// Only a mesh lists them.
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

/// A port, with its node by position.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub node: usize,
    pub side: String,
    pub rail: Rail,
}

impl Place {
    pub fn of(topology: &model::Topology, at: PortRef) -> Self {
        let port = topology.port(at);
        Self {
            node: at.node,
            side: port.name.clone(),
            rail: port.rail,
        }
    }

    pub fn find(&self, topology: &model::Topology) -> Checked<PortRef> {
        let Self { node, side, rail } = self;
        topology
            .port_named(*node, side, *rail)
            .ok_or_else(|| format!("a port {side:.64} on rail {rail} is not in its topology"))
    }
}

pub fn position(topology: &model::Topology, name: &str) -> Checked<usize> {
    topology
        .position(name)
        .ok_or_else(|| format!("the node {name:.64} is not in its topology"))
}

pub fn require(holds: bool, otherwise: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl Topology {
    pub fn of(topology: &model::Topology) -> Self {
        let model::Topology {
            name,
            layout,
            transit,
            subnet,
            mtu,
            fec,
            devlink,
            ssh,
            roce,
            expect,
            open_firewall,
            heals_itself,
            nodes,
            fabric,
            ..
        } = topology.clone();
        let port = |model::Port {
                        name,
                        rail,
                        device,
                        address,
                        ..
                    }| Port {
            side: name,
            rail,
            device,
            address,
        };
        let node = |model::Node {
                        name,
                        id,
                        host,
                        address,
                        ports,
                    }| Node {
            name,
            id,
            host,
            address,
            ports: ports.into_iter().map(port).collect(),
        };
        let cable = |segment: &Segment| MeshCable {
            ends: segment
                .ports
                .iter()
                .map(|end| Place::of(topology, *end))
                .collect(),
            switch: segment.medium == Medium::Switch,
            mtu: topology.port(segment.ports[0]).mtu,
            tcp_only: segment.tcp_only,
        };
        let cables = if layout == Layout::Mesh {
            fabric.segments().iter().map(cable).collect()
        } else {
            Vec::new()
        };
        Self {
            name,
            layout,
            transit,
            subnet,
            mtu,
            fec,
            devlink,
            ssh,
            roce,
            expect,
            open_firewall,
            heals_itself,
            nodes: nodes.into_iter().map(node).collect(),
            cables,
        }
    }

    pub fn into_model(self) -> Checked<model::Topology> {
        let count = self.nodes.len();
        require(
            (2..=MAX_NODES).contains(&count),
            &format!("it has {count} nodes, not 2 to {MAX_NODES}"),
        )?;
        require(
            HashSet::<_>::from_iter(self.nodes.iter().map(|node| &node.name)).len() == count,
            "two nodes have one name",
        )?;
        require(
            (self.layout == Layout::Switch) == self.transit.is_none(),
            "its layout and transit disagree",
        )?;
        let fabric = self.fabric().ok_or("its ports do not fit its layout")?;
        let Self {
            name,
            layout,
            transit,
            subnet,
            mtu,
            fec,
            devlink,
            ssh,
            roce,
            expect,
            open_firewall,
            heals_itself,
            nodes,
            cables,
        } = self;
        let port = |(
            at,
            Port {
                side,
                rail,
                device,
                address,
            },
        )| {
            let mtu = cables
                .get(fabric.segment_number(at))
                .map_or(mtu, |cable| cable.mtu);
            model::Port {
                name: side,
                rail,
                device,
                address,
                mtu,
                rdma: roce.mode != RoceMode::Off && !fabric.segment(at).tcp_only,
            }
        };
        let node = |(
            position,
            Node {
                name,
                id,
                host,
                address,
                ports,
            },
        )| model::Node {
            name,
            id,
            host,
            address,
            ports: fabric.ports_of(position).zip(ports).map(port).collect(),
        };
        let nodes = nodes.into_iter().enumerate().map(node).collect();
        let paths = Arc::new(PathTable::new(&fabric, &Outage::default()));
        Ok(model::Topology {
            name,
            layout,
            transit,
            subnet,
            mtu,
            fec,
            devlink,
            ssh,
            roce,
            expect,
            open_firewall,
            heals_itself,
            nodes,
            fabric,
            paths,
        })
    }

    /// The graph, if it has exactly the ports that the nodes list.
    fn fabric(&self) -> Option<Fabric> {
        let rails = self.nodes[0]
            .ports
            .iter()
            .map(|port| port.rail.0)
            .max()
            .filter(|highest| *highest < MAX_RAILS)?
            + 1;
        let fabric = self
            .layout
            .fabric(self.nodes.len(), rails)
            .or_else(|| self.mesh())?;
        let fits = |(position, node): (usize, &Node)| {
            let is_named = |at, port: &Port| {
                self.layout == Layout::Mesh || port.side == Side::of(&fabric, at).to_string()
            };
            fabric.ports_of(position).count() == node.ports.len()
                && node.ports.len() <= MAX_PORTS
                && fabric
                    .ports_of(position)
                    .zip(&node.ports)
                    .all(|(at, port)| is_named(at, port) && port.rail == fabric.rail(at))
        };
        self.nodes.iter().enumerate().all(fits).then_some(fabric)
    }

    /// A node's ports are in the order in which the cables name them.
    fn mesh(&self) -> Option<Fabric> {
        let mut used = vec![0; self.nodes.len()];
        let mut end = |Place { node, side, .. }: &Place| {
            let index = *used.get(*node)?;
            used[*node] += 1;
            (self.nodes[*node].ports.get(index)?.side == *side)
                .then_some(PortRef { node: *node, index })
        };
        let segment = |cable: &MeshCable| {
            let ports: Vec<PortRef> = cable.ends.iter().map(&mut end).collect::<Option<_>>()?;
            let medium = if cable.switch || ports.len() > 2 {
                Medium::Switch
            } else {
                Medium::Cable
            };
            (ports.len() >= 2).then(|| Segment {
                tcp_only: cable.tcp_only,
                ..Segment::new(medium, Rail(0), ports)
            })
        };
        Some(Fabric::new(
            self.nodes.len(),
            self.cables.iter().map(segment).collect::<Option<_>>()?,
        ))
    }
}
