//! NCCL's environment: RDMA between all nodes, RDMA between neighbours only, or sockets.

use ipnet::Ipv4Net;

use super::proof::Proof;
use super::rdma::{self, Device};
use super::script::{self, Variable};
use super::tcp::Tcp;
use crate::error::Result;
use crate::fabric::{RoceVersion, Topology, Transport, Trust};
use crate::plan::roce::Profile;

pub fn environment(proof: &Proof) -> Result<String> {
    let (topology, tcp) = (proof.topology, Tcp::of(proof)?);
    // A leading `=` makes NCCL match whole names, not prefixes.
    let sockets = tcp.netdevs(proof)?.into_iter().map(|name| format!("={name}"));
    let mut settings = vec![
        Variable::per_node("NCCL_SOCKET_IFNAME", sockets, "A port that every node reaches."),
        Variable::new("NCCL_SOCKET_FAMILY", "AF_INET", "The fabric has IPv4 routes only."),
    ];
    let mut notes = vec!["Source it on every node before the job starts there: . ./FILE".to_owned()];

    let mut devices: Vec<Device> = topology.rails().filter_map(|rail| rdma::on_rail(proof, rail)).flatten().collect();
    if !devices.is_empty() {
        settings.push(Variable::new("NCCL_CROSS_NIC", 0, "No routes join one rail to another."));
    } else if let Some((neighbours, prefix)) = between_neighbours(proof) {
        devices = neighbours;
        notes.push("Each cable has its own device and subnet. This needs NCCL 2.30.7 or later.".into());
        settings.extend([
            Variable::new("NCCL_IB_SUBNET_AWARE_ROUTING", 1, "Reach a neighbour by the device on its cable."),
            Variable::new("NCCL_IB_SUBNET_PREFIX_LEN", prefix, "The length that tells the cables apart."),
            Variable::new("NCCL_NET_PLUGIN", "none", "Only NCCL's own transport chooses by subnet."),
        ]);
        if topology.nodes.len() > 3 {
            let order = Vec::from_iter(topology.nodes.iter().map(|node| node.name.as_str())).join(", ");
            notes.push(format!(
                "Only RDMA between neighbours is used, so give the nodes their ranks in cable order: {order}. \
                 All-to-all, and send and receive between other nodes, will not work; for those, replace \
                 NCCL_NET=IB with NCCL_NET=Socket."
            ));
            settings.push(Variable::new("NCCL_ALGO", "Ring", "A tree would join nodes that are not neighbours."));
        }
    }

    if devices.is_empty() {
        notes.push(format!("{} Nor can NCCL pick a proven device by subnet. This uses TCP.", rdma::why_not(proof)));
        settings.push(Variable::new("NCCL_NET", "Socket", "Do not try RDMA."));
    } else {
        notes.extend(rdma::memlock_warning(proof));
        settings.extend(over_rdma(topology, &devices));
    }
    let what = if devices.is_empty() { "NCCL over TCP" } else { "NCCL over RDMA" };
    let (shared, per_node) = (script::exports(&settings)?, script::by_host(proof, &settings, "return 1")?);
    Ok(format!("{}\n{}{per_node}\n{shared}", script::header(proof, what, notes), script::per_node_comments(&settings)))
}

fn over_rdma(topology: &Topology, devices: &[Device]) -> Vec<Variable> {
    let profile = Profile::of(topology);
    let of_node = |node| Vec::from_iter(devices.iter().filter(|d| d.at.node == node).map(Device::name)).join(",");
    let lists = (0..topology.nodes.len()).map(|node| format!("={}", of_node(node)));
    let version = if profile.version == RoceVersion::V1 { 1 } else { 2 };
    let mut settings = vec![
        Variable::per_node("NCCL_IB_HCA", lists, "The devices whose paths are proven."),
        Variable::new("NCCL_NET", "IB", "Fail rather than fall back on TCP."),
        Variable::new("NCCL_IB_MERGE_NICS", 0, "The ports lead to different places, so they are not one device."),
        Variable::new("NCCL_IB_TC", profile.traffic_class(), "The fabric's DSCP and ECN bits."),
        Variable::new("NCCL_IB_ROCE_VERSION_NUM", version, "From 2.21 NCCL finds each device's GID index by this."),
    ];
    if topology.ports().all(|(_, port)| topology.subnet.contains(&port.address.addr())) {
        settings.push(Variable::new("NCCL_IB_ADDR_RANGE", topology.subnet, "It passes over a port's other addresses."));
    }
    if profile.trust == Trust::Pcp {
        settings.push(Variable::new(
            "NCCL_IB_SL",
            profile.priority,
            "The cards take the priority from this, not DSCP.",
        ));
    }
    settings
}

/// The devices of every rail whose cables all carried RDMA, and a prefix length under which each
/// port shares a network with the far end of its cable and with no other port.
fn between_neighbours<'a>(proof: &Proof<'a>) -> Option<(Vec<Device<'a>>, u8)> {
    let topology = proof.topology;
    let rails = Vec::from_iter(topology.rails().filter(|&rail| proof.facing_gap(Transport::Rdma, rail, 1).is_none()));
    let ports = Vec::from_iter(topology.ports().filter(|(_, port)| rails.contains(&port.rail)));
    let separates = |prefix: &u8| {
        ports.iter().all(|(at, port)| {
            let network = Ipv4Net::new_assert(port.address.addr(), *prefix);
            let others = ports.iter().filter(|(other, port)| other != at && network.contains(&port.address.addr()));
            topology.fabric.peer(*at).is_some_and(|peer| others.map(|(other, _)| *other).eq([peer]))
        })
    };
    let prefix = ports.iter().map(|(_, port)| port.address.prefix_len()).max().filter(separates)?;
    Some((ports.iter().map(|(at, _)| Device::at(proof, *at)).collect::<Option<_>>()?, prefix))
}
