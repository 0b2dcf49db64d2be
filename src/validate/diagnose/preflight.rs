//! What is checked before anything changes. An error here stops an apply.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::Ipv4Net;

use super::{advice, cards, outages};
use crate::fabric::{Layout, Mac, Outage, PortRef, Topology, Transit};
use crate::facts::{Firmware, ForeignRoute, Link, NodeFacts, PortFacts, binding};
use crate::plan::port_id::pci_slot;
use crate::plan::setting::LOOPBACK;
use crate::plan::wanted;
use crate::record::finding::{Code, Finding, Severity};

pub struct Node {
    pub facts: NodeFacts,
    pub ports: Vec<(PortRef, PortFacts)>,
    pub firmware: Vec<Firmware>,
    /// Where the node sees hopring's own connection come from.
    pub ssh_client: Option<IpAddr>,
}

/// `avoided` is what an earlier `heal` went round.
pub fn check(topology: &Topology, nodes: &[Node], avoided: &Outage) -> Vec<Finding> {
    let mut findings = advice::of(topology);
    findings.extend(outages::kept(topology, avoided));
    let mut owners: HashMap<Mac, PortRef> = HashMap::new();
    for (node, described) in nodes.iter().zip(&topology.nodes) {
        let ports: Vec<(PortRef, &PortFacts)> =
            node.ports.iter().map(|(at, port)| (*at, port)).collect();
        for (at, port) in &ports {
            let duplicate = port
                .link
                .mac
                .and_then(|mac| owners.insert(mac, *at))
                .map(|other| {
                    let cause = format!(
                        "{} has the same MAC address as {}.",
                        port.link.name,
                        topology.label(other)
                    );
                    Finding::error(
                        Code::PortUnusable,
                        cause,
                        "Name each port and each machine once.",
                    )
                });
            let found = [
                duplicate.or_else(|| unusable(topology, &node.facts, *at, port)),
                claimed(port),
            ];
            findings.extend(
                found
                    .into_iter()
                    .flatten()
                    .map(|finding| finding.at(topology, *at)),
            );
        }
        findings.extend(one_physical_port(topology, &ports));
        findings.extend(misplaced(topology, &node.facts, &ports));
        let chaining = node
            .firmware
            .iter()
            .flat_map(|card| cards::chaining(topology, card, &ports));
        let of_node = overlap(topology, &node.facts, &ports)
            .into_iter()
            .chain(cuts_ssh(topology, node))
            .chain(left_over(&node.facts))
            .chain(loopback(&node.facts, Severity::Warning))
            .chain(cannot_chain(topology, node))
            .chain(cards::unread(topology, &node.facts, &node.firmware, &ports))
            .chain(chaining);
        findings.extend(of_node.map(|finding| finding.on(&described.name)));
    }
    findings
}

fn unusable(
    topology: &Topology,
    facts: &NodeFacts,
    at: PortRef,
    port: &PortFacts,
) -> Option<Finding> {
    let (name, roce) = (&port.link.name, &topology.roce);
    let refusal = |cause: String, fix: &str| Some(Finding::error(Code::PortUnusable, cause, fix));
    let link = facts.links.iter().find(|link| link.name == *name)?;
    if let Some((cause, fix)) = binding::objection(link, &facts.links, topology.port(at).mtu) {
        return refusal(cause, fix);
    }
    let passes_on_by = |transit| topology.transit == Some(transit) && topology.passes_on(at);
    let guest = facts
        .links
        .iter()
        .find(|upper| upper.lower.as_ref() == Some(name) && upper.mac != link.mac);
    if let Some(guest) = guest.filter(|_| passes_on_by(Transit::Tc)) {
        return refusal(
            format!(
                "{} sits on {name} with a MAC address of its own, whose frames `tc` would drop.",
                guest.name
            ),
            "Remove it, or use `routed`.",
        );
    }
    match &port.rdma {
        _ if link.infiniband && passes_on_by(Transit::Firmware) => None,
        _ if link.infiniband => refusal(
            format!("{name} is in InfiniBand mode."),
            "Set LINK_TYPE_P1 and _P2 to ETH with mstconfig, and reboot.",
        ),
        _ if !topology.port(at).rdma => None,
        Some(rdma) if roce.soft && !rdma.soft => refusal(
            format!("{name} has an RDMA device of its own, {}.", rdma.device),
            "Remove `roce.soft`.",
        ),
        // With devlink, `enable_roce` may yet bring one. mlx4 has no such parameter.
        None if !roce.soft && (port.devlink.is_none() || is_mlx4(port)) => {
            Some(no_rdma(topology, port))
        }
        _ => cards::lacks_v2(topology, link),
    }
}

