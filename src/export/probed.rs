//! Probes what an export of job settings rests on, and then writes it.

use std::path::Path;

use super::kind::Kind;
use super::render;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::NodeId;
use crate::facts::Ucx;
use crate::job::libraries::{self, Found};
use crate::job::proof::Proof;
use crate::job::rdma::Library;
use crate::job::survey;

pub struct Probed {
    pub text: String,
    /// Why settings that could have used RDMA on this fabric use TCP.
    pub why_tcp: Option<String>,
}

/// `mpirun` is the one whose UCX an Open MPI launcher should suit.
pub async fn probe_and_write(
    cluster: &mut Cluster,
    nodes: &[NodeId],
    kind: Kind,
    mpirun: &Path,
) -> Result<Probed> {
    cluster.require_configured_on(nodes)?;
    let mut ucx = Ucx::Unknown;
    let mut found = Found::default();
    if kind == Kind::Openmpi {
        (ucx, found) = libraries::of_open_mpi(cluster, nodes, mpirun).await?;
        // The launcher may be run with another mpirun, so one without UCX rules nothing out.
        ucx = ucx.max(Ucx::Unknown);
    } else if kind.library(ucx) == Some(Library::Libfabric) {
        found = libraries::of_intel_mpi(cluster, nodes).await?;
    }
    let evidence = survey::survey(cluster, nodes, kind.needs(ucx), &found).await?;
    let proof = Proof::of(&evidence, nodes);
    Ok(Probed {
        text: render::settings(kind, &proof, ucx)?,
        why_tcp: render::why_tcp(kind, &proof, ucx),
    })
}
