//! Each node's routing daemon under `heal: nodes`. Its routes come before the planned ones, which stay behind them.

use std::net::Ipv4Addr;

use super::routes;
use crate::fabric::{NodeId, Outage, PortRef, Rail, Topology};
use crate::plan::router::{self, Router, Session};
use crate::plan::setting::{Item, LOOPBACK, Route, Setting};

/// The daemon, which counts as a setting of the node's `device`, and the rule that puts its table first.
pub fn of_node(topology: &Topology, node: NodeId, device: &str, outage: &Outage) -> Vec<Setting> {
    if !topology.heals_itself {
        return Vec::new();
    }
    let address = topology.nodes[node].address;
    let daemon = Router {
        address,
        id: topology.nodes[node].id,
        others: topology
            .nodes
            .iter()
            .map(|other| other.address)
            .filter(|other| *other != address)
            .collect(),
        sessions: sessions(topology, node, outage),
        bypassed: outage.drained.contains(&node),
        bfd: true,
    };
    let rule = Item::Rule {
        from: Ipv4Addr::UNSPECIFIED,
        table: router::table_of(address),
    };
    vec![
        Setting::new(LOOPBACK, rule),
        Setting::new(device, Item::Router(daemon)),
    ]
}

/// A session with each port that shares a cable or a switch with one of the node's own.
fn sessions(topology: &Topology, node: NodeId, outage: &Outage) -> Vec<Session> {
    let fabric = &topology.fabric;
    let planned = routes::to_nodes(topology, node, outage);
    let mut sessions = Vec::new();
    for near in fabric.ports_of(node) {
        let segment = fabric.segment(near);
        for &far in segment.ports.iter().filter(|far| **far != near) {
            let to = topology.port(far).address.addr();
            sessions.push(Session {
                from: topology.port(near).address.addr(),
                to,
                id: topology.nodes[far.node].id,
                planned: routed_via(&planned, to),
                is_second_choice: segment.tcp_only || segment.rail != Rail(0),
                avoided: outage.cables.contains(&fabric.cable_at(near))
                    || outage.cables.contains(&fabric.cable_at(far))
                    || outage.unreliable.contains(&node),
            });
        }
    }
    sessions
}

/// The addresses whose routes have this gateway.
fn routed_via(routes: &[(PortRef, Route)], gateway: Ipv4Addr) -> Vec<Ipv4Addr> {
    routes
        .iter()
        .filter(|(_, route)| route.via == Some(gateway))
        .map(|(_, route)| route.to.addr())
        .collect()
}
