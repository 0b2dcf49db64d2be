//! Routes, and the kernel's own answer to where a packet would go.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, Listed, PROTOCOL};
use super::netlink::{Attributes, Builder, CREATE, REPLACE, word};
use crate::facts::RouteInForce;
use crate::plan::change::Found;
use crate::plan::setting::{Item, LOOPBACK, MAIN_TABLE, Route, Setting};

const MARK: RouteProtocol = RouteProtocol::Other(PROTOCOL);
/// High, so that a real route to the same network stands beside the catch-all and wins.
const CATCH_ALL_METRIC: u32 = 7700;
const RTMSG_BYTES: usize = 12;
const LOCAL_TABLE: u32 = 255;
/// The size of a `struct rtnexthop`.
pub const HOP_BYTES: usize = 8;

/// The parts of a kernel route that hopring looks at. The addresses are those of an IPv4 route.
pub struct Entry {
    pub route: Route,
    pub ports: Vec<u32>,
    pub metric: u32,
    pub protocol: u8,
    pub marked: bool,
    /// The kernel lists a path MTU or a redirect that it has learnt as a cloned host route. Nobody configured those.
    learnt: bool,
}

impl Entry {
    pub fn is_default(&self) -> bool {
        self.route.to.prefix_len() == 0
    }
}

impl Listed for Entry {
    const NAME: &str = "routes";
    const GET: u16 = libc::RTM_GETROUTE;
    const HEADER_BYTES: usize = RTMSG_BYTES;

    /// The header is a `struct rtmsg`.
    fn decode(header: &[u8], attributes: Attributes<'_>) -> Option<Self> {
        let [_, prefix_length, _, _, table, protocol, _, kind] = *header.first_chunk()?;
        let destination = attributes
            .ipv4(libc::RTA_DST)
            .unwrap_or(Ipv4Addr::UNSPECIFIED);
        let mut ports = Vec::new();
        ports.extend(attributes.u32(libc::RTA_OIF));
        if let Some(hops) = attributes.bytes(libc::RTA_MULTIPATH) {
            for hop in split_hops(&mut hops.to_vec()) {
                ports.push(word(hop, 1)?);
            }
        }
        Some(Self {
            route: Route {
                table: attributes.u32(libc::RTA_TABLE).unwrap_or(table.into()),
                to: Ipv4Net::new_assert(destination, prefix_length.min(32)),
                via: attributes.ipv4(libc::RTA_GATEWAY),
                source: attributes.ipv4(libc::RTA_PREFSRC),
                unreachable: kind != libc::RTN_UNICAST,
            },
            ports,
            metric: attributes.u32(libc::RTA_PRIORITY).unwrap_or(0),
            protocol,
            marked: protocol == PROTOCOL,
            learnt: word(header, 2)? & libc::RTM_F_CLONED != 0,
        })
    }
}

/// Each `struct rtnexthop` of a multipath route, with its attributes.
pub fn split_hops(mut bytes: &mut [u8]) -> Vec<&mut [u8]> {
    let mut hops = Vec::new();
    while let Some(length) = bytes.first_chunk() {
        let length = usize::from(u16::from_ne_bytes(*length));
        let padded = length.next_multiple_of(4).max(HOP_BYTES);
        let Some((hop, rest)) = bytes.split_at_mut_checked(padded) else {
            break;
        };
        hops.push(hop);
        bytes = rest;
    }
    hops
}

pub fn ipv4() -> io::Result<Vec<Entry>> {
    configured(libc::AF_INET)
}

pub fn ipv6() -> io::Result<Vec<Entry>> {
    configured(libc::AF_INET6)
}

/// One family's routes in every table but the kernel's `local`, less those that it has learnt.
fn configured(family: i32) -> io::Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = rtnl::dump(family)?;
    entries.retain(|entry| entry.route.table != LOCAL_TABLE && !entry.learnt);
    Ok(entries)
}

/// The routes that sit where hopring's would: host routes of metric 0, and its catch-all.
pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for entry in ipv4()? {
        let port = match entry.ports.first() {
            Some(index) => links.name(*index),
            None => Some(LOOPBACK),
        };
        if let Some(port) = port
            && entry.metric == metric_of(&entry.route)
        {
            let setting = Setting::new(port, Item::Route(entry.route));
            found.push(Found::new(setting, entry.marked));
        }
    }
    Ok(found)
}

fn metric_of(route: &Route) -> u32 {
    if route.to.prefix_len() == 32 {
        0
    } else {
        CATCH_ALL_METRIC
    }
}

