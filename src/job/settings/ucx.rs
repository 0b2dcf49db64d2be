//! UCX, through which Open MPI and Intel MPI reach RDMA.

use super::variable::Variable;
use crate::fabric::Trust;
use crate::job::proof::Proof;
use crate::job::rdma::{Device, Pairing, Rdma};
use crate::plan::roce::Profile;

pub const GID_INDEX: &str = "UCX_IB_GID_INDEX";
pub const GID_SUBNETS: &str = "UCX_IB_ROCE_SUBNETS";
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

pub fn variables(proof: &Proof, rdma: &Rdma) -> Vec<Variable> {
    let profile = Profile::of(proof.topology);
    let mut variables = vec![Variable::per_node(
        "UCX_NET_DEVICES",
        listed(proof, rdma, |device| device.name()),
        "The devices whose paths are proven.",
    )];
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
    variables.extend(transports(rdma));
    variables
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
            subnets.push(addresses);
            needs_subnets = true;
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

fn transports(rdma: &Rdma) -> Vec<Variable> {
    if rdma.is_soft() {
        vec![
            Variable::new(
                "UCX_TLS",
                "rc_verbs,ud_verbs,sm,self",
                "What Soft-RoCE has, and no TCP to fall back on.",
            ),
            Variable::new(
                "UCX_UD_VERBS_ETH_DGID_CHECK",
                "n",
                "With this check, a job on Soft-RoCE hangs silently.",
            ),
        ]
    } else {
        vec![Variable::new(
            "UCX_TLS",
            "^tcp",
            "Fail rather than fall back on TCP.",
        )]
    }
}
