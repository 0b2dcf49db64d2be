//! Which transport carried a job, by its nodes' counters. `run`, `validate` and `bench` all ask here.
//!
//! The counters are the node's, not the job's. So RDMA counts only where a process of the job was seen with a
//! device open, and another job's TCP can only make the answer more cautious.

use serde::Serialize;

use crate::facts::Counters;
pub use crate::node::protocol::job::SetUp;
use crate::node::protocol::keeper::Traffic;
pub use crate::record::job::JobTransport;

/// Starting and ending an MPI job takes each node up to about this many TCP packets.
const CONTROL_PACKETS: u64 = 250;
/// Of those, a rank sends up to about this many to a far node itself, if it meets that only in MPI's own barriers.
/// Open MPI 5 was seen to send 32.
const BARRIER_PACKETS: u64 = 40;
/// Beyond those, a job is on RDMA while it sends this many RDMA packets for each one of TCP.
const RDMA_PER_TCP: u64 = 20;
/// What a node may send while the probes' connections close.
const STRAY_PACKETS: u64 = 4;

/// What one node sent over the job's own ports during a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sent {
    pub rdma_packets: u64,
    pub tcp_packets: u64,
    /// A process of the job was seen with an RDMA device open.
    pub opened_rdma: bool,
}

impl Sent {
    pub fn of(traffic: &Traffic) -> Option<Self> {
        Self::between(&traffic.before, &traffic.after, traffic.opened_rdma)
    }

    /// `None` if a counter was reset meanwhile.
    pub fn between(before: &Counters, after: &Counters, opened_rdma: bool) -> Option<Self> {
        let port_packets = after.port_packets.checked_sub(before.port_packets)?;
        let rdma_packets = after
            .all_rdma_packets()
            .checked_sub(before.all_rdma_packets())?;
        let soft_rdma_packets = after
            .soft_rdma_packets
            .checked_sub(before.soft_rdma_packets)?;
        let tcp_segments = after.tcp_segments.checked_sub(before.tcp_segments)?;
        // A port also sends what it passes on for others, and the TCP counter also has the management network's.
        let from_kernel = port_packets.saturating_sub(soft_rdma_packets);
        Some(Self {
            rdma_packets,
            tcp_packets: from_kernel.min(tcp_segments),
            opened_rdma,
        })
    }

    pub fn used_rdma(&self, set_up: SetUp) -> bool {
        self.opened_rdma && !self.falls_short(set_up)
    }

    /// Whether the node sent so little RDMA that the TCP of a few barriers could be a fair share of its data.
    pub fn is_brief(&self) -> bool {
        self.tcp_packets > self.rdma_packets / RDMA_PER_TCP
    }

    /// Whether the node sent too few RDMA packets for them to hold the job's data, whoever sent them.
    pub fn falls_short(&self, set_up: SetUp) -> bool {
        match set_up {
            SetUp::RdmaOfAtLeast(least) => self.rdma_packets < least,
            SetUp::Tcp | SetUp::Rdma | SetUp::MpiOverRdma | SetUp::MpiOverBoth { .. } => {
                self.rdma_packets == 0
            }
        }
    }
}

/// The RDMA packets of all the nodes, unless the counters of one could not be read.
pub fn rdma_packets(nodes: &[Option<Sent>]) -> Option<u64> {
    let mut total = 0;
    for node in nodes {
        total += node.as_ref()?.rdma_packets;
    }
    Some(total)
}

/// `nodes` has `None` for a node whose counters could not be read.
pub fn judge(nodes: &[Option<Sent>], set_up: SetUp) -> JobTransport {
    let read: Vec<Sent> = nodes.iter().filter_map(|node| *node).collect();
    if read.len() < nodes.len() || nodes.len() < 2 {
        return JobTransport::Unknown;
    }
    let rdma: u64 = read.iter().map(|node| node.rdma_packets).sum();
    let tcp: u64 = read.iter().map(|node| node.tcp_packets).sum();
    let control = CONTROL_PACKETS * read.len() as u64;

    let on_rdma = read.iter().filter(|node| node.used_rdma(set_up)).count();
    if on_rdma == read.len() && !has_far_data(&read, set_up) {
        if matches!(set_up, SetUp::MpiOverBoth { .. }) && read.iter().any(Sent::is_brief) {
            return JobTransport::Unknown;
        }
        if tcp <= most_tcp_beside(rdma, control, set_up) {
            return JobTransport::Rdma;
        }
    }
    if on_rdma > 0 {
        return JobTransport::Mixed;
    }
    // The RDMA may be that of a container that the job has started itself.
    if rdma > tcp && tcp <= control.max(rdma / RDMA_PER_TCP) {
        return JobTransport::Unknown;
    }
    let on_tcp = read
        .iter()
        .filter(|node| node.tcp_packets > STRAY_PACKETS)
        .count();
    if on_tcp > 1 {
        JobTransport::Tcp
    } else {
        JobTransport::Unknown
    }
}

