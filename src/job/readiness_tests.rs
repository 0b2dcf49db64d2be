//! What the job's user meets on the nodes, against what the job is given.

use super::nccl::tests::{all_nodes, sparks, values};
use super::proof::Proof;
use super::rdma::{Library, Pairing};
use super::readiness::Readiness;
use super::settings::{intelmpi, nccl};
use super::tcp::Tcp;
use super::testing::{ROCE, fabric, proven};
use crate::fabric::NodeId;
use crate::fabric::testing::nodes_at;
use crate::facts::Ucx;
use crate::facts::libraries::{Nccl, NcclVersion, Verbs};
use crate::record::run::Evidence;

const OPEN_MPI: Library = Library::Ucx(Ucx::Version(1, 13));

/// Whether a job on all the nodes gets RDMA, and what it is told.
fn met(evidence: &Evidence, library: Library) -> (bool, String) {
    let nodes = all_nodes(evidence);
    let readiness = Readiness::of(&Proof::of(evidence, &nodes), library);
    let said: Vec<String> = readiness
        .shortfalls
        .iter()
        .map(ToString::to_string)
        .collect();
    (readiness.rdma.is_some(), said.join(" "))
}

#[test]
fn the_limit_on_locked_memory_is_held_against_the_devices_that_the_job_gets() {
    for (transit, mib, has_rdma, is_told) in [
        ("tc", 8, false, true),
        ("tc", 64, false, true),
        ("tc", 96, true, true),
        ("routed", 128, false, true),
        ("routed", 192, true, true),
        ("routed", 1024, true, false),
    ] {
        let mut ring = fabric(3, &format!("transit: {transit}"));
        ring.environment[1].facts.memlock_kib = Some(mib << 10);
        for library in [OPEN_MPI, Library::Nccl] {
            let (rdma, said) = met(&ring, library);
            assert_eq!(
                (rdma, said.contains("On n2, run `echo")),
                (has_rdma, is_told),
                "{transit} {mib}"
            );
        }
    }
}

#[test]
fn a_ucx_without_the_device_gets_tcp_and_the_command_of_the_nodes_own_system() {
    let mut ring = fabric(3, "transit: tc");
    ring.environment[2].facts.distribution = vec!["rocky".into(), "rhel".into()];
    for (ucx, has_rdma, told) in [
        (
            Verbs::NoModule,
            false,
            "There, run `sudo dnf install ucx ucx-ib`",
        ),
        (
            Verbs::Devices(vec!["mlx5_7".into()]),
            false,
            "The UCX on n3 cannot open mlx5_1",
        ),
        (Verbs::Devices(vec!["mlx5_1".into()]), true, ""),
        (Verbs::Unknown, true, ""),
    ] {
        ring.environment[2].facts.libraries.ucx = ucx;
        let (rdma, said) = met(&ring, OPEN_MPI);
        assert!(
            rdma == has_rdma && said.contains(told) && said.is_empty() == has_rdma,
            "{said}"
        );
        assert!(met(&ring, Library::Nccl).0);
    }
}

#[test]
fn intel_mpi_takes_ucx_only_where_that_has_the_device_and_verbs_likewise() {
    let mut ring = fabric(3, "transit: firmware");
    let nodes = all_nodes(&ring);
    for (ucx, libfabric, provider) in [
        (Verbs::Unknown, Verbs::Unknown, "mlx"),
        (Verbs::NotInstalled, Verbs::Unknown, "verbs"),
        (
            Verbs::NoModule,
            Verbs::Devices(vec!["mlx5_1".into()]),
            "verbs",
        ),
        (Verbs::NoModule, Verbs::Devices(Vec::new()), "tcp"),
    ] {
        ring.environment[0].facts.libraries.ucx = ucx;
        ring.environment[0].facts.libraries.libfabric = libfabric;
        let proof = Proof::of(&ring, &nodes);
        let readiness = Readiness::of(&proof, Library::Libfabric);
        let variables =
            intelmpi::variables(&proof, &Tcp::of(&proof).unwrap(), readiness.rdma.as_ref())
                .unwrap();
        let chosen = variables
            .iter()
            .find(|variable| variable.name == "FI_PROVIDER");
        assert_eq!(chosen.unwrap().common_value(), Some(provider));
        assert_eq!(readiness.shortfalls.is_empty(), provider == "mlx");
    }
}

