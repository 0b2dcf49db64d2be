//! The virtual device that holds the node address. Open MPI, libfabric and Gloo all pass over `lo`.

use std::io;

use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{InfoKind, LinkAttribute, LinkInfo, LinkMessage};

use super::foreign::Kept;
use super::link::{self, Links};
use super::netlink::rtnl::{self, PROTOCOL};
use super::netlink::{CREATE, EXCLUSIVE};
use crate::plan::change::{Change, Found};
use crate::plan::setting::{Item, Setting};

/// A device's group is the one mark that it can be given as it is made.
const MARK: u32 = PROTOCOL as u32;

pub fn find(links: &Links, name: &str) -> Option<Found> {
    let device = links.get(name).ok()?;
    Some(Found::new(
        Setting::new(name, Item::NodeDevice { up: device.up }),
        device.group == MARK,
    ))
}

pub fn put(links: &mut Links, name: &str, up: bool) -> io::Result<()> {
    if links.get(name).is_err() {
        // A bridge is the second choice: it loses its carrier if udev gives it a MAC address.
        match create(name, InfoKind::Dummy) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                create(name, InfoKind::Bridge)?
            }
            created => created?,
        }
        *links = Links::read()?;
    }
    link::write(links.get(name)?.index, &Item::Up(up))
}

fn create(name: &str, kind: InfoKind) -> io::Result<()> {
    let mut message = LinkMessage::default();
    let kind = LinkAttribute::LinkInfo(vec![LinkInfo::Kind(kind)]);
    message.attributes = vec![
        LinkAttribute::IfName(name.into()),
        LinkAttribute::Group(MARK),
        kind,
    ];
    rtnl::change(&Message::NewLink(message), CREATE | EXCLUSIVE)
}

pub fn remove(index: u32) -> io::Result<()> {
    let mut message = LinkMessage::default();
    message.header.index = index;
    rtnl::change(&Message::DelLink(message), 0)
}

/// Why the device that `changes` would remove has to stay: something of someone else's would go with it.
pub fn obstacle(links: &Links, changes: &[Change]) -> io::Result<Option<String>> {
    let removed: Vec<&Setting> = changes
        .iter()
        .filter(|change| matches!(change, Change::Remove { .. }))
        .map(Change::setting)
        .collect();
    let device = removed
        .iter()
        .find(|setting| matches!(setting.item, Item::NodeDevice { .. }));
    let Some(Setting { port: name, .. }) = device else {
        return Ok(None);
    };
    let index = Some(links.get(name)?.index);
    let is_built_on = links
        .0
        .iter()
        .any(|other| other.master == index || other.lower == index);
    let mut foreign = Kept::read(links, &[name])?;
    for address in removed.iter().copied().filter_map(Setting::host_address) {
        foreign = foreign.without_address(address.into());
    }
    if !is_built_on && foreign.objects().next().is_none() {
        return Ok(None);
    }
    Ok(Some(format!(
        "{name} is to go, but has an address, a route or a device on it that is not hopring's. Move that first"
    )))
}
