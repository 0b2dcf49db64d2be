//! The kernel's notices of changes to what hopring configures.

use std::io;

use super::netlink::{Socket, word};

const GROUPS: [u32; 8] = [
    libc::RTNLGRP_LINK,
    libc::RTNLGRP_IPV4_IFADDR,
    libc::RTNLGRP_IPV4_ROUTE,
    libc::RTNLGRP_IPV4_RULE,
    libc::RTNLGRP_IPV4_NETCONF,
    libc::RTNLGRP_NEIGH,
    libc::RTNLGRP_TC,
    libc::RTNLGRP_DCB,
];

pub struct Changes(Socket);

impl Changes {
    pub fn listen() -> io::Result<Self> {
        Socket::subscribe(libc::NETLINK_ROUTE, &GROUPS).map(Self)
    }

    /// Blocks until something changes, and returns the index of each link that was reported as set down.
    pub fn next(&self) -> io::Result<Vec<u32>> {
        loop {
            let notices = self.0.notices()?;
            // ARP makes these all day.
            if notices
                .iter()
                .any(|(kind, _)| ![libc::RTM_NEWNEIGH, libc::RTM_GETNEIGH].contains(kind))
            {
                return Ok(notices
                    .iter()
                    .filter_map(|(kind, message)| link_set_down(*kind, message))
                    .collect());
            }
        }
    }
}

/// The index of the link that a notice reports as set down, if it does.
fn link_set_down(kind: u16, message: &[u8]) -> Option<u32> {
    if kind != libc::RTM_NEWLINK && kind != libc::RTM_DELLINK {
        return None;
    }
    // The second and third words of `struct ifinfomsg`.
    let index = word(message, 1)?;
    let flags = word(message, 2)?;
    if flags & libc::IFF_UP as u32 != 0 {
        return None;
    }
    Some(index)
}
