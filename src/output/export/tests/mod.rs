//! Runs for the tests, and the rendered output.

mod choices;
mod shell;

use super::*;
use crate::analysis::run::{Outcome, PathRecord, PortRecord};
use crate::fabric::testing::{full_mesh, mesh, topology};
use crate::fabric::{Port, PortRef, Side, Transport};
use crate::plan::facts::{Link, PortFacts, RdmaPort};
use crate::plan::probe::coverage;
use crate::plan::roce::Profile;
use crate::testing;

/// Every key that the output shows, so that it does not depend on a mode's defaults.
const ROCE: &str = "roce: {mode: lossless, version: v2, priority: 3, dscp: 26, trust: dscp, ecn: true}";

/// A run in which every path passed. Nodes are `host1` onwards, and the second has its own names.
fn run(count: usize, head: &str) -> Run {
    proven(topology(count, &if head.contains("roce") { head.into() } else { format!("{head}\n{ROCE}") }))
}

fn proven(topology: Topology) -> Run {
    let mut run = testing::healthy(topology.clone());
    let port = |(at, port): (PortRef, &Port)| {
        let (number, odd) = (2 * port.rail.0 + usize::from(port.name == "east"), at.node == 1);
        let device = format!("{}{number}", if odd { "roce" } else { "mlx5_" });
        let facts = PortFacts {
            link: Link { name: port.device.to_string(), ..Default::default() },
            driver: Some("mlx5_core".into()),
            rdma: Some(RdmaPort { device, port: 1, gid_index: Some(3 + u16::from(odd)), ..Default::default() }),
            ..Default::default()
        };
        PortRecord::new(at, facts)
    };
    for (node, record) in run.evidence.environment.iter_mut().enumerate() {
        record.facts.hostname = format!("host{}", node + 1);
        record.ports = topology.ports_of(node).map(port).collect();
    }
    let paths = coverage::paths(&topology, false, true);
    run.evidence.paths = paths.iter().map(|(path, transport)| testing::path(&topology, path, *transport)).collect();
    run.evidence.node_paths = topology.paths.between_all().map(|path| testing::node_path(&topology, &path)).collect();
    run.evidence.time = "2026-01-01T00:00:00Z".into();
    run
}

fn failing(mut run: Run, which: impl Fn(&PathRecord) -> bool) -> Run {
    run.evidence.paths.iter_mut().filter(|path| which(path)).for_each(|path| path.outcome = Outcome::fail("no reply"));
    run
}

fn export(kind: Kind, run: &Run) -> Result<String> {
    render(kind, &run.evidence.topology, Some(run))
}

#[test]
fn every_job_setting_for_a_layer_2_ring() {
    let ring = run(3, "name: solver\ntransit: tc");
    for kind in [Kind::Hostfile, Kind::Hosts, Kind::Openmpi, Kind::OpenmpiTcp, Kind::Intelmpi, Kind::Ansys, Kind::Nccl]
    {
        assert!(kind.is_live() && render(kind, &ring.evidence.topology, None).is_err());
        // The launchers' common part is run by the shell tests.
        let text = export(kind, &ring).unwrap().replace(include_str!("../launcher.sh"), "[launcher.sh]\n");
        insta::assert_snapshot!(format!("{kind:?}").to_lowercase(), text);
    }
}

#[test]
fn nccl_on_a_routed_ring_keeps_to_neighbours() {
    let ring = failing(run(4, "transit: routed"), |path| path.transport == Transport::Rdma && path.hops > 1);
    insta::assert_snapshot!("nccl_routed", export(Kind::Nccl, &ring).unwrap());
}

#[test]
fn the_papers_need_only_the_topology() {
    let mut ring = topology(3, "transit: tc\nports: {west: [w0, w1], east: [e0, e1]}");
    ring.name = Some("rack \"9\" \\\n}".into());
    let (chain, switch) = (topology(3, "layout: chain\ntransit: tc"), topology(2, &format!("layout: switch\n{ROCE}")));
    for (name, kind) in [("dot", Kind::Dot), ("cabling", Kind::Cabling)] {
        assert!(!kind.is_live());
        insta::assert_snapshot!(name, [&ring, &chain, &switch].map(|t| render(kind, t, None).unwrap()).join("\n"));
    }
    let profile = Profile::of(&switch);
    let notices = format!("DSCP {} to priority {}, served", profile.cnp_dscp.0, profile.cnp_priority);
    let checklist = render(Kind::Switch, &switch, None).unwrap();
    insta::assert_snapshot!("switch", checklist.replace(&notices, "DSCP [cnp] to priority [cnp], served"));
    assert!(render(Kind::Switch, &ring, None).unwrap_err().message.starts_with("a ring has no switch"));
    assert!(!render(Kind::Switch, &topology(2, "layout: switch\nroce: off"), None).unwrap().contains("PFC"));
}

#[test]
fn the_papers_of_a_mesh_name_its_ports_and_tell_its_switches_apart() {
    let mesh = mesh(5, &[&[1, 2][..], &[1, 3, 4], &[2, 4, 5]], "roce: off");
    insta::assert_snapshot!(
        "mesh",
        [Kind::Cabling, Kind::Dot, Kind::Switch].map(|kind| render(kind, &mesh, None).unwrap()).join("\n")
    );
}

#[test]
fn a_mesh_gives_its_node_addresses_but_no_launcher_that_could_hang() {
    let run = proven(full_mesh());
    assert_eq!(export(Kind::Hosts, &run).unwrap().matches("-fabric").count(), 4);
    assert!(export(Kind::Openmpi, &run).unwrap_err().message.contains("no switch of this mesh"));
    assert!(export(Kind::Openmpi, &proven(mesh(3, &[&[1, 2][..], &[3, 1, 2]], ""))).unwrap().contains("over RDMA"));
}
