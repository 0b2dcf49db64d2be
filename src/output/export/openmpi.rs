//! Launchers for Open MPI. Parameters go in the environment, where the user's own `--mca` overrides them.

use std::collections::BTreeSet;

use super::proof::Proof;
use super::script::Variable;
use super::tcp::Tcp;
use super::{launcher, rdma};
use crate::analysis::run::Run;
use crate::error::Result;
use crate::fabric::PortRef;

/// Whether the `openmpi` launcher for this run uses RDMA.
pub fn uses_rdma(run: &Run) -> bool {
    rdma::all_to_all(&Proof::of(run)).is_some()
}

pub(super) fn best(proof: &Proof) -> Result<String> {
    let tcp = Tcp::of(proof)?;
    let Some(devices) = rdma::all_to_all(proof) else {
        return over_tcp(proof, &tcp, Some(format!("{} This launcher uses TCP.", rdma::why_not(proof))));
    };
    let mut settings = ucx_layer();
    settings.extend(rdma::ucx(proof, &devices));
    if rdma::any_soft(&devices) {
        settings.extend([
            Variable::new("OMPI_MCA_mpi_yield_when_idle", 1, "Soft-RoCE needs the CPU that a waiting rank spins on."),
            Variable::new("OMPI_MCA_hwloc_base_binding_policy", "none", "Nor should a rank be tied to that CPU."),
        ]);
    }
    write(proof, &tcp, "Open MPI over RDMA", Vec::from_iter(rdma::memlock_warning(proof)), settings)
}

pub(super) fn tcp_only(proof: &Proof) -> Result<String> {
    over_tcp(proof, &Tcp::of(proof)?, None)
}

fn over_tcp(proof: &Proof, tcp: &Tcp, note: Option<String>) -> Result<String> {
    let mut notes = Vec::from_iter(note);
    let mut settings;
    if tcp.may_bind {
        settings = vec![
            Variable::new("OMPI_MCA_pml", "ob1", "Open MPI's own messaging, not UCX."),
            Variable::new("OMPI_MCA_btl", "self,vader,tcp", "Shared memory within a node, TCP between nodes."),
            Variable::per_node("OMPI_MCA_btl_tcp_if_include", tcp.netdevs(proof)?, "A port that every node reaches."),
        ];
    } else {
        notes.push("Open MPI's own TCP would take same-port paths, which are not proven. So this needs UCX.".into());
        let both = |&port: &PortRef| {
            let names = proof.topology.fabric.siblings(port).chain([port]).map(|port| proof.netdev(port));
            Ok(names.collect::<Result<Vec<_>>>()?.join(","))
        };
        let ports: Vec<String> = tcp.ports.iter().map(both).collect::<Result<_>>()?;
        settings = ucx_layer();
        settings.extend([
            Variable::new("UCX_TLS", "tcp,sm,self", "Shared memory within a node, TCP between nodes."),
            Variable::new("UCX_TCP_EP_BIND_SRC_ADDR", "n", "Let the route choose the source: a facing path."),
            Variable::per_node("UCX_NET_DEVICES", ports, "The fabric's ports."),
            rdma::quiet_ucx(),
        ]);
    }
    write(proof, tcp, "Open MPI over TCP", notes, settings)
}

fn ucx_layer() -> Vec<Variable> {
    vec![
        Variable::new("OMPI_MCA_pml", "ucx", "Insist on UCX: some distributions turn it off."),
        Variable::new("OMPI_MCA_btl", "self", "Leave no other transport to fall back on without a word."),
        Variable::new("OMPI_MCA_osc", "sm,ucx", "One-sided operations go the same way."),
        Variable::new("OMPI_MCA_pml_ucx_tls", "any", "By default Open MPI takes UCX only for some transports"),
        Variable::new("OMPI_MCA_pml_ucx_devices", "any", "and only for Mellanox devices."),
    ]
}

fn write(proof: &Proof, tcp: &Tcp, what: &str, notes: Vec<String>, mut settings: Vec<Variable>) -> Result<String> {
    settings.extend([
        Variable::new(
            "OMPI_MCA_oob_tcp_if_include",
            control_ports(proof, tcp)?,
            "Keep Open MPI's daemons on the fabric. An address out of reach costs minutes of silence.",
        ),
        Variable::new("OMPI_MCA_plm_rsh_no_tree_spawn", 1, "Only this node needs ssh access to the others."),
    ]);
    // mpirun passes OMPI_* on by itself.
    let others = settings.iter().filter(|s| s.per_node_values().is_none() && !s.name.starts_with("OMPI_"));
    let forwarded: String = others.map(|setting| format!("-x {} \\\n  ", setting.name)).collect();
    let start = format!(
        "hosts=\nfor node in $nodes; do hosts=${{hosts:+$hosts,}}$node:$slots; done\n\
         [ -n \"$own_hosts\" ] || set -- --host \"$hosts\" \"$@\"\n\
         exec ${{MPIRUN:-mpirun}} {forwarded}\"$@\"\n"
    );
    launcher::write(proof, what, notes, &settings, &start)
}

/// The daemons start before the wrapper, so one list serves all nodes. They pass over a name that a
/// node lacks but complain of such a network, so names are used unless one is another link somewhere.
fn control_ports(proof: &Proof, tcp: &Tcp) -> Result<String> {
    let mut list: BTreeSet<String> = tcp.netdevs(proof)?.into_iter().map(Into::into).collect();
    let clashes = proof.run.evidence.environment.iter().any(|node| {
        let is_fabric = |name: &String| node.ports.iter().any(|port| port.facts.link.name == *name);
        node.facts.links.iter().any(|link| list.contains(&link.name) && !is_fabric(&link.name))
    });
    if clashes {
        let ports = tcp.ports.iter().map(|&port| proof.topology.port(port));
        list = ports.map(|port| port.address.trunc().to_string()).collect();
    }
    Ok(Vec::from_iter(list).join(","))
}
