//! `hopring run --mpi` and `validate --mpi` with Debian's Open MPI, over TCP.

use crate::cluster::Cluster;
use crate::open_mpi;
use crate::support::{Mpi, findings};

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
fn validate_runs_its_trial_without_ssh_between_the_nodes_and_without_one_that_is_set_aside() {
    let ring = Cluster::applied_ring(3);
    // mpirun's own ssh would be the first on a node's PATH, and refuses as a node without keys does.
    ring.write(
        "wrapper",
        "#!/bin/sh\nPATH=${0%/*}/keyless:$PATH exec mpirun \"$@\"\n",
    );
    ring.write(
        "refuse",
        "#!/bin/sh\necho Permission denied >&2; exit 255\n",
    );
    let folder = ring.dir.path().display();
    ring.sh(
        1,
        &format!("cd {folder}; chmod +x wrapper refuse; mkdir keyless; ln refuse keyless/ssh"),
    );
    let validate = |mpirun: &str, exit| {
        let words = "validate ring.yaml --no-latency --no-baseline --json --mpi --mpirun";
        ring.hopring(&format!("{words} {folder}/{mpirun}"))
            .exits(exit)
            .json()
    };
    let whole = validate("wrapper", 0);
    assert!(
        findings(&whole, "warning").contains(&"mpi-tcp n1".into()),
        "{whole}"
    );

    ring.hopring("heal ring.yaml --without n1 --yes").exits(0);
    let without = validate("wrapper", 1);
    assert_eq!(without["verdict"], "degraded");
    assert!(
        findings(&without, "warning").contains(&"mpi-tcp n2".into()),
        "{without}"
    );

    let failed = validate("refuse", 1);
    assert_eq!(failed["verdict"], "fail");
    assert!(
        findings(&failed, "error").contains(&"mpi-failed n2".into()),
        "{failed}"
    );
    assert!(
        failed["findings"]
            .to_string()
            .contains("did not finish: Permission denied")
    );
    ring.assert_idle();
}

#[test]
#[ignore = "needs Open MPI"]
fn the_exported_launcher_runs_on_some_of_the_nodes_by_name() {
    open_mpi::exported_launcher(&Cluster::applied_ring(4), &Mpi::debians());
}
