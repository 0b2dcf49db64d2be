//! Runs for the tests, and the rendered output.

mod shell;

use super::render::{paper, settings};
use super::*;
use crate::error::{Exit, Result};
use crate::fabric::Topology;
use crate::fabric::testing::nodes_at;
use crate::fabric::testing::{full_mesh, mesh, topology};
use crate::facts::Ucx;
use crate::job::proof::Proof;
use crate::job::testing::{ROCE, TWO_RAILS, fabric, failing, proven, without_node_devices};
use crate::plan::roce::Profile;
use crate::record::run::Evidence;

fn export_for(nodes: &[usize], kind: Kind, evidence: &Evidence) -> Result<String> {
    settings(kind, &Proof::of(evidence, &nodes_at(nodes)), Ucx::Unknown)
}

fn export(kind: Kind, evidence: &Evidence) -> Result<String> {
    export_for(
        &Vec::from_iter(0..evidence.topology.nodes.len()),
        kind,
        evidence,
    )
}

fn render(kind: Kind, topology: &Topology) -> Result<String> {
    paper(kind, topology).unwrap()
}

#[test]
fn every_job_setting_for_a_layer_2_ring() {
    let ring = fabric(3, "name: solver\ntransit: tc");
    use Kind::*;
    for kind in [
        Hostfile, Hosts, Openmpi, OpenmpiTcp, Intelmpi, Ansys, Nccl, Docker,
    ] {
        assert!(paper(kind, &ring.topology).is_none());
        // The launchers' common parts are run by the shell tests.
        let common = [
            include_str!("../launcher.sh"),
            include_str!("../gids.sh"),
            include_str!("../answers.sh"),
        ];
        let text = common
            .iter()
            .fold(export(kind, &ring).unwrap(), |text, part| {
                text.replace(part, "[common]\n")
            });
        insta::assert_snapshot!(format!("{kind:?}").to_lowercase(), text);
    }
}

#[test]
fn nccl_on_a_routed_ring_keeps_to_neighbours() {
    let ring = fabric(4, "transit: routed");
    insta::assert_snapshot!("nccl_routed", export(Kind::Nccl, &ring).unwrap());
    insta::assert_snapshot!("spark_vllm_routed", export(Kind::SparkVllm, &ring).unwrap());
}

#[test]
fn spark_vllm_gets_one_list_of_devices_only_where_each_node_can_find_its_own_in_it() {
    let pair = export_for(&[2, 3], Kind::SparkVllm, &fabric(4, "transit: routed")).unwrap();
    assert!(
        pair.contains("\nIB_IF=mlx5_0,mlx5_1\n")
            && pair.contains("AWARE_ROUTING=1")
            && !pair.contains("LINKS"),
        "{pair}"
    );
    assert!(
        export_for(&[2, 3], Kind::SparkVllm, &fabric(4, "transit: tc"))
            .unwrap_err()
            .message
            .contains("one IB_IF")
    );
    let mut ring = fabric(3, "layout: switch");
    ring.environment[0].ports[0]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .device = "$(true)".into();
    assert_eq!(
        export(Kind::SparkVllm, &ring).unwrap_err().exit,
        Exit::BadInput
    );
}

#[test]
fn mpi_gets_every_rail() {
    let text = export_for(
        &[0, 2],
        Kind::Openmpi,
        &fabric(3, &format!("transit: routed\n{TWO_RAILS}")),
    )
    .unwrap();
    assert!(
        text.contains("for n1, n3 of a ring")
            && text.contains("MAX_RNDV_RAILS=2")
            && !text.contains("host2"),
        "{text}"
    );
    assert!(
        text.contains("mlx5_0:1,mlx5_1:1") && text.contains("mlx5_2:1,mlx5_3:1"),
        "{text}"
    );
}

#[test]
fn on_a_ring_without_node_devices_or_same_port_paths_tcp_leaves_its_source_to_the_routes() {
    let ring = without_node_devices(failing(fabric(4, "transit: firmware"), |path| !path.facing));
    let text = export(Kind::Openmpi, &ring).unwrap();
    assert!(text.contains("UCX_TCP_EP_BIND_SRC_ADDR=n") && !text.contains("btl_tcp_if_include"));
    assert!(
        export(Kind::Nccl, &ring)
            .unwrap()
            .contains("export NCCL_NET=Socket")
    );
    assert_eq!(
        [Kind::Intelmpi, Kind::Ansys].map(|kind| export(kind, &ring).unwrap_err().exit),
        [Exit::Fault; 2]
    );
}

