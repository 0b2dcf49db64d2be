//! What is checked before anything changes. An error here stops an apply.

use std::collections::HashMap;
use std::net::IpAddr;

use super::{advice, cards, chaining, outages, overlap};
use crate::fabric::{Layout, Mac, Outage, PortRef, Topology, Transit};
use crate::facts::{Firmware, Link, NodeFacts, PortFacts, binding};
use crate::plan::setting::LOOPBACK;
use crate::record::finding::{Code, Finding, Severity};

pub struct Node {
    pub facts: NodeFacts,
    pub ports: Vec<(PortRef, PortFacts)>,
    pub firmware: Vec<Firmware>,
    /// Where the node sees hopring's own connection come from.
    pub ssh_client: Option<IpAddr>,
    /// The node is to restore the fabric at boot, and to keep its network managers off the ports.
    pub persists: bool,
}

/// `avoided` is what an earlier `heal` went round.
pub fn check(topology: &Topology, nodes: &[Node], avoided: &Outage) -> Vec<Finding> {
    let mut findings = advice::of(topology);
    findings.extend(outages::kept(topology, avoided));
    findings.extend(tc_on_a_card(topology, nodes));
    let mut owners: HashMap<Mac, PortRef> = HashMap::new();
    for (node, described) in nodes.iter().zip(&topology.nodes) {
        let ports: Vec<(PortRef, &PortFacts)> =
            node.ports.iter().map(|(at, port)| (*at, port)).collect();
        for &(at, port) in &ports {
            let earlier_owner = match port.link.mac {
                Some(mac) => owners.insert(mac, at),
                None => None,
            };
            let refusal = match earlier_owner {
                Some(other) => Some(same_mac(topology, port, other)),
                None => unusable(topology, &node.facts, at, port),
            };
            findings.extend(refusal.map(|finding| finding.at(topology, at)));
            findings.extend(claimed(port, node.persists).map(|finding| finding.at(topology, at)));
        }
        findings.extend(one_physical_port(topology, &ports));
        findings.extend(overlap::between_ports(topology, &node.facts, &ports));
        for finding in check_node(topology, node, &ports) {
            findings.push(finding.on(&described.name));
        }
    }
    findings
}

fn tc_on_a_card(topology: &Topology, nodes: &[Node]) -> Option<Finding> {
    if topology.transit != Some(Transit::Tc) {
        return None;
    }
    let mut ports = nodes.iter().flat_map(|node| &node.ports);
    ports.find(|(at, port)| {
        topology.passes_on(*at) && topology.port(*at).rdma && port.is_rdma_card()
    })?;
    Some(Finding::warning(
        Code::TcOnCard,
        "A card keeps RoCE from tc and from the kernel, so expect RDMA to fail past a neighbour, and the fabric with it.",
        "Use `transit: firmware` on ConnectX-5 cards, and `transit: routed` on others.",
    ))
}