fn is_mlx4(port: &PortFacts) -> bool {
    port.driver
        .as_ref()
        .is_some_and(|driver| driver.starts_with("mlx4"))
}

pub fn no_rdma(topology: &Topology, port: &PortFacts) -> Finding {
    let plain = match topology.layout {
        Layout::Mesh => "write its cable as `{ends: [...], roce: off}`",
        _ => "set `roce: {soft: true}` or `roce: off`",
    };
    let module = if is_mlx4(port) { "mlx4_ib" } else { "mlx5_ib" };
    let fix =
        format!("Load the card's RDMA driver (`modprobe {module}`). On plain Ethernet, {plain}.");
    Finding::error(
        Code::RdmaDeviceMissing,
        format!("{} has no RDMA device.", port.link.name),
        fix,
    )
}

fn cannot_chain(topology: &Topology, node: &Node) -> Option<Finding> {
    let refusal = |cause: String| {
        Some(Finding::error(
            Code::ChainingUnsupported,
            cause,
            cards::OTHER_TRANSITS,
        ))
    };
    let chained = node
        .ports
        .iter()
        .filter(|(at, _)| topology.transit == Some(Transit::Firmware) && topology.passes_on(*at));
    let card = |port: &PortFacts| port.link.pci.as_deref().map(pci_slot).map(str::to_owned);
    for (at, port) in chained.clone() {
        let (_, sibling) = node.ports.iter().find(|(other, _)| {
            topology
                .fabric
                .siblings(*at)
                .any(|sibling| sibling == *other)
        })?;
        if card(port).is_none() || card(port) != card(sibling) {
            return refusal(format!(
                "{} and {} are not two ports of one card, so no firmware joins them.",
                port.link.name, sibling.link.name
            ));
        }
    }
    node.firmware
        .iter()
        .find_map(cards::cannot_chain)
        .filter(|_| chained.count() > 0)
}

/// A node's two sides are PCI functions of one physical port, of which a DGX Spark has two for each.
pub fn one_physical_port(topology: &Topology, ports: &[(PortRef, &PortFacts)]) -> Option<Finding> {
    let shared = |(port_ref, port): &(PortRef, &PortFacts)| {
        let (_, other) = ports.iter().find(|(at, other)| {
            !topology.may_share_a_cable(*at, *port_ref)
                && port.physical_port.is_some()
                && other.physical_port == port.physical_port
        })?;
        let cause = format!(
            "{} and {} are two functions of one socket, so they share a cable and test nothing between them.",
            port.link.name, other.link.name
        );
        let fix = match topology.layout {
            Layout::Mesh => {
                "Name a function of another socket. Two functions of one socket can only lead to the same nodes."
            }
            _ => {
                "Name a function of the other socket. Functions of one socket are rails: list them together on one side."
            }
        };
        Some(Finding::error(Code::OneCage, cause, fix).at(topology, *port_ref))
    };
    ports.iter().find_map(shared)
}

