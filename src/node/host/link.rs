//! Network devices: which exist, and their MTU, state and promiscuity.

use std::io;

use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{
    LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage, Prop,
};

use super::netlink::rtnl;
use crate::fabric::Mac;
use crate::plan::setting::Item;

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub index: u32,
    pub name: String,
    pub altnames: Vec<String>,
    pub mac: Option<Mac>,
    pub infiniband: bool,
    pub kind: Option<String>,
    pub group: u32,
    pub master: Option<u32>,
    pub lower: Option<u32>,
    pub mtu: u32,
    pub max_mtu: Option<u32>,
    pub up: bool,
    pub promiscuous: bool,
    pub carrier: bool,
    pub carrier_changes: u32,
}

pub struct Links(pub Vec<Device>);

impl Links {
    pub fn read() -> io::Result<Self> {
        let links = rtnl::dump(&Message::GetLink(LinkMessage::default()))?.into_iter();
        Ok(Self(
            links
                .filter_map(|link| {
                    if let Message::NewLink(link) = link {
                        Some(device(link))
                    } else {
                        None
                    }
                })
                .collect(),
        ))
    }

    /// Names reach sysfs and procfs paths only after this has found them.
    pub fn get(&self, name: &str) -> io::Result<&Device> {
        let found = self.0.iter().find(|device| device.name == name);
        found.ok_or_else(|| {
            io::Error::new(io::ErrorKind::NotFound, format!("there is no port {name}"))
        })
    }

    /// `port`, and then the VLANs and the like on it, which follow its state and its MTU.
    pub fn with_stacked<'a>(&'a self, port: &'a Device) -> Vec<&'a Device> {
        const STACKED: [&str; 6] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec"];
        let is_on_it = |upper: &&Device| {
            upper.lower == Some(port.index)
                && upper
                    .kind
                    .as_deref()
                    .is_some_and(|kind| STACKED.contains(&kind))
        };
        std::iter::once(port)
            .chain(
                self.0
                    .iter()
                    .filter(is_on_it)
                    .flat_map(|upper| self.with_stacked(upper)),
            )
            .collect()
    }

    pub fn name(&self, index: u32) -> Option<&str> {
        self.0
            .iter()
            .find(|device| device.index == index)
            .map(|device| device.name.as_str())
    }
}

fn device(link: LinkMessage) -> Device {
    let flags = link.header.flags;
    let mut device = Device {
        index: link.header.index,
        infiniband: link.header.link_layer_type == LinkLayerType::Infiniband,
        up: flags.contains(LinkFlags::Up),
        promiscuous: flags.contains(LinkFlags::Promisc),
        carrier: flags.contains(LinkFlags::LowerUp),
        ..Device::default()
    };
    let ethernet = link.header.link_layer_type == LinkLayerType::Ether;
    let mut lower_is_elsewhere = false;
    for attribute in link.attributes {
        match attribute {
            LinkAttribute::IfName(name) => device.name = name,
            LinkAttribute::Address(bytes) if ethernet => device.mac = Mac::from_bytes(&bytes),
            LinkAttribute::Group(group) => device.group = group,
            LinkAttribute::Controller(index) => device.master = Some(index),
            LinkAttribute::Link(index) if index != device.index => device.lower = Some(index),
            LinkAttribute::LinkNetNsId(_) => lower_is_elsewhere = true,
            LinkAttribute::Mtu(mtu) => device.mtu = mtu,
            LinkAttribute::MaxMtu(mtu) if mtu > 0 => device.max_mtu = Some(mtu),
            LinkAttribute::CarrierChanges(count) => device.carrier_changes = count,
            LinkAttribute::LinkInfo(info) => {
                device.kind = info.iter().find_map(|i| {
                    if let LinkInfo::Kind(kind) = i {
                        Some(kind.to_string())
                    } else {
                        None
                    }
                });
            }
            LinkAttribute::PropList(list) => {
                let names = list.into_iter().filter_map(|p| {
                    if let Prop::AltIfName(name) = p {
                        Some(name)
                    } else {
                        None
                    }
                });
                device.altnames.extend(names);
            }
            _ => {}
        }
    }
    if lower_is_elsewhere {
        device.lower = None;
    }
    device
}

/// The device's value for the same link attribute as `like`.
pub fn read(device: &Device, like: &Item) -> Option<Item> {
    match like {
        Item::Mtu(_) => Some(Item::Mtu(device.mtu)),
        Item::Promiscuous(_) => Some(Item::Promiscuous(device.promiscuous)),
        Item::Up(_) => Some(Item::Up(device.up)),
        _ => None,
    }
}

pub fn write(index: u32, attribute: &Item) -> io::Result<()> {
    let mut message = LinkMessage::default();
    message.header.index = index;
    let mut set_flag = |flag, on| {
        message.header.change_mask = flag;
        message.header.flags.set(flag, on);
    };
    match *attribute {
        Item::Mtu(mtu) => message.attributes.push(LinkAttribute::Mtu(mtu)),
        Item::Promiscuous(on) => set_flag(LinkFlags::Promisc, on),
        Item::Up(up) => set_flag(LinkFlags::Up, up),
        _ => return Err(io::Error::other("this is not a link attribute")),
    }
    rtnl::change(&Message::SetLink(message), 0)
}
