//! Chooses the port at which a job's ranks meet.

use std::net::Ipv4Addr;

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::NodeId;
use crate::measure::dial::{self, Call};
use crate::plan::probe::spec::TcpPort;

/// A free port on the first node, which each of the others has just reached at `address`.
pub async fn port(cluster: &Cluster, nodes: &[NodeId], address: Ipv4Addr) -> Result<u16> {
    let mut failure = String::new();
    // An ephemeral port is the second choice, as a connection may take it before the job does.
    for kind in [TcpPort::Rendezvous, TcpPort::Ephemeral] {
        match try_port(cluster, nodes, address, kind).await {
            Ok(port) => return Ok(port),
            Err(why) => failure = why,
        }
    }
    Err(Error::could_not_run(format!(
        "the ranks could not meet on {}: {failure}. Run hopring validate to see why.",
        cluster.name(nodes[0])
    )))
}

async fn try_port(
    cluster: &Cluster,
    nodes: &[NodeId],
    address: Ipv4Addr,
    kind: TcpPort,
) -> std::result::Result<u16, String> {
    let mut calls = Vec::new();
    for &from in nodes {
        calls.push(Call {
            from,
            to: nodes[0],
            address,
            source: None,
        });
    }
    let mut port = 0;
    for (call, reached) in calls.iter().zip(dial::all(cluster, &calls, &[kind]).await) {
        match reached {
            Ok(ports) => port = ports[0],
            Err(outcome) => {
                let reason = outcome.reason.unwrap_or_default();
                return Err(format!(
                    "{} does not reach {address} ({reason})",
                    cluster.name(call.from)
                ));
            }
        }
    }
    Ok(port)
}
