//! The tags of `transit: relay`. A sender's card sets the EtherType of RoCE for a far port to say how many relays it
//! has still to cross, and each relay counts that down.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

pub const IPV4: u16 = 0x0800;
const BEFORE_FIRST_TAG: u16 = 0x88b4;

/// What a port sends to one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub to: Ipv4Addr,
    pub relays: u8,
}

/// The EtherType of a frame with so many relays ahead of it.
pub fn ethertype(relays: u8) -> u16 {
    if relays == 0 {
        IPV4
    } else {
        BEFORE_FIRST_TAG + u16::from(relays)
    }
}
