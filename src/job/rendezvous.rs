//! Chooses the ports at which a job's ranks meet, and its keepers.

use std::net::Ipv4Addr;

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::NodeId;
use crate::measure::dial::{self, Call};
use crate::plan::probe::spec::TcpPort;

/// Two free ports on the first node, which each of the others has just reached at `address`.
pub async fn ports(cluster: &Cluster, nodes: &[NodeId], address: Ipv4Addr) -> Result<[u16; 2]> {
    let mut failure = String::new();
    // An ephemeral port is the second choice, as a connection may take it before the job does.
    for kind in [TcpPort::Rendezvous, TcpPort::Ephemeral] {
        match try_ports(cluster, nodes, address, kind).await {
            Ok(ports) => return Ok(ports),
            Err(why) => failure = why,
        }
    }
    Err(Error::could_not_run(format!(
        "the ranks could not meet on {}: {failure}. Run hopring validate to see why.",
        cluster.name(nodes[0])
    )))
}

async fn try_ports(
    cluster: &Cluster,
    nodes: &[NodeId],
    address: Ipv4Addr,
    kind: TcpPort,
) -> std::result::Result<[u16; 2], String> {
    let mut calls = Vec::new();
    for &from in nodes {
        calls.push(Call {
            from,
            to: nodes[0],
            address,
            source: None,
        });
    }
    let mut free = [0; 2];
    for (call, reached) in calls
        .iter()
        .zip(dial::all(cluster, &calls, &[kind; 2]).await)
    {
        match reached {
            Ok(ports) => free = ports.try_into().unwrap_or_default(),
            Err(outcome) => {
                let reason = outcome.reason.unwrap_or_default();
                return Err(format!(
                    "{} does not reach {address} ({reason})",
                    cluster.name(call.from)
                ));
            }
        }
    }
    Ok(free)
}
