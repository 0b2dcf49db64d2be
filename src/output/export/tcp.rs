//! The ports that carry a job's TCP.
//!
//! MPI libraries and NCCL take an interface, advertise its first address, and never consult routes.
//! The first address of `lo` is 127.0.0.1, so they cannot use node addresses and must use the ports'.

use super::proof::Proof;
use crate::error::{Error, Result};
use crate::fabric::{Hops, Layout, PortRef, Rail, Transport, ring};

pub struct Tcp {
    /// For each node, a port whose address every other node can reach.
    pub ports: Vec<PortRef>,
    /// Whether a socket may be bound to that address before it connects. On a layer-2 ring that
    /// selects the same-port path; an unbound socket takes a facing one.
    pub may_bind: bool,
}

impl Tcp {
    pub fn of(proof: &Proof) -> Result<Self> {
        let (topology, rail) = (proof.topology, Rail(0));
        let count = topology.nodes.len();
        if topology.layout == Layout::Chain && count > 2 {
            return Err(Error::bad_input(
                "MPI and NCCL need a port on each node that all the others can reach, and in a chain each port is \
                 reached from one side only. Close the ring, or run the job over the management network.",
            ));
        }
        if topology.layout == Layout::Mesh
            && !topology.fabric.segments().iter().any(|segment| segment.ports.len() == count)
        {
            return Err(Error::bad_input(
                "MPI and NCCL need one port on each node that is proven from all the others, and no switch of this mesh \
                 joins all nodes. `hopring export hosts` gives the node addresses, which carry TCP between them all.",
            ));
        }
        let one_port = proof.one_port(Transport::Tcp, rail);
        let gap = proof.facing_gap(Transport::Tcp, rail, Hops::MAX);
        match (one_port, gap) {
            (Some(ports), gap) if gap.is_none() || count == 2 => Ok(Self { ports, may_bind: true }),
            (_, Some([from, to])) => Err(proof.unproven(&format!("TCP from {from} to {to}"))),
            // When routed, both directions go by the proven facing routes to an east address, whatever their source.
            (_, None) => {
                let [ports, _] =
                    ring::sides(topology, rail).ok_or_else(|| proof.unproven("TCP through one port of each node"))?;
                Ok(Self { ports, may_bind: !topology.is_bridged() })
            }
        }
    }

    pub fn netdevs<'a>(&self, proof: &Proof<'a>) -> Result<Vec<&'a str>> {
        self.ports.iter().map(|&port| proof.netdev(port)).collect()
    }
}
