//! Which transport carried a job, by its nodes' counters.
//!
//! The counters are the node's, not the job's. So RDMA counts only where a process of the job was seen with a
//! device open, and another job's TCP can only make the answer more cautious.

use serde::Serialize;

use crate::facts::Counters;

/// Starting and ending an MPI job takes each node up to about this many TCP packets.
const CONTROL_PACKETS: u64 = 250;
/// Beyond those, a job is on RDMA while it sends this many RDMA packets for each one of TCP.
const RDMA_PER_TCP: u64 = 20;
/// What a node may send while the probes' connections close.
const STRAY_PACKETS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Carrier {
    Rdma,
    Tcp,
    Mixed,
    Unknown,
}

/// What a job was set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetUp {
    Tcp,
    Rdma,
    /// Its data has no TCP to fall back on, but its daemons use some, however little the job itself sends.
    MpiOverRdma,
}

/// What one node sent over the job's own ports during a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sent {
    pub rdma_packets: u64,
    pub tcp_packets: u64,
    /// A process of the job was seen with an RDMA device open.
    pub opened_rdma: bool,
}

impl Sent {
    /// `None` if a counter was reset meanwhile.
    pub fn between(before: Counters, after: Counters, opened_rdma: bool) -> Option<Self> {
        let rise = |of: fn(Counters) -> u64| of(after).checked_sub(of(before));
        // A port also sends what it passes on for others, and the TCP counter also has the management network's.
        let from_kernel =
            rise(|all| all.port_packets)?.saturating_sub(rise(|all| all.soft_rdma_packets)?);
        let tcp_packets = from_kernel.min(rise(|all| all.tcp_segments)?);
        Some(Self {
            rdma_packets: rise(|all| all.rdma_packets)?,
            tcp_packets,
            opened_rdma,
        })
    }

    pub fn used_rdma(&self) -> bool {
        self.opened_rdma && self.rdma_packets > 0
    }
}

/// `nodes` has `None` for a node whose counters could not be read.
pub fn carrier(nodes: &[Option<Sent>], set_up: SetUp) -> Carrier {
    let Some(nodes) = nodes
        .iter()
        .copied()
        .collect::<Option<Vec<Sent>>>()
        .filter(|nodes| nodes.len() > 1)
    else {
        return Carrier::Unknown;
    };
    let count = nodes.len() as u64;
    let rdma: u64 = nodes.iter().map(|node| node.rdma_packets).sum();
    let tcp: u64 = nodes.iter().map(|node| node.tcp_packets).sum();
    let control = CONTROL_PACKETS * count;
    let is_tcp_minor = tcp
        <= match set_up {
            SetUp::Tcp => control.min(rdma / RDMA_PER_TCP),
            SetUp::Rdma => control.min(rdma / 2).max(rdma / RDMA_PER_TCP),
            SetUp::MpiOverRdma => control.max(rdma / RDMA_PER_TCP),
        };
    match nodes.iter().filter(|node| node.used_rdma()).count() {
        all if all == nodes.len() && is_tcp_minor => Carrier::Rdma,
        // The RDMA may be that of a container, whose processes are not the job's.
        0 if rdma > tcp && tcp <= control.max(rdma / RDMA_PER_TCP) => Carrier::Unknown,
        0 if nodes
            .iter()
            .filter(|node| node.tcp_packets > STRAY_PACKETS)
            .count()
            > 1 =>
        {
            Carrier::Tcp
        }
        0 => Carrier::Unknown,
        _ => Carrier::Mixed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(nodes: &[(u64, u64, bool)]) -> Carrier {
        under(SetUp::MpiOverRdma, nodes)
    }

    fn under(set_up: SetUp, nodes: &[(u64, u64, bool)]) -> Carrier {
        let sent = |&(rdma_packets, tcp_packets, opened_rdma)| {
            Some(Sent {
                rdma_packets,
                tcp_packets,
                opened_rdma,
            })
        };
        carrier(&Vec::from_iter(nodes.iter().map(sent)), set_up)
    }

    #[test]
    fn rdma_needs_every_node_to_have_used_it_and_little_tcp_beside() {
        assert_eq!(of(&[(900, 60, true), (900, 40, true)]), Carrier::Rdma);
        assert_eq!(
            of(&[(900_000, 9000, true), (900_000, 9000, true)]),
            Carrier::Rdma
        );
        assert_eq!(of(&[(900, 9000, true), (900, 9000, true)]), Carrier::Mixed);
        assert_eq!(
            of(&[(900, 60, true), (900, 60, true), (0, 60, true)]),
            Carrier::Mixed
        );
        assert_eq!(of(&[(0, 900, true), (0, 900, true)]), Carrier::Tcp);
    }

    #[test]
    fn another_programs_rdma_is_never_taken_for_the_jobs() {
        assert_eq!(
            of(&[(900_000, 0, false), (900_000, 0, false)]),
            Carrier::Unknown
        );
        assert_eq!(
            of(&[(9000, 9000, false), (9000, 9000, false)]),
            Carrier::Tcp
        );
        assert_eq!(
            under(SetUp::Tcp, &[(900_000, 9000, true); 2]),
            Carrier::Mixed
        );
        assert_eq!(under(SetUp::Rdma, &[(1, 250, true); 2]), Carrier::Mixed);
        assert_eq!(of(&[(0, 900, false), (0, 0, false)]), Carrier::Unknown);
    }

    #[test]
    fn silence_one_node_and_a_lost_node_prove_nothing() {
        assert_eq!(of(&[(0, 3, false), (0, 2, false)]), Carrier::Unknown);
        assert_eq!(of(&[(900, 0, true)]), Carrier::Unknown);
        let busy = Some(Sent {
            rdma_packets: 900,
            tcp_packets: 0,
            opened_rdma: true,
        });
        assert_eq!(carrier(&[busy, busy, None], SetUp::Rdma), Carrier::Unknown);
    }

    #[test]
    fn neither_soft_roce_nor_transit_nor_the_management_network_counts_as_tcp() {
        let tcp = |port_packets, soft_rdma_packets, tcp_segments| {
            let after = Counters {
                port_packets,
                soft_rdma_packets,
                rdma_packets: soft_rdma_packets,
                tcp_segments,
            };
            Sent::between(Counters::default(), after, false)
                .unwrap()
                .tcp_packets
        };
        assert_eq!(
            [tcp(1000, 990, 500), tcp(1000, 0, 10), tcp(10, 0, 1000)],
            [10; 3]
        );
        assert_eq!(
            Sent::between(
                Counters {
                    port_packets: 1,
                    ..Counters::default()
                },
                Counters::default(),
                true
            ),
            None
        );
    }
}
