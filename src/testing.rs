//! Made-up run records for tests.

use crate::analysis::bench::*;
use crate::analysis::finding::Finding;
use crate::analysis::run::*;
use crate::analysis::stats::chain::fits;
use crate::fabric::topology::{RoceMode, Topology};
use crate::fabric::{PortRef, Side};
use crate::plan::change::Change;
use crate::plan::facts::{NodeFacts, PortFacts, RdmaPort};
use crate::plan::geometry::{self, Path};
use crate::plan::setting::{Item, Setting};
use crate::plan::testing::topology;

/// RDMA latency is about `BASE_US + PER_HOP_US * hops`, and TCP's is `TCP_EXTRA_US` more.
pub const BASE_US: f64 = 0.5;
pub const PER_HOP_US: f64 = 0.7;
pub const TCP_EXTRA_US: f64 = 12.0;

/// Means something to a spreadsheet, a browser, Markdown, a terminal and an XML parser.
pub const HOSTILE: &str = "=1+1<script>alert(\"&\")</script>|[a](b)\x1b[2J\n\0\u{ffff}";

/// A healthy run of `count` nodes under the YAML lines `head`.
pub fn run(count: usize, head: &str) -> Run {
    healthy(topology(count, head))
}

/// A run in which everything passed. Past the full-probe limit it is sampled, as a real one is.
pub fn healthy(topology: Topology) -> Run {
    let sampled = geometry::is_large(topology.nodes.len());
    let ways = (topology.ports())
        .flat_map(|(from, _)| geometry::facing_ways(&topology, from).chain(geometry::same_port_ways(&topology, from)))
        .filter(|way| !sampled || geometry::in_sample(&topology, way));
    let transports =
        [Transport::Rdma, Transport::Tcp].into_iter().skip(usize::from(topology.roce.mode == RoceMode::Off));
    let paths: Vec<PathRecord> = ways
        .flat_map(|way| transports.clone().map(move |transport| (way.clone(), transport)))
        .filter(|(way, transport)| way.is_facing() || *transport == Transport::Rdma)
        .map(|(way, transport)| path(&topology, &way, transport))
        .collect();
    let node_paths = (1..topology.nodes.len()).map(|to| NodePath {
        from: topology.nodes[0].name.clone(),
        to: topology.nodes[to].name.clone(),
        cables: geometry::node_way(&topology, 0, to, None).unwrap().cables(&topology),
        outcome: Outcome::PASS,
    });
    Run {
        verdict: Verdict::Pass,
        hops_verified: true,
        findings: Vec::new(),
        chain: fits(&paths),
        cables: geometry::cables(&topology).into_iter().map(|place| cable(&topology, place, &paths)).collect(),
        bench: None,
        evidence: Evidence {
            time: "2026-01-02T03:04:05Z".into(),
            hopring: "0.1.0".into(),
            environment: (0..topology.nodes.len()).map(|node| record(&topology, node)).collect(),
            sampled,
            node_paths: node_paths.collect(),
            paths,
            topology,
        },
    }
}

/// A four-node routed ring, where RDMA reaches neighbours only.
pub fn routed() -> Run {
    let mut run = run(4, "transit: routed");
    for path in run.evidence.paths.iter_mut().filter(|path| path.transport == Transport::Rdma && path.hops > 1) {
        (path.required, path.latency_us) = (false, None);
        path.outcome = Outcome::fail("no reply; the kernel does not forward RoCE");
    }
    Run { chain: fits(&run.evidence.paths), ..run }
}

/// A ring whose second cable is pulled.
pub fn degraded(count: usize) -> Run {
    let mut run = run(count, "transit: tc");
    (run.cables[1].state, run.cables[1].latency_us) = (CableState::NoCarrier, None);
    for path in run.evidence.paths.iter_mut().filter(|path| path.cables.contains(&1)) {
        (path.outcome, path.latency_us, path.rdma_cm) = (Outcome::fail("no reply in 3 s"), None, None);
    }
    let finding = Finding::error("no-carrier", "The cable has no carrier at either end.", "Plug it in, or replace it.");
    let place = PortRef { node: 1, side: Side::East, rail: Default::default() };
    run.findings.push(finding.at_cable(&run.evidence.topology, place));
    Run { verdict: Verdict::Degraded, chain: fits(&run.evidence.paths), ..run }
}

/// A failed run with [`HOSTILE`] wherever text comes from outside.
pub fn hostile() -> Run {
    let mut topology = topology(3, "transit: tc");
    (topology.name, topology.nodes[0].name) = (Some(HOSTILE.into()), HOSTILE.into());
    let mut run = healthy(topology);
    run.findings.push(Finding::error(HOSTILE, HOSTILE, HOSTILE).on(HOSTILE));
    (run.evidence.time, run.evidence.environment[1].unreachable) = (HOSTILE.into(), Some(HOSTILE.into()));
    (run.evidence.paths[0].outcome, run.evidence.paths[0].latency_us) = (Outcome::fail(HOSTILE), None);
    let node = &mut run.evidence.environment[0];
    (node.facts.kernel, node.ports[0].facts.driver) = (HOSTILE.into(), Some(HOSTILE.into()));
    node.drift.push(Change::Add { to: Setting::new(HOSTILE, Item::Mtu(9000)) });
    let mut run = benched(run, |_| 1.0);
    let bench = run.bench.as_mut().unwrap();
    (bench.failures, bench.job.as_mut().unwrap().command) = (vec![HOSTILE.into()], HOSTILE.into());
    Run { verdict: Verdict::Fail, ..run }
}

