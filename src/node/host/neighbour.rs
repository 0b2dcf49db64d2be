//! Permanent ARP entries.

use std::io;
use std::net::Ipv4Addr;

use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, PROTOCOL};
use super::netlink::{CREATE, REPLACE};
use crate::fabric::Mac;
use crate::plan::change::Found;
use crate::plan::setting::{Item, Setting};

const MARK: NeighbourAttribute = NeighbourAttribute::Protocol(RouteProtocol::Other(PROTOCOL));

fn blank(index: u32) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.ifindex = index;
    message
}

/// The permanent entries. The rest are the kernel's own cache.
fn dump() -> io::Result<Vec<NeighbourMessage>> {
    let permanent = |reply| match reply {
        Message::NewNeighbour(entry) if entry.header.state == NeighbourState::Permanent => {
            Some(entry)
        }
        _ => None,
    };
    Ok(rtnl::dump(&Message::GetNeighbour(blank(0)))?
        .into_iter()
        .filter_map(permanent)
        .collect())
}

fn is_marked(entry: &NeighbourMessage) -> bool {
    entry.attributes.contains(&MARK)
}

pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let found = |entry: NeighbourMessage| {
        let (mut address, mut mac) = (None, None);
        for attribute in &entry.attributes {
            match attribute {
                NeighbourAttribute::Destination(NeighbourAddress::Inet(ip)) => address = Some(*ip),
                NeighbourAttribute::LinkLayerAddress(bytes) => mac = Mac::from_bytes(bytes),
                _ => {}
            }
        }
        let item = Item::Neighbour {
            address: address?,
            mac: mac?,
        };
        Some(Found::new(
            Setting::new(links.name(entry.header.ifindex)?, item),
            is_marked(&entry),
        ))
    };
    Ok(dump()?.into_iter().filter_map(found).collect())
}

fn message(index: u32, address: Ipv4Addr) -> NeighbourMessage {
    let mut message = blank(index);
    message
        .attributes
        .push(NeighbourAttribute::Destination(NeighbourAddress::Inet(
            address,
        )));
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
