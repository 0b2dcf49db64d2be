//! The counters that rise when a port is in trouble, and what each is a sign of.
//!
//! The names are those of Linux 6.12. A `#` stands for one digit, which is a priority or a queue.

use std::collections::BTreeMap;

use Symptom::{Congestion, Corruption, Loss, Pause, PauseStorm, PcieStall, Retransmission};

/// The surest sign of a fault comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    /// Bits arrived damaged, beyond what FEC could correct.
    Corruption,
    /// The card waited for its PCIe link.
    PcieStall,
    /// The port kept its peer paused for so long that its watchdog noticed.
    PauseStorm,
    /// The port dropped a packet, or saw a gap in what it received.
    Loss,
    /// The port's RDMA device had to send again, wherever the packet was lost.
    Retransmission,
    /// Pause or PFC frames. A sound fabric has them under load.
    Pause,
    /// ECN marks, and the notifications that answer them. A sound fabric has these too.
    Congestion,
}

/// Where a counter is read. Drivers give one name different meanings in different places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The RDMA port's `hw_counters` in sysfs.
    Rdma,
    /// The netdev's `statistics` in sysfs.
    Netdev,
    /// Ethtool netlink and dcbnl, which number their counters. The names are near to what `ethtool -I` prints.
    Netlink,
    /// The driver's own, as `ethtool -S` lists them.
    Driver,
}

pub const CRC_ERRORS: &str = "rx_crc_errors";
pub const SYMBOL_ERRORS: &str = "SymbolErrorDuringCarrier";
pub const UNCORRECTABLE_BLOCKS: &str = "fec_uncorrectable_blocks";
/// Received, then sent.
pub const PAUSE_FRAMES: [&str; 2] = ["rx_pause_frames", "tx_pause_frames"];
/// Received, then sent, at the priorities that have PFC.
pub const PFC_FRAMES: [&str; 2] = ["rx_pfc_frames", "tx_pfc_frames"];

/// Ethernet allows one bad bit in 10^12, which at 100 Gb/s is one every 10 s. So a sound cable may show this many in a run.
pub const TOLERATED_DAMAGE: u64 = 2;

/// Retransmissions after no answer: mlx5's, bnxt_re's, mlx4's and Soft-RoCE's.
const TIMEOUTS: &[&str] = &[
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "to_retransmits",
    "sq_num_to",
    "retry_exceeded_err",
];

/// Retransmissions after the peer has reported a gap: mlx5's, Soft-RoCE's, bnxt_re's and mlx4's.
pub const SEQUENCE_ERRORS: &[&str] = &[
    "packet_seq_err",
    "rcvd_seq_err",
    "seq_err_naks_rcvd",
    "sq_num_oos",
];

const COUNTERS: &[(Source, Symptom, &[&str])] = &[
    (Source::Rdma, Retransmission, TIMEOUTS),
    (Source::Rdma, Retransmission, SEQUENCE_ERRORS),
    // mlx5
    (Source::Rdma, Retransmission, &["implied_nak_seq_err"]),
    (Source::Rdma, Loss, &["out_of_sequence", "out_of_buffer"]),
    (
        Source::Rdma,
        Congestion,
        &[
            "np_cnp_sent",
            "rp_cnp_handled",
            "np_ecn_marked_roce_packets",
        ],
    ),
    (Source::Rdma, Corruption, &["rx_icrc_encapsulated"]),
    (
        Source::Driver,
        Loss,
        &[
            "rx_discards_phy",
            "rx_prio#_buf_discard",
            "rx_prio#_cong_discard",
        ],
    ),
    (Source::Driver, Loss, &["dev_internal_queue_oob"]),
    (Source::Driver, Congestion, &["rx_prio#_marked"]),
    (Source::Driver, Corruption, &["rx_pcs_symbol_err_phy"]),
    (
        Source::Driver,
        PauseStorm,
        &[
            "tx_pause_storm_warning_events",
            "tx_pause_storm_error_events",
        ],
    ),
    (
        Source::Driver,
        PcieStall,
        &[
            "outbound_pci_stalled_rd_events",
            "outbound_pci_stalled_wr_events",
        ],
    ),
    (Source::Driver, PcieStall, &["outbound_pci_buffer_overflow"]),
    // mlx4
    (Source::Rdma, Loss, &["rq_num_oos"]),
    (
        Source::Driver,
        Pause,
        &["rx_pause", "tx_pause", "rx_pause_prio_#", "tx_pause_prio_#"],
    ),
    // Broadcom: bnxt_re and bnxt_en
    (
        Source::Rdma,
        Loss,
        &[
            "oos_drop_count",
            "rx_out_of_buffer",
            "rx_roce_discards",
            "tx_roce_discards",
        ],
    ),
    (
        Source::Rdma,
        Congestion,
        &["tx_cnp_pkts", "rx_cnp_pkts", "rx_ecn_marked_pkts"],
    ),
    (Source::Driver, Loss, &["rx_discard_packets_cos#"]),
    (Source::Driver, Corruption, &["rx_pcs_symbol_err"]),
    // Intel E810: irdma, which does not count RoCE's retransmissions, and ice
    (Source::Rdma, Loss, &["ip4InDiscards"]),
    (
        Source::Rdma,
        Congestion,
        &["cnpSent", "cnpHandled", "RxECNMrkd"],
    ),
    (
        Source::Driver,
        Pause,
        &["link_xoff_rx.nic", "link_xoff_tx.nic"],
    ),
    (Source::Driver, Corruption, &["illegal_bytes.nic"]),
    // HiSilicon: hns
    (Source::Rdma, Congestion, &["rx_cnp_pkt", "tx_cnp_pkt"]),
    // Soft-RoCE. Its `completer_retry_err` and `duplicate_request` rise without loss too.
    (Source::Rdma, Loss, &["out_of_seq_request"]),
    // Any driver. `rx_dropped` is left out: it also counts frames of a protocol that nobody listens to.
    (
        Source::Netdev,
        Loss,
        &[
            "rx_errors",
            "tx_errors",
            "rx_missed_errors",
            "rx_fifo_errors",
        ],
    ),
    (Source::Netdev, Corruption, &[CRC_ERRORS]),
    (
        Source::Netlink,
        Corruption,
        &[SYMBOL_ERRORS, UNCORRECTABLE_BLOCKS],
    ),
    (Source::Netlink, Pause, &PAUSE_FRAMES),
    (Source::Netlink, Pause, &PFC_FRAMES),
];