/// A route that is not hopring's and covers fabric addresses, or lies in the subnet.
pub fn overlap(
    topology: &Topology,
    facts: &NodeFacts,
    ports: &[(PortRef, &PortFacts)],
) -> Option<Finding> {
    let names = || ports.iter().map(|(_, port)| &port.link.name);
    // A port that the file has dropped has hopring's old addresses, and their routes, until this is applied.
    let held = facts.held_on(names()).map_or(&[][..], |held| &held.ports);
    let is_ours = |name: &String| names().chain(held).any(|ours| ours == name);
    let inside = |route: &ForeignRoute| topology.subnet.contains(&route.to);
    let overlaps = |route: &&ForeignRoute| {
        let covers_a_port = topology
            .ports()
            .any(|(_, port)| route.to.contains(&port.address.addr()));
        let covers_a_node = topology
            .nodes
            .iter()
            .any(|node| route.to.contains(&node.address));
        inside(route)
            || route.to.contains(&topology.subnet)
            || (covers_a_port && !is_link_local_beside(topology, ports, route))
            || (covers_a_node && !has_had_node_addresses(topology, facts, ports, route))
    };
    let foreign = facts.routes.iter().filter(|route| {
        route
            .port
            .as_ref()
            .is_some_and(|port| !is_ours(port) && port != "lo")
    });
    let is_sure = |route: &ForeignRoute| inside(route) || route.via.is_none();
    let route = foreign
        .filter(overlaps)
        .max_by_key(|route| is_sure(route))?;
    let cause = format!(
        "The route to {} through {} overlaps the fabric's addresses.",
        route.to,
        route.port.as_deref().unwrap_or_default()
    );
    Some(match is_sure(route) {
        true => Finding::error(
            Code::SubnetOverlap,
            cause,
            "Choose another `subnet`, or remove that route.",
        ),
        false => Finding::warning(
            Code::SubnetOverlap,
            cause,
            format!(
                "Hosts in {} behind that gateway become unreachable. If there are any, choose another `subnet`.",
                topology.subnet
            ),
        ),
    })
}

/// Any link may have the link-local network. It misleads no port that has a route to each of its peers.
fn is_link_local_beside(
    topology: &Topology,
    ports: &[(PortRef, &PortFacts)],
    route: &ForeignRoute,
) -> bool {
    let mut within = ports
        .iter()
        .filter(|(at, _)| route.to.contains(&topology.port(*at).address.addr()));
    route.to.addr().is_link_local()
        && route.to.prefix_len() == 16
        && within.all(|(at, _)| topology.shares_its_network(*at))
}

/// Whether the route is a spare port's own, to a network in which the node has its node address already.
/// The file then takes no address from that network, and the routes to node addresses are more specific.
fn has_had_node_addresses(
    topology: &Topology,
    facts: &NodeFacts,
    ports: &[(PortRef, &PortFacts)],
    route: &ForeignRoute,
) -> bool {
    let Some(own) = ports.first().map(|(at, _)| topology.nodes[at.node].address) else {
        return false;
    };
    let is_fabric = |link: &&Link| {
        link.name == wanted::node_device(topology)
            || ports.iter().any(|(_, port)| port.link.name == link.name)
    };
    let has_it = facts
        .links
        .iter()
        .filter(is_fabric)
        .flat_map(|link| &link.addresses)
        .any(|had| had.addr() == own);
    let link = facts
        .links
        .iter()
        .find(|link| Some(&link.name) == route.port.as_ref());
    let is_spare = link.is_some_and(|link| binding::objection(link, &facts.links, 0).is_none());
    has_it && route.via.is_none() && route.to.contains(&own) && (is_spare || own.is_link_local())
}

/// The `unreachable` route for the subnet would take precedence over a default route.
fn cuts_ssh(topology: &Topology, node: &Node) -> Option<Finding> {
    let IpAddr::V4(client) = node.ssh_client?.to_canonical() else {
        return None;
    };
    let cause = format!(
        "hopring's ssh connection comes from {client}, which lies in {}.",
        topology.subnet
    );
    topology
        .subnet
        .contains(&client)
        .then(|| Finding::error(Code::SubnetOverlap, cause, "Choose another `subnet`."))
}

