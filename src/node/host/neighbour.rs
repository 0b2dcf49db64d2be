//! ARP entries: the permanent ones, and those that the kernel has learnt.

use std::io;
use std::net::Ipv4Addr;

use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, Listed, PROTOCOL};
use super::netlink::{Attributes, CREATE, REPLACE, word};
use crate::fabric::Mac;
use crate::plan::change::Found;
use crate::plan::setting::{Item, Setting};

const MARK: NeighbourAttribute = NeighbourAttribute::Protocol(RouteProtocol::Other(PROTOCOL));

pub const NDA_PROTOCOL: u16 = 12;

/// The parts of a kernel neighbour that hopring looks at.
struct Entry {
    index: u32,
    permanent: bool,
    /// It is in the kernel's own cache, which asks again for what it has lost.
    learnt: bool,
    address: Ipv4Addr,
    /// `None` while it is unresolved, or if the link is not Ethernet.
    mac: Option<Mac>,
    marked: bool,
}

impl Listed for Entry {
    const NAME: &str = "neighbours";
    const GET: u16 = libc::RTM_GETNEIGH;
    const HEADER_BYTES: usize = 12;

    /// The header is a `struct ndmsg`.
    fn decode(header: &[u8], attributes: Attributes<'_>) -> Option<Self> {
        let state = u16::from_ne_bytes([header[8], header[9]]);
        let cached = libc::NUD_REACHABLE | libc::NUD_STALE | libc::NUD_DELAY | libc::NUD_PROBE;
        Some(Self {
            index: word(header, 1)?,
            permanent: state == libc::NUD_PERMANENT,
            learnt: state & cached != 0 && header[10] == 0,
            address: attributes.ipv4(libc::NDA_DST)?,
            mac: attributes.bytes(libc::NDA_LLADDR).and_then(Mac::from_bytes),
            marked: attributes.number(NDA_PROTOCOL) == Some(PROTOCOL.into()),
        })
    }
}

pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for entry in rtnl::dump::<Entry>(libc::AF_INET)? {
        if entry.permanent
            && let Some(mac) = entry.mac
            && let Some(port) = links.name(entry.index)
        {
            let item = Item::Neighbour {
                address: entry.address,
                mac,
            };
            found.push(Found::new(Setting::new(port, item), entry.marked));
        }
    }
    Ok(found)
}

/// Empties the ARP cache of these ports.
pub fn forget_learnt(links: &Links, ports: &[&str]) -> io::Result<()> {
    for entry in rtnl::dump::<Entry>(libc::AF_INET)? {
        if entry.learnt
            && links
                .name(entry.index)
                .is_some_and(|name| ports.contains(&name))
        {
            match remove(entry.index, entry.address) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
    }
    Ok(())
}

fn message(index: u32, address: Ipv4Addr) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.ifindex = index;
    let destination = NeighbourAttribute::Destination(NeighbourAddress::Inet(address));
    message.attributes.push(destination);
    message
}

pub fn add(index: u32, address: Ipv4Addr, mac: Mac) -> io::Result<()> {
    let mut message = message(index, address);
    message.header.state = NeighbourState::Permanent;
    message
        .attributes
        .extend([NeighbourAttribute::LinkLayerAddress(mac.0.to_vec()), MARK]);
    rtnl::change(&Message::NewNeighbour(message), CREATE | REPLACE)
}

pub fn remove(index: u32, address: Ipv4Addr) -> io::Result<()> {
    rtnl::change(&Message::DelNeighbour(message(index, address)), 0)
}
