//! The network lines of ceph.conf. A Ceph daemon binds to whichever of its host's addresses lies in these networks,
//! so they must hold the node addresses, which survive an outage, and no port's.

use ipnet::Ipv4Net;

use super::script::comment;
use super::title::title;
use crate::fabric::Topology;

pub fn networks(topology: &Topology) -> String {
    let mut text = comment(&format!(
        "The network lines of ceph.conf for {}.",
        title(topology)
    ));
    text += &comment(
        "Only these nodes reach the fabric. If Ceph has other clients, or its monitors run on other addresses already, \
         keep your own public_network.",
    );
    if topology.fabric.has_loop() && !topology.heals_itself {
        text += &comment(
            "Without `heal: nodes` in the topology file, a dead cable or node stalls Ceph until hopring heal has run.",
        );
    }
    let networks = node_networks(topology);
    format!("{text}[global]\npublic_network = {networks}\ncluster_network = {networks}\n")
}

/// The block of node addresses if it holds them all and no port's, and otherwise each address by itself.
fn node_networks(topology: &Topology) -> String {
    let block = topology.node_block();
    let holds_every_node = topology
        .nodes
        .iter()
        .all(|node| block.contains(&node.address));
    let holds_a_port = topology
        .ports()
        .any(|(_, port)| block.contains(&port.address.addr()));
    if holds_every_node && !holds_a_port {
        return block.to_string();
    }
    let addresses: Vec<String> = topology
        .nodes
        .iter()
        .map(|node| Ipv4Net::from(node.address).to_string())
        .collect();
    addresses.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    #[test]
    fn the_networks_hold_every_node_address_and_no_ports() {
        let last_line = |topology: &Topology| networks(topology).lines().last().unwrap().to_owned();
        assert_eq!(
            last_line(&topology(3, "transit: routed")),
            "cluster_network = 10.77.255.0/24"
        );
        let mut small = topology(2, "transit: routed\nsubnet: 10.9.0.0/26");
        assert_eq!(last_line(&small), "cluster_network = 10.9.0.32/27");
        small.nodes[0].address = [10, 15, 15, 50].into();
        assert_eq!(
            last_line(&small),
            "cluster_network = 10.15.15.50/32,10.9.0.34/32"
        );
    }
}
