//! Times something that all nodes do together.

use futures_util::future::try_join_all;

use super::figures;
use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::measure::connection::{End, Kind};
use crate::node::protocol::probe;
use crate::plan::probe::collectives::Part;
use crate::plan::probe::spec::{Endpoint, Measured, Task};
use crate::record::bench::Round;
use crate::ssh::remote::{Answer, NodeError};

/// A first few repeats warm up, and show how many fit in the budget.
const TRIAL_REPEATS: usize = 3;
const BUDGET_US: f64 = 200_000.0;

struct Participant<'a> {
    node: NodeId,
    part: &'a Part,
    end: End<'a>,
    /// This node's endpoint for each of its peers.
    endpoints: Vec<(NodeId, Endpoint)>,
}

/// Returns the slowest node's figure. `parts` has each node's, in the topology's order.
pub async fn run(cluster: &Cluster, parts: &[Part], kind: Kind) -> Answer<Round> {
    let opening = cluster
        .nodes()
        .zip(parts)
        .map(|(node, part)| Participant::open(cluster, node, part, kind));
    let all = try_join_all(opening).await?;
    try_join_all(all.iter().map(|one| one.connect(&all))).await?;
    let trial = slowest(&all, kind.bytes, TRIAL_REPEATS).await?;
    let repeats = (BUDGET_US / trial.value) as usize;
    slowest(&all, kind.bytes, repeats.clamp(6, 1000)).await
}

async fn slowest(all: &[Participant<'_>], bytes: usize, repeats: usize) -> Answer<Round> {
    let performing = all.iter().map(|one| one.perform(bytes, repeats));
    let mut rounds = Vec::new();
    for mut measured in try_join_all(performing).await? {
        if !measured.nanoseconds.is_empty() {
            // The first repeat includes the wait for the last node to be told to start.
            measured.nanoseconds.remove(0);
            rounds.push(figures::times(&measured, 1.0)?);
        }
    }
    let slowest = rounds
        .into_iter()
        .max_by(|a, b| a.value.total_cmp(&b.value));
    slowest.ok_or_else(|| NodeError::Unusable("no node took a sample".into()))
}

impl<'a> Participant<'a> {
    async fn open(cluster: &'a Cluster, node: NodeId, part: &'a Part, kind: Kind) -> Answer<Self> {
        let peers = part.peers();
        let mut specs = Vec::new();
        for &peer in &peers {
            let paths = &cluster.topology.paths;
            let Some(path) = paths.between(node.min(peer), node.max(peer)) else {
                return Err(NodeError::Unusable("there is no path".into()));
            };
            let [client, server] = kind.specs(cluster, &path)?;
            specs.push(if node < peer { client } else { server });
        }
        let (end, endpoints) = End::open(cluster, node, specs).await?;
        Ok(Self {
            node,
            part,
            end,
            endpoints: peers.into_iter().zip(endpoints).collect(),
        })
    }

    fn endpoint_for(&self, peer: NodeId) -> Option<Endpoint> {
        let (_, endpoint) = self.endpoints.iter().find(|(node, _)| *node == peer)?;
        Some(*endpoint)
    }

    async fn connect(&self, all: &[Self]) -> Answer<()> {
        let peers = self.part.peers().into_iter();
        let far = peers.filter_map(|peer| all[peer].endpoint_for(self.node));
        self.end.call(probe::Connect(far.collect())).await
    }

    async fn perform(&self, bytes: usize, repeats: usize) -> Answer<Measured> {
        let task = Task::Collective(self.part.script(bytes, repeats));
        self.end.call(probe::Perform(task)).await
    }
}
