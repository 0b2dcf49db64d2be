//! Routes and addresses that are not hopring's, and that would take the fabric's traffic or lose their own to it.

use ipnet::Ipv4Net;

use crate::fabric::{PortRef, Topology};
use crate::facts::{ForeignRoute, Held, Link, NodeFacts, PortFacts, binding};
use crate::plan::setting::LOOPBACK;
use crate::plan::wanted;
use crate::record::finding::{Code, Finding};

/// One node's fabric ports.
type Ports<'a> = [(PortRef, &'a PortFacts)];

/// A route through another link that covers fabric addresses, or lies in the subnet.
pub fn foreign_route(topology: &Topology, facts: &NodeFacts, ports: &Ports<'_>) -> Option<Finding> {
    let route = facts
        .routes
        .iter()
        .filter(|route| is_through_another_link(facts, ports, route))
        .filter(|route| overlaps(topology, facts, ports, route))
        .max_by_key(|route| surely_collides(topology, route))?;
    let port = route.port.as_ref()?;
    let cause = format!(
        "The route to {} through {port} overlaps the fabric's addresses.",
        route.to
    );
    if facts.held_on([port].into_iter()).is_some() && surely_collides(topology, route) {
        let fix = format!(
            "hopring has set up {port} from another file. Run hopring down with that file, or choose another `subnet`."
        );
        return Some(Finding::error(Code::SubnetOverlap, cause, fix));
    }
    if surely_collides(topology, route) {
        let fix = "Choose another `subnet`, or remove that route.";
        return Some(Finding::error(Code::SubnetOverlap, cause, fix));
    }
    let fix = format!(
        "Hosts in {} behind that gateway become unreachable. If there are any, choose another `subnet`.",
        topology.subnet
    );
    Some(Finding::warning(Code::SubnetOverlap, cause, fix))
}

fn held<'a>(facts: &'a NodeFacts, ports: &Ports<'_>) -> Option<&'a Held> {
    facts.held_on(ports.iter().map(|(_, port)| &port.link.name))
}

fn is_fabric_port(ports: &Ports<'_>, name: &str) -> bool {
    ports.iter().any(|(_, port)| port.link.name == name)
}

fn is_through_another_link(facts: &NodeFacts, ports: &Ports<'_>, route: &ForeignRoute) -> bool {
    let Some(name) = &route.port else {
        return false;
    };
    // A port that the file has dropped has hopring's old addresses, and their routes, until this is applied.
    let is_held = held(facts, ports).is_some_and(|held| held.ports.contains(name));
    name != LOOPBACK && !is_fabric_port(ports, name) && !is_held
}

fn overlaps(
    topology: &Topology,
    facts: &NodeFacts,
    ports: &Ports<'_>,
    route: &ForeignRoute,
) -> bool {
    if topology.subnet.contains(&route.to) || route.to.contains(&topology.subnet) {
        return true;
    }
    let covers_a_port = topology
        .ports()
        .any(|(_, port)| route.to.contains(&port.address.addr()));
    if covers_a_port && !is_link_local_beside(topology, ports, route) {
        return true;
    }
    let covers_a_node = topology
        .nodes
        .iter()
        .any(|node| route.to.contains(&node.address));
    covers_a_node && !has_had_node_addresses(topology, facts, ports, route)
}

/// A wider route through a gateway may have no host among the fabric's addresses.
fn surely_collides(topology: &Topology, route: &ForeignRoute) -> bool {
    topology.subnet.contains(&route.to) || route.via.is_none()
}

/// Any link may have the link-local network. It misleads no port that has a route to each of its peers.
fn is_link_local_beside(topology: &Topology, ports: &Ports<'_>, route: &ForeignRoute) -> bool {
    if !route.to.addr().is_link_local() || route.to.prefix_len() != 16 {
        return false;
    }
    ports
        .iter()
        .filter(|(at, _)| route.to.contains(&topology.port(*at).address.addr()))
        .all(|(at, _)| topology.shares_its_network(*at))
}

/// Whether the route is a spare port's own, to a network in which the node has its node address already.
/// The file then takes no address from that network, and the routes to node addresses are more specific.
fn has_had_node_addresses(
    topology: &Topology,
    facts: &NodeFacts,
    ports: &Ports<'_>,
    route: &ForeignRoute,
) -> bool {
    let Some((at, _)) = ports.first() else {
        return false;
    };
    let own = topology.nodes[at.node].address;
    let node_device = wanted::node_device(topology);
    let has_it = facts
        .links
        .iter()
        .filter(|link| link.name == node_device || is_fabric_port(ports, &link.name))
        .flat_map(|link| &link.addresses)
        .any(|had| had.addr() == own);
    let link = facts
        .links
        .iter()
        .find(|link| Some(&link.name) == route.port.as_ref());
    let is_spare = link.is_some_and(|link| binding::objection(link, &facts.links, 0).is_none());
    has_it && route.via.is_none() && route.to.contains(&own) && (is_spare || own.is_link_local())
}

/// A route on one fabric port that takes the traffic for another's cable, as a leftover address brings with it.
pub fn between_ports(topology: &Topology, facts: &NodeFacts, ports: &Ports<'_>) -> Option<Finding> {
    // Every peer has a host route, which goes first, on a bridged fabric and on a port that shares its network.
    if topology.is_bridged() {
        return None;
    }
    for (at, port) in ports {
        let Some(link) = facts.links.iter().find(|link| link.name == port.link.name) else {
            continue;
        };
        let networks = foreign_networks(facts, held(facts, ports), link);
        for (other, other_port) in ports {
            if other == at || topology.shares_its_network(*other) {
                continue;
            }
            if let Some(network) = covering_a_peer(topology, *other, &networks) {
                let cause = format!(
                    "{} has an address or a route in {network}, which is the network of the cable at {}.",
                    link.name, other_port.link.name
                );
                let fix = "Remove it, or choose another `subnet`.";
                return Some(Finding::error(Code::SubnetOverlap, cause, fix).at(topology, *at));
            }
        }
    }
    None
}

/// The networks that are routed through a link, less those of hopring's own addresses there.
fn foreign_networks(facts: &NodeFacts, held: Option<&Held>, link: &Link) -> Vec<Ipv4Net> {
    let mut networks: Vec<Ipv4Net> = facts
        .routes
        .iter()
        .filter(|route| route.port.as_ref() == Some(&link.name))
        .map(|route| route.to)
        .collect();
    // A port that is down has no routes yet.
    networks.extend(link.addresses.iter().map(Ipv4Net::trunc));
    for address in &link.addresses {
        if held
            .is_some_and(|held| held.addresses.contains(address) && !held.adopted.contains(address))
        {
            networks.retain(|network| *network != address.trunc());
        }
    }
    networks
}

/// The first of `networks` that lies in the port's own network and has the address of one of its peers.
fn covering_a_peer(topology: &Topology, port: PortRef, networks: &[Ipv4Net]) -> Option<Ipv4Net> {
    let own = topology.port(port).address.trunc();
    for peer in &topology.fabric.segment(port).ports {
        if *peer == port {
            continue;
        }
        let address = topology.port(*peer).address.addr();
        for network in networks {
            if own.contains(network) && network.contains(&address) {
                return Some(*network);
            }
        }
    }
    None
}
