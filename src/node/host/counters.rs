//! Gathers a port's counters from the places that keep them. One that cannot be read is left out, and is never 0.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::card::{dcb, ioctl, phy};
use super::unread::Unread;
use super::{rdma, sysfs};
use crate::facts::counters::{PFC_FRAMES, SEQUENCE_ERRORS, Source};

#[derive(Default)]
pub struct Counted {
    pub by_name: BTreeMap<String, u64>,
    pub received_by_priority: Option<[u64; 8]>,
}

pub fn of_port(port: &str, rdma: Option<&rdma::Port>, unread: &mut Unread) -> Counted {
    // These come first: reading them makes mlx5 refresh the copy from which it answers sysfs and dcbnl.
    let of_driver = unread
        .note("the driver's counters", ioctl::statistics(port))
        .unwrap_or_default();
    let received_by_priority = by_priority(&of_driver);
    let mut by_name: BTreeMap<String, u64> = of_driver
        .into_iter()
        .filter(|(name, _)| Source::Driver.has(name))
        .collect();

    if let Some(frames) = unread.note("PFC frames", dcb::pfc_frames(port)) {
        by_name.extend(PFC_FRAMES.into_iter().map(String::from).zip(frames));
    }
    by_name.extend(
        unread
            .note("pause frames", phy::pause_frames(port))
            .unwrap_or_default(),
    );
    by_name.extend(unread.note("FEC's errors", phy::uncorrectable_blocks(port)));
    by_name.extend(unread.note("symbol errors", phy::symbol_errors(port)));

    let netdev = sysfs::netdev(port).join("statistics");
    by_name.extend(in_folder(&netdev, Source::Netdev, unread));
    if let Some(rdma) = rdma {
        by_name.extend(in_folder(
            &rdma.folder().join("hw_counters"),
            Source::Rdma,
            unread,
        ));
    }
    Counted {
        by_name,
        received_by_priority,
    }
}

/// How often a peer has told this port of a gap in what it sent. `None` if the driver does not count that.
pub fn sequence_errors(rdma: &rdma::Port) -> Option<u64> {
    let folder = rdma.folder().join("hw_counters");
    SEQUENCE_ERRORS
        .iter()
        .find_map(|name| read_count(&folder.join(name)).ok())
}

/// The packets received at each priority, as mlx5 names them. bnxt_en's are counts of queues, which priorities may
/// share, so they prove nothing.
fn by_priority(statistics: &[(String, u64)]) -> Option<[u64; 8]> {
    let mut packets = [0; 8];
    for (priority, count) in packets.iter_mut().enumerate() {
        let wanted = format!("rx_prio{priority}_packets");
        *count = statistics.iter().find(|(name, _)| *name == wanted)?.1;
    }
    Some(packets)
}

fn in_folder(folder: &Path, source: Source, unread: &mut Unread) -> Vec<(String, u64)> {
    let mut counters = Vec::new();
    for name in sysfs::names(folder) {
        if source.has(&name)
            && let Some(count) = unread.note(&name, read_count(&folder.join(&name)))
        {
            counters.push((name, count));
        }
    }
    counters
}

fn read_count(file: &Path) -> io::Result<u64> {
    fs::read_to_string(file)?
        .trim()
        .parse()
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_broadcom_ports_files_only_those_that_show_trouble_and_can_be_read_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("to_retransmits", "7\n"),
            ("rx_pkts", "900\n"),
            ("oos_drop_count", ""),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut unread = Unread::default();
        assert_eq!(
            in_folder(folder.path(), Source::Rdma, &mut unread),
            [("to_retransmits".into(), 7)]
        );
        assert_eq!(
            unread.0,
            ["oos_drop_count (cannot parse integer from empty string)"]
        );
    }
}
