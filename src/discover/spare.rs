//! Which of a node's ports are tried with beacons, and why the others are not.

use crate::facts::{Link, PortFacts, binding};

/// A beacon has one byte for the port.
const MOST_PORTS: usize = 64;

/// The names of the Ethernet ports that hopring could be given, in PCI order.
pub fn ports(links: &[Link]) -> Vec<String> {
    let mut spare: Vec<&Link> = links
        .iter()
        .filter(|link| is_port(link) && binding::objection(link, links, 0).is_none())
        .collect();
    spare.sort_by_key(|link| &link.pci);
    spare.truncate(MOST_PORTS);
    spare.iter().map(|link| link.name.clone()).collect()
}

/// A sentence for each port that is not spare, and that the user may have expected in the file.
pub fn objections(links: &[Link]) -> Vec<String> {
    let mut sentences = Vec::new();
    for link in links.iter().filter(|link| is_port(link)) {
        // Nobody misses the management port, or a container's end of a bridge.
        let is_management = binding::carries(link, links, |link| link.default_route);
        let is_containers = link.kind.is_some() && link.master.is_some();
        if is_management || is_containers {
            continue;
        }
        if let Some((cause, fix)) = binding::objection(link, links, 0) {
            if binding::carries(link, links, |link| link.ssh) {
                sentences.push(format!("{cause} If it belongs in the fabric: {fix}"));
            } else {
                sentences.push(cause);
            }
        }
    }
    for link in links.iter().filter(|link| link.infiniband) {
        sentences.push(format!("{} is in InfiniBand mode.", link.name));
    }
    sentences
}

/// Whether hopring's ssh comes in by a port that is not the one with the default route.
pub fn is_reached_by_a_side_port(links: &[Link]) -> bool {
    links.iter().any(|link| {
        is_port(link)
            && binding::carries(link, links, |link| link.ssh)
            && !binding::carries(link, links, |link| link.default_route)
    })
}

/// Whether every node has an RDMA card among its spare ports, and some node has a plain port too.
pub fn are_cards_and_others(ports: &[Vec<PortFacts>]) -> bool {
    let all_have_cards = ports
        .iter()
        .all(|of_node| of_node.iter().any(PortFacts::has_hardware_rdma));
    all_have_cards && !ports.iter().flatten().all(PortFacts::has_hardware_rdma)
}

/// Takes out the ports that have no RDMA hardware, and returns a sentence for each.
pub fn keep_only_cards(ports: &mut Vec<PortFacts>) -> Vec<String> {
    let mut sentences = Vec::new();
    for port in ports.iter().filter(|port| !port.has_hardware_rdma()) {
        let name = &port.link.name;
        sentences.push(format!(
            "{name} has no RDMA device, and every node has ports that do."
        ));
    }
    ports.retain(PortFacts::has_hardware_rdma);
    sentences
}

fn is_port(link: &Link) -> bool {
    link.mac.is_some()
        && link.lower.is_none()
        && matches!(link.kind.as_deref(), None | Some("veth"))
}
