//! Runs for the tests, and the rendered output.

mod choices;
mod shell;

use serde_json::json;

use super::*;
use crate::analysis::run::{NodeRecord, Outcome, PathRecord, Transport};
use crate::fabric::{PortRef, Side};
use crate::plan::facts::{Link, NodeFacts, PortFacts, RdmaPort};
use crate::plan::geometry::{facing_ways, same_port_ways};
use crate::plan::roce::Profile;
use crate::plan::testing::topology;

/// Every key that the output shows, so that it does not depend on a mode's defaults.
const ROCE: &str = "roce: {mode: lossless, version: v2, priority: 3, dscp: 26, trust: dscp, ecn: true}";

/// A run in which every path passed. Nodes are `host1` onwards, and the second has its own names.
/// It is built as a record is read, so that fields with defaults need no mention.
fn run(count: usize, head: &str) -> Run {
    let topology = topology(count, &if head.contains("roce") { head.into() } else { format!("{head}\n{ROCE}") });
    let name = |node: usize| &topology.nodes[node].name;
    let port = |place: PortRef| {
        let (number, odd) = (2 * place.rail.0 + usize::from(place.side == Side::East), place.node == 1);
        let device = format!("{}{number}", if odd { "roce" } else { "mlx5_" });
        let facts = PortFacts {
            link: Link { name: topology.port(place).unwrap().device.to_string(), ..Default::default() },
            driver: Some("mlx5_core".into()),
            rdma: Some(RdmaPort { device, port: 1, gid_index: Some(3 + u16::from(odd)), ..Default::default() }),
            ..Default::default()
        };
        let mut record = json!(facts);
        (record["side"], record["rail"]) = (json!(place.side), json!(place.rail));
        serde_json::from_value(record).unwrap()
    };
    let environment = (0..count).map(|node| NodeRecord {
        name: name(node).clone(),
        facts: NodeFacts { hostname: format!("host{}", node + 1), ..Default::default() },
        ports: topology.ports_of(node).map(|(place, _)| port(place)).collect(),
        ..Default::default()
    });
    let ways =
        topology.ports().flat_map(|(from, _)| facing_ways(&topology, from).chain(same_port_ways(&topology, from)));
    let paths = ways.flat_map(|way| {
        ["rdma", "tcp"].map(|transport| {
            json!({"from": name(way.from.node), "from_side": way.from.side, "to": name(way.to.node),
                   "to_side": way.to.side, "rail": way.from.rail, "hops": way.hops, "cables": [],
                   "transport": transport, "required": true, "status": "pass"})
        })
    });
    let pairs = (0..count).flat_map(|a| (0..a).map(move |b| (a, b)));
    let node_paths = pairs.map(|(a, b)| json!({"from": name(a), "to": name(b), "cables": [], "status": "pass"}));
    let record = json!({
        "verdict": "pass", "hops_verified": true, "findings": [], "chain": [], "cables": [], "sampled": false,
        "time": "2026-01-01T00:00:00Z", "hopring": "0", "topology": topology, "paths": Vec::from_iter(paths),
        "environment": Vec::from_iter(environment), "node_paths": Vec::from_iter(node_paths),
    });
    serde_json::from_value(record).unwrap()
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
