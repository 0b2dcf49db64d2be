//! Dials the ports that jobs listen at. A firewall can pass a probe's connection, and yet stop one that goes the
//! other way or to another port.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::protocol::calls;
use crate::plan::probe::spec::{ProbeFailure, TcpPort};
use crate::record::run::Outcome;
use crate::ssh::remote::Answer;

/// All calls to one node are to the same address, and all calls from one node have the same source.
pub struct Call {
    pub from: NodeId,
    pub to: NodeId,
    pub address: Ipv4Addr,
    pub source: Option<Ipv4Addr>,
}

/// The ports that a call reached, or why it did not reach them all.
pub type Reached = Result<Vec<u16>, Outcome>;

/// Makes each call, to one port of each kind. The ports are free again on return.
pub async fn all(cluster: &Cluster, calls: &[Call], kinds: &[TcpPort]) -> Vec<Reached> {
    let servers: BTreeMap<NodeId, Ipv4Addr> =
        calls.iter().map(|call| (call.to, call.address)).collect();
    let opening = servers
        .iter()
        .map(|(node, address)| cluster.ask(*node, calls::OpenPorts(*address, kinds.into())));
    let open: BTreeMap<&NodeId, Answer<Vec<u16>>> =
        servers.keys().zip(join_all(opening).await).collect();

    let mut reached = Vec::new();
    let mut by_caller: BTreeMap<NodeId, Vec<(usize, SocketAddrV4)>> = BTreeMap::new();
    for (position, call) in calls.iter().enumerate() {
        let ports = open[&call.to].clone();
        for port in ports.iter().flatten() {
            let target = SocketAddrV4::new(call.address, *port);
            by_caller
                .entry(call.from)
                .or_default()
                .push((position, target));
        }
        reached.push(
            ports.map_err(|cause| Outcome::fail(cause.on(cluster.name(call.to)).to_string())),
        );
    }
    let dialling = by_caller
        .values()
        .map(|targets| failures(cluster, &calls[targets[0].0], targets));
    for (position, failure) in join_all(dialling).await.into_iter().flatten() {
        if reached[position].is_ok() {
            reached[position] = Err(failure);
        }
    }
    // A node that has gone holds no port.
    join_all(
        servers
            .keys()
            .map(|node| cluster.ask(*node, calls::ClosePorts)),
    )
    .await;
    reached
}

/// Has the node that makes the `first` call dial the targets of all its calls, which are known by their positions.
async fn failures(
    cluster: &Cluster,
    first: &Call,
    targets: &[(usize, SocketAddrV4)],
) -> Vec<(usize, Outcome)> {
    let dial = calls::Dial {
        from: first.source,
        to: targets.iter().map(|(_, target)| *target).collect(),
    };
    let mut failures = Vec::new();
    match cluster.ask(first.from, dial).await {
        Ok(results) => {
            for ((position, target), result) in targets.iter().zip(results) {
                if let Err(why) = result {
                    let outcome = Outcome {
                        failure: Some(ProbeFailure::PortBlocked),
                        ..Outcome::fail(format!("TCP port {}: {why}", target.port()))
                    };
                    failures.push((*position, outcome));
                }
            }
        }
        Err(cause) => {
            let outcome = Outcome::fail(cause.on(cluster.name(first.from)).to_string());
            failures.extend(
                targets
                    .iter()
                    .map(|(position, _)| (*position, outcome.clone())),
            );
        }
    }
    failures
}
