//! How `watch` stands with one node's agent: live, then lost, then reconnecting, then live again.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Member};
use crate::fabric::{NodeId, PortRef};
use crate::measure::cabling::Speaker;
use crate::node::protocol::calls;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::Silence;
use crate::ssh::remote::{Answer, NodeError};

/// A node that has answered nothing for this long is lost, without waiting for ssh to say so.
const LOST_AFTER: Duration = Duration::from_secs(8);
/// Moving routes cannot wait for a node that has been silent this long.
const MUTE_AFTER: Duration = Duration::from_millis(1500);
const REDIAL_INTERVAL: Duration = Duration::from_secs(3);

pub enum Session {
    Live {
        /// What the node's ports have heard counts only from then on.
        trusted_from: Instant,
        answered: Instant,
    },
    Lost(NodeError),
    Reconnecting(JoinHandle<Answer<Member>>),
}

impl Session {
    /// Starts the node's keepalives. Its ports' silences are ignored for `grace`.
    pub async fn start(cluster: &Cluster, node: NodeId, nonce: u64, grace: Duration) -> Self {
        match start_keepalives(cluster, node, nonce).await {
            Ok(()) => Self::Live {
                trusted_from: Instant::now() + grace,
                answered: Instant::now(),
            },
            Err(cause) => Self::Lost(cause),
        }
    }

    pub fn timed_out() -> Self {
        Self::Lost(NodeError::Unreachable("it does not answer".into()))
    }

    /// Dials the node after a pause. With a port of its and a neighbour's, it tries the fabric meanwhile.
    pub fn redial(cluster: &Cluster, node: NodeId, way_in: Option<(PortRef, PortRef)>) -> Self {
        let direct = cluster.dial(node);
        let over_fabric = way_in.map(|(port, from)| cluster.dial_over_fabric(port, from));
        Self::Reconnecting(tokio::spawn(async move {
            let over_fabric = async { over_fabric?.await.ok() };
            let direct = async {
                sleep(REDIAL_INTERVAL).await;
                direct.await
            };
            tokio::select! {
                Some(member) = over_fabric => Ok(member),
                member = direct => member,
            }
        }))
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live { .. })
    }

    /// Whether the agent has answered a moment ago.
    pub fn is_answering(&self) -> bool {
        matches!(self, Self::Live { answered, .. } if answered.elapsed() < MUTE_AFTER)
    }

    /// Takes the answer to a poll, or `None` if it did not come in time. Returns the silences that can be trusted.
    pub fn polled(&mut self, answer: Option<Answer<Vec<Silence>>>, now: Instant) -> Vec<Silence> {
        let Self::Live {
            trusted_from,
            answered,
        } = self
        else {
            return Vec::new();
        };
        match answer {
            Some(Ok(silences)) => {
                *answered = now;
                if now >= *trusted_from {
                    return silences;
                }
            }
            Some(Err(cause)) => *self = Self::Lost(cause),
            None if now - *answered > LOST_AFTER => *self = Self::timed_out(),
            None => {}
        }
        Vec::new()
    }

    /// Does not hold against the node a time in which it was not polled.
    pub fn excuse_silence(&mut self) {
        if let Self::Live { answered, .. } = self {
            *answered = Instant::now();
        }
    }

    /// Why the node is out of reach, if it is.
    pub fn loss(&self, cluster: &Cluster, node: NodeId) -> Option<String> {
        match self {
            Self::Live { .. } => None,
            Self::Lost(cause) => Some(cause.to_string()),
            Self::Reconnecting(_) => cluster.facts(node).err().map(|cause| cause.to_string()),
        }
    }
}

async fn start_keepalives(cluster: &Cluster, node: NodeId, nonce: u64) -> Answer<()> {
    // A node that is not connected has no ports either, but this gives the reason.
    cluster.facts(node)?;
    let Some(speaker) = Speaker::of(cluster, node) else {
        return Err(NodeError::Unusable("a port of the file is missing".into()));
    };
    let topology = &cluster.topology;
    let mut asked = Vec::new();
    for port in topology.fabric.ports_of(node) {
        let far_ports = coverage::asked_by(topology, port).into_iter();
        let addresses = far_ports.map(|far| topology.port(far).address.addr());
        asked.push(addresses.collect());
    }
    let call = calls::StartKeepalive(speaker.round(nonce), asked);
    cluster.ask(node, call).await
}