pub fn claimed(port: &PortFacts) -> Option<Finding> {
    let cause = format!(
        "{} also configures {}. At a boot or a reload, one of the two configurations is lost.",
        port.claimed_by.join(" and "),
        port.link.name
    );
    let fix = "Run hopring apply --take-over, which shows its edit first and undoes it at down. Or edit the file yourself.";
    (!port.claimed_by.is_empty()).then(|| Finding::warning(Code::PortClaimed, cause, fix))
}

pub fn left_over(facts: &NodeFacts) -> Option<Finding> {
    let cause = format!(
        "A rollback here could not put everything back: {}.",
        facts.left.join("; ")
    );
    let fix = "Repair that by hand first: the next apply or down takes what it finds as the original, and clears this.";
    (!facts.left.is_empty()).then(|| Finding::warning(Code::RollbackIncomplete, cause, fix))
}

pub fn loopback(facts: &NodeFacts, severity: Severity) -> Option<Finding> {
    facts
        .links
        .iter()
        .find(|link| link.name == LOOPBACK && !link.up)?;
    let cause =
        "lo is down, so programs on the node cannot reach its own addresses, and no job can start.";
    Some(Finding::new(
        severity,
        Code::LoopbackDown,
        cause,
        "Run `ip link set lo up` there.",
    ))
}

/// `is_unrecorded` says that hopring's settings are on ports of which the node has no record.
pub fn damaged(facts: &NodeFacts, is_unrecorded: bool, severity: Severity) -> Option<Finding> {
    let cause = match &facts.record.damaged[..] {
        [] if is_unrecorded => {
            "hopring's settings are on the ports, but the node's record of them is missing.".into()
        }
        [] => return None,
        damaged => format!("{}.", damaged.join(", and ")),
    };
    let lost = " The node cannot restore the fabric at boot, and no longer knows what the ports were like before.";
    let fix = "hopring apply writes a new record, and hopring down removes what it can recognise. Both keep a damaged file.";
    Some(Finding::new(
        severity,
        Code::StateDamaged,
        cause + if is_unrecorded { lost } else { "" },
        fix,
    ))
}

/// A route on one fabric port that takes the traffic for another's cable, as a leftover address brings with it.
pub fn misplaced(
    topology: &Topology,
    facts: &NodeFacts,
    ports: &[(PortRef, &PortFacts)],
) -> Option<Finding> {
    let held = facts
        .held_on(ports.iter().map(|(_, port)| &port.link.name))
        .map_or(&[][..], |held| &held.addresses);
    let mut pairs = ports
        .iter()
        .flat_map(|wrong| ports.iter().map(move |right| (wrong, right)));
    pairs.find_map(|((at, port), (other, right))| {
        let network = topology.port(*other).address.trunc();
        let mut peers = topology
            .fabric
            .segment(*other)
            .ports
            .iter()
            .filter(|peer| *peer != other);
        // Every other peer has a host route, which goes first.
        if at == other || topology.is_bridged() || topology.shares_its_network(*other) {
            return None;
        }
        let link = facts
            .links
            .iter()
            .find(|link| link.name == port.link.name)?;
        let is_hoprings = |to| {
            link.addresses
                .iter()
                .any(|own| own.trunc() == to && held.contains(own))
        };
        let routed = facts
            .routes
            .iter()
            .filter(|route| route.port.as_ref() == Some(&link.name))
            .map(|route| route.to);
        // A port that is down has no routes yet.
        let on_it = routed
            .chain(link.addresses.iter().map(Ipv4Net::trunc))
            .filter(|to| !is_hoprings(*to));
        let inside = Vec::from_iter(on_it.filter(|to| network.contains(to)));
        let to = peers.find_map(|peer| {
            inside
                .iter()
                .find(|to| to.contains(&topology.port(*peer).address.addr()))
        })?;
        let cause = format!(
            "{} has an address or a route in {}, which is the network of the cable at {}.",
            link.name, to, right.link.name
        );
        Some(
            Finding::error(
                Code::SubnetOverlap,
                cause,
                "Remove it, or choose another `subnet`.",
            )
            .at(topology, *at),
        )
    })
}
