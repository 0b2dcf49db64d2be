//! Network devices: which exist, and their MTU, state and promiscuity.

use std::io;

use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage, Prop};
use rtnetlink::{LinkMessageBuilder, LinkUnspec};

use super::Host;
use super::netlink::{Rtnl, Socket, word};
use crate::fabric::Mac;

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub index: u32,
    pub name: String,
    pub altnames: Vec<String>,
    pub mac: Option<Mac>,
    pub infiniband: bool,
    pub kind: Option<String>,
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
    pub fn read(rtnl: &Rtnl) -> io::Result<Self> {
        let links = rtnl.dump(Message::GetLink(LinkMessage::default()))?.into_iter();
        Ok(Self(
            links
                .filter_map(|link| if let Message::NewLink(link) = link { Some(device(link)) } else { None })
                .collect(),
        ))
    }

    /// Names reach sysfs and procfs paths only after this has found them.
    pub fn get(&self, name: &str) -> io::Result<&Device> {
        let found = self.0.iter().find(|device| device.name == name);
        found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("there is no port {name}")))
    }

    pub fn name(&self, index: u32) -> Option<&str> {
        self.0.iter().find(|device| device.index == index).map(|device| device.name.as_str())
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
            LinkAttribute::Controller(index) => device.master = Some(index),
            LinkAttribute::Link(index) if index != device.index => device.lower = Some(index),
            LinkAttribute::LinkNetNsId(_) => lower_is_elsewhere = true,
            LinkAttribute::Mtu(mtu) => device.mtu = mtu,
            LinkAttribute::MaxMtu(mtu) if mtu > 0 => device.max_mtu = Some(mtu),
            LinkAttribute::CarrierChanges(count) => device.carrier_changes = count,
            LinkAttribute::LinkInfo(info) => {
                device.kind =
                    info.iter().find_map(|i| if let LinkInfo::Kind(kind) = i { Some(kind.to_string()) } else { None });
            }
            LinkAttribute::PropList(list) => {
                let names =
                    list.into_iter().filter_map(|p| if let Prop::AltIfName(name) = p { Some(name) } else { None });
                device.altnames.extend(names);
            }
            _ => {}
        }
    }
    device.lower = device.lower.filter(|_| !lower_is_elsewhere);
    device
}

type Request = LinkMessageBuilder<LinkUnspec>;

pub fn set(host: &Host, index: u32, edit: impl FnOnce(Request) -> Request) -> io::Result<()> {
    host.rtnl.change(Message::SetLink(edit(LinkUnspec::new_with_index(index)).build()), 0)
}

/// The kernel's notices of changes to links.
pub struct Changes(Socket);

impl Changes {
    pub fn listen() -> io::Result<Self> {
        Socket::subscribe(libc::NETLINK_ROUTE, libc::RTNLGRP_LINK).map(Self)
    }

    /// Blocks until some link changes, and returns the index of each that was reported as set down.
    pub fn next(&self) -> io::Result<Vec<u32>> {
        let down = |message: &Vec<u8>| {
            // The second and third words of `struct ifinfomsg`.
            (word(message, 2)? & libc::IFF_UP as u32 == 0).then_some(word(message, 1)?)
        };
        Ok(self.0.notices()?.iter().filter_map(down).collect())
    }
}
