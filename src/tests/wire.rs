//! What crosses the made-up cables.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};

use super::nodes::World;
use crate::fabric::{CableId, NodeId, Outage, Path, PathTable, PortRef};
use crate::facts::RouteInForce;
use crate::plan::forwarding;
use crate::plan::probe::spec::Spec;
use crate::plan::setting::Item;

impl World {
    fn is_alive(&self, port: PortRef) -> bool {
        let cable = self.topology.fabric.cable_at(port);
        !self.dead_cables.contains(&cable) && !self.nodes[port.node].off
    }

    /// The other ports on the same cable or switch whose frames reach `at`.
    pub fn neighbours(&self, at: PortRef) -> Vec<PortRef> {
        let mut ports = self.topology.fabric.segment(at).ports.clone();
        ports.retain(|from| *from != at && self.is_alive(*from) && self.is_alive(at));
        ports
    }

    pub fn answers_arp(&self, at: PortRef, address: Ipv4Addr) -> bool {
        self.port_with(address)
            .is_some_and(|port| self.neighbours(at).contains(&port))
    }

    fn port_with(&self, address: Ipv4Addr) -> Option<PortRef> {
        let mut ports = self.topology.ports();
        let (at, _) = ports.find(|(_, port)| port.address.addr() == address)?;
        Some(at)
    }

    fn node_with(&self, address: Ipv4Addr) -> Option<NodeId> {
        let mut nodes = self.topology.node_ids();
        nodes.find(|node| self.topology.nodes[*node].address == address)
    }

    /// The cables that the packets from one end of a probe cross, or `None` if they do not arrive.
    pub fn way(&self, spec: &Spec) -> Option<BTreeSet<CableId>> {
        if let Some(from) = self.port_with(spec.address) {
            return self.way_between_ports(from, self.port_with(spec.peer)?);
        }
        self.way_between_nodes(self.node_with(spec.address)?, self.node_with(spec.peer)?)
    }

    /// Port addresses keep the planned paths, whatever is dead.
    fn way_between_ports(&self, from: PortRef, to: PortRef) -> Option<BTreeSet<CableId>> {
        let paths = &self.topology.paths;
        let path = paths.leaving(from).find(|path| path.to == to)?;
        let cables: BTreeSet<CableId> = paths.cables(&path).into_iter().collect();
        let crosses_a_dead_node = paths.nodes(&path).iter().any(|node| self.nodes[*node].off);
        if crosses_a_dead_node
            || !cables.is_disjoint(&self.dead_cables)
            || !self.is_forwarded(paths, &path)
        {
            return None;
        }
        Some(cables)
    }

    fn is_forwarded(&self, table: &PathTable, path: &Path) -> bool {
        let crossed = forwarding::crossed(table, path);
        crossed.iter().all(|node| self.nodes[*node].forwards())
    }

    /// Node addresses follow the routes that each node on the way has been given.
    fn way_between_nodes(&self, from: NodeId, to: NodeId) -> Option<BTreeSet<CableId>> {
        if self.topology.heals_itself {
            let routes = self.topology.paths_round(&self.outage());
            let path = routes.between(from, to)?;
            if !self.is_forwarded(&routes, &path) {
                return None;
            }
            return Some(routes.cables(&path).into_iter().collect());
        }
        let mut cables = BTreeSet::new();
        let mut visited = BTreeSet::new();
        let mut here = from;
        while here != to {
            let is_a_loop = !visited.insert(here);
            if is_a_loop || (here != from && !self.nodes[here].forwards()) {
                return None;
            }
            let (out, gateway) = self.route(here, self.topology.nodes[to].address)?;
            cables.extend(self.way_between_ports(out, gateway)?);
            here = gateway.node;
        }
        Some(cables)
    }

    /// The port that the node's route to `address` leaves by, and its gateway.
    fn route(&self, node: NodeId, address: Ipv4Addr) -> Option<(PortRef, PortRef)> {
        for found in self.nodes[node].live.values() {
            if let Item::Route(route) = &found.setting.item
                && route.to == address.into()
                && let Some(via) = route.via
            {
                let out = self.port_named(node, &found.setting.port);
                return Some((out, self.port_with(via)?));
            }
        }
        None
    }

    /// Only pairs that have passed a proof are dialled, so the firewall at the far end decides.
    pub fn dial(&self, targets: &[SocketAddrV4]) -> Vec<Result<(), String>> {
        let mut results = Vec::new();
        for target in targets {
            let node = self.node_with(*target.ip());
            if node.is_some_and(|node| self.nodes[node].drops_tcp) {
                results.push(Err("no answer".into()));
            } else {
                results.push(Ok(()));
            }
        }
        results
    }

    pub fn routes_in_force(&self, node: NodeId, to: &[Ipv4Addr]) -> Vec<RouteInForce> {
        let mut routes = Vec::new();
        for &address in to {
            if let Some((out, gateway)) = self.route(node, address) {
                routes.push(RouteInForce {
                    to: address.into(),
                    via: Some(self.topology.port(gateway).address.addr()),
                    port: self.binding[&out].name.clone(),
                });
            }
        }
        routes
    }

    /// What the routing daemons of `heal: nodes` go round.
    fn outage(&self) -> Outage {
        let nodes = self.topology.node_ids();
        Outage {
            cables: self.dead_cables.clone(),
            nodes: nodes.filter(|node| self.nodes[*node].off).collect(),
            ..Outage::default()
        }
    }
}
