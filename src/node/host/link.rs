//! Network devices: which exist, and their MTU, state and promiscuity.

use std::io;

use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};

use super::netlink::rtnl::{self, Listed};
use super::netlink::{Attributes, text, word};
use crate::fabric::Mac;
use crate::plan::setting::Item;

/// The kinds of device that follow the state and the MTU of the link under them.
const STACKED: [&str; 6] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec"];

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
        rtnl::dump(libc::AF_UNSPEC).map(Self)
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
        let mut devices = vec![port];
        for upper in &self.0 {
            let kind = upper.kind.as_deref().unwrap_or_default();
            if upper.lower == Some(port.index) && STACKED.contains(&kind) {
                devices.extend(self.with_stacked(upper));
            }
        }
        devices
    }

    pub fn by_index(&self, index: u32) -> Option<&Device> {
        self.0.iter().find(|device| device.index == index)
    }

    pub fn name(&self, index: u32) -> Option<&str> {
        Some(&self.by_index(index)?.name)
    }
}

impl Listed for Device {
    const NAME: &str = "links";
    const GET: u16 = libc::RTM_GETLINK;
    const HEADER_BYTES: usize = 16;

    /// The header is a `struct ifinfomsg`.
    fn decode(header: &[u8], attributes: Attributes<'_>) -> Option<Self> {
        let link_layer = u16::from_ne_bytes([header[2], header[3]]);
        let index = word(header, 1)?;
        let flags = LinkFlags::from_bits_retain(word(header, 2)?);
        let mac = match link_layer {
            libc::ARPHRD_ETHER => attributes
                .bytes(libc::IFLA_ADDRESS)
                .and_then(Mac::from_bytes),
            _ => None,
        };
        let lower_is_elsewhere = attributes.bytes(libc::IFLA_LINK_NETNSID).is_some();
        let lower = match attributes.u32(libc::IFLA_LINK) {
            Some(lower) if lower != index && !lower_is_elsewhere => Some(lower),
            _ => None,
        };
        let properties = attributes.nested(libc::IFLA_PROP_LIST).iter();
        let altnames = properties.filter(|(kind, _)| *kind == libc::IFLA_ALT_IFNAME);
        Some(Self {
            index,
            name: attributes.text(libc::IFLA_IFNAME)?,
            altnames: altnames.map(|(_, name)| text(name)).collect(),
            mac,
            infiniband: link_layer == libc::ARPHRD_INFINIBAND,
            kind: attributes
                .nested(libc::IFLA_LINKINFO)
                .text(libc::IFLA_INFO_KIND),
            group: attributes.u32(libc::IFLA_GROUP).unwrap_or(0),
            master: attributes.u32(libc::IFLA_MASTER),
            lower,
            mtu: attributes.u32(libc::IFLA_MTU)?,
            max_mtu: attributes.u32(libc::IFLA_MAX_MTU).filter(|mtu| *mtu > 0),
            up: flags.contains(LinkFlags::Up),
            promiscuous: flags.contains(LinkFlags::Promisc),
            carrier: flags.contains(LinkFlags::LowerUp),
            carrier_changes: attributes.u32(libc::IFLA_CARRIER_CHANGES).unwrap_or(0),
        })
    }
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
    match *attribute {
        Item::Mtu(mtu) => message.attributes.push(LinkAttribute::Mtu(mtu)),
        Item::Promiscuous(on) => set_flag(&mut message, LinkFlags::Promisc, on),
        Item::Up(up) => set_flag(&mut message, LinkFlags::Up, up),
        _ => return Err(io::Error::other("this is not a link attribute")),
    }
    rtnl::change(&Message::SetLink(message), 0)
}

fn set_flag(message: &mut LinkMessage, flag: LinkFlags, on: bool) {
    message.header.change_mask = flag;
    message.header.flags.set(flag, on);
}
