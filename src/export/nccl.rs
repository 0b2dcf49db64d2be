//! NCCL's environment, as a file to source.

use super::basis::Basis;
use super::script;
use crate::error::Result;
use crate::job::settings::nccl;

pub fn environment(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let variables = nccl::variables(proof, tcp, rdma.as_ref());
    let usage = "Source it on every node before the job starts there: . ./FILE".to_owned();
    Ok(format!(
        "{}\n{}{}\n{}",
        script::header(
            proof,
            &basis.named("NCCL"),
            [usage].into_iter().chain(basis.notes())
        ),
        script::per_node_comments(&variables),
        script::by_host(proof, &variables, "return 1")?,
        script::exports(&variables)?
    ))
}
