//! Made-up run records for tests.

use crate::fabric::testing::topology;
use crate::fabric::{CableId, NodeId, Path, PortRef, RoceMode, Topology, Transport};
use crate::facts::fact::Fact;
use crate::facts::{NodeFacts, PortFacts, RdmaPort};
use crate::plan::change::Change;
use crate::plan::probe::coverage;
use crate::plan::probe::subject::{Metric, Pair, Subject, Verb};
use crate::plan::setting::{Item, Setting};
use crate::record::bench::*;
use crate::record::chain::fits;
use crate::record::finding::{Code, Finding};
use crate::record::job::{Job, JobRun};
use crate::record::run::*;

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
    let sampled = coverage::is_large(topology.nodes.len());
    let paths: Vec<PathRecord> = coverage::paths(&topology, sampled)
        .iter()
        .map(|(way, transport)| path(&topology, way, *transport))
        .collect();
    let node_paths = topology
        .paths
        .between_all()
        .filter(|path| path.from.node == NodeId(0))
        .map(|path| node_path(&topology, &path));
    Run {
        verdict: Verdict::Pass,
        hops_verified: true,
        findings: Vec::new(),
        chain: fits(&paths),
        cables: topology
            .cable_ids()
            .map(|number| cable(number, &paths))
            .collect(),
        bench: None,
        evidence: Evidence {
            time: "2026-01-02T03:04:05Z".into(),
            hopring: "0.1.0".into(),
            environment: topology
                .node_ids()
                .map(|node| record(&topology, node))
                .collect(),
            sampled,
            short_ways: Vec::new(),
            node_paths: node_paths.collect(),
            paths,
            is_streamed: true,
            loads: Vec::new(),
            streams: Vec::new(),
            topology,
        },
    }
}

/// A four-node routed ring, where RDMA reaches neighbours only.
pub fn routed() -> Run {
    let mut run = run(4, "transit: routed");
    for path in run
        .evidence
        .paths
        .iter_mut()
        .filter(|path| path.transport == Transport::Rdma && path.hops > 1)
    {
        (path.required, path.latency_us) = (false, None);
        path.outcome = Outcome::fail("no reply; the kernel does not forward RoCE");
    }
    Run {
        chain: fits(&run.evidence.paths),
        ..run
    }
}

/// A ring whose second cable is pulled.
pub fn degraded(count: usize) -> Run {
    let mut run = run(count, "transit: tc");
    (run.cables[1].state, run.cables[1].latency_us) = (CableState::NoCarrier, None);
    for path in run
        .evidence
        .paths
        .iter_mut()
        .filter(|path| path.cables.contains(&CableId(1)))
    {
        (path.outcome, path.latency_us, path.rdma_cm) =
            (Outcome::fail("no reply in 3 s"), None, None);
    }
    let finding = Finding::error(
        Code::Unknown("no-carrier".into()),
        "The cable has no carrier at either end.",
        "Plug it in, or replace it.",
    );
    let port = run.evidence.topology.fabric.cables()[1].from;
    run.findings
        .push(finding.at_cable(&run.evidence.topology, port));
    Run {
        verdict: Verdict::Degraded,
        chain: fits(&run.evidence.paths),
        ..run
    }
}

