//! A launcher for Intel MPI.

use super::basis::Basis;
use super::{launcher, script};
use crate::error::Result;
use crate::job::settings::{Variable, intelmpi};

pub fn notes(basis: &Basis) -> Vec<String> {
    let mut notes = basis.notes();
    if basis.rdma.as_ref().is_some_and(|rdma| rdma.is_soft()) {
        notes.push(
            "libfabric's verbs provider is not known to work on Soft-RoCE. Open MPI does.".into(),
        );
    }
    notes
}

pub fn launcher(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let variables = intelmpi::variables(proof, tcp, rdma.as_ref())?;
    let control = [Variable::per_node(
        "I_MPI_HYDRA_IFACE",
        &tcp.netdevs,
        "The others call back to this device.",
    )];
    let start = format!(
        "{}{}[ -n \"$own_hosts\" ] || set -- -hosts \"$(echo \"$nodes\" | tr ' ' ,)\" -ppn \"$slots\" \"$@\"\n\
         exec ${{MPIRUN:-mpirun}} \"$@\"\n",
        script::per_node_comments(&control),
        script::by_host(proof, &control, "exit 1")?,
    );
    launcher::write(
        basis,
        &basis.named("Intel MPI"),
        notes(basis),
        variables,
        &start,
    )
}
