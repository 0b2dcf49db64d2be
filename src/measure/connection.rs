//! A probe's connection between two nodes. Queue pair details travel through here, so that no
//! daemon has to listen.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::fabric::{NodeId, Path, PortRef, Topology, Transport};
use crate::node::protocol::probe::{self, ProbeRequest};
use crate::node::protocol::{Call, Request};
use crate::plan::probe::spec::{Completion, Endpoint, Measured, Method, Spec, Task, Verbs, Work};
use crate::plan::roce::Profile;
use crate::ssh::remote::{Answer, NodeError, Remote};

/// How long a stream's receiver is given to say how it fared, once the sender has.
const FOLLOWER_LAG: Duration = Duration::from_millis(100);

/// How long a follower is given to accept a connection that its leader has made.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(15);

/// One node's side of a probe. Dropping it closes the probe there.
pub struct End<'a> {
    name: &'a str,
    remote: &'a Remote,
    number: u64,
}

impl<'a> End<'a> {
    pub async fn open(
        cluster: &'a Cluster,
        node: NodeId,
        specs: Vec<Spec>,
    ) -> Answer<(Self, Vec<Endpoint>)> {
        let remote = cluster.remote(node)?;
        let end = Self {
            name: cluster.name(node),
            remote,
            number: remote.number(),
        };
        let endpoints = end.call(probe::Open(specs)).await?;
        Ok((end, endpoints))
    }

    pub async fn call<C: Call<Request = ProbeRequest>>(&self, call: C) -> Answer<C::Reply> {
        self.remote
            .ask_probe(self.number, call)
            .await
            .map_err(|cause| cause.on(self.name))
    }
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.remote
            .tell(Request::Probe(self.number, probe::Close.into_request()));
    }
}

pub fn method(topology: &Topology, transport: Transport, completion: Completion) -> Method {
    let profile = Profile::of(topology);
    match transport {
        Transport::Rdma => Method::Verbs(Verbs {
            version: profile.version,
            traffic_class: profile.traffic_class(),
            service_level: profile.priority,
            completion,
        }),
        Transport::Tcp => Method::Tcp,
    }
}

/// Which of their addresses a connection's ends use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Addresses {
    Ports,
    ShortWay,
    Nodes,
}

/// What a connection is to be like.
#[derive(Clone, Copy)]
pub struct Kind {
    pub method: Method,
    /// The largest message.
    pub bytes: usize,
    pub addresses: Addresses,
    /// The connection may take any of the fabric's ports, and not only the path's.
    pub any_port: bool,
    /// See [`Spec::gentle`].
    pub gentle: bool,
}

impl Kind {
    pub fn new(method: Method) -> Self {
        Self {
            method,
            bytes: 0,
            addresses: Addresses::Ports,
            any_port: false,
            gentle: false,
        }
    }

    /// Node addresses may be routed otherwise than planned: a daemon may settle a tie its own way,
    /// and a node that was away may have other routes than the rest.
    pub fn between_node_addresses(cluster: &Cluster) -> Self {
        Self {
            addresses: Addresses::Nodes,
            any_port: cluster.topology.heals_itself || !cluster.avoided().is_empty(),
            ..Self::new(Method::Tcp)
        }
    }

    /// The client's spec, then the server's.
    pub fn specs(self, cluster: &Cluster, path: &Path) -> Answer<[Spec; 2]> {
        let client = self.spec(cluster, path.from, path.to)?;
        let mut server = self.spec(cluster, path.to, path.from)?;
        server.server = true;
        Ok([client, server])
    }

    fn spec(self, cluster: &Cluster, here: PortRef, there: PortRef) -> Answer<Spec> {
        let Some(port) = cluster.binding.get(&here) else {
            let label = cluster.topology.label(here);
            return Err(NodeError::Unusable(format!("{label} is not there")));
        };
        let mut or_ports = Vec::new();
        if self.any_port {
            for (at, other) in &cluster.binding {
                if at.node == here.node && *at != here {
                    or_ports.push(other.name.clone());
                }
            }
        }
        Ok(Spec {
            port: port.name.clone(),
            or_ports,
            address: self.address(&cluster.topology, here)?,
            peer: self.address(&cluster.topology, there)?,
            method: self.method,
            server: false,
            bytes: self.bytes,
            gentle: self.gentle,
        })
    }

    fn address(self, topology: &Topology, at: PortRef) -> Answer<Ipv4Addr> {
        let port = topology.port(at);
        match self.addresses {
            Addresses::Ports => Ok(port.address.addr()),
            Addresses::Nodes => Ok(topology.nodes[at.node].address),
            Addresses::ShortWay => port.short_way.ok_or_else(|| {
                NodeError::Unusable(format!("{} has no short-way address", topology.label(at)))
            }),
        }
    }
}

/// Waits for both ends. A follower waits long for its caller, who may have been diverted to something else that answers.
async fn connect(
    lead: impl Future<Output = Answer<()>>,
    follow: impl Future<Output = Answer<()>>,
) -> Answer<()> {
    tokio::pin!(lead, follow);
    tokio::select! {
        biased;
        led = &mut lead => led?,
        followed = &mut follow => {
            followed?;
            return lead.await;
        }
    }
    match timeout(ACCEPT_TIMEOUT, follow).await {
        Ok(followed) => followed,
        Err(_) => Err(NodeError::Unusable(
            "it connects, but not to the probe's other end".into(),
        )),
    }
}

pub struct Connection<'a> {
    leader: End<'a>,
    follower: End<'a>,
}

impl<'a> Connection<'a> {
    pub async fn open(cluster: &'a Cluster, path: &Path, kind: Kind) -> Answer<Self> {
        let [client, server] = kind.specs(cluster, path)?;
        let ((leader, near), (follower, far)) = tokio::try_join!(
            End::open(cluster, path.from.node, vec![client]),
            End::open(cluster, path.to.node, vec![server])
        )?;
        connect(
            leader.call(probe::Connect(far)),
            follower.call(probe::Connect(near)),
        )
        .await?;
        Ok(Self { leader, follower })
    }

    /// Ends a stream once what it has in flight has arrived. Merely dropping the connection would
    /// leave that to delay the next probe, and to show in the error counters.
    pub async fn stop(&self) -> Answer<()> {
        self.leader.call(probe::Close).await
    }

    /// The connection is of no further use after a failure.
    pub async fn perform(&self, work: Work) -> Answer<Measured> {
        let follow = self.follower.call(probe::Perform(Task::Follow(work)));
        let lead = self.leader.call(probe::Perform(Task::Lead(work)));
        tokio::pin!(follow, lead);
        // The leader decides. A follower that has lost the last message would wait long for it.
        let (mut followed, mut measured) = tokio::select! {
            biased;
            followed = &mut follow => (Some(followed?), lead.await?),
            measured = &mut lead => (None, measured?),
        };
        if followed.is_none()
            && matches!(work, Work::Stream { .. })
            && let Ok(late) = timeout(FOLLOWER_LAG, follow).await
        {
            followed = late.ok();
        }
        if let Some(followed) = followed {
            measured.starved_nanoseconds += followed.starved_nanoseconds;
            measured.busy_nanoseconds += followed.busy_nanoseconds;
        }
        Ok(measured)
    }

    /// A connection that has both ends on one made-up node, which is taken to have opened them.
    #[cfg(test)]
    pub fn within(remote: &'a Remote) -> Self {
        let [leader, follower] = ["leader", "follower"].map(|name| End {
            name,
            remote,
            number: remote.number(),
        });
        Self { leader, follower }
    }
}
