//! Other people's routes that have one of hopring's addresses as their source, or reach their gateway only through it.

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use super::object::{self, Hop, Kind, Object};
use crate::node::host::address;
use crate::node::host::link::Links;
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};

/// A link's index, and an address or a network on that link.
type OnLink = (u32, IpNet);

/// Names the routes that lean on an address that `changes` remove.
pub fn routes(links: &Links, changes: &[Change]) -> io::Result<Vec<String>> {
    let mut removed = Vec::new();
    let mut staying = Vec::new();
    for change in changes {
        let Some(address) = address_of(links, change.setting()) else {
            continue;
        };
        match change {
            Change::Remove { .. } => removed.push(address),
            Change::Add { .. } | Change::Alter { .. } => staying.push(address),
        }
    }
    if removed.is_empty() {
        return Ok(Vec::new());
    }
    for entry in address::dump()? {
        let address = (entry.index, entry.local);
        if !removed.contains(&address) {
            staying.push(address);
        }
    }
    let objects = object::dump(links)?;
    let mut reachable = staying.clone();
    reachable.extend(objects.iter().filter_map(direct_network));

    let mut leaning = Vec::new();
    for route in objects.iter().filter(|object| object.is_static_route()) {
        let loses_source = has_source(&removed, route) && !has_source(&staying, route);
        let loses_gateway = route
            .hops
            .iter()
            .any(|hop| has_gateway(&removed, hop) && !has_gateway(&reachable, hop));
        if loses_source || loses_gateway {
            leaning.push(route.name(links));
        }
    }
    Ok(leaning)
}

fn address_of(links: &Links, setting: &Setting) -> Option<OnLink> {
    let Item::Address { address, .. } = setting.item else {
        return None;
    };
    let index = links.get(&setting.port).map_or(0, |port| port.index);
    Some((index, IpNet::V4(address)))
}

/// The network that a route reaches without a gateway.
fn direct_network(object: &Object) -> Option<OnLink> {
    match &object.hops[..] {
        [hop] if object.kind == Kind::Route && hop.gateway.is_none() => {
            Some((hop.index, object.network()?))
        }
        _ => None,
    }
}

fn has_source(addresses: &[OnLink], route: &Object) -> bool {
    addresses
        .iter()
        .any(|(_, address)| Some(address.addr()) == route.source())
}

fn has_gateway(networks: &[OnLink], hop: &Hop) -> bool {
    let Some(gateway) = hop.gateway else {
        return false;
    };
    networks
        .iter()
        .any(|(index, network)| *index == hop.index && network.contains(&IpAddr::V4(gateway)))
}
