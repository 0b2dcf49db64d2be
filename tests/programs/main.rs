//! Jobs under programs that take long to install, which `scripts/programs` does: Open MPI 5 with a current UCX,
//! Intel MPI, PyTorch and LAMMPS.
#![allow(dead_code, reason = "the other tests' rigs have more than these need")]

#[path = "../namespaces/cluster.rs"]
mod cluster;
mod forecast;
mod intel_mpi;
#[path = "../namespaces/open_mpi.rs"]
mod open_mpi;
mod open_mpi_5;
#[path = "../lab/pairs.rs"]
mod pairs;
#[path = "../lab/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod torch;
#[path = "../lab/transports.rs"]
mod transports;
