//! IPv4 addresses on ports.

use std::io;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use netlink_packet_route::address::{
    AddressAttribute, AddressFlags, AddressMessage, AddressProtocol,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, PROTOCOL};
use super::netlink::{CREATE, EXCLUSIVE};
use super::route;
use crate::plan::change::Found;
use crate::plan::setting::{Item, MAIN_TABLE, Setting};

const MARK: AddressAttribute = AddressAttribute::Protocol(AddressProtocol::Other(PROTOCOL));

/// Every address of both families.
pub fn dump() -> io::Result<Vec<AddressMessage>> {
    let replies = rtnl::dump(&Message::GetAddress(AddressMessage::default()))?.into_iter();
    Ok(replies
        .filter_map(|reply| {
            if let Message::NewAddress(address) = reply {
                Some(address)
            } else {
                None
            }
        })
        .collect())
}

/// The local address. On a point-to-point link, `Address` is the far end's.
pub fn local(message: &AddressMessage) -> Option<IpNet> {
    let mut found = None;
    for attribute in &message.attributes {
        match attribute {
            AddressAttribute::Local(address) => found = Some(*address),
            AddressAttribute::Address(address) => found = found.or(Some(*address)),
            _ => {}
        }
    }
    IpNet::new(found?, message.header.prefix_len).ok()
}

/// Kernels before 5.18 keep no mark on an address; there, only the node's record says whose it is.
pub fn is_marked(message: &AddressMessage) -> bool {
    message.attributes.contains(&MARK)
}

pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let routes: Vec<route::Entry> = route::dump(AddressFamily::Inet)?
        .iter()
        .map(route::Entry::new)
        .collect();
    let found = |message: AddressMessage| {
        let IpNet::V4(address) = local(&message)? else {
            return None;
        };
        let no_route = |a: &AddressAttribute| matches!(a, AddressAttribute::Flags(f) if f.contains(AddressFlags::Noprefixroute));
        // NetworkManager marks its addresses `noprefixroute`, and adds that route itself.
        let is_its_route = |entry: &route::Entry| {
            (entry.route.table, entry.route.to, entry.route.via)
                == (MAIN_TABLE, address.trunc(), None)
                && entry.ports == [message.header.index]
        };
        let has_route = !message.attributes.iter().any(no_route)
            || (!is_marked(&message) && routes.iter().any(is_its_route));
        // A /32 has no prefix route, whatever its flags say.
        let prefix_route = address.prefix_len() < 32 && has_route;
        let setting = Setting::new(
            links.name(message.header.index)?,
            Item::Address {
                address,
                prefix_route,
            },
        );
        Some(Found::new(setting, is_marked(&message)))
    };
    Ok(dump()?.into_iter().filter_map(found).collect())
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
    message.attributes.push(MARK);
    if !prefix_route {
        message
            .attributes
            .push(AddressAttribute::Flags(AddressFlags::Noprefixroute));
    }
    rtnl::change(&Message::NewAddress(message), CREATE | EXCLUSIVE)
}

pub fn remove(index: u32, address: Ipv4Net) -> io::Result<()> {
    rtnl::change(&Message::DelAddress(message(index, address)), 0)
}