#[test]
fn an_old_nccl_gets_sockets_only_where_it_would_have_to_choose_by_subnet() {
    for (count, version, has_rdma) in [
        (3, NcclVersion(2, 29, 7), false),
        (3, NcclVersion(2, 30, 4), false),
        (3, NcclVersion(2, 30, 7), true),
        (2, NcclVersion(2, 29, 7), true),
    ] {
        let mut ring = sparks(count, 0);
        ring.environment[1].facts.libraries.nccl = Some(Nccl {
            version,
            path: "/venv".into(),
            wheel: Some("nvidia-nccl-cu13".into()),
        });
        let (rdma, said) = met(&ring, Library::Nccl);
        assert_eq!(
            (rdma, said.contains("'nvidia-nccl-cu13>=2.30.7'")),
            (has_rdma, !has_rdma)
        );
    }
}

#[test]
fn two_sparks_get_one_list_for_ray_unless_it_would_select_another_port_that_is_up() {
    let mut ring = sparks(3, 0);
    let pair = nodes_at(&[0, 1]);
    let note = |ring: &Evidence| {
        let proof = Proof::of(ring, &pair);
        let rdma = Readiness::of(&proof, Library::Nccl).rdma;
        nccl::copied_by_ray(
            &proof,
            &nccl::variables(&proof, &Tcp::of(&proof).unwrap(), rdma.as_ref()),
        )
    };
    for (node, port) in [(0, 1), (1, 0)] {
        ring.environment[node].facts.rdma_ports_up =
            vec![format!("rocep1s0f{port}:1"), format!("roceP2p1s0f{port}:1")];
    }
    assert_eq!(
        values(&ring, &pair, "NCCL_IB_HCA"),
        ["=roceP2p1s0f0:1,roceP2p1s0f1:1,rocep1s0f0:1,rocep1s0f1:1"; 2]
    );
    assert!(note(&ring).is_none());

    ring.environment[NodeId(1)]
        .facts
        .rdma_ports_up
        .push("rocep1s0f1:1".into());
    assert_eq!(
        values(&ring, &pair, "NCCL_IB_HCA")[1],
        "=rocep1s0f0:1,roceP2p1s0f0:1"
    );
    assert!(
        note(&ring)
            .unwrap()
            .remedy
            .contains(r#"On n1, put ["NCCL_IB_HCA"] in"#)
    );
}

/// Two nodes with two rails in one /24. These are the last numbers of the first rail's ends, and then of the second's.
fn in_one_subnet([a1, a2, b1, b2]: [u8; 4]) -> Evidence {
    let text = format!(
        "layout: chain\ntransit: routed\n{ROCE}\nnodes:
  - {{name: n1, east: [{{device: a, address: 192.168.100.{a1}/24}}, {{device: b, address: 192.168.100.{b1}/24}}]}}
  - {{name: n2, west: [{{device: a, address: 192.168.100.{a2}/24}}, {{device: b, address: 192.168.100.{b2}/24}}]}}"
    );
    proven(crate::fabric::parse(&text, "test.yaml".as_ref()).unwrap())
}

#[test]
fn rails_in_one_subnet_are_told_apart_by_a_longer_prefix_or_else_mpi_gets_one_and_the_reason() {
    let pair = in_one_subnet([10, 11, 14, 15]);
    let nodes = all_nodes(&pair);
    let readiness = Readiness::of(&Proof::of(&pair, &nodes), OPEN_MPI);
    assert!(readiness.shortfalls.is_empty());
    assert_eq!(readiness.rdma.unwrap().pairing, Pairing::Subnet(30));

    let pair = in_one_subnet([1, 3, 2, 4]);
    let (rdma, said) = met(&pair, OPEN_MPI);
    assert!(
        rdma && said.starts_with("a and b are both in 192.168.100.0/24"),
        "{said}"
    );
    assert_eq!(met(&pair, Library::Nccl), (true, String::new()));
}
