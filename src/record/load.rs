//! What was observed under one load.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::latency::Latency;
use crate::fabric::{NodeId, Path, PortRef, Transport};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadRecord {
    /// The node that all sent to. Without one, each cable carried a stream each way.
    pub target: Option<NodeId>,
    pub flows: Vec<Flow>,
    /// How far each counter rose at each port where one did.
    pub risen: BTreeMap<PortRef, BTreeMap<String, u64>>,
}

/// One stream among those of a load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// A run file has the ends by name.
    #[serde(skip)]
    pub from: PortRef,
    #[serde(skip)]
    pub to: PortRef,
    pub transport: Transport,
    /// The payload that arrived, and the time that it took.
    pub bytes: u64,
    pub seconds: f64,
    /// TCP's own count. RDMA's is in the ports' counters.
    pub resent: Option<u64>,
    /// The latency of small messages beside the stream. One flow of each load is timed.
    pub latency_us: Option<Latency>,
    /// Why it, or its timing, did not finish.
    pub failure: Option<String>,
}

impl Flow {
    pub fn new(path: &Path, transport: Transport) -> Self {
        let Path { from, to, .. } = *path;
        Self {
            from,
            to,
            transport,
            bytes: 0,
            seconds: 0.0,
            resent: None,
            latency_us: None,
            failure: None,
        }
    }

    pub fn gbit_s(&self) -> f64 {
        if self.seconds > 0.0 {
            8e-9 * self.bytes as f64 / self.seconds
        } else {
            0.0
        }
    }
}

impl LoadRecord {
    pub fn gbit_s(&self) -> f64 {
        self.flows.iter().map(Flow::gbit_s).sum()
    }

    /// Jain's index: 1 if all flows had the same rate, and one in as many as there are if one had it all.
    pub fn fairness(&self) -> Option<f64> {
        let squares: f64 = self.flows.iter().map(|flow| flow.gbit_s().powi(2)).sum();
        if squares <= 0.0 {
            return None;
        }
        Some(self.gbit_s().powi(2) / (self.flows.len() as f64 * squares))
    }
}
