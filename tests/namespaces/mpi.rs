//! `hopring run --mpi` with Debian's Open MPI, over TCP.

use crate::cluster::Cluster;
use crate::open_mpi;
use crate::support::Mpi;

#[test]
#[ignore = "needs Open MPI"]
fn an_all_to_all_runs_over_the_fabric_on_a_ring_and_round_a_dead_cable() {
    open_mpi::all_to_all_over_tcp(&Cluster::applied_ring(4), &Mpi::debians());
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_get_their_arguments_as_typed_and_every_early_end_leaves_nothing() {
    open_mpi::arguments_and_early_ends(&Cluster::applied_ring(3), &Mpi::debians());
}

#[test]
#[ignore = "needs Open MPI"]
fn the_exported_launcher_runs_on_some_of_the_nodes_by_name() {
    open_mpi::exported_launcher(&Cluster::applied_ring(4), &Mpi::debians());
}
