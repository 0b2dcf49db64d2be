//! What keepalives cannot show: that a cable carries full-size frames, and that a node passes them on.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::fabric::{CableId, NodeId};
use crate::health::cable::{Health, Probe};
use crate::health::observe;
use crate::measure::{examine, forwarding};

const CABLE_INTERVAL: Duration = Duration::from_secs(2);
const NODE_INTERVAL: Duration = Duration::from_secs(10);

/// When each kind of check is next due.
pub struct Schedule {
    cables_at: Instant,
    nodes_at: Instant,
}

#[derive(Clone, Copy)]
pub struct Due {
    cables: bool,
    nodes: bool,
}

#[derive(Default)]
pub struct Checkup {
    pub proofs: Vec<(CableId, Probe)>,
    /// `None` if the nodes were not tried.
    pub not_forwarding: Option<BTreeSet<NodeId>>,
    pub stopping_node_addresses: BTreeSet<NodeId>,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self {
            cables_at: now,
            nodes_at: now,
        }
    }

    /// No node can be tried before its cables are known.
    pub fn due(&self, cables: &[Health], now: Instant) -> Due {
        let is_any_known = cables.iter().any(|cable| cable.shows_life());
        Due {
            cables: now >= self.cables_at,
            nodes: now >= self.nodes_at && is_any_known,
        }
    }

    pub fn done(&mut self, due: Due, now: Instant) {
        if due.cables {
            self.cables_at = now + CABLE_INTERVAL;
        }
        if due.nodes {
            self.nodes_at = now + NODE_INTERVAL;
        }
    }
}

pub async fn make(cluster: &Cluster, cables: &[Health], due: Due) -> Checkup {
    let proving = async {
        if !due.cables {
            return Vec::new();
        }
        prove_cables(cluster, cables).await
    };
    if !due.nodes {
        return Checkup {
            proofs: proving.await,
            ..Checkup::default()
        };
    }
    let (proofs, not_forwarding, stopping_node_addresses) = tokio::join!(
        proving,
        forwarding::not_forwarding(cluster, cables),
        forwarding::stopping_node_addresses(cluster, cables)
    );
    Checkup {
        proofs,
        not_forwarding: Some(not_forwarding),
        stopping_node_addresses,
    }
}

async fn prove_cables(cluster: &Cluster, health: &[Health]) -> Vec<(CableId, Probe)> {
    let topology = &cluster.topology;
    let mut cables: Vec<CableId> = topology.cable_ids().collect();
    cables.retain(|cable| health[*cable].shows_life());
    let paths = examine::probe(cluster, &cables).await;
    let mut proofs = Vec::new();
    for cable in cables {
        if let Some(probe) = observe::probe(topology, &paths, cable).seen() {
            proofs.push((cable, *probe));
        }
    }
    proofs
}