fn rows_of(name: &str) -> impl Iterator<Item = (Source, Symptom)> {
    COUNTERS
        .iter()
        .filter(move |(.., patterns)| patterns.iter().any(|pattern| fits(pattern, name)))
        .map(|(source, symptom, _)| (*source, *symptom))
}

fn fits(pattern: &str, name: &str) -> bool {
    pattern.len() == name.len()
        && pattern
            .bytes()
            .zip(name.bytes())
            .all(|(wanted, found)| match wanted {
                b'#' => found.is_ascii_digit(),
                _ => wanted == found,
            })
}

pub fn symptom(counter_name: &str) -> Option<Symptom> {
    rows_of(counter_name).map(|(_, symptom)| symptom).next()
}

impl Source {
    /// Whether a counter of this name, found there, is one to keep.
    pub fn has(self, name: &str) -> bool {
        rows_of(name).any(|(source, _)| source == self)
    }
}

/// Whether it counts requests that got no answer. A probe raises those on any path that does not pass.
pub fn counts_timeouts(name: &str) -> bool {
    TIMEOUTS.contains(&name)
}

/// The counters whose rise two readings do not tell.
pub fn missing_or_reset(
    before: &BTreeMap<String, u64>,
    after: &BTreeMap<String, u64>,
) -> Vec<String> {
    let mut unknown = Vec::new();
    for (name, first) in before {
        if after.get(name).is_none_or(|second| second < first) {
            unknown.push(name.clone());
        }
    }
    unknown
}

/// Whether any of a port's counters would show `wanted`. If none would, it is not checked.
pub fn can_show(counters: &BTreeMap<String, u64>, wanted: Symptom) -> bool {
    counters.keys().any(|name| symptom(name) == Some(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_makers_name_for_a_retransmission_is_one() {
        for name in [
            "local_ack_timeout_err",
            "roce_adp_retrans",
            "to_retransmits",
            "sq_num_oos",
            "rcvd_seq_err",
        ] {
            assert_eq!(symptom(name), Some(Retransmission), "{name}");
        }
    }

    #[test]
    fn counters_of_ordinary_traffic_and_gauges_are_no_symptom() {
        for name in [
            "rx_prio3_packets",
            "rx_corrected_bits_phy",
            "outbound_pci_stalled_rd",
            "rx_dropped",
            "",
        ] {
            assert_eq!(symptom(name), None, "{name}");
        }
    }

    #[test]
    fn a_digit_stands_for_any_priority_and_nothing_else_does() {
        let found = [
            "rx_prio3_buf_discard",
            "rx_prio#_buf_discard",
            "rx_prio33_buf_discard",
        ]
        .map(symptom);
        assert_eq!(found, [Some(Loss), None, None]);
    }

    #[test]
    fn no_name_comes_from_two_places_since_they_share_one_map() {
        for name in COUNTERS.iter().flat_map(|(.., names)| *names) {
            assert_eq!(rows_of(&name.replace('#', "0")).count(), 1, "{name}");
        }
        assert!(Source::Rdma.has("rx_out_of_buffer") && !Source::Driver.has("rx_out_of_buffer"));
    }
}
