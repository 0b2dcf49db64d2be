//! The memory that a job's user may lock, against what RDMA pins.

use super::devices::Rdma;
use super::proof::Proof;
use super::shortfall::Shortfall;
use crate::facts::NodeFacts;
use crate::record::finding::Code;
use crate::units::list;

/// UCX 1.13 pins 67 MiB on each device for a small all-to-all, mostly its posted receives, and hangs under a limit of 64.
const NEEDED_FOR_EACH_DEVICE_KIB: u64 = 96 << 10;
/// A job's own message buffers are pinned too, and may come to this.
const AMPLE_KIB: u64 = 1 << 20;
const MOST_NAMED: usize = 8;

pub const RAISE: &str =
    "echo '* - memlock unlimited' | sudo tee -a /etc/security/limits.d/memlock.conf";

/// Shell that raises the soft limit to the hard one.
pub const RAISE_SOFT: &str = r#"ulimit -Sl "$(ulimit -Hl)""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Low {
    pub limit_kib: u64,
    /// No job that uses the devices can start.
    pub stops_jobs: bool,
}

/// The ssh user's limit, if it is low for a job on this many RDMA devices.
pub fn low(facts: &NodeFacts, devices: usize) -> Option<Low> {
    Low::of(facts.memlock_kib, devices)
}

/// The soft limit, if only that would stop a job: one that hopring does not start.
pub fn low_soft(facts: &NodeFacts, devices: usize) -> Option<Low> {
    if low(facts, devices).is_some_and(|hard| hard.stops_jobs) {
        return None;
    }
    Low::of(facts.soft_memlock_kib, devices).filter(|soft| soft.stops_jobs)
}

/// What to do about [`low_soft`]. Debian's `.bashrc` ends early for a shell that is not interactive.
pub fn soft_remedy() -> String {
    format!("run `sed -i '1i {RAISE_SOFT}' ~/.bashrc` as that user")
}

impl Low {
    fn of(limit_kib: Option<u64>, devices: usize) -> Option<Self> {
        let limit_kib = limit_kib.filter(|limit| *limit < AMPLE_KIB)?;
        Some(Self {
            limit_kib,
            stops_jobs: limit_kib < NEEDED_FOR_EACH_DEVICE_KIB * devices as u64,
        })
    }

    pub fn limit(self) -> String {
        if self.limit_kib >= 1 << 10 {
            format!("{} MiB", self.limit_kib >> 10)
        } else {
            format!("{} KiB", self.limit_kib)
        }
    }

    pub fn consequence(self) -> &'static str {
        if self.stops_jobs {
            "which is too little for a job to start over RDMA"
        } else {
            "which a job with large messages can use up"
        }
    }
}

pub fn shortfall(proof: &Proof, rdma: &Rdma) -> Option<Shortfall> {
    let mut found = Vec::new();
    for (&node, record) in proof.nodes.iter().zip(proof.records()) {
        if let Some(low) = low(&record.facts, rdma.of_node(node).count()) {
            found.push((node, low));
        }
    }
    let (node, worst) = *found
        .iter()
        .min_by_key(|(_, low)| (!low.stops_jobs, low.limit_kib))?;
    let names: Vec<&str> = found.iter().map(|(node, _)| proof.name(*node)).collect();
    Some(Shortfall {
        code: Code::MemlockLow,
        node,
        cause: format!(
            "On {} the ssh user may lock {} of memory, {}",
            proof.name(node),
            worst.limit(),
            worst.consequence()
        ),
        remedy: format!("On {}, run `{RAISE}`", list(&names, MOST_NAMED)),
        rules_out_rdma: worst.stops_jobs,
    })
}

/// A warning for settings whose job starts at the soft limit.
pub fn soft_warning(proof: &Proof, rdma: &Rdma) -> Option<String> {
    for (&node, record) in proof.nodes.iter().zip(proof.records()) {
        if let Some(low) = low_soft(&record.facts, rdma.of_node(node).count()) {
            return Some(format!(
                "On {} the ssh user's soft limit on locked memory is {}, {}. On each node, {}.",
                record.name,
                low.limit(),
                low.consequence(),
                soft_remedy()
            ));
        }
    }
    None
}
