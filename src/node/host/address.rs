//! IPv4 addresses on ports.

use std::io;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use netlink_packet_route::address::{
    AddressAttribute, AddressFlags, AddressMessage, AddressProtocol,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, Listed, PROTOCOL};
use super::netlink::{Attributes, CREATE, EXCLUSIVE, word};
use super::route;
use crate::plan::change::Found;
use crate::plan::setting::{Item, MAIN_TABLE, Setting};

pub const IFA_FLAGS: u16 = 8;
pub const IFA_PROTO: u16 = 11;

/// The parts of a kernel address that hopring looks at.
pub struct Entry {
    /// The index of its link.
    pub index: u32,
    pub local: IpNet,
    no_prefix_route: bool,
    /// Kernels before 5.18 keep no mark on an address; there, only the node's record says whose it is.
    marked: bool,
}

impl Listed for Entry {
    const NAME: &str = "addresses";
    const GET: u16 = libc::RTM_GETADDR;
    const HEADER_BYTES: usize = 8;

    fn decode(header: &[u8], attributes: Attributes<'_>) -> Option<Self> {
        // On a point-to-point link, `IFA_ADDRESS` is the far end's.
        let local = attributes
            .ip(libc::IFA_LOCAL)
            .or(attributes.ip(libc::IFA_ADDRESS))?;
        let flags = attributes.u32(IFA_FLAGS).unwrap_or(0);
        Some(Self {
            index: word(header, 1)?,
            local: IpNet::new(local, header[1]).ok()?,
            no_prefix_route: flags & libc::IFA_F_NOPREFIXROUTE != 0,
            marked: attributes.number(IFA_PROTO) == Some(PROTOCOL.into()),
        })
    }
}

/// Every address of both families.
pub fn dump() -> io::Result<Vec<Entry>> {
    let mut entries = rtnl::dump(libc::AF_INET)?;
    entries.extend(rtnl::dump::<Entry>(libc::AF_INET6)?);
    Ok(entries)
}

pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let routes = route::ipv4()?;
    let mut found = Vec::new();
    for entry in dump()? {
        let (IpNet::V4(address), Some(port)) = (entry.local, links.name(entry.index)) else {
            continue;
        };
        let item = Item::Address {
            address,
            prefix_route: has_prefix_route(&entry, address, &routes),
        };
        found.push(Found::new(Setting::new(port, item), entry.marked));
    }
    Ok(found)
}

fn has_prefix_route(entry: &Entry, address: Ipv4Net, routes: &[route::Entry]) -> bool {
    // A /32 has no prefix route, whatever its flags say.
    if address.prefix_len() == 32 {
        return false;
    }
    if !entry.no_prefix_route {
        return true;
    }
    // NetworkManager marks its addresses `noprefixroute`, and adds that route itself.
    !entry.marked
        && routes.iter().any(|other| {
            other.route.table == MAIN_TABLE
                && other.route.to == address.trunc()
                && other.route.via.is_none()
                && other.ports == [entry.index]
        })
}

fn message(index: u32, address: Ipv4Net) -> AddressMessage {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.index = index;
    let ip = IpAddr::V4(address.addr());
    message.header.prefix_len = address.prefix_len();
    message.attributes = vec![AddressAttribute::Local(ip), AddressAttribute::Address(ip)];
    message
}

pub fn add(index: u32, address: Ipv4Net, prefix_route: bool) -> io::Result<()> {
    let mut message = message(index, address);
    let attributes = &mut message.attributes;
    attributes.push(AddressAttribute::Protocol(AddressProtocol::Other(PROTOCOL)));
    if !prefix_route {
        attributes.push(AddressAttribute::Flags(AddressFlags::Noprefixroute));
    }
    rtnl::change(&Message::NewAddress(message), CREATE | EXCLUSIVE)
}

pub fn remove(index: u32, address: Ipv4Net) -> io::Result<()> {
    rtnl::change(&Message::DelAddress(message(index, address)), 0)
}
