//! What the panel reads in an IPv4 frame.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

const ROCE_V2_PORT: u16 = 4791;
const UDP_HEADER_BYTES: usize = 8;
/// A reliable connection's read responses and acknowledgements.
const RESPONSE_OPCODES: RangeInclusive<u8> = 0x0d..=0x12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flow {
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

pub struct Headers {
    pub flow: Flow,
    pub dscp: u8,
    pub is_roce_response: bool,
}

impl Headers {
    /// The frame may have a VLAN tag, or a relay's tag for its EtherType.
    pub fn of(frame: &[u8]) -> Option<Self> {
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
        let opcode = packet.get(payload + UDP_HEADER_BYTES);
        Some(Self {
            flow: Flow {
                source: Ipv4Addr::new(header[12], header[13], header[14], header[15]),
                destination: Ipv4Addr::new(header[16], header[17], header[18], header[19]),
                kind,
            },
            dscp: header[1] >> 2,
            is_roce_response: kind == Kind::Roce
                && opcode.is_some_and(|it| RESPONSE_OPCODES.contains(it)),
        })
    }
}
