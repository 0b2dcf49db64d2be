//! Settings and a launcher for Intel MPI, which reaches the network through libfabric.

use super::proof::Proof;
use super::script::{self, Variable};
use super::tcp::Tcp;
use super::{launcher, rdma};
use crate::error::Result;

pub struct Choice {
    pub rdma: bool,
    pub notes: Vec<String>,
    pub settings: Vec<Variable>,
}

pub fn choose(proof: &Proof, tcp: &Tcp) -> Result<Choice> {
    let mut settings = vec![Variable::new("I_MPI_FABRICS", "shm:ofi", "Shared memory in a node, libfabric between.")];
    let Some(devices) = rdma::all_to_all(proof) else {
        if !tcp.may_bind {
            let mut refusal = proof.unproven("A same-port path, which Intel MPI needs for TCP as for RDMA,");
            refusal.message.push_str(" `hopring export openmpi` needs only facing paths.");
            return Err(refusal);
        }
        settings.extend([
            Variable::new("FI_PROVIDER", "tcp", "Do not try RDMA."),
            Variable::per_node("FI_TCP_IFACE", tcp.netdevs(proof)?, "A port that every node reaches."),
        ]);
        return Ok(Choice { rdma: false, notes: vec![format!("{} This uses TCP.", rdma::why_not(proof))], settings });
    };
    let mut notes = Vec::from_iter(rdma::memlock_warning(proof));
    let driver = |device: &rdma::Device| proof.facts(device.at).and_then(|facts| facts.driver.as_deref());
    if devices.iter().all(|device| !device.port.soft && driver(device) == Some("mlx5_core")) {
        settings.push(Variable::new("FI_PROVIDER", "mlx", "Intel's provider for ConnectX cards. It needs UCX."));
        settings.extend(rdma::ucx(proof, &devices));
    } else {
        if rdma::any_soft(&devices) {
            notes.push("libfabric's verbs provider is not known to work on Soft-RoCE. Open MPI does.".into());
        }
        let netdevs: Vec<&str> = devices.iter().map(|device| proof.netdev(device.at)).collect::<Result<_>>()?;
        settings.extend([
            Variable::new("FI_PROVIDER", "verbs", "Plain verbs. The traffic class is the connection manager's."),
            Variable::per_node("FI_VERBS_IFACE", netdevs, "The port through which every other node was reached."),
            Variable::per_node(
                "FI_VERBS_GID_IDX",
                devices.iter().map(|device| device.gid_index),
                "Its fabric address.",
            ),
        ]);
    }
    Ok(Choice { rdma: true, notes, settings })
}

pub fn launcher(proof: &Proof) -> Result<String> {
    let tcp = Tcp::of(proof)?;
    let Choice { rdma, notes, settings } = choose(proof, &tcp)?;
    let control = [Variable::per_node("I_MPI_HYDRA_IFACE", tcp.netdevs(proof)?, "The others call back to this port.")];
    let start = format!(
        "{}{}[ -n \"$own_hosts\" ] || set -- -hosts \"$(echo \"$nodes\" | tr ' ' ,)\" -ppn \"$slots\" \"$@\"\n\
         exec ${{MPIRUN:-mpirun}} \"$@\"\n",
        script::per_node_comments(&control),
        script::by_host(proof, &control, "exit 1")?,
    );
    launcher::write(proof, if rdma { "Intel MPI over RDMA" } else { "Intel MPI over TCP" }, notes, &settings, &start)
}
