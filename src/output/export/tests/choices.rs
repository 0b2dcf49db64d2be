//! Which transport an export chooses, and when it refuses.

use super::*;
use crate::error::Exit;
use crate::fabric::Transport;
use crate::output::export::openmpi::uses_rdma;

#[test]
fn rdma_needs_one_device_on_each_node_that_reaches_all_the_others() {
    for (count, head, expected) in [
        (4, "transit: tc", true),
        (4, "layout: switch", true),
        (2, "transit: routed", true),
        (2, "layout: chain\ntransit: tc", true),
        (3, "transit: routed", false),
    ] {
        let run = run(count, head);
        let text = export(Kind::Openmpi, &run).unwrap();
        assert_eq!(uses_rdma(&run), expected, "{count} nodes, {head}");
        assert_eq!((text.contains("UCX_IB_GID_INDEX"), text.contains("is not proven")), (expected, !expected));
    }
}

#[test]
fn one_path_that_failed_was_skipped_or_is_absent_rules_its_side_out() {
    let is_one = |path: &PathRecord, side: Side| {
        (path.transport, path.from, path.to)
            == (Transport::Rdma, PortRef { node: 2, index: side as usize }, PortRef { node: 0, index: side as usize })
    };
    let mut ring = failing(run(4, "transit: tc"), |path| is_one(path, Side::East));
    assert!(export(Kind::Openmpi, &ring).unwrap().contains("(host1) export UCX_NET_DEVICES=mlx5_0:1 "));
    let west = ring.evidence.paths.iter().position(|path| is_one(path, Side::West)).unwrap();
    ring.evidence.paths[west].outcome = Outcome::not_checked("no device");
    assert!(!uses_rdma(&ring));
    ring.evidence.paths.remove(west);
    assert!(!uses_rdma(&ring));
}

#[test]
fn without_same_port_paths_tcp_leaves_its_source_to_the_routes() {
    let ring = failing(run(4, "transit: firmware"), |path| !path.facing);
    let text = export(Kind::Openmpi, &ring).unwrap();
    assert!(text.contains("UCX_TCP_EP_BIND_SRC_ADDR=n") && !text.contains("btl_tcp_if_include"));
    assert!(export(Kind::Nccl, &ring).unwrap().contains("export NCCL_NET=Socket"));
    assert_eq!([Kind::Intelmpi, Kind::Ansys].map(|kind| export(kind, &ring).unwrap_err().exit), [Exit::Fault; 2]);
}

#[test]
fn what_would_hang_is_refused() {
    let cut = failing(run(4, "transit: tc"), |path| path.from == PortRef { node: 0, index: 1 });
    let refusal = export(Kind::OpenmpiTcp, &cut).unwrap_err();
    assert!(refusal.message.starts_with("TCP from n1 east to n2 west is not proven"), "{refusal}");

    let mut chain = run(3, "layout: chain\ntransit: routed");
    assert_eq!(export(Kind::Openmpi, &chain).unwrap_err().exit, Exit::BadInput);
    assert!(export(Kind::Hostfile, &chain).is_ok());
    chain.evidence.node_paths.pop();
    assert!(export(Kind::Hostfile, &chain).unwrap_err().message.contains("of n2 and n3 is not proven"));
    assert!(render(Kind::Hosts, &topology(3, "transit: tc"), Some(&cut)).is_err());
}

#[test]
fn nodes_that_differ_must_have_their_own_host_names() {
    let mut ring = run(3, "transit: tc");
    ring.evidence.environment[2].facts.hostname = "host1".into();
    assert!(export(Kind::Openmpi, &ring).is_ok());
    ring.evidence.environment[1].facts.hostname = "host1".into();
    assert!(export(Kind::Openmpi, &ring).unwrap_err().message.starts_with("n2 shares the host name"));
}

#[test]
fn soft_roce_and_a_low_memlock_show_only_where_they_hold() {
    let mut ring = run(3, "transit: tc");
    let marks =
        |run: &Run| ["DGID_CHECK=n", "n2 (64 KiB)"].map(|mark| export(Kind::Openmpi, run).unwrap().contains(mark));
    assert_eq!(marks(&ring), [false; 2]);
    let node = &mut ring.evidence.environment[1];
    node.facts.memlock_kib = Some(64);
    node.ports.iter_mut().for_each(|port| port.facts.rdma.as_mut().unwrap().soft = true);
    assert_eq!(marks(&ring), [true; 2]);
    assert!(export(Kind::Intelmpi, &ring).unwrap().contains("FI_PROVIDER=verbs"));
}

#[test]
fn daemons_go_by_network_where_a_ports_name_is_another_link_elsewhere() {
    let mut fabric = run(2, "layout: switch");
    let node = &mut fabric.evidence.environment[1];
    node.facts.links.push(node.ports[0].facts.link.clone());
    node.ports[0].facts.link.name = "eth7".into();
    assert!(export(Kind::Openmpi, &fabric).unwrap().contains("oob_tcp_if_include=10.77.0.0/24\n"));
}

#[test]
fn nccl_gets_the_cables_own_prefix_and_only_proven_rails() {
    let ring = run(3, "transit: routed\nsubnet: 10.9.0.0/24\nports: {west: [w0, w1], east: [e0, e1]}");
    let text = export(Kind::Nccl, &failing(ring, |path| path.rail.0 == 1 && path.from.node == 1)).unwrap();
    assert!(text.contains("PREFIX_LEN=30\n") && text.contains("=mlx5_0:1,mlx5_1:1'") && !text.contains("NCCL_ALGO"));
}
