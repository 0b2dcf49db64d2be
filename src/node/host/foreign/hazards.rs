//! What a change would take from someone else for good. It is found before any change is made.

use std::io;
use std::net::Ipv4Addr;

use ipnet::IpNet;

use super::kept::Kept;
use super::object::{self, Hop, Kind, Object};
use crate::node::host::link::{Device, Links};
use crate::node::host::netlink::{Attributes, Builder, rtnl};
use crate::node::host::{address, filter, sysctl};
use crate::plan::card::CardSetting;
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};

/// Under this, the kernel takes IPv6 off a device, with all its settings (`addrconf_notify`).
const IPV6_LEAST_MTU: u32 = 1280;
const GET_NEXTHOPS: u16 = 106;
const NHMSG_BYTES: usize = 8;
const NHA_ID: u16 = 1;
const NHA_OIF: u16 = 5;

/// One sentence for each. `reloaded` are the ports whose driver will be reloaded.
pub fn of(links: &Links, changes: &[Change], reloaded: &[&str]) -> io::Result<Vec<String>> {
    let mut hazards = leaning_routes(links, changes)?;
    let mut lose = |lost: Vec<String>, when: String| {
        hazards.extend(
            lost.into_iter()
                .map(|what| format!("{what} is not hopring's, and would be lost {when}")),
        );
    };
    for change in changes {
        let Setting { port: name, item } = change.setting();
        let is_added = matches!(change, Change::Add { .. });
        let Ok(port) = links.get(name) else { continue };
        match item {
            Item::Mtu(mtu) => lose(
                with_mtu(links, port, *mtu)?,
                format!("with an MTU of {mtu} on {name}"),
            ),
            Item::Address { .. } if is_added && !port.carrier => {
                lose(
                    with_carrier_for_a_time(links, port)?,
                    format!("as the link of {name} comes and goes"),
                );
            }
            Item::Up(false) => lose(
                with_link_down(links, port)?,
                format!("when {name} is set down again"),
            ),
            Item::Card(CardSetting::Pfc(_) | CardSetting::Pause { .. } | CardSetting::Fec(_)) => {
                lose(
                    nexthops(links, port)?,
                    format!("if the card bounces the link of {name}"),
                );
            }
            _ => {}
        }
    }
    for port in reloaded.iter().filter_map(|name| links.get(name).ok()) {
        let lost = [nexthops(links, port)?, filter::foreign(links, port)?].concat();
        lose(
            lost,
            format!("when the driver of {} is reloaded", port.name),
        );
    }
    hazards.dedup();
    Ok(hazards
        .into_iter()
        .map(|hazard| hazard + ". Remove it first")
        .collect())
}

fn with_mtu(links: &Links, port: &Device, mtu: u32) -> io::Result<Vec<String>> {
    let stacked = links.with_stacked(port);
    let is_altered = |device: &&&Device| match device.kind.as_deref() {
        // It takes the port's, up or down.
        Some("ipvlan" | "ipvtap") => device.mtu != port.mtu,
        _ => device.mtu > mtu,
    };
    let mut lost = Vec::from_iter(
        stacked[1..]
            .iter()
            .filter(is_altered)
            .map(|upper| format!("the MTU of {}", upper.name)),
    );
    // One that equals the port's cannot be told from the kernel's own afterwards.
    if sysctl::own_ipv6_mtu(port).is_some_and(|own| own >= mtu) {
        lost.push(format!("net.ipv6.conf.{}.mtu", port.name));
    }
    if mtu < IPV6_LEAST_MTU {
        let kept = Kept::read(links, &[&port.name])?;
        lost.extend(
            kept.objects()
                .filter(|object| object.is_v6())
                .map(|object| object.name(links)),
        );
        lost.extend(
            stacked
                .iter()
                .flat_map(|device| sysctl::own_ipv6_keys(&device.name)),
        );
    }
    Ok(lost)
}

/// The far end decides when the carrier comes and goes, so this node cannot be sure to put these back afterwards.
fn with_carrier_for_a_time(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let kept = Kept::read(links, &[&port.name])?;
    let neighbours = kept
        .objects()
        .filter(|object| object.needs_carrier())
        .map(|object| object.name(links));
    Ok(neighbours
        .chain(sysctl::own_ipv6_mtu(port).map(|_| format!("net.ipv6.conf.{}.mtu", port.name)))
        .collect())
}