/// `run` with a bench of five rounds, each within 2% of `rdma_us(hops)` for a small RDMA message.
pub fn benched(run: Run, rdma_us: impl Fn(usize) -> f64) -> Run {
    let topology = &run.evidence.topology;
    let mut measurements = Vec::new();
    let mut measure = |metric, verb, bytes: usize, pair: Option<Pair>| {
        let tcp = verb == Verb::Tcp;
        let us = rdma_us(pair.as_ref().map_or(2, |pair| pair.hops)) + bytes as f64 / 3e3;
        let value = match metric {
            Metric::Bandwidth => {
                if tcp {
                    17.0
                } else {
                    23.0
                }
            }
            _ if tcp => us * 1.2 + TCP_EXTRA_US,
            _ => {
                if verb == Verb::Read {
                    2.0 * us
                } else {
                    us
                }
            }
        };
        let p99 = (metric != Metric::Bandwidth).then_some(value * 1.4);
        let rounds = [1.0, 1.02, 0.99, 0.98, 1.01].map(|drift| Round { value: value * drift, p99, samples: 100 });
        if tcp || topology.roce.mode != RoceMode::Off {
            let subject = Subject { metric, verb, bytes, rail: Default::default(), pair };
            measurements.push(Measurement { subject, rounds: rounds.into() });
        }
    };
    let count = topology.nodes.len();
    for (from, to) in (0..count).flat_map(|from| (from + 1..count).map(move |to| (from, to))) {
        let hops = geometry::node_way(topology, from, to, None).unwrap().hops;
        let [first, second] = [from, to].map(|node| topology.nodes[node].name.clone());
        let pair = Some(Pair { from: first, to: second, hops, best: true });
        for verb in [Verb::Send, Verb::Write, Verb::Read, Verb::Tcp] {
            if matches!(verb, Verb::Send | Verb::Tcp) {
                measure(Metric::Latency, verb, 2, pair.clone());
            }
            for bytes in [1, 4096, 1 << 20].into_iter().filter(|_| from == 0 && to <= 2) {
                measure(Metric::Latency, verb, bytes, pair.clone());
            }
            if (from, to) == (0, 1) && matches!(verb, Verb::Write | Verb::Tcp) {
                measure(Metric::Bandwidth, verb, 1 << 20, pair.clone());
            }
        }
    }
    for verb in [Verb::Send, Verb::Tcp] {
        measure(Metric::Allreduce, verb, 8, None);
    }
    let runs = [60.0, 60.5, 59.5].map(|base| JobRun { seconds: base + 10.0 * rdma_us(2), rdma_packets: Some(9000) });
    let job = Some(Job { command: "mpirun ./solver".into(), runs: runs.into() });
    Run { bench: Some(Bench { measurements, job, ..Default::default() }), ..run }
}

fn path(topology: &Topology, way: &Path, transport: Transport) -> PathRecord {
    let (rdma, cables) = (transport == Transport::Rdma, way.cables(topology));
    // Ways differ a little, and a path is exactly as fast as its reverse.
    let scatter = ((way.from.node + way.to.node) % 3) as f64 * 0.02 - 0.02;
    let p50 = BASE_US + PER_HOP_US * way.hops as f64 + scatter + if rdma { 0.0 } else { TCP_EXTRA_US };
    let verb = if rdma { "send" } else { "tcp" }.into();
    PathRecord {
        required: way.is_facing(),
        outcome: Outcome::PASS,
        latency_us: Some(Latency {
            min: p50 * 0.9,
            p50,
            p99: p50 * 1.3,
            max: p50 * 4.0,
            verb,
            bytes: 2,
            samples: 1000,
            polled: true,
        }),
        rdma_cm: (rdma && cables.len() == 1 && way.from.side == Side::East).then_some(Outcome::PASS),
        ..crate::plan::probe::coverage::unchecked(topology, way, transport)
    }
}

fn cable(topology: &Topology, place: PortRef, paths: &[PathRecord]) -> CableRecord {
    let (number, peer) = (geometry::cable_at(topology, place), topology.peer(place));
    let own = paths.iter().find(|path| path.is_facing() && path.hops == 1 && path.cables.contains(&number));
    CableRecord {
        from: topology.nodes[place.node].name.clone(),
        from_side: place.side,
        to: peer.map(|peer| topology.nodes[peer.node].name.clone()),
        to_side: peer.map(|peer| peer.side),
        rail: place.rail,
        state: CableState::Up,
        latency_us: own.and_then(|path| Some(path.latency_us.as_ref()?.p50)),
    }
}

fn record(topology: &Topology, node: usize) -> NodeRecord {
    let soft = topology.roce.soft;
    let rdma = RdmaPort { soft, firmware: (!soft).then(|| "16.35.4030".into()), ..Default::default() };
    let facts = PortFacts {
        driver: Some(if soft { "virtio_net" } else { "mlx5_core" }.into()),
        pci_id: (!soft).then(|| "15b3:1017".into()),
        speed_mbps: (!soft).then_some(25_000),
        rdma: Some(rdma),
        ..Default::default()
    };
    let port = |(place, _): (PortRef, _)| PortRecord::new(place, facts.clone());
    NodeRecord {
        name: topology.nodes[node].name.clone(),
        facts: NodeFacts { kernel: "6.1.0".into(), hypervisor: soft.then(|| "QEMU".into()), ..Default::default() },
        ports: topology.ports_of(node).map(port).collect(),
        ..Default::default()
    }
}
