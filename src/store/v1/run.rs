//! A run record, which is also what `validate --json` prints.

use serde::{Deserialize, Serialize};

use super::load::Load;
use super::names::{Between, Checked, position, require};
use super::node::Node;
use super::path_stream::PathStream;
use super::topology::StoredTopology;
use crate::fabric::{CableId, Layout, Rail, Topology};
use crate::record::bench::Bench;
use crate::record::finding::Finding;
use crate::record::run as model;
use crate::record::run::{
    CableRecord, CableState, Evidence, Fit, NodeRecord, Outcome, PathRecord, StreamRecord, Verdict,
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
    topology: StoredTopology,
    environment: Vec<Node>,
    sampled: bool,
    paths: Vec<Between<PathRecord>>,
    node_paths: Vec<NodePath>,
    #[serde(default)]
    streamed: bool,
    #[serde(default)]
    streams: Vec<Between<StreamRecord>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    path_streams: Vec<PathStream>,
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
struct NodePath {
    from: String,
    to: String,
    cables: Vec<CableId>,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Run {
    pub fn of(run: &model::Run) -> Self {
        let evidence = &run.evidence;
        let topology = &evidence.topology;
        let mut paths = Vec::new();
        for path in &evidence.paths {
            paths.push(Between::new(topology, path.from, path.to, path.clone()));
        }
        let mut streams = Vec::new();
        let mut path_streams = Vec::new();
        for stream in &evidence.streams {
            if let Some(path) = &stream.path {
                path_streams.push(PathStream::of(topology, stream, path));
                continue;
            }
            streams.push(Between::new(
                topology,
                stream.from,
                stream.to,
                stream.clone(),
            ));
        }
        Self {
            verdict: run.verdict,
            hops_verified: run.hops_verified,
            findings: run.findings.clone(),
            chain: run.chain.clone(),
            cables: Cable::all_of(run),
            time: evidence.time.clone(),
            hopring: evidence.hopring.clone(),
            topology: StoredTopology::of(topology),
            environment: evidence
                .environment
                .iter()
                .map(|node| Node::of(topology, node))
                .collect(),
            sampled: evidence.sampled,
            paths,
            node_paths: evidence
                .node_paths
                .iter()
                .map(|path| NodePath::of(topology, path))
                .collect(),
            streamed: evidence.is_streamed,
            streams,
            path_streams,
            loads: evidence
                .loads
                .iter()
                .map(|load| Load::of(topology, load))
                .collect(),
            bench: run.bench.clone(),
        }
    }

    /// Refuses a record with a name that refers to nothing.
    pub fn into_model(self) -> Checked<model::Run> {
        let topology = self.topology.into_model()?;
        let environment = read_nodes(&topology, self.environment)?;
        require(
            self.cables.len() == topology.fabric.cables().len(),
            "it does not list its topology's cables",
        )?;
        let mut paths = Vec::new();
        for path in self.paths {
            paths.push(read_path(&topology, path)?);
        }
        let mut node_paths = Vec::new();
        for path in self.node_paths {
            node_paths.push(path.into_model(&topology)?);
        }
        let mut streams = Vec::new();
        for stream in self.streams {
            let (from, to) = stream.ends(&topology)?;
            streams.push(StreamRecord {
                from,
                to,
                ..stream.record
            });
        }
        for stream in self.path_streams {
            streams.push(stream.into_model(&topology)?);
        }
        let mut loads = Vec::new();
        for load in self.loads {
            loads.push(load.into_model(&topology)?);
        }
        let run = model::Run {
            verdict: self.verdict,
            hops_verified: self.hops_verified,
            findings: self.findings,
            chain: self.chain,
            cables: self.cables.iter().map(Cable::record).collect(),
            evidence: Evidence {
                short_ways: Vec::new(),
                time: self.time,
                hopring: self.hopring,
                topology,
                environment,
                sampled: self.sampled,
                paths,
                node_paths,
                is_streamed: self.streamed,
                streams,
                loads,
            },
            bench: self.bench,
        };
        require(
            self.cables == Cable::all_of(&run),
            "a cable joins other ports than its topology says",
        )?;
        Ok(run)
    }
}

fn read_nodes(topology: &Topology, stored: Vec<Node>) -> Checked<Vec<NodeRecord>> {
    let listed = stored.iter().map(|node| &node.name);
    let expected = topology.nodes.iter().map(|node| &node.name);
    require(
        listed.eq(expected),
        "its environment does not list its topology's nodes",
    )?;
    let mut nodes = Vec::new();
    for (id, node) in topology.node_ids().zip(stored) {
        nodes.push(node.into_model(topology, id)?);
    }
    Ok(nodes)
}

fn read_path(topology: &Topology, stored: Between<PathRecord>) -> Checked<PathRecord> {
    let (from, to) = stored.ends(topology)?;
    // On a ring, the reply to a path between two ports of one name carries on round.
    let facing = topology.layout != Layout::Ring || stored.from_side != stored.to_side;
    Ok(PathRecord {
        from,
        to,
        rail: stored.rail,
        facing,
        ..stored.record
    })
}

impl Cable {
    pub fn of(run: &model::Run, id: CableId) -> Self {
        let topology = &run.evidence.topology;
        let cable = topology.fabric.cables()[id];
        Self {
            from: topology.node_name(cable.from).into(),
            from_side: topology.port(cable.from).name.clone(),
            to: cable.to.map(|to| topology.node_name(to).into()),
            to_side: cable.to.map(|to| topology.port(to).name.clone()),
            rail: topology.fabric.rail(cable.from),
            state: run.cables[id].state,
            latency_us: run.cables[id].latency_us,
        }
    }

    fn all_of(run: &model::Run) -> Vec<Self> {
        let ids = run.evidence.topology.cable_ids();
        ids.map(|id| Self::of(run, id)).collect()
    }

    fn record(&self) -> CableRecord {
        CableRecord {
            state: self.state,
            latency_us: self.latency_us,
        }
    }
}

impl NodePath {
    fn of(topology: &Topology, path: &model::NodePath) -> Self {
        Self {
            from: topology.nodes[path.from].name.clone(),
            to: topology.nodes[path.to].name.clone(),
            cables: path.cables.clone(),
            outcome: path.outcome.clone(),
        }
    }

    fn into_model(self, topology: &Topology) -> Checked<model::NodePath> {
        Ok(model::NodePath {
            from: position(topology, &self.from)?,
            to: position(topology, &self.to)?,
            cables: self.cables,
            outcome: self.outcome,
        })
    }
}
