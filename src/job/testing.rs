//! Made-up evidence for the tests of job settings.

use crate::fabric::testing::topology;
use crate::fabric::{CableId, NodeId, Port, PortRef, Topology, Transport, ring, short_way};
use crate::facts::{Held, Link, PortFacts, RdmaPort};
use crate::plan::detour::Avoided;
use crate::plan::probe::coverage;
use crate::record::run::{Evidence, Outcome, PathRecord, PortRecord};
use crate::testing;

/// Every key that the output shows, so that it does not depend on a mode's defaults.
pub const ROCE: &str =
    "roce: {mode: lossless, version: v2, priority: 3, dscp: 26, trust: dscp, ecn: true}";
pub const TWO_RAILS: &str = "ports: {west: [w0, w1], east: [e0, e1]}";

pub fn fabric(count: usize, head: &str) -> Evidence {
    proven(topology(
        count,
        &if head.contains("roce") {
            head.into()
        } else {
            format!("{head}\n{ROCE}")
        },
    ))
}

/// Every path passed that a card can carry. Nodes are `host1` onwards, and the second has its own names and GID index.
pub fn proven(topology: Topology) -> Evidence {
    let mut evidence = testing::healthy(topology.clone()).evidence;
    let link = |name: &str| Link {
        name: name.into(),
        up: true,
        carrier: true,
        ..Link::default()
    };
    let port = |(at, port): (PortRef, &Port)| {
        let is_odd = at.node == NodeId(1);
        let number = if topology.fabric.rail_count() > 1 {
            at.index
        } else {
            at.index.max(usize::from(port.name == "east"))
        };
        let device = format!("{}{number}", if is_odd { "roce" } else { "mlx5_" });
        let facts = PortFacts {
            link: link(&port.device.to_string()),
            driver: Some("mlx5_core".into()),
            rdma: Some(RdmaPort {
                device,
                port: 1,
                gid_index: Some(3 + u16::from(is_odd)),
                short_way_gid_index: port.short_way.map(|_| 5 + u16::from(is_odd)),
                ..RdmaPort::default()
            }),
            ..PortFacts::default()
        };
        PortRecord::new(at, facts)
    };
    for (node, record) in evidence.environment.iter_mut().enumerate() {
        record.facts.hostname = format!("host{}", node + 1);
        record.ports = topology.ports_of(NodeId(node)).map(port).collect();
        let ports = record
            .ports
            .iter()
            .map(|port| port.facts.link.name.clone())
            .collect();
        record.facts.fabrics = vec![Held {
            ports,
            node_device: Some("hopring0".into()),
            guides_ucx: true,
            ..Held::default()
        }];
        record.facts.links = vec![link("hopring0")];
    }
    let same_port = topology
        .fabric
        .ports()
        .flat_map(|port| ring::same_port_paths(&topology, port));
    let paths = coverage::paths(&topology, false)
        .into_iter()
        .chain(same_port.map(|path| (path, Transport::Tcp)));
    evidence.paths = paths
        .map(|(path, transport)| testing::path(&topology, &path, transport))
        .collect();
    evidence.node_paths = topology
        .paths
        .between_all()
        .map(|path| testing::node_path(&topology, &path))
        .collect();
    if short_way::exist(&topology) {
        let facing = topology
            .fabric
            .ports()
            .flat_map(|port| topology.paths.facing(port));
        evidence.short_ways = facing
            .map(|path| testing::path(&topology, &path, Transport::Rdma))
            .collect();
    }
    evidence.time = "2026-01-01T00:00:00Z".into();
    failing(evidence, |path| {
        path.transport == Transport::Rdma && !topology.carries_rdma(&path.path())
    })
}

/// As an earlier release applied it, without the routes by which UCX chooses its ways.
pub fn unguided(mut evidence: Evidence) -> Evidence {
    for node in &mut evidence.environment {
        node.facts.fabrics[0].guides_ucx = false;
        for rdma in node
            .ports
            .iter_mut()
            .filter_map(|port| port.facts.rdma.as_mut())
        {
            rdma.short_way_gid_index = None;
        }
    }
    evidence
}

pub fn failing(mut evidence: Evidence, which: impl Fn(&PathRecord) -> bool) -> Evidence {
    evidence
        .paths
        .iter_mut()
        .chain(&mut evidence.short_ways)
        .filter(|path| which(path))
        .for_each(|path| path.outcome = Outcome::fail("no reply"));
    evidence
}

/// The cable is dead, and `heal` has gone round it.
pub fn healed(mut evidence: Evidence, cable: usize) -> Evidence {
    evidence.environment.iter_mut().for_each(|node| {
        node.facts.fabrics[0].detour.cables = vec![Avoided {
            cable: CableId(cable),
            at: None,
        }]
    });
    let rail_length = evidence.topology.fabric.first_rail().len();
    failing(evidence, |path| {
        path.cables
            .iter()
            .any(|crossed| crossed.0 % rail_length == cable)
    })
}

/// The devices that hold the node addresses are down, so TCP has to use ports.
pub fn without_node_devices(mut evidence: Evidence) -> Evidence {
    for node in &mut evidence.environment {
        node.facts.links[0].carrier = false;
    }
    evidence
}