/// A failed run with [`HOSTILE`] wherever text comes from outside.
pub fn hostile() -> Run {
    let mut topology = topology(3, "transit: tc");
    (topology.name, topology.nodes[0].name) = (Some(HOSTILE.into()), HOSTILE.into());
    let mut run = healthy(topology);
    run.findings
        .push(Finding::error(Code::Unknown(HOSTILE.into()), HOSTILE, HOSTILE).on(HOSTILE));
    (run.evidence.time, run.evidence.environment[1].unreachable) =
        (HOSTILE.into(), Some(HOSTILE.into()));
    (
        run.evidence.paths[0].outcome,
        run.evidence.paths[0].latency_us,
    ) = (Outcome::fail(HOSTILE), None);
    let node = &mut run.evidence.environment[0];
    (node.facts.kernel, node.ports[0].facts.driver) = (HOSTILE.into(), Some(HOSTILE.into()));
    config(node).drift.push(Change::Add {
        to: Setting::new(HOSTILE, Item::Mtu(9000)),
    });
    let mut run = benched(run, |_| 1.0);
    let bench = run.bench.as_mut().unwrap();
    (bench.failures, bench.job.as_mut().unwrap().command) = (vec![HOSTILE.into()], HOSTILE.into());
    Run {
        verdict: Verdict::Fail,
        ..run
    }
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
        let rounds = [1.0, 1.02, 0.99, 0.98, 1.01].map(|drift| Round {
            value: value * drift,
            p99,
            samples: 100,
        });
        if tcp || topology.roce.mode != RoceMode::Off {
            let subject = Subject {
                metric,
                verb,
                bytes,
                rail: Default::default(),
                pair,
            };
            measurements.push(Measurement {
                subject,
                rounds: rounds.into(),
            });
        }
    };
    let count = topology.nodes.len();
    for (from, to) in (0..count).flat_map(|from| (from + 1..count).map(move |to| (from, to))) {
        let hops = topology
            .paths
            .between(NodeId(from), NodeId(to))
            .unwrap()
            .hops;
        let [first, second] = [from, to].map(|node| topology.nodes[node].name.clone());
        let pair = Some(Pair {
            from: first,
            to: second,
            hops,
            best: true,
            from_side: None,
        });
        for verb in [Verb::Send, Verb::Write, Verb::Read, Verb::Tcp] {
            if matches!(verb, Verb::Send | Verb::Tcp) {
                measure(Metric::Latency, verb, 2, pair.clone());
            }
            for bytes in [1, 4096, 1 << 20]
                .into_iter()
                .filter(|_| from == 0 && to <= 2)
            {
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
    let runs = [60.0, 60.5, 59.5].map(|base| JobRun {
        seconds: base + 10.0 * rdma_us(2),
        rdma_packets: Some(9000),
        ..JobRun::default()
    });
    let job = Some(Job {
        command: "mpirun ./solver".into(),
        runs: runs.into(),
        ..Job::default()
    });
    Run {
        bench: Some(Bench {
            measurements,
            job,
            ..Default::default()
        }),
        ..run
    }
}

/// The configuration of a made-up node, to change.
pub fn config(node: &mut NodeRecord) -> &mut NodeConfig {
    match &mut node.config {
        Fact::Seen(config) => config,
        other => panic!("the node was not read: {other:?}"),
    }
}

/// The activity of a made-up port, to change.
pub fn activity(port: &mut PortRecord) -> &mut PortActivity {
    match &mut port.activity {
        Fact::Seen(activity) => activity,
        other => panic!("the port was not read again: {other:?}"),
    }
}

pub fn node_path(topology: &Topology, path: &Path) -> NodePath {
    NodePath {
        from: path.from.node,
        to: path.to.node,
        cables: topology.paths.cables(path),
        outcome: Outcome::PASS,
    }
}

pub fn path(topology: &Topology, path: &Path, transport: Transport) -> PathRecord {
    let rdma = transport == Transport::Rdma;
    // Paths differ a little, and a path is exactly as fast as its reverse.
    let scatter = ((path.from.node.0 + path.to.node.0) % 3) as f64 * 0.02 - 0.02;
    let p50 =
        BASE_US + PER_HOP_US * path.hops as f64 + scatter + if rdma { 0.0 } else { TCP_EXTRA_US };
    let verb = if rdma { "send" } else { "tcp" }.into();
    PathRecord {
        required: path.facing,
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
        rdma_cm: (rdma
            && !topology.fabric.is_switched(path.from)
            && coverage::tests_a_cable(topology, path))
        .then_some(Outcome::PASS),
        ..PathRecord::unchecked(topology, path, transport)
    }
}

fn cable(number: CableId, paths: &[PathRecord]) -> CableRecord {
    let own = paths
        .iter()
        .find(|path| path.facing && path.hops == 1 && path.cables.contains(&number));
    CableRecord {
        state: CableState::Up,
        latency_us: own.and_then(|path| Some(path.latency_us.as_ref()?.p50)),
    }
}

fn record(topology: &Topology, node: NodeId) -> NodeRecord {
    let soft = topology.roce.soft;
    let rdma = RdmaPort {
        soft,
        firmware: (!soft).then(|| "16.35.4030".into()),
        ..Default::default()
    };
    let facts = PortFacts {
        driver: Some(if soft { "virtio_net" } else { "mlx5_core" }.into()),
        pci_id: (!soft).then(|| "15b3:1017".into()),
        speed_mbps: (!soft).then_some(25_000),
        rdma: Some(rdma),
        ..Default::default()
    };
    let port = |(at, _): (PortRef, _)| PortRecord {
        activity: Fact::Seen(PortActivity::default()),
        ..PortRecord::new(at, facts.clone())
    };
    NodeRecord {
        name: topology.nodes[node].name.clone(),
        facts: NodeFacts {
            kernel: "6.1.0".into(),
            hypervisor: soft.then(|| "QEMU".into()),
            ..Default::default()
        },
        config: Fact::Seen(NodeConfig::default()),
        ports: topology.ports_of(node).map(port).collect(),
        ..Default::default()
    }
}

/// A standard normal variate.
pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
