use crate::cluster::Cluster;
use crate::support::program;

#[test]
#[ignore = "needs scripts/programs"]
fn the_intelmpi_export_runs_an_all_to_all_over_tcp() {
    let ring = Cluster::applied_ring(4);
    ring.write(
        "job.sh",
        &ring.hopring("export intelmpi ring.yaml").exits(0).stdout,
    );
    let home = program("intel-mpi");
    let job = format!(
        "PATH={home}/bin:$PATH LD_LIBRARY_PATH={home}/lib sh job.sh IMB-MPI1 -npmin 4 -msglog 16:16 -iter 20 alltoall"
    );
    let output = ring.with_ssh_between_nodes(1, &job);
    assert!(
        output.contains("#processes = 4") && output.contains("All processes entering MPI_Finalize"),
        "{output}"
    );
    assert!(ring.received(3) > 3 * 20 * (64 << 10));
}
