use crate::cluster::Cluster;
use crate::rig::Lab;
use crate::support::{Mpi, program};
use crate::{open_mpi, transports};

fn mpi() -> Mpi {
    let home = program("open-mpi-5");
    let variables = format!("LD_LIBRARY_PATH={home}/lib");
    let mpirun = format!("{home}/bin/mpirun");
    Mpi {
        options: format!("--mpi --mpirun {mpirun} --env {variables}"),
        mpirun,
        variables,
        reads_routes: true,
    }
}

/// Puts it on the guests, at the path that it was installed for.
fn installed(lab: Lab) -> Lab {
    let home = program("open-mpi-5");
    lab.everywhere(|node| {
        if lab.sh(node, &format!("ls {home} || true")).is_empty() {
            let mut unpack = lab.command(&format!("lab exec . {node} -- tar -xPf -"));
            assert!(
                unpack
                    .stdin(std::fs::File::open(format!("{home}.tar")).unwrap())
                    .status()
                    .unwrap()
                    .success()
            );
        }
    });
    lab
}

#[test]
#[ignore = "needs scripts/programs"]
fn in_namespaces() {
    open_mpi::all_to_all_over_tcp(&Cluster::applied_ring(4), &mpi());
    open_mpi::arguments_and_early_ends(&Cluster::applied_ring(3), &mpi());
    open_mpi::exported_launcher(&Cluster::applied_ring(4), &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_chain() {
    transports::layer_2_chain(&installed(Lab::with("chain", 3)), &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_routed_ring() {
    transports::routed_ring(&installed(Lab::with("routed", 4)), &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_routed_triangle() {
    let lab = installed(Lab::with("routed", 3));
    transports::own_cables(&lab, &mpi());
    transports::exported_launcher_after_a_gid_has_moved(&lab, &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_switch() {
    let lab = installed(Lab::with("switch", 3));
    transports::own_cables(&lab, &mpi());
    // Its UCX needs its own libibverbs, which it finds without any variable.
    let ran = lab.hopring(&format!(
        "run test.yaml --mpi --mpirun {} -- true",
        mpi().mpirun
    ));
    ran.exits(0).says("set up for RDMA.");
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_tc_ring() {
    let lab = installed(Lab::with("tc", 4));
    transports::layer_2_ring(&lab, &mpi());
    transports::layer_2_ring_with_a_dead_cable(&lab, &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_firmware_chaining() {
    let mut lab = Lab::take();
    lab.cable("firmware", 4);
    lab.hopring("apply test.yaml --yes --reboot --no-latency")
        .exits(0);
    let lab = installed(lab);
    transports::ring_without_same_port_paths(&lab, &mpi());
    lab.hopring("lab model . --deliver-sibling --keep-lldp")
        .exits(0);
    transports::layer_2_ring(&lab, &mpi());
    lab.discard();
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_its_own_lab_with_a_full_mesh() {
    let lab = installed(Lab::of_file(
        include_str!("../../topologies/full-mesh.yaml"),
        &["n1", "n2", "n3", "n4"],
    ));
    lab.mend();
    transports::own_cables(&lab, &mpi());
    lab.discard();
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_its_own_lab_with_two_rails() {
    let lab = installed(Lab::of_file(transports::TWO_RAILS, &["n1", "n2"]));
    lab.mend();
    transports::own_cables(&lab, &mpi());
    lab.discard();
}