/// The findings that are about a node as a whole.
fn check_node(topology: &Topology, node: &Node, ports: &[(PortRef, &PortFacts)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(overlap::foreign_route(topology, &node.facts, ports));
    findings.extend(cuts_ssh(topology, node));
    findings.extend(overrides_a_daemon(topology, &node.facts));
    findings.extend(left_over(&node.facts));
    findings.extend(loopback(&node.facts, Severity::Warning));
    findings.extend(chaining::before_apply(
        topology,
        &node.facts,
        &node.firmware,
        ports,
    ));
    findings
}

fn refusal(cause: String, fix: &str) -> Finding {
    Finding::error(Code::PortUnusable, cause, fix)
}

fn same_mac(topology: &Topology, port: &PortFacts, other: PortRef) -> Finding {
    let cause = format!(
        "{} has the same MAC address as {}.",
        port.link.name,
        topology.label(other)
    );
    refusal(cause, "Name each port and each machine once.")
}

fn unusable(
    topology: &Topology,
    facts: &NodeFacts,
    at: PortRef,
    port: &PortFacts,
) -> Option<Finding> {
    let name = &port.link.name;
    let link = facts.links.iter().find(|link| link.name == *name)?;
    if let Some((cause, fix)) = binding::objection(link, &facts.links, topology.port(at).mtu) {
        return Some(refusal(cause, fix));
    }
    let transit = if topology.passes_on(at) {
        topology.transit
    } else {
        None
    };
    if transit == Some(Transit::Tc)
        && let Some(upper) = upper_with_own_mac(facts, link)
    {
        let cause = format!(
            "{} sits on {name} with a MAC address of its own, whose frames `tc` would drop.",
            upper.name
        );
        return Some(refusal(cause, "Remove it, or use `routed`."));
    }
    if link.infiniband {
        // The link type is among the firmware settings that are then applied.
        if transit == Some(Transit::Firmware) {
            return None;
        }
        let fix = "Set LINK_TYPE_P1 and _P2 to ETH with mstconfig, and reboot.";
        return Some(refusal(format!("{name} is in InfiniBand mode."), fix));
    }
    if !topology.port(at).rdma {
        return None;
    }
    let is_soft = topology.roce.soft;
    match &port.rdma {
        Some(rdma) if is_soft && !rdma.soft => {
            let cause = format!("{name} has an RDMA device of its own, {}.", rdma.device);
            Some(refusal(cause, "Remove `roce.soft`."))
        }
        // With devlink, `enable_roce` may yet bring one. mlx4 has no such parameter.
        None if !is_soft && (port.devlink.is_none() || is_mlx4(port)) => {
            Some(no_rdma(topology, port))
        }
        _ => cards::lacks_v2(topology, link),
    }
}

fn upper_with_own_mac<'a>(facts: &'a NodeFacts, link: &Link) -> Option<&'a Link> {
    facts
        .links
        .iter()
        .find(|upper| upper.lower.as_ref() == Some(&link.name) && upper.mac != link.mac)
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
    let cause = format!("{} has no RDMA device.", port.link.name);
    let fix =
        format!("Load the card's RDMA driver (`modprobe {module}`). On plain Ethernet, {plain}.");
    Finding::error(Code::RdmaDeviceMissing, cause, fix)
}

/// A node's two sides are PCI functions of one physical port, of which a DGX Spark has two for each.
pub fn one_physical_port(topology: &Topology, ports: &[(PortRef, &PortFacts)]) -> Option<Finding> {
    for (at, port) in ports {
        if port.physical_port.is_none() {
            continue;
        }
        for (other_at, other) in ports {
            if other.physical_port == port.physical_port
                && !topology.may_share_a_cable(*other_at, *at)
            {
                return Some(shared_cable(topology, port, other).at(topology, *at));
            }
        }
    }
    None
}

fn shared_cable(topology: &Topology, port: &PortFacts, other: &PortFacts) -> Finding {
    let cause = format!(
        "{} and {} are two functions of one socket, so they share a cable and test nothing between them.",
        port.link.name, other.link.name
    );
    let fix = if topology.layout == Layout::Mesh {
        "Name a function of another socket. Two functions of one socket can only lead to the same nodes."
    } else {
        "Name a function of the other socket. Functions of one socket are rails: list them together on one side."
    };
    Finding::error(Code::OneCage, cause, fix)
}

/// The `unreachable` route for the subnet would take precedence over a default route.
fn cuts_ssh(topology: &Topology, node: &Node) -> Option<Finding> {
    let IpAddr::V4(client) = node.ssh_client?.to_canonical() else {
        return None;
    };
    let subnet = topology.subnet;
    if !subnet.contains(&client) {
        return None;
    }
    let cause = format!("hopring's ssh connection comes from {client}, which lies in {subnet}.");
    Some(Finding::error(
        Code::SubnetOverlap,
        cause,
        "Choose another `subnet`.",
    ))
}

