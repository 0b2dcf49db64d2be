//! Counts what crosses a cable, in all and by IPv4 flow.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

const ROCE_V2_PORT: u16 = 4791;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Flow {
    source: Ipv4Addr,
    destination: Ipv4Addr,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Roce,
    Tcp,
    Other,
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
        if let Some((flow, dscp)) = classify(frame)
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

/// The flow and DSCP of an IPv4 frame, which may have a VLAN tag, or a relay's tag for its EtherType.
fn classify(frame: &[u8]) -> Option<(Flow, u8)> {
    let ([0x08, 0x00, packet @ ..]
    | [0x88, 0xb5..=0xb7, packet @ ..]
    | [0x81, 0x00, _, _, 0x08, 0x00, packet @ ..]) = frame.get(12..)?
    else {
        return None;
    };
    let header = packet.first_chunk::<20>()?;
    let payload = usize::from(header[0] & 0x0f) * 4;
    let is_first_fragment = header[6] & 0x1f == 0 && header[7] == 0;
    let is_to_roce = packet.get(payload + 2..payload + 4) == Some(&ROCE_V2_PORT.to_be_bytes());
    let kind = match i32::from(header[9]) {
        libc::IPPROTO_TCP => Kind::Tcp,
        libc::IPPROTO_UDP if is_first_fragment && is_to_roce => Kind::Roce,
        _ => Kind::Other,
    };
    let flow = Flow {
        source: Ipv4Addr::new(header[12], header[13], header[14], header[15]),
        destination: Ipv4Addr::new(header[16], header[17], header[18], header[19]),
        kind,
    };
    let dscp = header[1] >> 2;
    Some((flow, dscp))
}
