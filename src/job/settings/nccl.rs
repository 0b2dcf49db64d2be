//! NCCL, and the Gloo and vLLM that run beside it.

use super::ucx::listed;
use super::variable::Variable;
use crate::fabric::{RoceVersion, Trust};
use crate::job::nccl::gid::{self, Selection};
use crate::job::nccl::ray;
use crate::job::proof::Proof;
use crate::job::rdma::{Pairing, Rdma};
use crate::job::shortfall::Shortfall;
use crate::job::tcp::Tcp;
use crate::plan::roce::Profile;
use crate::record::finding::Code;

pub const DEVICES: &str = "NCCL_IB_HCA";
pub const GID_INDEX: &str = "NCCL_IB_GID_INDEX";

pub fn variables(proof: &Proof, tcp: &Tcp, rdma: Option<&Rdma>) -> Vec<Variable> {
    // A leading `=` makes NCCL match whole names, not prefixes.
    let whole_names = tcp.netdevs.iter().map(|name| format!("={name}"));
    let mut variables = vec![
        Variable::per_node(
            "NCCL_SOCKET_IFNAME",
            whole_names,
            "An address that every node reaches.",
        ),
        Variable::per_node("GLOO_SOCKET_IFNAME", &tcp.netdevs, "The same, for Gloo."),
        Variable::per_node(
            "TP_SOCKET_IFNAME",
            &tcp.netdevs,
            "The same, for PyTorch's RPC.",
        ),
        Variable::per_node("VLLM_HOST_IP", &tcp.addresses, "That address, for vLLM."),
        Variable::per_node("SGLANG_HOST_IP", &tcp.addresses, "The same, for SGLang."),
        Variable::new(
            "NCCL_SOCKET_FAMILY",
            "AF_INET",
            "The fabric has IPv4 routes only.",
        ),
    ];
    match rdma {
        Some(rdma) => variables.extend(over_rdma(proof, rdma)),
        None => variables.push(Variable::new("NCCL_NET", "Socket", "Do not try RDMA.")),
    }
    variables
}

/// The variables that differ between nodes, and that Ray would make the same.
pub fn copied_by_ray(proof: &Proof, variables: &[Variable]) -> Option<Shortfall> {
    let mut names = Vec::new();
    for variable in variables {
        if variable.name.starts_with("NCCL_") && variable.common_value().is_none() {
            names.push(variable.name);
        }
    }
    if names.is_empty() {
        return None;
    }
    Some(Shortfall {
        code: Code::RayCopies,
        node: proof.nodes[0],
        cause: format!(
            "vLLM on Ray copies {} from the head to its workers, and each node here needs its own",
            names.join(" and ")
        ),
        remedy: format!(
            "On {}, put {} in ~/.config/vllm/ray_non_carry_over_env_vars.json. For a container, add `-v ~/.config/vllm:/root/.config/vllm`",
            proof.name(proof.nodes[0]),
            serde_json::json!(names)
        ),
        rules_out_rdma: false,
    })
}

/// Has NCCL pair devices by a prefix of this length.
pub fn by_subnet(prefix: u8) -> [Variable; 3] {
    [
        Variable::new(
            "NCCL_IB_SUBNET_AWARE_ROUTING",
            1,
            "Reach a neighbour by the device on its cable.",
        ),
        Variable::new(
            "NCCL_IB_SUBNET_PREFIX_LEN",
            prefix,
            "The length that tells the cables apart.",
        ),
        Variable::new(
            "NCCL_NET_PLUGIN",
            "none",
            "Only NCCL's own transport chooses by subnet.",
        ),
    ]
}

fn over_rdma(proof: &Proof, rdma: &Rdma) -> Vec<Variable> {
    let topology = proof.topology;
    let profile = Profile::of(topology);
    let mut variables = vec![Variable::new(
        "NCCL_CROSS_NIC",
        0,
        "A channel leaves each node by the device that it came in by.",
    )];
    if let Pairing::Subnet(prefix) = rdma.pairing {
        variables.extend(by_subnet(prefix));
    }
    if !rdma.joins_all(proof) {
        variables.extend([
            Variable::new(
                "NCCL_ALGO",
                "Ring",
                "A tree would join nodes that are not neighbours.",
            ),
            Variable::new(
                "NCCL_RUNTIME_CONNECT",
                1,
                "Without this NCCL sets up its trees all the same,",
            ),
            Variable::new("NCCL_CUMEM_ENABLE", 1, "and so it does without this."),
        ]);
    }
    let mut lists = listed(proof, rdma, |device| device.name());
    if lists.iter().any(|list| *list != lists[0])
        && let Some(all) = ray::one_list(proof, rdma)
    {
        lists.fill(all.into_iter().collect::<Vec<_>>().join(","));
    }
    let lists = lists.into_iter().map(|list| format!("={list}"));
    let version = if profile.version == RoceVersion::V1 {
        1
    } else {
        2
    };
    variables.extend([
        Variable::per_node(DEVICES, lists, "The devices whose paths are proven."),
        Variable::new("NCCL_NET", "IB", "Fail rather than fall back on TCP."),
        Variable::new(
            "NCCL_IB_MERGE_NICS",
            0,
            "The ports lead to different places, so they are not one device.",
        ),
        Variable::new(
            "NCCL_IB_TC",
            profile.traffic_class(),
            "The fabric's DSCP and ECN bits.",
        ),
        Variable::new(
            "NCCL_IB_ROCE_VERSION_NUM",
            version,
            "From 2.21 NCCL finds each device's GID index by this.",
        ),
    ]);
    variables.extend(gids(proof, rdma));
    if profile.trust == Trust::Pcp {
        variables.push(Variable::new(
            "NCCL_IB_SL",
            profile.priority,
            "The cards take the priority from this, not DSCP.",
        ));
    }
    variables
}

fn gids(proof: &Proof, rdma: &Rdma) -> Option<Variable> {
    match gid::selection(proof, rdma).ok()? {
        Selection::First => None,
        Selection::Range(range) => Some(Variable::new(
            "NCCL_IB_ADDR_RANGE",
            range,
            "It passes over a port's other addresses.",
        )),
        Selection::Index(indices) => Some(Variable::per_node(
            GID_INDEX,
            indices,
            "Where the fabric's address is just now. It can move at a reboot.",
        )),
    }
}
