//! Puts back other people's addresses, routes and neighbours where the kernel drops them as a side
//! effect of one of hopring's changes.

use std::io;

use ipnet::{IpNet, Ipv4Net};
use netlink_packet_route::address::{AddressAttribute, AddressFlags, AddressScope};
use netlink_packet_route::neighbour::NeighbourAttribute;
use netlink_packet_route::route::{RouteAttribute, RouteFlags, RouteProtocol};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::link::Links;
use super::netlink::{CREATE, EXCLUSIVE, rtnl};
use super::{address, neighbour, route};

/// Requests that would recreate what is not hopring's on some ports, each with its port's name.
pub struct Kept(Vec<(String, Message)>);

impl Kept {
    pub fn read(links: &Links, ports: &[&str]) -> io::Result<Self> {
        let mut kept = Vec::new();
        let mut keep = |index, message| {
            if let Some(port) = links.name(index).filter(|port| ports.contains(port)) {
                kept.push((port.to_owned(), message));
            }
        };
        for message in address::dump()? {
            let permanent =
                |a: &AddressAttribute| matches!(a, AddressAttribute::Flags(f) if f.contains(AddressFlags::Permanent));
            let automatic = message.header.family == AddressFamily::Inet6 && message.header.scope == AddressScope::Link;
            if message.attributes.iter().any(permanent) && !automatic && !address::is_marked(&message) {
                keep(message.header.index, Message::NewAddress(message));
            }
        }
        for mut message in neighbour::dump()?.into_iter().filter(|entry| !neighbour::is_marked(entry)) {
            message
                .attributes
                .retain(|a| !matches!(a, NeighbourAttribute::CacheInfo(_) | NeighbourAttribute::Probes(_)));
            keep(message.header.ifindex, Message::NewNeighbour(message));
        }
        let mut routes = [route::dump(AddressFamily::Inet)?, route::dump(AddressFamily::Inet6)?].concat();
        // A route through a gateway needs the route to that gateway first.
        routes.sort_by_key(|message| message.attributes.iter().any(|a| matches!(a, RouteAttribute::Gateway(_))));
        for mut message in routes.into_iter().filter(|message| message.header.protocol != RouteProtocol::Kernel) {
            let entry = route::Entry::new(&message);
            if let (false, [index]) = (entry.marked, &entry.ports[..]) {
                message.header.flags &= RouteFlags::Onlink;
                message.attributes.retain(|attribute| !matches!(attribute, RouteAttribute::CacheInfo(_)));
                keep(*index, Message::NewRoute(message));
            }
        }
        Ok(Self(kept))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out an address that is being removed on purpose.
    pub fn without_address(mut self, removed: Ipv4Net) -> Self {
        self.0.retain(
            |(_, kept)| !matches!(kept, Message::NewAddress(a) if address::local(a) == Some(IpNet::V4(removed))),
        );
        self
    }

    /// Adds whatever is missing. The ports are found by name, as they may have been recreated.
    pub fn restore(self, links: &mut Links) -> io::Result<()> {
        *links = Links::read()?;
        for (port, mut message) in self.0 {
            let index = links.get(&port)?.index;
            match &mut message {
                Message::NewAddress(address) => address.header.index = index,
                Message::NewNeighbour(entry) => entry.header.ifindex = index,
                Message::NewRoute(route) => {
                    route.attributes.retain(|attribute| !matches!(attribute, RouteAttribute::Oif(_)));
                    route.attributes.push(RouteAttribute::Oif(index));
                }
                _ => {}
            }
            // A route that leant on hopring's address, as its source or to reach its gateway,
            // cannot come back, and is no reason to keep that address.
            match rtnl::change(&message, CREATE | EXCLUSIVE) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    tracing::warn!("{port}: a route or address that is not hopring's could not be kept: {error}");
                }
                _ => {}
            }
        }
        Ok(())
    }
}
