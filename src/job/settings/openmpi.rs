//! Open MPI 4 and 5. Version 5 reads its launch settings under `PRTE_MCA_`, and each passes over the other's.

use std::collections::BTreeSet;

use super::ucx;
use super::variable::Variable;
use crate::fabric::PortRef;
use crate::job::proof::Proof;
use crate::job::rdma::Rdma;
use crate::job::tcp::Tcp;
use crate::record::run::NodeRecord;

const IN_VERSION_5: &str = "The same, for Open MPI 5.";

pub fn variables(proof: &Proof, tcp: &Tcp, rdma: Option<&Rdma>) -> Vec<Variable> {
    let mut variables = match rdma {
        Some(rdma) => over_rdma(proof, tcp, rdma),
        None if tcp.may_bind => vec![
            Variable::new("OMPI_MCA_pml", "ob1", "Open MPI's own messaging, not UCX."),
            Variable::new(
                "OMPI_MCA_btl",
                "self,vader,tcp",
                "Shared memory within a node, TCP between nodes.",
            ),
            Variable::new(
                "OMPI_MCA_osc",
                "^ucx",
                "Nor may one-sided operations take UCX, and so any network.",
            ),
            Variable::per_node(
                "OMPI_MCA_btl_tcp_if_include",
                &tcp.netdevs,
                "An address that every node reaches.",
            ),
        ],
        None => over_tcp_unbound(proof, tcp),
    };
    let control = control_devices(proof, tcp);
    variables.extend([
        Variable::new(
            "OMPI_MCA_oob_tcp_if_include",
            &control,
            "Keep Open MPI's daemons on the fabric. An address out of reach costs minutes of silence.",
        ),
        Variable::new("PRTE_MCA_prte_if_include", control, IN_VERSION_5),
        Variable::new(
            "OMPI_MCA_reachable",
            "^netlink",
            "That test wants a route to leave by the device with the address.",
        ),
        Variable::new("PRTE_MCA_prtereachable", "^netlink", "The same, for the daemons of Open MPI 5."),
        Variable::new("OMPI_MCA_plm_rsh_no_tree_spawn", 1, "Only this node needs ssh access to the others."),
        Variable::new("PRTE_MCA_plm_ssh_no_tree_spawn", 1, IN_VERSION_5),
    ]);
    variables
}

/// Has mpirun start its daemons through this agent, in place of ssh.
pub fn through_agent(agent: &str) -> [Variable; 6] {
    // Every daemon checks that the first word is a program on its own node.
    let remote_shell = format!("env {agent} job shell");
    let as_root = "The ssh user may be root.";
    [
        Variable::new(
            "OMPI_MCA_plm_rsh_agent",
            &remote_shell,
            "The nodes need no keys for each other.",
        ),
        Variable::new("PRTE_MCA_plm_ssh_agent", remote_shell, IN_VERSION_5),
        Variable::new(
            "OMPI_MCA_orte_leave_session_attached",
            1,
            "A detached daemon would fail unseen, and mpirun wait for ever.",
        ),
        Variable::new("PRTE_MCA_prte_leave_session_attached", 1, IN_VERSION_5),
        Variable::new("OMPI_ALLOW_RUN_AS_ROOT", 1, as_root),
        Variable::new("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", 1, as_root),
    ]
}

fn over_rdma(proof: &Proof, tcp: &Tcp, rdma: &Rdma) -> Vec<Variable> {
    let mut variables = ucx_layer();
    variables.extend(ucx::variables(proof, tcp, rdma));
    if rdma.is_soft() {
        variables.extend([
            Variable::new(
                "OMPI_MCA_mpi_yield_when_idle",
                1,
                "Soft-RoCE needs the CPU that a waiting rank spins on.",
            ),
            Variable::new(
                "OMPI_MCA_hwloc_base_binding_policy",
                "none",
                "Nor should a rank be tied to that CPU.",
            ),
            Variable::new(
                "PRTE_MCA_hwloc_default_binding_policy",
                "none",
                IN_VERSION_5,
            ),
        ]);
    }
    variables
}

/// Open MPI's own TCP binds its sockets, and UCX's need not.
fn over_tcp_unbound(proof: &Proof, tcp: &Tcp) -> Vec<Variable> {
    let mut variables = ucx_layer();
    variables.extend([
        Variable::new(
            "UCX_TLS",
            "tcp,sm,self",
            "Shared memory within a node, TCP between nodes.",
        ),
        Variable::new(
            "UCX_TCP_EP_BIND_SRC_ADDR",
            "n",
            "Let the route choose the source: a facing path.",
        ),
        Variable::per_node(
            "UCX_NET_DEVICES",
            tcp.ports.iter().map(|port| with_siblings(proof, *port)),
            "The fabric's ports.",
        ),
        ucx::quiet(),
    ]);
    variables
}

/// The netdevs of the node's other ports on this port's rail and of the port itself, with commas between.
fn with_siblings(proof: &Proof, port: PortRef) -> String {
    let mut netdevs = Vec::new();
    for sibling in proof.topology.fabric.siblings(port) {
        netdevs.push(proof.netdev(sibling));
    }
    netdevs.push(proof.netdev(port));
    netdevs.join(",")
}

fn ucx_layer() -> Vec<Variable> {
    vec![
        Variable::new(
            "OMPI_MCA_pml",
            "ucx",
            "Insist on UCX: some distributions turn it off.",
        ),
        Variable::new(
            "OMPI_MCA_btl",
            "self",
            "Leave no other transport to fall back on without a word.",
        ),
        Variable::new(
            "OMPI_MCA_osc",
            "sm,ucx",
            "One-sided operations go the same way.",
        ),
        Variable::new(
            "OMPI_MCA_pml_ucx_tls",
            "any",
            "By default Open MPI takes UCX only for some transports",
        ),
        Variable::new(
            "OMPI_MCA_pml_ucx_devices",
            "any",
            "and only for Mellanox devices.",
        ),
    ]
}

/// One list serves the daemons of all nodes. They pass over a name that a node lacks but complain of such
/// a network, so names are used unless one is another link somewhere.
fn control_devices(proof: &Proof, tcp: &Tcp) -> String {
    let mut list: BTreeSet<String> = tcp.netdevs.iter().map(ToString::to_string).collect();
    let clashes = proof
        .records()
        .any(|node| has_other_link_named(node, &list));
    if clashes && !tcp.ports.is_empty() {
        list = tcp
            .ports
            .iter()
            .map(|port| proof.topology.port(*port).address.trunc().to_string())
            .collect();
    }
    let list: Vec<String> = list.into_iter().collect();
    list.join(",")
}

/// Whether a link of the node that is no fabric port has one of these names.
fn has_other_link_named(node: &NodeRecord, names: &BTreeSet<String>) -> bool {
    for link in &node.facts.links {
        let is_fabric = node
            .ports
            .iter()
            .any(|port| port.facts.link.name == link.name);
        if names.contains(&link.name) && !is_fabric {
            return true;
        }
    }
    false
}