fn message(index: u32, route: &Route) -> RouteMessage {
    let mut message = RouteMessage::default();
    let RouteMessage {
        header, attributes, ..
    } = &mut message;
    header.address_family = AddressFamily::Inet;
    header.destination_prefix_length = route.to.prefix_len();
    header.kind = if route.unreachable {
        RouteType::Unreachable
    } else {
        RouteType::Unicast
    };
    attributes.push(RouteAttribute::Table(route.table));
    attributes.push(RouteAttribute::Destination(RouteAddress::Inet(
        route.to.addr(),
    )));
    if route.unreachable {
        attributes.push(RouteAttribute::Priority(metric_of(route)));
    } else if let Some(via) = route.via {
        // Layer-2 transit has no prefix route to find the gateway by.
        header.flags = RouteFlags::Onlink;
        attributes.push(RouteAttribute::Oif(index));
        attributes.push(RouteAttribute::Gateway(RouteAddress::Inet(via)));
    } else {
        header.scope = RouteScope::Link;
        attributes.push(RouteAttribute::Oif(index));
    }
    message
}

pub fn add(index: u32, route: &Route) -> io::Result<()> {
    put(index, route, CREATE | REPLACE)
}

/// Takes the place of hopring's own route, but only goes before someone else's. Of routes with one destination and
/// metric the kernel uses the first, and puts a new one first unless it is told to append (`ip route prepend`).
pub fn alter(index: u32, route: &Route) -> io::Result<()> {
    let mut rivals = ipv4()?;
    rivals.retain(|entry| {
        entry.route.table == route.table
            && entry.route.to == route.to
            && entry.metric == metric_of(route)
    });
    if rivals.first().is_none_or(|first| first.marked) {
        return add(index, route);
    }
    for displaced in rivals.iter().filter(|entry| entry.marked) {
        let port = displaced.ports.first().copied().unwrap_or_default();
        remove(port, &displaced.route)?;
    }
    put(index, route, CREATE)
}

fn put(index: u32, route: &Route, flags: u16) -> io::Result<()> {
    let mut message = message(index, route);
    message.header.protocol = MARK;
    if let Some(source) = route.source {
        let source = RouteAttribute::PrefSource(RouteAddress::Inet(source));
        message.attributes.push(source);
    }
    rtnl::change(&Message::NewRoute(message), flags)
}

pub fn remove(index: u32, route: &Route) -> io::Result<()> {
    let mut message = message(index, route);
    message.header.protocol = MARK;
    // To the kernel, this is any scope.
    message.header.scope = RouteScope::NoWhere;
    rtnl::change(&Message::DelRoute(message), 0)
}

/// The port by which a packet from `from` to `to` would leave. Every probe asks, so this reads nothing else.
pub fn egress_port(from: IpAddr, to: IpAddr) -> io::Result<String> {
    let (port, _) = look_up(from, to)?;
    Ok(port)
}

/// The routes from `from` to each of `to`, and every other that is not hopring's and has none before it.
pub fn in_force(from: Ipv4Addr, to: &[Ipv4Addr]) -> io::Result<Vec<RouteInForce>> {
    let mut routes = Vec::new();
    for &address in to {
        match look_up(from.into(), address.into()) {
            Ok((port, via)) => routes.push(RouteInForce {
                to: address.into(),
                via,
                port,
            }),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable
                ) => {}
            Err(error) => return Err(error),
        }
    }
    let mut seen = HashSet::new();
    for entry in ipv4()? {
        let route = &entry.route;
        // The kernel lists the routes to one destination in the order in which it prefers them.
        let is_first = seen.insert((route.table, route.to));
        let was_looked_up =
            route.table == MAIN_TABLE && to.iter().any(|address| route.to == (*address).into());
        if !is_first
            || was_looked_up
            || entry.marked
            || entry.protocol == libc::RTPROT_KERNEL
            || route.unreachable
        {
            continue;
        }
        for &index in &entry.ports {
            routes.push(RouteInForce {
                to: route.to,
                via: route.via,
                port: name_of(index)?,
            });
        }
    }
    Ok(routes)
}

/// The port and the gateway that the kernel would choose.
fn look_up(from: IpAddr, to: IpAddr) -> io::Result<(String, Option<Ipv4Addr>)> {
    let (family, bits) = if to.is_ipv4() {
        (libc::AF_INET, 32)
    } else {
        (libc::AF_INET6, 128)
    };
    let mut header = [0; RTMSG_BYTES];
    header[..3].copy_from_slice(&[family as u8, bits, bits]);
    let request = Builder::after(&header)
        .bytes(libc::RTA_DST, &octets(to))
        .bytes(libc::RTA_SRC, &octets(from));
    let reply = rtnl::socket()?
        .request(libc::RTM_GETROUTE, 0, &request)?
        .concat();
    let attributes = Attributes::after(RTMSG_BYTES, &reply);
    let Some(index) = attributes.u32(libc::RTA_OIF) else {
        return Err(io::Error::other("the kernel named no port"));
    };
    Ok((name_of(index)?, attributes.ipv4(libc::RTA_GATEWAY)))
}

fn name_of(index: u32) -> io::Result<String> {
    let name = nix::net::if_::if_indextoname(index)?;
    Ok(name.to_string_lossy().into_owned())
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// Forgets learnt path MTUs, which would otherwise outlast a repair by ten minutes.
pub fn flush_cache() -> io::Result<()> {
    std::fs::write("/proc/sys/net/ipv4/route/flush", "1")
}
