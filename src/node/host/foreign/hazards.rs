//! What a change would take from someone else for good. It is found before any change is made.

use std::collections::BTreeSet;
use std::io;

use super::kept::Kept;
use super::{leaning, object};
use crate::node::host::link::{Device, Links};
use crate::node::host::netlink::{Attributes, Builder, rtnl};
use crate::node::host::{filter, sysctl};
use crate::plan::card::CardSetting;
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};

/// Under this, the kernel takes IPv6 off a device, with all its settings (`addrconf_notify`).
const IPV6_LEAST_MTU: u32 = 1280;
const GET_NEXTHOPS: u16 = 106;
const NHMSG_BYTES: usize = 8;
const NHA_ID: u16 = 1;
const NHA_OIF: u16 = 5;

/// One sentence for each thing that would be lost. `reloaded` are the ports whose driver will be reloaded.
pub fn of(links: &Links, changes: &[Change], reloaded: &BTreeSet<&str>) -> io::Result<Vec<String>> {
    let mut hazards = Vec::new();
    for route in leaning::routes(links, changes)? {
        hazards.push(format!(
            "{route} is not hopring's, and needs an address that is to go"
        ));
    }
    for change in changes {
        hazards.extend(of_change(links, change)?);
    }
    for port in reloaded.iter().filter_map(|name| links.get(name).ok()) {
        let mut lost = nexthops(links, port)?;
        lost.extend(filter::foreign(links, port)?);
        let when = format!("when the driver of {} is reloaded", port.name);
        hazards.extend(sentences(&lost, &when));
    }
    hazards.dedup();
    Ok(hazards
        .into_iter()
        .map(|hazard| hazard + ". Remove it first")
        .collect())
}

fn of_change(links: &Links, change: &Change) -> io::Result<Vec<String>> {
    let Setting { port: name, item } = change.setting();
    let Ok(port) = links.get(name) else {
        return Ok(Vec::new());
    };
    let is_added = matches!(change, Change::Add { .. });
    Ok(match item {
        Item::Mtu(mtu) => sentences(
            &with_mtu(links, port, *mtu)?,
            &format!("with an MTU of {mtu} on {name}"),
        ),
        Item::Address { .. } if is_added && !port.carrier => sentences(
            &with_carrier_for_a_time(links, port)?,
            &format!("as the link of {name} comes and goes"),
        ),
        Item::Up(false) => sentences(
            &with_link_down(links, port)?,
            &format!("when {name} is set down again"),
        ),
        Item::Card(CardSetting::Pfc(_) | CardSetting::Pause { .. } | CardSetting::Fec(_)) => {
            sentences(
                &nexthops(links, port)?,
                &format!("if the card bounces the link of {name}"),
            )
        }
        _ => Vec::new(),
    })
}

fn sentences(lost: &[String], when: &str) -> Vec<String> {
    lost.iter()
        .map(|what| format!("{what} is not hopring's, and would be lost {when}"))
        .collect()
}

fn with_mtu(links: &Links, port: &Device, mtu: u32) -> io::Result<Vec<String>> {
    let stacked = links.with_stacked(port);
    let mut lost = Vec::new();
    for upper in &stacked[1..] {
        let is_altered = match upper.kind.as_deref() {
            // It takes the port's, up or down.
            Some("ipvlan" | "ipvtap") => upper.mtu != port.mtu,
            _ => upper.mtu > mtu,
        };
        if is_altered {
            lost.push(format!("the MTU of {}", upper.name));
        }
    }
    // One that equals the port's cannot be told from the kernel's own afterwards.
    if sysctl::own_ipv6_mtu(port).is_some_and(|own| own >= mtu) {
        lost.push(format!("net.ipv6.conf.{}.mtu", port.name));
    }
    if mtu < IPV6_LEAST_MTU {
        let kept = Kept::read(links, &[&port.name])?;
        for object in kept.objects().filter(|object| object.is_v6()) {
            lost.push(object.name(links));
        }
        for device in stacked {
            lost.extend(sysctl::own_ipv6_keys(&device.name));
        }
    }
    Ok(lost)
}

/// The far end decides when the carrier comes and goes, so this node cannot be sure to put these back afterwards.
fn with_carrier_for_a_time(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let kept = Kept::read(links, &[&port.name])?;
    let mut lost: Vec<String> = kept
        .objects()
        .filter(|object| object.needs_carrier())
        .map(|object| object.name(links))
        .collect();
    if sysctl::own_ipv6_mtu(port).is_some() {
        lost.push(format!("net.ipv6.conf.{}.mtu", port.name));
    }
    Ok(lost)
}

/// Addresses and neighbours can be put back on a port that is down, but routes cannot.
fn with_link_down(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let going_down: Vec<u32> = links
        .with_stacked(port)
        .iter()
        .map(|device| device.index)
        .collect();
    let mut lost = Vec::new();
    for object in Kept::read(links, &[&port.name])?.objects() {
        let has_no_other_hop = object
            .hops
            .iter()
            .all(|hop| going_down.contains(&hop.index));
        if object.is_static_route() && !object.is_local_route() && has_no_other_hop {
            lost.push(object.name(links));
        }
    }
    lost.extend(nexthops(links, port)?);
    Ok(lost)
}

/// The nexthop objects on the port. The kernel removes them, and every route that uses them, when it loses its carrier.
fn nexthops(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let all = match rtnl::socket()?.dump(GET_NEXTHOPS, &Builder::after(&[0; NHMSG_BYTES])) {
        // Linux 5.3 was the first to have them.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
        all => all?,
    };
    let stacked = links.with_stacked(port);
    let mut names = Vec::new();
    for message in all {
        let attributes = Attributes::after(NHMSG_BYTES, &message);
        let index = attributes.u32(NHA_OIF);
        if let Some(device) = stacked.iter().find(|device| Some(device.index) == index)
            && let Some(id) = attributes.u32(NHA_ID)
            && !object::is_a_daemons(message[2])
        {
            names.push(format!("the nexthop {id} on {}", device.name));
        }
    }
    Ok(names)
}