/// Addresses and neighbours can be put back on a port that is down, but routes cannot.
fn with_link_down(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let stacked = links.with_stacked(port);
    let goes_down = |hop: &Hop| stacked.iter().any(|device| device.index == hop.index);
    let kept = Kept::read(links, &[&port.name])?;
    let is_lost = |route: &&Object| !route.is_local_route() && route.hops.iter().all(goes_down);
    let routes = kept
        .objects()
        .filter(|object| is_static_route(object))
        .filter(is_lost);
    Ok(routes
        .map(|route| route.name(links))
        .chain(nexthops(links, port)?)
        .collect())
}

fn is_static_route(object: &Object) -> bool {
    object.kind == Kind::Route && !object.is_a_daemons()
}

/// The kernel removes these, and every route that uses them, when the port loses its carrier.
fn nexthops(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let all = match rtnl::socket()?.dump(GET_NEXTHOPS, &Builder::after(&[0; NHMSG_BYTES])) {
        // Linux 5.3 was the first to have them.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
        all => all?,
    };
    let stacked = links.with_stacked(port);
    let name = |message: &Vec<u8>| {
        let attributes = Attributes::after(NHMSG_BYTES, message);
        let device = stacked
            .iter()
            .find(|device| attributes.number(NHA_OIF) == Some(device.index.into()))?;
        let id = attributes.number(NHA_ID)?;
        (!object::is_a_daemons(message[2])).then(|| format!("the nexthop {id} on {}", device.name))
    };
    Ok(all.iter().filter_map(name).collect())
}

/// The routes that have one of hopring's addresses as their source, or reach their gateway only through it.
fn leaning_routes(links: &Links, changes: &[Change]) -> io::Result<Vec<String>> {
    let address_of = |setting: &Setting| match setting.item {
        Item::Address { address, .. } => Some((
            links.get(&setting.port).map_or(0, |port| port.index),
            IpNet::V4(address),
        )),
        _ => None,
    };
    let (removed, added): (Vec<&Change>, Vec<&Change>) = changes
        .iter()
        .partition(|change| matches!(change, Change::Remove { .. }));
    let [removed, added] = [removed, added]
        .map(|all| Vec::from_iter(all.iter().filter_map(|one| address_of(one.setting()))));
    if removed.is_empty() {
        return Ok(Vec::new());
    }
    let present = address::dump()?
        .into_iter()
        .filter_map(|one| Some((one.header.index, address::local(&one)?)));
    let staying = Vec::from_iter(present.filter(|one| !removed.contains(one)).chain(added));
    let objects = object::dump(links)?;
    let direct = objects.iter().filter(|route| route.kind == Kind::Route);
    let direct = direct.filter_map(|route| match route.hops[..] {
        [
            Hop {
                index,
                gateway: None,
                ..
            },
        ] => Some((index, route.network()?)),
        _ => None,
    });
    let reaching = Vec::from_iter(direct.chain(staying.iter().copied()));
    let covers = |networks: &[(u32, IpNet)], index: u32, gateway: Ipv4Addr| {
        networks
            .iter()
            .any(|(on, network)| *on == index && network.contains(&std::net::IpAddr::V4(gateway)))
    };
    let leans = |route: &&Object| {
        let has_source = |all: &[(u32, IpNet)]| {
            all.iter()
                .any(|(_, address)| Some(address.addr()) == route.source())
        };
        let loses_gateway = |hop: &Hop| {
            hop.gateway.is_some_and(|via| {
                covers(&removed, hop.index, via) && !covers(&reaching, hop.index, via)
            })
        };
        is_static_route(route)
            && ((has_source(&removed) && !has_source(&staying))
                || route.hops.iter().any(loses_gateway))
    };
    let hazard = |route: &Object| {
        format!(
            "{} is not hopring's, and needs an address that is to go",
            route.name(links)
        )
    };
    Ok(objects.iter().filter(leans).map(hazard).collect())
}
