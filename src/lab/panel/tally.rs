//! Counts what crosses a cable, in all and by IPv4 flow.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::headers::{Flow, Headers};

/// Further flows are left out of the list, but not of the cable's total.
const MAX_FLOWS: usize = 16384;

#[derive(Debug, Serialize, Deserialize)]
pub struct CableCount {
    pub ends: [String; 2],
    /// Frames that crossed, in either direction.
    pub frames: u64,
    /// Frames that a fault swallowed.
    pub lost: u64,
    pub flows: Vec<FlowCount>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FlowCount {
    #[serde(flatten)]
    flow: Flow,
    frames: u64,
    dscp: BTreeSet<u8>,
}

#[derive(Default)]
pub struct Tally {
    frames: u64,
    lost: u64,
    flows: BTreeMap<Flow, (u64, BTreeSet<u8>)>,
}

impl Tally {
    pub fn count(&mut self, frame: &[u8]) {
        self.frames += 1;
        if let Some(Headers { flow, dscp, .. }) = Headers::of(frame)
            && (self.flows.len() < MAX_FLOWS || self.flows.contains_key(&flow))
        {
            let (frames, seen) = self.flows.entry(flow).or_default();
            *frames += 1;
            seen.insert(dscp);
        }
    }

    pub fn lose(&mut self) {
        self.lost += 1;
    }

    pub fn report(&self, ends: [String; 2]) -> CableCount {
        let flows = self
            .flows
            .clone()
            .into_iter()
            .map(|(flow, (frames, dscp))| FlowCount { flow, frames, dscp });
        CableCount {
            ends,
            frames: self.frames,
            lost: self.lost,
            flows: flows.collect(),
        }
    }
}
