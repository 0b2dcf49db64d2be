//! Routes, and the kernel's own answer to where a packet would go.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::rtnl::{self, PROTOCOL};
use super::netlink::{Attributes, Builder, CREATE, REPLACE};
use crate::plan::change::Found;
use crate::plan::setting::{Item, LOOPBACK, Route, Setting};

const MARK: RouteProtocol = RouteProtocol::Other(PROTOCOL);
/// High, so that a real route to the same network stands beside the catch-all and wins.
const CATCH_ALL_METRIC: u32 = 7700;
const RTMSG_BYTES: usize = 12;
const LOCAL_TABLE: u32 = 255;

/// The parts of a kernel route that hopring looks at. The addresses are those of an IPv4 route.
pub struct Entry {
    pub route: Route,
    pub ports: Vec<u32>,
    pub metric: u32,
    pub marked: bool,
}

impl Entry {
    pub fn new(message: &RouteMessage) -> Self {
        let header = &message.header;
        let net = |address| Ipv4Net::new_assert(address, header.destination_prefix_length.min(32));
        let unreachable = header.kind != RouteType::Unicast;
        let mut route = Route {
            table: header.table.into(),
            to: net(Ipv4Addr::UNSPECIFIED),
            via: None,
            source: None,
            unreachable,
        };
        let mut ports = Vec::new();
        let mut metric = 0;
        for attribute in &message.attributes {
            match attribute {
                RouteAttribute::Table(number) => route.table = *number,
                RouteAttribute::Destination(RouteAddress::Inet(address)) => {
                    route.to = net(*address)
                }
                RouteAttribute::Gateway(RouteAddress::Inet(address)) => route.via = Some(*address),
                RouteAttribute::PrefSource(RouteAddress::Inet(address)) => {
                    route.source = Some(*address)
                }
                RouteAttribute::Oif(index) => ports.push(*index),
                RouteAttribute::MultiPath(hops) => {
                    ports.extend(hops.iter().map(|hop| hop.interface_index))
                }
                RouteAttribute::Priority(number) => metric = *number,
                _ => {}
            }
        }
        Self {
            route,
            ports,
            metric,
            marked: header.protocol == MARK,
        }
    }
}

/// One family's routes in every table but the kernel's `local`.
pub fn dump(family: AddressFamily) -> io::Result<Vec<RouteMessage>> {
    let mut request = RouteMessage::default();
    request.header.address_family = family;
    let mut routes = Vec::new();
    for reply in rtnl::dump(&Message::GetRoute(request))? {
        let Message::NewRoute(route) = reply else {
            continue;
        };
        let header = &route.header;
        // The kernel lists a path MTU or a redirect that it has learnt as a cloned host route. Nobody configured those.
        let is_learnt = header.flags.contains(RouteFlags::Cloned);
        if header.address_family == family && u32::from(header.table) != LOCAL_TABLE && !is_learnt {
            routes.push(route);
        }
    }
    Ok(routes)
}

/// The routes that sit where hopring's would: host routes of metric 0, and its catch-all.
pub fn list(links: &Links) -> io::Result<Vec<Found>> {
    let found = |message: &RouteMessage| {
        let Entry {
            route,
            ports,
            metric,
            marked,
        } = Entry::new(message);
        let port = ports
            .first()
            .map_or(Some(LOOPBACK), |index| links.name(*index))?;
        (metric == metric_of(&route))
            .then(|| Found::new(Setting::new(port, Item::Route(route)), marked))
    };
    Ok(dump(AddressFamily::Inet)?
        .iter()
        .filter_map(found)
        .collect())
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
    match route.via {
        _ if route.unreachable => attributes.push(RouteAttribute::Priority(metric_of(route))),
        Some(via) => {
            // Layer-2 transit has no prefix route to find the gateway by.
            header.flags = RouteFlags::Onlink;
            attributes.extend([
                RouteAttribute::Oif(index),
                RouteAttribute::Gateway(RouteAddress::Inet(via)),
            ]);
        }
        None => {
            header.scope = RouteScope::Link;
            attributes.push(RouteAttribute::Oif(index));
        }
    }
    message
}

pub fn add(index: u32, route: &Route) -> io::Result<()> {
    put(index, route, CREATE | REPLACE)
}

/// Takes the place of hopring's own route, but only goes before someone else's. Of routes with one destination and
/// metric the kernel uses the first, and puts a new one first unless it is told to append (`ip route prepend`).
pub fn alter(index: u32, route: &Route) -> io::Result<()> {
    let is_rival = |entry: &Entry| {
        (entry.route.table, entry.route.to, entry.metric)
            == (route.table, route.to, metric_of(route))
    };
    let rivals: Vec<Entry> = dump(AddressFamily::Inet)?
        .iter()
        .map(Entry::new)
        .filter(is_rival)
        .collect();
    if rivals.first().is_none_or(|first| first.marked) {
        return add(index, route);
    }
    for displaced in rivals.iter().filter(|entry| entry.marked) {
        remove(
            displaced.ports.first().copied().unwrap_or_default(),
            &displaced.route,
        )?;
    }
    put(index, route, CREATE)
}

fn put(index: u32, route: &Route, flags: u16) -> io::Result<()> {
    let mut message = message(index, route);
    message.header.protocol = MARK;
    message.attributes.extend(
        route
            .source
            .map(|source| RouteAttribute::PrefSource(RouteAddress::Inet(source))),
    );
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
    let octets = |address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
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
    let index = Attributes::after(RTMSG_BYTES, &reply).number(libc::RTA_OIF);
    let name = nix::net::if_::if_indextoname(
        index.ok_or_else(|| io::Error::other("the kernel named no port"))? as u32,
    )?;
    Ok(name.to_string_lossy().into_owned())
}

/// Forgets learnt path MTUs, which would otherwise outlast a repair by ten minutes.
pub fn flush_cache() -> io::Result<()> {
    std::fs::write("/proc/sys/net/ipv4/route/flush", "1")
}