/// The most TCP packets that a job on RDMA may send beside `rdma` RDMA packets, if its start may take `control`.
fn most_tcp_beside(rdma: u64, control: u64, set_up: SetUp) -> u64 {
    match set_up {
        SetUp::Tcp => control.min(rdma / RDMA_PER_TCP),
        SetUp::Rdma => control.min(rdma / 2).max(rdma / RDMA_PER_TCP),
        SetUp::MpiOverBoth { .. } => rdma / RDMA_PER_TCP,
        SetUp::MpiOverRdma => control.max(rdma / RDMA_PER_TCP),
        SetUp::RdmaOfAtLeast(_) => u64::MAX,
    }
}

/// Whether a node has sent more to the peers that it has TCP for than barriers account for. Far pairs may hold a job up
/// with few packets, so no amount of RDMA makes up for that.
fn has_far_data(nodes: &[Sent], set_up: SetUp) -> bool {
    let SetUp::MpiOverBoth { ranks_per_node } = set_up else {
        return false;
    };
    let most = BARRIER_PACKETS * ranks_per_node as u64 * far_rounds(nodes.len() as u64);
    nodes.iter().any(|node| node.tcp_packets > most)
}

/// A barrier doubles its reach in each round, and the first reaches only neighbours.
fn far_rounds(nodes: u64) -> u64 {
    u64::from(nodes.next_power_of_two().ilog2()).max(2) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(nodes: &[(u64, u64, bool)]) -> JobTransport {
        under(SetUp::MpiOverRdma, nodes)
    }

    fn under(set_up: SetUp, nodes: &[(u64, u64, bool)]) -> JobTransport {
        let sent = |&(rdma_packets, tcp_packets, opened_rdma)| {
            Some(Sent {
                rdma_packets,
                tcp_packets,
                opened_rdma,
            })
        };
        judge(&Vec::from_iter(nodes.iter().map(sent)), set_up)
    }

    #[test]
    fn rdma_needs_every_node_to_have_used_it_and_little_tcp_beside() {
        assert_eq!(of(&[(900, 60, true), (900, 40, true)]), JobTransport::Rdma);
        assert_eq!(
            of(&[(900_000, 9000, true), (900_000, 9000, true)]),
            JobTransport::Rdma
        );
        assert_eq!(
            of(&[(900, 9000, true), (900, 9000, true)]),
            JobTransport::Mixed
        );
        assert_eq!(
            of(&[(900, 60, true), (900, 60, true), (0, 60, true)]),
            JobTransport::Mixed
        );
        assert_eq!(of(&[(0, 900, true), (0, 900, true)]), JobTransport::Tcp);
    }

    #[test]
    fn where_some_pairs_have_tcp_any_data_between_them_makes_the_job_mixed() {
        assert_eq!(with_both(1, 900_000, [20; 4]), JobTransport::Rdma);
        assert_eq!(with_both(1, 900_000, [60; 4]), JobTransport::Mixed);
        assert_eq!(with_both(1, 900_000, [60, 0, 29, 0]), JobTransport::Mixed);
        assert_eq!(with_both(4, 900_000, [126; 4]), JobTransport::Rdma);
        assert_eq!(with_both(4, 900_000, [200; 4]), JobTransport::Mixed);
    }

    #[test]
    fn a_job_that_sends_little_more_than_its_start_is_not_proven_where_some_pairs_have_tcp() {
        assert_eq!(with_both(1, 7, [25, 0, 15, 0]), JobTransport::Unknown);
        assert_eq!(with_both(1, 41, [21, 21, 22, 15]), JobTransport::Unknown);
        assert_eq!(with_both(64, 9000, [1500; 4]), JobTransport::Unknown);
        assert_eq!(with_both(1, 7, [0; 4]), JobTransport::Rdma);
    }

    #[test]
    fn where_some_pairs_have_tcp_each_node_needs_twenty_rdma_packets_for_one_of_tcp() {
        assert_eq!(with_both(1, 640, [32; 4]), JobTransport::Rdma);
        assert_eq!(with_both(1, 639, [32, 0, 0, 0]), JobTransport::Unknown);
        // A brief all-to-all has a third of its data on TCP, and RDMA has twice the packets for as much.
        assert_eq!(with_both(1, 160, [40; 4]), JobTransport::Unknown);
        let busy = (900_000, 20, true);
        let one_is_brief = [busy, busy, busy, (10, 40, true)];
        assert_eq!(
            under(SetUp::MpiOverBoth { ranks_per_node: 1 }, &one_is_brief),
            JobTransport::Unknown
        );
    }

    fn with_both(ranks_per_node: usize, rdma: u64, tcp: [u64; 4]) -> JobTransport {
        let nodes = tcp.map(|tcp| (rdma, tcp, true));
        under(SetUp::MpiOverBoth { ranks_per_node }, &nodes)
    }

    #[test]
    fn another_programs_rdma_is_never_taken_for_the_jobs() {
        assert_eq!(
            of(&[(900_000, 0, false), (900_000, 0, false)]),
            JobTransport::Unknown
        );
        assert_eq!(
            of(&[(9000, 9000, false), (9000, 9000, false)]),
            JobTransport::Tcp
        );
        assert_eq!(
            under(SetUp::Tcp, &[(900_000, 9000, true); 2]),
            JobTransport::Mixed
        );
        assert_eq!(
            under(SetUp::Rdma, &[(1, 250, true); 2]),
            JobTransport::Mixed
        );
        assert_eq!(of(&[(0, 900, false), (0, 0, false)]), JobTransport::Unknown);
    }

    #[test]
    fn a_job_of_known_size_is_held_to_its_share_and_not_to_the_tcp_beside_it() {
        let known = SetUp::RdmaOfAtLeast(128);
        assert_eq!(under(known, &[(128, 9000, true); 2]), JobTransport::Rdma);
        assert_eq!(under(known, &[(20, 60, true); 2]), JobTransport::Tcp);
        assert_eq!(
            under(known, &[(128, 60, true), (127, 60, true)]),
            JobTransport::Mixed
        );
        assert_eq!(under(known, &[(900, 60, false); 2]), JobTransport::Unknown);
    }

    #[test]
    fn silence_one_node_and_a_lost_node_prove_nothing() {
        assert_eq!(of(&[(0, 3, false), (0, 2, false)]), JobTransport::Unknown);
        assert_eq!(of(&[(900, 0, true)]), JobTransport::Unknown);
        let busy = Some(Sent {
            rdma_packets: 900,
            tcp_packets: 0,
            opened_rdma: true,
        });
        assert_eq!(rdma_packets(&[busy, busy]), Some(1800));
        assert_eq!(rdma_packets(&[busy, None]), None);
        assert_eq!(
            judge(&[busy, busy, None], SetUp::Rdma),
            JobTransport::Unknown
        );
    }

    #[test]
    fn neither_soft_roce_nor_transit_nor_the_management_network_counts_as_tcp() {
        let tcp = |port_packets, soft_rdma_packets, tcp_segments| {
            let after = Counters {
                port_packets,
                soft_rdma_packets,
                rdma_packets: vec![soft_rdma_packets],
                tcp_segments,
            };
            Sent::between(&Counters::default(), &after, false)
                .unwrap()
                .tcp_packets
        };
        assert_eq!(
            [tcp(1000, 990, 500), tcp(1000, 0, 10), tcp(10, 0, 1000)],
            [10; 3]
        );
        assert_eq!(
            Sent::between(
                &Counters {
                    port_packets: 1,
                    ..Counters::default()
                },
                &Counters::default(),
                true
            ),
            None
        );
    }
}
