//! Each node's routing daemon under `heal: nodes`. Its routes come before the planned ones, which stay behind them.

use std::net::Ipv4Addr;

use super::routes;
use crate::fabric::{Outage, PortRef, Rail, Topology};
use crate::plan::router::{self, Router, Session};
use crate::plan::setting::{Item, LOOPBACK, Setting};

/// The daemon, which counts as a setting of the node's `device`, and the rule that puts its table first.
pub fn of_node(topology: &Topology, node: usize, device: &str, outage: &Outage) -> Vec<Setting> {
    if !topology.heals_itself {
        return Vec::new();
    }
    let Topology { fabric, nodes, .. } = topology;
    let planned = routes::to_nodes(topology, node, outage);
    let session = |near: PortRef, far: PortRef| {
        let to = topology.port(far).address.addr();
        Session {
            from: topology.port(near).address.addr(),
            to,
            id: nodes[far.node].id,
            planned: planned
                .iter()
                .filter(|(_, route)| route.via == Some(to))
                .map(|(_, route)| route.to.addr())
                .collect(),
            tcp_only: fabric.segment(near).tcp_only,
            avoided: [near, far]
                .iter()
                .any(|end| outage.cables.contains(&fabric.cable_at(*end))),
        }
    };
    let ports = fabric
        .ports_of(node)
        .filter(|port| fabric.rail(*port) == Rail(0));
    let ends = ports.flat_map(|near| {
        fabric
            .segment(near)
            .ports
            .iter()
            .map(move |far| (near, *far))
    });
    let address = nodes[node].address;
    let daemon = Router {
        address,
        id: nodes[node].id,
        others: nodes
            .iter()
            .map(|other| other.address)
            .filter(|other| *other != address)
            .collect(),
        sessions: ends
            .filter(|(near, far)| near != far)
            .map(|(near, far)| session(near, far))
            .collect(),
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
