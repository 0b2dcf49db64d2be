//! Netlink: one blocking socket, and on it rtnetlink and the other families.

mod attributes;
mod generic;
pub mod rtnl;
mod socket;

pub use attributes::{Attributes, Builder, ip, text, word, words};
pub use generic::Family;
pub use netlink_packet_core::{
    NLM_F_CREATE as CREATE, NLM_F_EXCL as EXCLUSIVE, NLM_F_REPLACE as REPLACE,
};
pub use socket::Socket;
