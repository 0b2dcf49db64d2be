//! What an MPI rank's supervisor finds out about the rank for a bench: its time in MPI, and whom it sends what.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::query::variable;
use crate::node::protocol::job::{Profiling, Program, RankTimes};
use crate::record::job::Flow;

/// `preload/mpi_timer.rs`.
const TIMER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi_timer.so"));

pub struct Profile {
    /// In memory, since a folder may forbid running what is in it.
    timer: File,
    folder: PathBuf,
    rank: usize,
    slots: usize,
}

impl Profile {
    /// The rank's findings will be put in `folder`.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let mut timer = File::from(memfd_create("hopring-mpi-timer", MFdFlags::MFD_CLOEXEC)?);
        timer.write_all(TIMER)?;
        Ok(Self {
            timer,
            folder: folder.into(),
            rank: from_mpirun("OMPI_COMM_WORLD_RANK")?,
            slots: from_mpirun("OMPI_COMM_WORLD_LOCAL_SIZE")?.max(1),
        })
    }

    fn times_file(&self) -> PathBuf {
        self.folder.join(format!("times.{}", self.rank))
    }

    pub fn prepare(&self, command: &mut Command, program: &Program) {
        let timer = format!("/proc/{}/fd/{}", std::process::id(), self.timer.as_raw_fd());
        let mut preloaded = OsString::new();
        // The user's own come first, as a sanitizer's must.
        if let Some(theirs) = variable(&program.environment, "LD_PRELOAD") {
            preloaded.push(theirs);
            preloaded.push(" ");
        }
        preloaded.push(timer);
        command.env("LD_PRELOAD", preloaded);
        command.env("HOPRING_MPI_TIMES", self.times_file());
        // Over any other layer, as UCX's, the monitoring of Open MPI 4.1 crashes in a large all-to-all.
        let has_own_layer =
            variable(&program.environment, "OMPI_MCA_pml").is_some_and(|it| it == "ob1");
        if program.profiling != Profiling::TimesAndTraffic || !has_own_layer {
            return;
        }
        command.env("OMPI_MCA_pml", "ob1,monitoring");
        command.env("OMPI_MCA_pml_monitoring_enable", "1");
        command.env("OMPI_MCA_pml_monitoring_enable_output", "3");
        command.env("OMPI_MCA_pml_monitoring_filename", self.folder.join("sent"));
    }

    /// What is known of a rank that has ended after this `life`.
    pub fn read(&self, life: Duration) -> RankTimes {
        let mut times = RankTimes::of(life);
        times.rank = Some(self.rank);
        let totals = fs::read(self.times_file()).unwrap_or_default();
        if let ([setting_up, rest @ ..], []) = totals.as_chunks() {
            times.seconds = life.saturating_sub(duration(*setting_up)).as_secs_f64();
            times.without_mpi_start = true;
            times.mpi_seconds = rest.first().map(|it| duration(*it).as_secs_f64());
        }
        let counts = fs::read_to_string(self.folder.join(format!("sent.{}.prof", self.rank)));
        times.sent = counts
            .ok()
            .and_then(|text| flows(&text, self.rank, self.slots));
        times
    }
}

fn duration(nanoseconds: [u8; 8]) -> Duration {
    Duration::from_nanos(u64::from_ne_bytes(nanoseconds))
}

fn from_mpirun(name: &str) -> io::Result<usize> {
    let value = std::env::var(name).map_err(io::Error::other)?;
    value.parse().map_err(io::Error::other)
}

/// Reads what Open MPI's monitoring has written for one rank. Messages within its node are left out.
fn flows(text: &str, rank: usize, slots: usize) -> Option<Vec<Flow>> {
    // The messages and their bytes, by node and by the bits in a message's size.
    let mut sums = BTreeMap::<(usize, usize), (u64, f64)>::new();
    for line in text.lines() {
        let fields: Vec<&str> = line.split('\t').collect();
        // Point to point, with collectives; and one-sided, sent or fetched.
        let ["E" | "S" | "R", _, peer, bytes, messages, histogram @ ..] = &fields[..] else {
            continue;
        };
        let node = peer.parse::<usize>().ok()? / slots;
        if node == rank / slots {
            continue;
        }
        let bytes = number(bytes)?;
        let counts = match histogram {
            [histogram] => by_size(histogram)?,
            _ => vec![(bits(bytes / number(messages)?.max(1)), number(messages)?)],
        };
        let least: f64 = counts
            .iter()
            .map(|&(bits, count)| least_bytes(bits, count))
            .sum();
        for (bits, count) in counts {
            let sum = sums.entry((node, bits)).or_default();
            sum.0 += count;
            sum.1 += bytes as f64 * least_bytes(bits, count) / least.max(1.0);
        }
    }
    let mut flows = Vec::new();
    for ((to, _), (messages, bytes)) in sums {
        if messages > 0 {
            flows.push(Flow {
                rank,
                to,
                messages,
                bytes: bytes.round() as u64,
            });
        }
    }
    Some(flows)
}

/// The number in `80 bytes`.
fn number(field: &str) -> Option<u64> {
    field.split(' ').next()?.parse().ok()
}

fn bits(bytes: u64) -> usize {
    (u64::BITS - bytes.leading_zeros()) as usize
}

/// The histogram's entry at `bits` counts the messages whose size has that many bits.
fn by_size(histogram: &str) -> Option<Vec<(usize, u64)>> {
    let mut counts = Vec::new();
    for (bits, count) in histogram.split(',').enumerate() {
        counts.push((bits, count.trim().parse().ok()?));
    }
    Some(counts)
}

fn least_bytes(bits: usize, messages: u64) -> f64 {
    if bits == 0 {
        return 0.0;
    }
    messages as f64 * 2_f64.powi(bits as i32 - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ranks_messages_are_summed_by_node_and_size() {
        let text = "# POINT TO POINT\n\
            E\t1\t0\t800 bytes\t100 msgs sent\t0,0,0,0,100\n\
            E\t1\t2\t15480 bytes\t21 msgs sent\t1,0,0,0,10,0,0,0,0,0,0,10,0\n\
            E\t1\t3\t120 bytes\t10 msgs sent\t0,0,0,0,10,0\n\
            # OSC\nS\t1\t4\t4000 bytes\t4 msgs sent\n\
            # COLLECTIVES\nC\t1\t2\t80 bytes\t11 msgs sent\nO2A\t1\t0 bytes\t0 msgs sent\n";
        let read = flows(text, 1, 2).unwrap().into_iter();
        let read: Vec<_> = read.map(|it| (it.to, it.messages, it.bytes)).collect();
        assert_eq!(
            read,
            [(1, 1, 0), (1, 20, 240), (1, 10, 15360), (2, 4, 4000)]
        );
        assert_eq!(flows("E\t1\t2\tmany bytes\t1 msgs sent\t1\n", 1, 1), None);
    }
}
