//! Intel MPI, which reaches the network through libfabric.

use super::ucx;
use super::variable::Variable;
use crate::error::{Error, Exit, Result};
use crate::job::proof::Proof;
use crate::job::rdma::{self, Rdma};
use crate::job::tcp::Tcp;

pub fn variables(proof: &Proof, tcp: &Tcp, rdma: Option<&Rdma>) -> Result<Vec<Variable>> {
    let mut variables = vec![Variable::new(
        "I_MPI_FABRICS",
        "shm:ofi",
        "Shared memory in a node, libfabric between.",
    )];
    match rdma {
        None if !tcp.may_bind => {
            let message = "Intel MPI needs the node addresses on a device of their own here. Run hopring apply.";
            return Err(Error {
                exit: Exit::Fault,
                message: message.into(),
            });
        }
        None => variables.extend([
            Variable::new("FI_PROVIDER", "tcp", "Do not try RDMA."),
            Variable::per_node(
                "FI_TCP_IFACE",
                &tcp.netdevs,
                "An address that every node reaches.",
            ),
        ]),
        Some(rdma) if rdma::libfabric_takes_ucx(proof) => {
            variables.push(Variable::new(
                "FI_PROVIDER",
                "mlx",
                "Intel's provider for ConnectX cards. It needs UCX.",
            ));
            variables.extend(ucx::variables(proof, tcp, rdma));
        }
        Some(rdma) => variables.extend([
            Variable::new(
                "FI_PROVIDER",
                "verbs",
                "Plain verbs. The connection manager chooses the GID and the traffic class.",
            ),
            Variable::per_node(
                "FI_VERBS_IFACE",
                rdma.devices.iter().map(|device| proof.netdev(device.at)),
                "The port through which every other node was reached.",
            ),
        ]),
    }
    Ok(variables)
}
