//! The timing of one path.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub min: f64,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
    /// `send` for RDMA, `tcp` otherwise.
    pub verb: String,
    pub bytes: usize,
    pub samples: usize,
    /// The probe polled for completions instead of sleeping until they came.
    pub polled: bool,
}
