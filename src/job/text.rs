//! The lines that open and close a job.

use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{Library, Rdma};
use super::traffic::{Carrier, Sent, SetUp};
use super::why_tcp;
use crate::fabric::{Hops, Outage};
use crate::units::count;

/// The transport that a job was set up for.
#[derive(Clone)]
pub struct Choice {
    /// `None` if it is RDMA.
    pub why_tcp: Option<String>,
    /// Between the two nodes that are furthest apart, by the topology file.
    pub most_hops: Hops,
    pub lanes: usize,
    pub warnings: Vec<String>,
    is_mpi: bool,
    is_one_way: bool,
    neighbours_only: bool,
}

impl Choice {
    pub fn new(proof: &Proof, library: Library, rdma: Option<&Rdma>, avoided: &Outage) -> Self {
        let routes = proof.topology.paths_round(avoided);
        let tcp_hops = pairs(proof.nodes)
            .filter_map(|(a, b)| routes.between(a, b))
            .map(|path| path.hops)
            .max()
            .unwrap_or(0);
        Self {
            why_tcp: rdma.is_none().then(|| why_tcp::explain(proof, library)),
            most_hops: rdma.map_or(tcp_hops, |rdma| rdma.most_hops(proof)),
            lanes: rdma.map_or(1, Rdma::lanes),
            warnings: Vec::from_iter(rdma.and_then(|_| why_tcp::memlock_warning(proof))),
            is_mpi: library != Library::Nccl,
            is_one_way: rdma.is_some_and(|rdma| rdma.paths().any(|path| !path.facing)),
            neighbours_only: rdma.is_some_and(|rdma| !rdma.joins_all(proof)),
        }
    }

    pub fn set_up(&self) -> SetUp {
        match (&self.why_tcp, self.is_mpi) {
            (Some(_), _) => SetUp::Tcp,
            (None, false) => SetUp::Rdma,
            (None, true) => SetUp::MpiOverRdma,
        }
    }

    /// `names` are the job's nodes.
    pub fn opening(&self, names: &[&str], ranks: usize) -> String {
        let start = format!("Starting {} on {}", count(ranks, "rank"), names.join(", "));
        let rails = if self.lanes > 1 {
            format!(" on {} rails", self.lanes)
        } else {
            String::new()
        };
        let transport = match (&self.why_tcp, self.is_mpi) {
            _ if names.len() == 1 => return format!("{start}."),
            (Some(_), _) => ", set up for TCP".into(),
            (None, true) => format!(", set up for RDMA{rails}"),
            (None, false) if self.neighbours_only => {
                format!(", with NCCL set up for ring collectives over RDMA{rails}")
            }
            (None, false) => format!(", with NCCL set up for RDMA{rails}"),
        };
        let why = if self.is_one_way {
            ", as the library cannot choose the shorter way round"
        } else {
            ""
        };
        match self.most_hops {
            0 | 1 => format!("{start}{transport}."),
            hops => format!("{start}{transport}. The longest pair has {hops} hops{why}."),
        }
    }

    /// What the counters prove, and if that is not RDMA, why.
    pub fn closing(&self, carrier: Carrier, nodes: &[(&str, Option<Sent>)]) -> String {
        let sent = || nodes.iter().filter_map(|(_, sent)| *sent);
        let rdma: u64 = sent().map(|node| node.rdma_packets).sum();
        let tcp: u64 = sent().map(|node| node.tcp_packets).sum();
        let unread = nodes.iter().find(|(_, sent)| sent.is_none());
        let idle = nodes
            .iter()
            .find(|(_, sent)| sent.is_some_and(|sent| !sent.used_rdma()));
        match (carrier, unread, idle) {
            (Carrier::Rdma, ..) => {
                format!("The job ran over RDMA: its nodes sent {rdma} RDMA packets.")
            }
            (Carrier::Tcp, ..) => {
                format!(
                    "The job ran over TCP: its nodes sent {tcp} TCP packets on the fabric. {}",
                    self.why_not_rdma()
                )
            }
            (Carrier::Mixed, _, idle) => {
                let idle = idle
                    .map(|(name, _)| format!(", none of them from {name},"))
                    .unwrap_or_default();
                format!(
                    "The job's transport was mixed: its nodes sent {rdma} RDMA packets{idle} and {tcp} TCP packets."
                )
            }
            _ if nodes.len() == 1 => "The job ran on one node, so it needed no transport.".into(),
            (_, Some((name, _)), _) => {
                format!("The job's transport is unknown: the counters of {name} could not be read.")
            }
            _ if rdma > tcp => format!(
                "The job's transport is unknown: its nodes sent {rdma} RDMA packets, but none of its own processes had a \
                 device open. A container's processes are not counted as the job's."
            ),
            _ => "The job's transport is unknown: its nodes sent next to nothing over the fabric."
                .into(),
        }
    }

    fn why_not_rdma(&self) -> &str {
        match (&self.why_tcp, self.is_mpi) {
            (Some(why), _) => why,
            (None, true) => {
                "RDMA was set up. Look for a wrapper, an --env or a file that sets pml, btl or UCX_TLS."
            }
            (None, false) => {
                "RDMA was set up, but the program did not take it. NCCL does, and so does MPI under --mpi."
            }
        }
    }
}
