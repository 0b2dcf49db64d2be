//! A run record, which is also what `validate --json` prints.

use serde::{Deserialize, Serialize};

use super::load::Load;
use super::node::Node;
use super::topology::{Checked, Place, Topology, position, require};
use crate::fabric::{Hops, Layout, PortRef, Rail, Transport};
use crate::record::bench::Bench;
use crate::record::finding::Finding;
use crate::record::run as model;
use crate::record::run::{
    CableRecord, CableState, Evidence, Fit, Latency, Outcome, PathRecord, StreamRecord, Verdict,
};

#[derive(Serialize, Deserialize)]
pub struct Run {
    verdict: Verdict,
    hops_verified: bool,
    findings: Vec<Finding>,
    chain: Vec<Fit>,
    cables: Vec<Cable>,
    time: String,
    hopring: String,
    topology: Topology,
    environment: Vec<Node>,
    sampled: bool,
    paths: Vec<Path>,
    node_paths: Vec<NodePath>,
    #[serde(default)]
    streamed: bool,
    #[serde(default)]
    streams: Vec<Stream>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    loads: Vec<Load>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bench: Option<Bench>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Cable {
    from: String,
    from_side: String,
    /// `None` for a switch.
    to: Option<String>,
    to_side: Option<String>,
    rail: Rail,
    state: CableState,
    latency_us: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Path {
    from: String,
    from_side: String,
    to: String,
    to_side: String,
    rail: Rail,
    hops: Hops,
    cables: Vec<usize>,
    transport: Transport,
    required: bool,
    #[serde(flatten)]
    outcome: Outcome,
    latency_us: Option<Latency>,
    rdma_cm: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
struct NodePath {
    from: String,
    to: String,
    cables: Vec<usize>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
struct Stream {
    from: String,
    from_side: String,
    to: String,
    to_side: String,
    rail: Rail,
    transport: Transport,
    gbit_s: Option<f64>,
    both_ways_gbit_s: Option<f64>,
    expected_gbit_s: Option<f64>,
    background_gbit_s: Option<f64>,
    failure: Option<String>,
}

impl Stream {
    fn of(evidence: &Evidence, record: &StreamRecord) -> Self {
        let StreamRecord {
            transport,
            gbit_s,
            both_ways_gbit_s,
            expected_gbit_s,
            background_gbit_s,
            failure,
            ..
        } = record.clone();
        let [(from, from_side), (to, to_side)] =
            [record.from, record.to].map(|end| names(evidence, end));
        let rail = evidence.topology.port(record.from).rail;
        Self {
            from,
            from_side,
            to,
            to_side,
            rail,
            transport,
            gbit_s,
            both_ways_gbit_s,
            expected_gbit_s,
            background_gbit_s,
            failure,
        }
    }

    fn into_model(self, topology: &crate::fabric::Topology) -> Checked<StreamRecord> {
        let Self {
            rail,
            transport,
            gbit_s,
            both_ways_gbit_s,
            expected_gbit_s,
            background_gbit_s,
            failure,
            ..
        } = self;
        let find = |name, side| {
            Place {
                node: position(topology, name)?,
                side,
                rail,
            }
            .find(topology)
        };
        let [from, to] = [
            find(&self.from, self.from_side)?,
            find(&self.to, self.to_side)?,
        ];
        let starved = [None; 2];
        Ok(StreamRecord {
            from,
            to,
            transport,
            gbit_s,
            both_ways_gbit_s,
            expected_gbit_s,
            background_gbit_s,
            starved,
            failure,
        })
    }
}

fn names(evidence: &Evidence, port: PortRef) -> (String, String) {
    (
        evidence.topology.node_name(port).into(),
        evidence.topology.port(port).name.clone(),
    )
}

impl Cable {
    pub fn of(run: &model::Run, number: usize) -> Self {
        let fabric = &run.evidence.topology.fabric;
        let cable = fabric.cables()[number];
        let (from, from_side) = names(&run.evidence, cable.from);
        let (to, to_side) = cable.to.map(|to| names(&run.evidence, to)).unzip();
        let CableRecord { state, latency_us } = run.cables[number];
        Self {
            from,
            from_side,
            to,
            to_side,
            rail: fabric.rail(cable.from),
            state,
            latency_us,
        }
    }
}

impl Run {
    pub fn of(run: &model::Run) -> Self {
        let Evidence {
            topology,
            environment,
            paths,
            node_paths,
            ..
        } = &run.evidence;
        let path = |path: &PathRecord| {
            let PathRecord {
                rail,
                hops,
                cables,
                transport,
                required,
                outcome,
                latency_us,
                rdma_cm,
                ..
            } = path.clone();
            let [(from, from_side), (to, to_side)] =
                [path.from, path.to].map(|end| names(&run.evidence, end));
            Path {
                from,
                from_side,
                to,
                to_side,
                rail,
                hops,
                cables,
                transport,
                required,
                outcome,
                latency_us,
                rdma_cm,
            }
        };
        let node_path = |path: &model::NodePath| {
            let [from, to] = [path.from, path.to].map(|node| topology.nodes[node].name.clone());
            NodePath {
                from,
                to,
                cables: path.cables.clone(),
                outcome: path.outcome.clone(),
            }
        };
        Self {
            verdict: run.verdict,
            hops_verified: run.hops_verified,
            findings: run.findings.clone(),
            chain: run.chain.clone(),
            cables: (0..run.cables.len())
                .map(|number| Cable::of(run, number))
                .collect(),
            time: run.evidence.time.clone(),
            hopring: run.evidence.hopring.clone(),
            topology: Topology::of(topology),
            environment: environment
                .iter()
                .map(|node| Node::of(topology, node.clone()))
                .collect(),
            sampled: run.evidence.sampled,
            paths: paths.iter().map(path).collect(),
            node_paths: node_paths.iter().map(node_path).collect(),
            streamed: run.evidence.is_streamed,
            streams: run
                .evidence
                .streams
                .iter()
                .map(|stream| Stream::of(&run.evidence, stream))
                .collect(),
            loads: run
                .evidence
                .loads
                .iter()
                .map(|load| Load::of(topology, load))
                .collect(),
            bench: run.bench.clone(),
        }
    }

    /// Refuses a record with a name that refers to nothing.
    pub fn into_model(self) -> Checked<model::Run> {
        let Self {
            verdict,
            hops_verified,
            findings,
            chain,
            time,
            hopring,
            sampled,
            bench,
            ..
        } = self;
        let topology = self.topology.into_model()?;
        let in_order = self
            .environment
            .iter()
            .map(|node| &node.name)
            .eq(topology.nodes.iter().map(|node| &node.name));
        require(
            in_order,
            "its environment does not list its topology's nodes",
        )?;
        require(
            self.cables.len() == topology.fabric.cables().len(),
            "it does not list its topology's cables",
        )?;
        let path = |Path {
                        from,
                        from_side,
                        to,
                        to_side,
                        rail,
                        hops,
                        cables,
                        transport,
                        required,
                        outcome,
                        latency_us,
                        rdma_cm,
                    }| {
            let facing = topology.layout != Layout::Ring || from_side != to_side;
            let find = |name, side| {
                Place {
                    node: position(&topology, name)?,
                    side,
                    rail,
                }
                .find(&topology)
            };
            let [from, to] = [find(&from, from_side)?, find(&to, to_side)?];
            Ok(PathRecord {
                from,
                to,
                rail,
                hops,
                facing,
                cables,
                transport,
                required,
                outcome,
                latency_us,
                rdma_cm,
            })
        };
        let node_path = |NodePath {
                             from,
                             to,
                             cables,
                             outcome,
                         }| {
            Ok(model::NodePath {
                from: position(&topology, &from)?,
                to: position(&topology, &to)?,
                cables,
                outcome,
            })
        };
        let nodes = self
            .environment
            .into_iter()
            .enumerate()
            .map(|(position, node)| node.into_model(&topology, position));
        let environment = nodes.collect::<Checked<_>>()?;
        let paths = self.paths.into_iter().map(path).collect::<Checked<_>>()?;
        let node_paths = self
            .node_paths
            .into_iter()
            .map(node_path)
            .collect::<Checked<_>>()?;
        let streams = self
            .streams
            .into_iter()
            .map(|stream| stream.into_model(&topology))
            .collect::<Checked<_>>()?;
        let loads = self
            .loads
            .into_iter()
            .map(|load| load.into_model(&topology))
            .collect::<Checked<_>>()?;
        let evidence = Evidence {
            time,
            hopring,
            topology,
            environment,
            sampled,
            paths,
            node_paths,
            is_streamed: self.streamed,
            streams,
            loads,
        };
        let cables = self
            .cables
            .iter()
            .map(|cable| CableRecord {
                state: cable.state,
                latency_us: cable.latency_us,
            })
            .collect();
        let run = model::Run {
            verdict,
            hops_verified,
            findings,
            chain,
            cables,
            evidence,
            bench,
        };
        let agree = self
            .cables
            .iter()
            .enumerate()
            .all(|(number, cable)| *cable == Cable::of(&run, number));
        require(agree, "a cable joins other ports than its topology says").map(|()| run)
    }
}