/// hopring's routes go before a routing daemon's, and do not move by themselves.
fn overrides_a_daemon(topology: &Topology, facts: &NodeFacts) -> Option<Finding> {
    if topology.heals_itself {
        return None;
    }
    let route = facts.routes.iter().find(|route| {
        route.is_dynamic
            && topology
                .nodes
                .iter()
                .any(|node| route.to == node.address.into())
    })?;
    let cause = format!(
        "A routing daemon leads to {} now, and round a dead cable. hopring's route will go before its own, and stay on that cable until hopring heal has run.",
        route.to.addr()
    );
    let fix = "To keep going round by itself, install BIRD and add `heal: nodes` to the file.";
    Some(Finding::warning(Code::DaemonOverridden, cause, fix))
}

/// A network manager also configures the port.
pub fn claimed(port: &PortFacts, persists: bool) -> Option<Finding> {
    if !port.obstacles.is_empty() {
        return Some(obstructed(port, persists));
    }
    if port.claimed_by.is_empty() {
        return None;
    }
    let cause = format!(
        "{} also configures {}. At a boot or a reload, one of the two configurations is lost.",
        port.claimed_by.join(" and "),
        port.link.name
    );
    let fix = "Run hopring apply --take-over, which shows its edit first and undoes it at down. Or edit the file yourself.";
    Some(Finding::warning(Code::PortClaimed, cause, fix))
}

/// A manager's files have more on the port than `--take-over` could take out.
fn obstructed(port: &PortFacts, persists: bool) -> Finding {
    let name = &port.link.name;
    let mut cause = String::new();
    for obstacle in &port.obstacles {
        cause += &format!("{}. ", obstacle.cause);
    }
    if !port.claimed_by.is_empty() {
        let files = port.claimed_by.join(" and ");
        cause += &format!("{files} also configures {name}. ");
    }
    let fix = "Mend that file by hand, as --take-over cannot. Or name another port.";
    if port
        .obstacles
        .iter()
        .any(|found| found.takes_the_port || (found.is_held_off && !persists))
    {
        cause += "The next boot or reload cuts the port off from the fabric.";
        return Finding::error(Code::PortClaimed, cause, fix);
    }
    cause += "At a boot or a reload, one of the two configurations may be lost.";
    Finding::warning(Code::PortClaimed, cause, fix)
}

pub fn left_over(facts: &NodeFacts) -> Option<Finding> {
    if facts.left.is_empty() {
        return None;
    }
    let cause = format!(
        "A rollback here could not put everything back: {}.",
        facts.left.join("; ")
    );
    let fix = "Repair that by hand first: the next apply or down takes what it finds as the original, and clears this.";
    Some(Finding::warning(Code::RollbackIncomplete, cause, fix))
}

pub fn loopback(facts: &NodeFacts, severity: Severity) -> Option<Finding> {
    let is_down = facts
        .links
        .iter()
        .any(|link| link.name == LOOPBACK && !link.up);
    if !is_down {
        return None;
    }
    let cause =
        "lo is down, so programs on the node cannot reach its own addresses, and no job can start.";
    let fix = "Run `ip link set lo up` there.";
    Some(Finding::new(severity, Code::LoopbackDown, cause, fix))
}

/// `is_unrecorded` says that hopring's settings are on ports of which the node has no record.
pub fn damaged(facts: &NodeFacts, is_unrecorded: bool, severity: Severity) -> Option<Finding> {
    let mut cause = match &facts.record.damaged[..] {
        [] if is_unrecorded => {
            "hopring's settings are on the ports, but the node's record of them is missing.".into()
        }
        [] => return None,
        damaged => format!("{}.", damaged.join(", and ")),
    };
    if is_unrecorded {
        cause += " The node cannot restore the fabric at boot, and no longer knows what the ports were like before.";
    }
    let fix = "hopring apply writes a new record, and hopring down removes what it can recognise. Both keep a damaged file.";
    Some(Finding::new(severity, Code::StateDamaged, cause, fix))
}
