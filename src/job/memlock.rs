//! The memory that a job's user may lock, against what RDMA pins.

use super::devices::Rdma;
use super::proof::Proof;
use super::shortfall::Shortfall;
use crate::facts::NodeFacts;
use crate::record::finding::Code;
use crate::units::list;

/// As it starts, UCX posts 32 MiB of receives for RC on each device, and up to half as much again for UD.
const NEEDED_FOR_EACH_DEVICE_KIB: u64 = 64 << 10;
/// A job's own message buffers are pinned too, and may come to this.
const AMPLE_KIB: u64 = 1 << 20;
const MOST_NAMED: usize = 8;

pub const RAISE: &str =
    "echo '* - memlock unlimited' | sudo tee -a /etc/security/limits.d/memlock.conf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Low {
    pub limit_kib: u64,
    /// No job that uses the devices can start.
    pub stops_jobs: bool,
}

/// The ssh user's limit, if it is low for a job on this many RDMA devices.
pub fn low(facts: &NodeFacts, devices: usize) -> Option<Low> {
    let limit_kib = facts.memlock_kib.filter(|limit| *limit < AMPLE_KIB)?;
    Some(Low {
        limit_kib,
        stops_jobs: limit_kib < NEEDED_FOR_EACH_DEVICE_KIB * devices as u64,
    })
}

impl Low {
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
