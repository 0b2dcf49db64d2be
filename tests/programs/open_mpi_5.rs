use crate::cluster::Cluster;
use crate::rig::Lab;
use crate::support::{Mpi, program};
use crate::{open_mpi, pairs, transports};

const ALL_OF_FOUR: &str = "12 13 14 23 24 34";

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
    open_mpi::bench_and_forecast(&Cluster::applied_ring(4), &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_chain() {
    transports::layer_2_chain(&installed(Lab::with("chain", 3)), &mpi());
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_a_routed_ring() {
    let lab = installed(Lab::with("routed", 4));
    pairs::neighbours_have_rdma(&lab, &mpi());
    pairs::options_and_changes_keep_rdma(&lab, &mpi());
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
    pairs::have_rdma(&lab, &mpi(), "", ALL_OF_FOUR, &[1, 2]);
    pairs::one_sided_holds(&lab, &mpi(), 1);
    pairs::hpcc_passes(&lab, &mpi());

    for node in lab.nodes {
        lab.plug(&format!("{node}:east delay 50"));
    }
    let timed = pairs::run(&lab, &mpi(), "-- patterns latency").exits(0);
    let latencies = pairs::figures(&timed.stderr);
    assert_eq!(latencies.len(), 6);
    for (pair, milliseconds) in latencies {
        let hops = if pair == "13" || pair == "24" { 2 } else { 1 };
        assert_eq!(milliseconds / 50, hops, "{pair}: {milliseconds} ms");
    }
    lab.discard();
}

/// Passes as it is, and again after a relay's reboot, its driver's reload, and a cut cable.
fn relays_carry_every_pair(lab: &Lab, all: &str, card: &str) {
    lab.mend();
    pairs::install(lab);
    pairs::have_rdma(lab, &mpi(), "", all, &[1, 2]);
    pairs::one_sided_holds(lab, &mpi(), 1);
    pairs::hpcc_passes(lab, &mpi());

    lab.hopring("lab reboot . n2").exits(0);
    lab.await_keeper("n2");
    lab.validate(0);
    pairs::have_rdma(lab, &mpi(), "", all, &[1, 2]);

    lab.sh("n3", &format!("devlink dev reload pci/{card}"));
    lab.hopring("validate test.yaml --wait --no-latency --no-baseline")
        .exits(0);
    pairs::have_rdma(lab, &mpi(), "", all, &[1, 2]);

    lab.plug("n1:east cut");
    lab.hopring("heal test.yaml --yes").exits(0);
    let hops = Vec::from_iter(1..lab.nodes.len());
    pairs::have_rdma(lab, &mpi(), "", all, &hops);
    let abandoned = "cat /sys/module/labnic/parameters/tags_abandoned";
    assert!(
        lab.everywhere(|node| lab.sh(node, abandoned))
            .iter()
            .all(|count| count == "0\n")
    );
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_its_own_lab_with_four_relays_on_two_rails() {
    let sparks = "transit: relay\nports: {west: [w0, w1], east: [e0, e1]}\nnodes: [n1, n2, n3, n4]";
    let lab = installed(Lab::of_file(sparks, &pairs::SIX[..4]));
    relays_carry_every_pair(&lab, ALL_OF_FOUR, "0000:00:04.1");
    lab.discard();
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_its_own_lab_with_five_relays() {
    let ring = "transit: relay\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3, n4, n5]";
    let lab = installed(Lab::of_file(ring, &pairs::SIX[..5]));
    relays_carry_every_pair(&lab, "12 13 14 15 23 24 25 34 35 45", "0000:00:04.0");
    lab.discard();
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn on_its_own_lab_with_a_routed_ring_of_six() {
    let lab = installed(Lab::of_file(pairs::ROUTED_SIX, &pairs::SIX));
    lab.mend();
    pairs::six_of_fifteen_have_rdma(&lab, &mpi());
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
