//! Launchers for Open MPI. Parameters go in the environment, where the user's own `--mca` overrides them.

use super::basis::Basis;
use super::launcher;
use crate::error::Result;
use crate::job::settings::openmpi;

pub fn launcher(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let mut notes = basis.notes();
    if rdma.is_none() && !tcp.may_bind {
        notes.push("Open MPI's own TCP would take same-port paths, which are not proven. So this needs UCX.".into());
    }
    let variables = openmpi::variables(proof, tcp, rdma.as_ref());
    let mut forwarded = String::new();
    for variable in &variables {
        // mpirun passes its own on by itself.
        let is_own = variable.name.starts_with("OMPI_") || variable.name.starts_with("PRTE_");
        if variable.is_shared() && !is_own {
            forwarded += &format!("-x {} \\\n  ", variable.name);
        }
    }
    let start = format!(
        "hosts=\nfor node in $nodes; do hosts=${{hosts:+$hosts,}}$node:$slots; done\n\
         [ -n \"$own_hosts\" ] || set -- --host \"$hosts\" \"$@\"\n\
         exec ${{MPIRUN:-mpirun}} {forwarded}\"$@\"\n"
    );
    launcher::write(basis, &basis.named("Open MPI"), notes, variables, &start)
}
