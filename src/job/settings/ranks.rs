//! Where a process stands in its job, as torch.distributed and torchrun read it.

use super::variable::Variable;
use crate::job::proof::Proof;
use crate::job::tcp::Tcp;

/// With `mpi_slots`, each rank's own number comes from Open MPI.
pub fn variables(proof: &Proof, tcp: &Tcp, port: u16, mpi_slots: Option<usize>) -> Vec<Variable> {
    let count = proof.nodes.len();
    let slots = mpi_slots.unwrap_or(1);
    let mut variables = vec![
        Variable::new("WORLD_SIZE", count * slots, "The number of ranks."),
        Variable::new("LOCAL_WORLD_SIZE", slots, "The number on each node."),
        Variable::new(
            "MASTER_ADDR",
            tcp.addresses[0],
            "The first node, where the ranks meet.",
        ),
        Variable::new("MASTER_PORT", port, "The port at which they meet."),
        Variable::per_node("NODE_RANK", 0..count, "The node's place among the job's."),
        Variable::per_node(
            "HOPRING_NODE",
            proof.nodes.iter().map(|node| proof.name(*node)),
            "Its name.",
        ),
        Variable::per_node(
            "HOPRING_ADDRESS",
            &tcp.addresses,
            "Its address on the fabric.",
        ),
    ];
    if mpi_slots.is_none() {
        let for_torchrun = "The same, for torchrun.";
        variables.extend([
            Variable::per_node("RANK", 0..count, "There is one rank on each node."),
            Variable::new("LOCAL_RANK", 0, "So it is the node's first."),
            Variable::new("PET_NNODES", count, "The number of nodes, for torchrun."),
            Variable::per_node("PET_NODE_RANK", 0..count, for_torchrun),
            Variable::new("PET_MASTER_ADDR", tcp.addresses[0], for_torchrun),
            Variable::new("PET_MASTER_PORT", port, for_torchrun),
            Variable::new(
                "PYTHONUNBUFFERED",
                1,
                "Python then prints as it goes, though not to a terminal.",
            ),
        ]);
    }
    variables
}