#[test]
fn nodes_that_differ_must_have_their_own_host_names() {
    let mut ring = fabric(3, "transit: tc");
    ring.environment[1].facts.hostname = "host1".into();
    assert!(
        export(Kind::Openmpi, &ring)
            .unwrap_err()
            .message
            .starts_with("n2 shares the host name")
    );
}

#[test]
fn soft_roce_and_a_low_memlock_show_only_where_they_hold() {
    let mut ring = fabric(3, "transit: tc");
    let marks = |ring: &Evidence| {
        ["DGID_CHECK=n", "On n2 the ssh user may lock 64 KiB"]
            .map(|mark| export(Kind::Openmpi, ring).unwrap().contains(mark))
    };
    assert_eq!(marks(&ring), [false; 2]);
    let node = &mut ring.environment[1];
    node.facts.memlock_kib = Some(64);
    node.ports
        .iter_mut()
        .for_each(|port| port.facts.rdma.as_mut().unwrap().soft = true);
    assert_eq!(marks(&ring), [true; 2]);
    let intel = export(Kind::Intelmpi, &ring).unwrap();
    assert!(intel.contains("FI_PROVIDER=verbs") && !intel.contains("GID_IDX"));
}

#[test]
fn daemons_go_by_network_where_a_ports_name_is_another_link_elsewhere() {
    let mut switch = without_node_devices(fabric(2, "layout: switch"));
    let node = &mut switch.environment[1];
    node.facts.links.push(node.ports[0].facts.link.clone());
    node.ports[0].facts.link.name = "eth7".into();
    assert!(
        export(Kind::Openmpi, &switch)
            .unwrap()
            .contains("oob_tcp_if_include=10.77.0.0/24\n")
    );
}

#[test]
fn nccl_gets_the_cables_own_prefix_and_only_proven_cables() {
    let ring = fabric(
        3,
        &format!("transit: routed\nsubnet: 10.9.0.0/24\n{TWO_RAILS}"),
    );
    let text = export(Kind::Nccl, &failing(ring, |path| path.rail.0 == 1)).unwrap();
    assert!(
        text.contains("PREFIX_LEN=30\n")
            && text.contains("=mlx5_0:1,mlx5_2:1'")
            && !text.contains("NCCL_ALGO")
    );
}

#[test]
fn the_papers_need_only_the_topology() {
    let mut ring = topology(3, "transit: tc\nports: {west: [w0, w1], east: [e0, e1]}");
    ring.name = Some("rack \"9\" \\\n}".into());
    let (chain, switch) = (
        topology(3, "layout: chain\ntransit: tc"),
        topology(2, &format!("layout: switch\n{ROCE}")),
    );
    for (name, kind) in [("dot", Kind::Dot), ("cabling", Kind::Cabling)] {
        insta::assert_snapshot!(
            name,
            [&ring, &chain, &switch]
                .map(|t| render(kind, t).unwrap())
                .join("\n")
        );
    }
    let profile = Profile::of(&switch);
    let notices = format!(
        "DSCP {} to priority {}, served",
        profile.cnp_dscp.0, profile.cnp_priority
    );
    let checklist = render(Kind::Switch, &switch).unwrap();
    insta::assert_snapshot!(
        "switch",
        checklist.replace(&notices, "DSCP [cnp] to priority [cnp], served")
    );
    assert!(
        render(Kind::Switch, &ring)
            .unwrap_err()
            .message
            .starts_with("a ring has no switch")
    );
    assert!(
        !render(Kind::Switch, &topology(2, "layout: switch\nroce: off"))
            .unwrap()
            .contains("PFC")
    );
}

#[test]
fn the_papers_of_a_mesh_name_its_ports_and_tell_its_switches_apart() {
    let mesh = mesh(5, &[&[1, 2][..], &[1, 3, 4], &[2, 4, 5]], "roce: off");
    insta::assert_snapshot!(
        "mesh",
        [Kind::Cabling, Kind::Dot, Kind::Switch]
            .map(|kind| render(kind, &mesh).unwrap())
            .join("\n")
    );
}

#[test]
fn a_mesh_gives_its_node_addresses_and_a_launcher() {
    let full = proven(full_mesh());
    assert_eq!(
        export(Kind::Hosts, &full)
            .unwrap()
            .matches("-fabric")
            .count(),
        4
    );
    assert!(export(Kind::Openmpi, &full).unwrap().contains("over RDMA"));
    assert!(
        export(Kind::Openmpi, &proven(mesh(3, &[&[1, 2][..], &[1, 3]], "")))
            .unwrap()
            .contains("These pairs have RDMA, and the others TCP: n1/n2, n1/n3.")
    );
}
