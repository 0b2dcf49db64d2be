//! Netlink transport: typed messages through rtnetlink, and raw attributes for the families that
//! it does not cover.

mod attributes;
mod generic;
mod raw;
mod rtnl;

use std::io;

pub use attributes::{Attributes, Builder};
pub use generic::Family;
pub use raw::Socket;
pub use rtnl::Rtnl;

pub const CREATE: u16 = netlink_packet_core::NLM_F_CREATE;
pub const EXCLUSIVE: u16 = netlink_packet_core::NLM_F_EXCL;
pub const REPLACE: u16 = netlink_packet_core::NLM_F_REPLACE;

const HEADER_BYTES: usize = 16;
const NLMSGERR_ATTR_MSG: u16 = 1;

/// The kernel's refusal, with its own explanation if `tail` (extended-ack attributes) has one.
fn refusal(errno: i32, tail: &[u8]) -> io::Error {
    let plain = io::Error::from_raw_os_error(errno.saturating_abs());
    match Attributes::new(tail).text(NLMSGERR_ATTR_MSG) {
        Some(explanation) => io::Error::new(plain.kind(), format!("{explanation} ({plain})")),
        None => plain,
    }
}

/// The 32-bit word at this position in a fixed header.
pub fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * at..)?.first_chunk()?))
}
