//! UCX, through which Open MPI and Intel MPI reach RDMA.

use super::variable::Variable;
use crate::fabric::Trust;
use crate::job::networks::Network;
use crate::job::proof::Proof;
use crate::job::rdma::{Device, Pairing, Rdma};
use crate::job::tcp::Tcp;
use crate::plan::roce::Profile;

pub const GID_INDEX: &str = "UCX_IB_GID_INDEX";
pub const GID_SUBNETS: &str = "UCX_IB_ROCE_SUBNETS";
const TRANSPORTS: &str = "UCX_TLS";
const REACHABILITY: &str = "UCX_IB_ROCE_REACHABILITY_MODE";
/// `UCP_MAX_LANES` was 6 until 1.14, and some of those carry no bulk data.
const MOST_RAILS: usize = 4;

pub fn quiet() -> Variable {
    Variable::new(
        "UCX_WARN_UNUSED_ENV_VARS",
        "n",
        "An older UCX does not know, or need, every setting here.",
    )
}

/// For each node, `describe` of each of its devices, with commas between.
pub fn listed(proof: &Proof, rdma: &Rdma, describe: impl Fn(&Device) -> String) -> Vec<String> {
    let mut lists = Vec::new();
    for &node in proof.nodes {
        let devices: Vec<String> = rdma.of_node(node).map(&describe).collect();
        lists.push(devices.join(","));
    }
    lists
}

pub fn gid_subnets(proof: &Proof, rdma: &Rdma) -> Vec<String> {
    listed(proof, rdma, |device| format!("{}/32", device.address))
}

pub fn variables(proof: &Proof, tcp: &Tcp, rdma: &Rdma) -> Vec<Variable> {
    let profile = Profile::of(proof.topology);
    let mut variables = vec![net_devices(proof, tcp, rdma)];
    variables.extend(gids(proof, rdma));
    variables.push(Variable::new(
        "UCX_IB_TRAFFIC_CLASS",
        profile.traffic_class(),
        "The fabric's DSCP and ECN bits.",
    ));
    variables.extend(reachability(rdma.pairing));
    if rdma.lanes() > 1 {
        variables.push(Variable::new(
            "UCX_MAX_RNDV_RAILS",
            rdma.lanes().min(MOST_RAILS),
            "Spread a large message over the rails.",
        ));
    }
    variables.push(quiet());
    if profile.trust == Trust::Pcp {
        variables.push(Variable::new(
            "UCX_IB_SL",
            profile.priority,
            "The cards take the priority from this, not DSCP.",
        ));
    }
    variables.extend(transports(proof, rdma));
    if !rdma
        .networks
        .iter()
        .any(|network| is_one_device_each(proof, network))
    {
        variables.push(Variable::new(
            "UCX_ATOMIC_MODE",
            "cpu",
            "UCX leaves atomics to one device, and no one device reaches every peer.",
        ));
    }
    variables
}

fn is_one_device_each(proof: &Proof, network: &Network) -> bool {
    let count = proof.nodes.len();
    network.ports.len() == count && network.paths.len() == count * (count - 1) / 2
}

fn net_devices(proof: &Proof, tcp: &Tcp, rdma: &Rdma) -> Variable {
    let name = "UCX_NET_DEVICES";
    let mut lists = listed(proof, rdma, |device| device.name());
    if rdma.joins_all(proof) {
        return Variable::per_node(name, lists, "The devices whose paths are proven.");
    }
    for (list, netdev) in lists.iter_mut().zip(&tcp.netdevs) {
        if !list.is_empty() {
            list.push(',');
        }
        list.push_str(netdev);
    }
    let why =
        "The devices whose paths are proven, and the node address's for TCP to the other nodes.";
    Variable::per_node(name, lists, why)
}

/// Names each node's GIDs: by their index where its devices agree on one, and otherwise by their addresses.
fn gids(proof: &Proof, rdma: &Rdma) -> Vec<Variable> {
    let mut indices = Vec::new();
    let mut subnets = Vec::new();
    let mut needs_subnets = false;
    for (&node, addresses) in proof.nodes.iter().zip(gid_subnets(proof, rdma)) {
        if let Some(index) = rdma.gid_index(node) {
            indices.push(index.to_string());
            subnets.push(String::new());
        } else {
            indices.push(String::new());
            needs_subnets |= !addresses.is_empty();
            subnets.push(addresses);
        }
    }
    let mut variables = vec![Variable::per_node(
        GID_INDEX,
        indices,
        "Their fabric addresses. Export again after a reboot, as this can move.",
    )];
    if needs_subnets {
        variables.push(Variable::per_node(
            GID_SUBNETS,
            subnets,
            "The same, where a node's devices differ in the index.",
        ));
    }
    variables
}

/// Tells UCX which of two nodes' devices are joined.
fn reachability(pairing: Pairing) -> Vec<Variable> {
    match pairing {
        Pairing::Any => vec![Variable::new(
            REACHABILITY,
            "all",
            "The paths are proven, so UCX need not guess from routes.",
        )],
        Pairing::Route => vec![Variable::new(
            REACHABILITY,
            "route",
            "Reach each node by the port that has a route to it.",
        )],
        Pairing::Subnet(prefix) => vec![
            Variable::new(
                REACHABILITY,
                "local_subnet",
                "Pair only the devices of one subnet.",
            ),
            Variable::new(
                "UCX_IB_ROCE_LOCAL_SUBNET",
                "y",
                "The same, before UCX 1.19.",
            ),
            Variable::new(
                "UCX_IB_ROCE_SUBNET_PREFIX_LEN",
                prefix,
                "The length that tells the subnets apart.",
            ),
        ],
    }
}

fn transports(proof: &Proof, rdma: &Rdma) -> Vec<Variable> {
    let mut variables = Vec::new();
    if !rdma.joins_all(proof) {
        variables.push(with_tcp(proof, rdma));
        variables.push(Variable::new(
            "UCX_TCP_BRIDGE_ENABLE",
            "y",
            "The node address is on a bridge where the kernel has no dummy devices.",
        ));
    } else if rdma.is_soft() {
        let why = "What Soft-RoCE has, and no TCP to fall back on.";
        variables.push(Variable::new(TRANSPORTS, "rc_verbs,ud_verbs,sm,self", why));
    } else {
        let why = "Fail rather than fall back on TCP.";
        variables.push(Variable::new(TRANSPORTS, "^tcp", why));
    }
    if rdma.is_soft() {
        variables.push(Variable::new(
            "UCX_UD_VERBS_ETH_DGID_CHECK",
            "n",
            "With this check, a job on Soft-RoCE hangs silently.",
        ));
        variables.push(Variable::new(
            "UCX_FENCE_MODE",
            "weak",
            "A strong fence reads with a key that only a card has, which aborts one-sided operations.",
        ));
    }
    variables
}

fn with_tcp(proof: &Proof, rdma: &Rdma) -> Variable {
    if !rdma.is_soft() {
        return Variable::new(
            TRANSPORTS,
            "all",
            "RDMA where a device reaches the peer, and otherwise TCP.",
        );
    }
    // UCX warns of a transport that none of a node's devices has.
    let mut lists = Vec::new();
    for &node in proof.nodes {
        lists.push(match rdma.of_node(node).next() {
            Some(_) => "rc_verbs,ud_verbs,tcp,sm,self",
            None => "tcp,sm,self",
        });
    }
    Variable::per_node(
        TRANSPORTS,
        lists,
        "What Soft-RoCE has, and TCP for the other nodes.",
    )
}
