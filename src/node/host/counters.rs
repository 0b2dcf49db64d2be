//! Gathers a port's counters from the places that keep them. One that cannot be read is left out, and is never 0.

use std::collections::BTreeMap;
use std::path::Path;

use super::card::{dcb, ethtool, statistics};
use super::{rdma, sysfs};
use crate::facts::counters::{PFC_FRAMES, Source};

#[derive(Default)]
pub struct Counted {
    pub by_name: BTreeMap<String, u64>,
    pub received_by_priority: Option<[u64; 8]>,
}

pub fn of_port(port: &str, rdma: Option<&rdma::Port>) -> Counted {
    // These come first: reading them makes mlx5 refresh the copy from which it answers sysfs and dcbnl.
    let of_driver = statistics::read(port).unwrap_or_default();
    let received_by_priority = by_priority(&of_driver);
    let mut counters: BTreeMap<String, u64> = of_driver
        .into_iter()
        .filter(|(name, _)| Source::Driver.has(name))
        .collect();
    let pfc = dcb::pfc_frames(port)
        .into_iter()
        .flat_map(|frames| PFC_FRAMES.into_iter().zip(frames));
    counters.extend(
        ethtool::counters(port)
            .into_iter()
            .chain(pfc)
            .map(|(name, count)| (name.into(), count)),
    );
    counters.extend(in_folder(
        &sysfs::netdev(port).join("statistics"),
        Source::Netdev,
    ));
    counters.extend(
        rdma.into_iter()
            .flat_map(|rdma| in_folder(&rdma.folder().join("hw_counters"), Source::Rdma)),
    );
    Counted {
        by_name: counters,
        received_by_priority,
    }
}

/// As mlx5 names them. bnxt_en's are counts of queues, which priorities may share, so they prove nothing.
fn by_priority(statistics: &[(String, u64)]) -> Option<[u64; 8]> {
    let at = |priority| {
        let wanted = format!("rx_prio{priority}_packets");
        statistics
            .iter()
            .find(|(name, _)| *name == wanted)
            .map(|(_, packets)| *packets)
    };
    (0..8)
        .map(at)
        .collect::<Option<Vec<u64>>>()?
        .try_into()
        .ok()
}

fn in_folder(folder: &Path, source: Source) -> Vec<(String, u64)> {
    let known = sysfs::names(folder)
        .into_iter()
        .filter(|name| source.has(name));
    known
        .filter_map(|name| sysfs::number(folder.join(&name)).map(|count| (name, count)))
        .collect()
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
        assert_eq!(
            in_folder(folder.path(), Source::Rdma),
            [("to_retransmits".into(), 7)]
        );
    }
}
