//! Reads the routes that are in force, whoever made them, for any that still leads through a node that is set aside.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::future::join_all;
use ipnet::Ipv4Net;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::fabric::{NodeId, Outage, Path, PortRef};
use crate::facts::RouteInForce;
use crate::node::protocol::calls;
use crate::plan::forwarding;

/// How long the routing daemons of `heal: nodes` may take to agree on new routes.
const CONVERGENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A sentence for each node that sends through a drained one, or whose routes could not be read.
pub async fn crossings(cluster: &Cluster, avoided: &Outage) -> Vec<String> {
    if avoided.drained.is_subset(&avoided.nodes) {
        return Vec::new();
    }
    let deadline = Instant::now() + CONVERGENCE;
    loop {
        let senders = cluster.nodes().filter(|node| !avoided.is_away(*node));
        let found = join_all(senders.map(|node| crossing_from(cluster, avoided, node))).await;
        let sentences: Vec<String> = found.into_iter().flatten().collect();
        if sentences.is_empty() || !cluster.topology.heals_itself || Instant::now() >= deadline {
            return sentences;
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn crossing_from(cluster: &Cluster, avoided: &Outage, node: NodeId) -> Option<String> {
    let topology = &cluster.topology;
    let name = cluster.name(node);
    let others = cluster.nodes().filter(|other| *other != node);
    let call = calls::RoutesInForce {
        from: topology.nodes[node].address,
        to: others.map(|other| topology.nodes[other].address).collect(),
    };
    let routes = match cluster.ask(node, call).await {
        Ok(routes) => routes,
        Err(cause) => {
            let drained = topology.names(avoided.drained.iter().copied()).join(", ");
            return Some(format!(
                "The routes of {name} could not be read, and may cross {drained}: {cause}."
            ));
        }
    };
    for route in routes {
        if leads_to_a_node_that_is_away(cluster, avoided, route.to) {
            continue;
        }
        let mut ahead = nodes_ahead(cluster, node, &route).into_iter();
        if let Some(drained) = ahead.find(|next| avoided.drained.contains(next)) {
            return Some(format!(
                "Traffic still crosses {}, so do not switch it off: {name} sends to {} by {}. See `ip route show table all` there.",
                cluster.name(drained),
                route.to,
                route.port
            ));
        }
    }
    None
}

fn leads_to_a_node_that_is_away(cluster: &Cluster, avoided: &Outage, to: Ipv4Net) -> bool {
    to.prefix_len() == 32 && holder_of(cluster, to.addr()).is_some_and(|node| avoided.is_away(node))
}

fn holder_of(cluster: &Cluster, address: Ipv4Addr) -> Option<NodeId> {
    cluster.nodes().find(|node| {
        let planned = &cluster.topology.nodes[*node];
        let links = cluster.facts(*node).map_or(&[][..], |facts| &facts.links);
        let mut held = links.iter().flat_map(|link| &link.addresses);
        planned.address == address
            || planned
                .ports
                .iter()
                .any(|port| port.address.addr() == address)
            || held.any(|own| own.addr() == address)
    })
}

/// The nodes that a packet on this route reaches before any of them routes it anew.
fn nodes_ahead(cluster: &Cluster, node: NodeId, route: &RouteInForce) -> Vec<NodeId> {
    let topology = &cluster.topology;
    let gateway = holder_of(cluster, route.via.unwrap_or(route.to.addr()));
    let mut ahead: Vec<NodeId> = gateway.into_iter().collect();
    let Some(out) = port_named(cluster, node, &route.port) else {
        return ahead;
    };
    ahead.extend(topology.fabric.peer(out).map(|peer| peer.node));
    if topology.is_bridged() {
        let to_gateway: Option<Path> = topology
            .paths
            .facing(out)
            .find(|path| Some(path.to.node) == gateway);
        if let Some(path) = to_gateway {
            ahead.extend(forwarding::crossed(&topology.paths, &path));
        }
    }
    ahead
}

fn port_named(cluster: &Cluster, node: NodeId, name: &str) -> Option<PortRef> {
    let mut ports = cluster.topology.fabric.ports_of(node);
    ports.find(|at| {
        cluster
            .binding
            .get(at)
            .is_some_and(|port| port.name == name)
    })
}
