//! NCCL's environment, as a file to source.

use super::basis::Basis;
use super::script;
use crate::error::Result;
use crate::job::memlock::RAISE_SOFT;
use crate::job::settings::nccl;

pub fn environment(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let variables = nccl::variables(proof, tcp, rdma.as_ref());
    let mut notes = vec!["Source it on every node before the job starts there: . ./FILE".into()];
    notes.extend(basis.notes());
    notes.extend(nccl::copied_by_ray(proof, &variables).map(|note| note.to_string()));
    Ok(format!(
        "{}\n{}{}\n{}# RDMA pins memory.\n{RAISE_SOFT}\n",
        script::header(proof, &basis.named("NCCL"), notes),
        script::per_node_comments(&variables),
        script::by_host(proof, &variables, "return 1")?,
        script::exports(&variables)?
    ))
}
