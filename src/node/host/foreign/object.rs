//! An address, neighbour or route as the kernel lists it. It keeps the kernel's own bytes, so that it can be made
//! again whatever attributes it has. The layouts are those of `if_addr.h`, `neighbour.h` and `rtnetlink.h`.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_core::{NLA_F_NESTED, NLM_F_APPEND};

use crate::node::host::address::{IFA_FLAGS, IFA_PROTO};
use crate::node::host::link::Links;
use crate::node::host::neighbour::NDA_PROTOCOL;
use crate::node::host::netlink::rtnl::{PROTOCOL, socket};
use crate::node::host::netlink::{Attributes, Builder, CREATE, EXCLUSIVE, REPLACE, ip, word};
use crate::node::host::route::{HOP_BYTES, split_hops};

/// `IFAPROT_KERNEL_LO`, `_RA` and `_LL`.
const KERNELS_ADDRESSES: std::ops::RangeInclusive<u8> = 1..=3;
const RTA_VIA: u16 = 18;
const RTA_ENCAP_TYPE: u16 = 21;
const RTA_ENCAP: u16 = 22;
const RTA_EXPIRES: u16 = 23;
const RTA_NH_ID: u16 = 30;
const NEXT_HOP: [u16; 6] = [
    libc::RTA_OIF,
    libc::RTA_GATEWAY,
    libc::RTA_MULTIPATH,
    RTA_VIA,
    RTA_ENCAP_TYPE,
    RTA_ENCAP,
];
const DEAD: u8 = 1;
const ON_LINK: u8 = 4;
const ROUTER_ADVERTISEMENT: u8 = 9;
const EXTERNALLY_LEARNT: u8 = 0x10;
/// The clock of a route's `rta_expires`.
const TICKS_A_SECOND: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Address,
    Neighbour,
    Route,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    header: Vec<u8>,
    /// The attributes that a request may have.
    attributes: Vec<(u16, Vec<u8>)>,
    /// An address or a neighbour has one, with no gateway.
    pub hops: Vec<Hop>,
    expires: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub index: u32,
    /// `None` also where the route says that it is on the link.
    pub gateway: Option<Ipv4Addr>,
    pub is_dead: bool,
}

/// Whether routes and nexthops of this protocol are a daemon's, which makes and withdraws them as links change.
/// These are zebra, BIRD, Babel, and FRR's own numbers, as iproute2's `rt_protos` has them.
pub fn is_a_daemons(protocol: u8) -> bool {
    matches!(protocol, 11 | 12 | 42 | 186..=198)
}

/// All that someone has made, but for what bears hopring's mark. Addresses come first and routes last.
pub fn dump(links: &Links) -> io::Result<Vec<Object>> {
    let socket = socket()?;
    let mut proxies = [0; 12];
    proxies[10] = libc::NTF_PROXY;
    let mut objects = Vec::new();
    for (kind, header) in [
        (Kind::Address, &[0; 8][..]),
        (Kind::Neighbour, &[0; 12]),
        (Kind::Neighbour, &proxies),
        (Kind::Route, &[0; 12]),
    ] {
        let messages = socket.dump(kind.new_message() + 2, &Builder::after(header))?;
        for message in messages {
            if let Some(object) = Object::read(kind, header.len(), &message)
                && object.is_someones(links)
            {
                objects.push(object.without_state());
            }
        }
    }
    // The kernel lists the newest IPv6 address first.
    for run in objects.chunk_by_mut(|a, b| a.is_v6_address() && b.is_v6_address()) {
        run.reverse();
    }
    Ok(objects)
}

impl Kind {
    /// Its messages are NEW, DEL and GET, in that order.
    fn new_message(self) -> u16 {
        match self {
            Self::Address => libc::RTM_NEWADDR,
            Self::Neighbour => libc::RTM_NEWNEIGH,
            Self::Route => libc::RTM_NEWROUTE,
        }
    }
}

impl Hop {
    fn new(index: u32, flags: u8, attributes: Attributes<'_>) -> Self {
        let gateway = if flags & ON_LINK == 0 {
            attributes.ipv4(libc::RTA_GATEWAY)
        } else {
            None
        };
        Self {
            index,
            gateway,
            is_dead: flags & DEAD != 0,
        }
    }
}

fn hops_of_route(header: &[u8], attributes: Attributes<'_>) -> Option<Vec<Hop>> {
    let mut hops = Vec::new();
    if let Some(all) = attributes.bytes(libc::RTA_MULTIPATH) {
        for one in split_hops(&mut all.to_vec()) {
            hops.push(Hop::new(
                word(one, 1)?,
                one[2],
                Attributes::after(HOP_BYTES, one),
            ));
        }
    } else if let Some(index) = attributes.u32(libc::RTA_OIF) {
        hops.push(Hop::new(index, word(header, 2)? as u8, attributes));
    }
    Some(hops)
}

/// Replaces the link's index that these four bytes hold, if it is among `moves`.
fn move_index(bytes: &mut [u8], moves: &HashMap<u32, u32>) {
    if let Some(old) = word(bytes, 0)
        && let Some(new) = moves.get(&old)
    {
        bytes.copy_from_slice(&new.to_ne_bytes());
    }
}

impl Object {
    /// `None` unless it is of IPv4 or IPv6.
    fn read(kind: Kind, header_bytes: usize, message: &[u8]) -> Option<Self> {
        let header = message.get(..header_bytes)?.to_vec();
        if ![libc::AF_INET, libc::AF_INET6].contains(&header[0].into()) {
            return None;
        }
        let attributes = Attributes::after(header_bytes, message);
        let hops = match kind {
            Kind::Route => hops_of_route(&header, attributes)?,
            Kind::Address | Kind::Neighbour => vec![Hop {
                index: word(&header, 1)?,
                gateway: None,
                is_dead: false,
            }],
        };
        Some(Self {
            kind,
            header,
            attributes: attributes
                .iter()
                .map(|(kind, value)| (kind, value.to_vec()))
                .collect(),
            hops,
            expires: None,
        })
    }

    fn get(&self, wanted: u16) -> Option<&[u8]> {
        self.attributes
            .iter()
            .find(|(kind, _)| *kind == wanted)
            .map(|(_, value)| &value[..])
    }

    /// Whether a person or a program made it, and neither the kernel nor hopring.
    fn is_someones(&self, links: &Links) -> bool {
        match self.kind {
            Kind::Address => {
                let protocol = self.protocol(IFA_PROTO);
                !self.is_automatic_address(links)
                    && protocol != PROTOCOL
                    && !KERNELS_ADDRESSES.contains(&protocol)
            }
            Kind::Neighbour => {
                let state = self.neighbour_state();
                let is_fixed = state & (libc::NUD_PERMANENT | libc::NUD_NOARP) != 0
                    && self.header[11] == libc::RTN_UNICAST;
                let is_flagged = self.header[10] & (libc::NTF_PROXY | EXTERNALLY_LEARNT) != 0;
                (is_fixed || is_flagged || state == libc::NUD_PERMANENT)
                    && self.protocol(NDA_PROTOCOL) != PROTOCOL
            }
            Kind::Route => {
                ![libc::RTPROT_KERNEL, ROUTER_ADVERTISEMENT, PROTOCOL].contains(&self.header[5])
                    && word(&self.header, 2).is_some_and(|flags| flags & libc::RTM_F_CLONED == 0)
            }
        }
    }

    fn protocol(&self, attribute: u16) -> u8 {
        match self.get(attribute) {
            Some([protocol, ..]) => *protocol,
            _ => libc::RTPROT_UNSPEC,
        }
    }

    fn neighbour_state(&self) -> u16 {
        u16::from_ne_bytes([self.header[8], self.header[9]])
    }

    fn is_automatic_address(&self, links: &Links) -> bool {
        let flags = self
            .get(IFA_FLAGS)
            .and_then(|flags| word(flags, 0))
            .unwrap_or(0);
        if self.is_v6() {
            flags & (libc::IFA_F_TEMPORARY | libc::IFA_F_STABLE_PRIVACY) != 0
                || self.is_from_mac(links)
        } else {
            // A lease, which its client takes away when it lets go of the port.
            flags & libc::IFA_F_PERMANENT == 0
        }
    }

    /// Whether it is a neighbour that the kernel flushes when its port loses the carrier (`neigh_carrier_down`).
    pub fn needs_carrier(&self) -> bool {
        self.kind == Kind::Neighbour && self.neighbour_state() & libc::NUD_PERMANENT == 0
    }

    /// Whether the kernel made this IPv6 address from the link's MAC address. Only since 5.18 does it say so.
    fn is_from_mac(&self, links: &Links) -> bool {
        let Some(mac) = links.by_index(self.hops[0].index).and_then(|link| link.mac) else {
            return false;
        };
        let [a, b, c, d, e, f] = mac.0;
        let address = self.get(libc::IFA_ADDRESS).unwrap_or_default();
        address.ends_with(&[a ^ 2, b, c, 0xff, 0xfe, d, e, f])
    }

    /// Drops what only reports how it fares, which the kernel refuses in a request.
    fn without_state(mut self) -> Self {
        match self.kind {
            Kind::Address => {}
            Kind::Neighbour => {
                self.attributes
                    .retain(|(kind, _)| ![libc::NDA_CACHEINFO, libc::NDA_PROBES].contains(kind));
            }
            Kind::Route => self.drop_route_state(),
        }
        self
    }

    fn drop_route_state(&mut self) {
        if let Some(info) = self.get(libc::RTA_CACHEINFO)
            && let Some(ticks @ 1..) = word(info, 2)
        {
            self.expires = Some(ticks.div_ceil(TICKS_A_SECOND));
        }
        self.attributes
            .retain(|(kind, _)| *kind != libc::RTA_CACHEINFO);
        // The kernel derives these from a nexthop object.
        if self.get(RTA_NH_ID).is_some() {
            self.attributes.retain(|(kind, _)| !NEXT_HOP.contains(kind));
        }
        let flags = word(&self.header, 2).unwrap_or(0) & u32::from(ON_LINK);
        self.header[8..].copy_from_slice(&flags.to_ne_bytes());
        for (kind, value) in &mut self.attributes {
            if *kind == libc::RTA_MULTIPATH {
                for hop in split_hops(value) {
                    hop[2] &= ON_LINK;
                }
            }
        }
    }

    fn is_v6_address(&self) -> bool {
        self.kind == Kind::Address && self.is_v6()
    }

    pub fn is_v6(&self) -> bool {
        i32::from(self.header[0]) == libc::AF_INET6
    }

    pub fn is_a_daemons(&self) -> bool {
        self.kind == Kind::Route && is_a_daemons(self.header[5])
    }

    /// Whether it is a route that nothing would make again.
    pub fn is_static_route(&self) -> bool {
        self.kind == Kind::Route && !self.is_a_daemons()
    }

    /// Whether it is an IPv4 route to the host itself, which outlasts its port being set down (`fib_sync_down_dev`).
    pub fn is_local_route(&self) -> bool {
        self.kind == Kind::Route && !self.is_v6() && self.header[7] == libc::RTN_LOCAL
    }

    /// An address itself, a neighbour's, or a route's destination.
    pub fn network(&self) -> Option<IpNet> {
        let address = match self.kind {
            Kind::Address => ip(self.get(libc::IFA_LOCAL).or(self.get(libc::IFA_ADDRESS))?)?,
            Kind::Neighbour => return ip(self.get(libc::NDA_DST)?).map(IpNet::from),
            Kind::Route => match self.get(libc::RTA_DST).and_then(ip) {
                Some(destination) => destination,
                None if self.is_v6() => Ipv6Addr::UNSPECIFIED.into(),
                None => Ipv4Addr::UNSPECIFIED.into(),
            },
        };
        IpNet::new(address, self.header[1]).ok()
    }

    /// A route's preferred source.
    pub fn source(&self) -> Option<IpAddr> {
        if self.kind != Kind::Route {
            return None;
        }
        ip(self.get(libc::RTA_PREFSRC)?)
    }

    /// Whether the two compete for one place. Of IPv4 routes that do, the kernel takes the first.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        if self.kind != other.kind || self.network() != other.network() {
            return false;
        }
        match self.kind {
            Kind::Address => {
                self.hops[0].index == other.hops[0].index
                    && self.agrees(other, &[libc::IFA_ADDRESS])
            }
            Kind::Neighbour => {
                self.header[4..8] == other.header[4..8] && self.header[10] == other.header[10]
            }
            Kind::Route => {
                self.header[..4] == other.header[..4]
                    && self.agrees(other, &[libc::RTA_TABLE, libc::RTA_PRIORITY, libc::RTA_SRC])
            }
        }
    }

    fn agrees(&self, other: &Self, attributes: &[u16]) -> bool {
        attributes
            .iter()
            .all(|kind| self.get(*kind) == other.get(*kind))
    }

    /// Whether `other` is this object, though perhaps with another MTU.
    pub fn is(&self, other: &Self) -> bool {
        if !self.is_rival_of(other) {
            return false;
        }
        self.kind != Kind::Route
            || (self.header == other.header
                && self.lasting_attributes().eq(other.lasting_attributes()))
    }

    /// A route's attributes, less the metrics of an IPv6 route, which its port's MTU alters.
    fn lasting_attributes(&self) -> impl Iterator<Item = &(u16, Vec<u8>)> {
        self.attributes
            .iter()
            .filter(|(kind, _)| !(self.is_v6() && *kind == libc::RTA_METRICS))
    }

    /// Whether `now`, which [`Self::is`] this, is as good. A hop through a port that is down cannot be alive.
    pub fn is_unharmed_in(&self, now: &Self, links: &Links) -> bool {
        if self.kind != Kind::Route {
            return true;
        }
        for (then, now) in self.hops.iter().zip(&now.hops) {
            let is_up = links.by_index(now.index).is_some_and(|link| link.up);
            if now.is_dead && !then.is_dead && is_up {
                return false;
            }
        }
        self.agrees(now, &[libc::RTA_METRICS])
    }

    /// Follows ports that have been made anew. `moves` has the new index for each old one.
    pub fn renumber(&mut self, moves: &HashMap<u32, u32>) {
        for hop in &mut self.hops {
            hop.index = *moves.get(&hop.index).unwrap_or(&hop.index);
        }
        if self.kind != Kind::Route {
            move_index(&mut self.header[4..8], moves);
            return;
        }
        for (kind, value) in &mut self.attributes {
            if *kind == libc::RTA_OIF {
                move_index(value, moves);
            } else if *kind == libc::RTA_MULTIPATH {
                for hop in split_hops(value) {
                    move_index(&mut hop[4..HOP_BYTES], moves);
                }
            }
        }
    }

    fn request(&self) -> Builder {
        let mut request = Builder::after(&self.header);
        for (kind, value) in &self.attributes {
            let is_nested = self.kind == Kind::Route && *kind == RTA_ENCAP;
            let flag = if is_nested { NLA_F_NESTED } else { 0 };
            request = request.bytes(kind | flag, value);
        }
        if let Some(seconds) = self.expires {
            request = request.u32(RTA_EXPIRES, seconds);
        }
        request
    }

    /// A route goes behind its rivals.
    pub fn add(&self) -> io::Result<()> {
        let flags = match self.kind {
            Kind::Address => EXCLUSIVE,
            Kind::Neighbour => REPLACE,
            Kind::Route => NLM_F_APPEND,
        };
        socket()?
            .request(self.kind.new_message(), CREATE | flags, &self.request())
            .map(drop)
    }

    pub fn remove(&self) -> io::Result<()> {
        socket()?
            .request(self.kind.new_message() + 1, 0, &self.request())
            .map(drop)
    }

    /// Its name in messages, as `the route to 192.0.2.0/24 on east0`.
    pub fn name(&self, links: &Links) -> String {
        let what = match (self.kind, self.network()) {
            (Kind::Address, Some(address)) => format!("the address {address}"),
            (Kind::Neighbour, Some(address)) => format!("the neighbour {}", address.addr()),
            (Kind::Route, Some(to)) => format!("the route to {to}"),
            (_, None) => String::new(),
        };
        let ports: Vec<&str> = self
            .hops
            .iter()
            .filter_map(|hop| links.name(hop.index))
            .collect();
        if ports.is_empty() {
            return what;
        }
        format!("{what} on {}", ports.join(" and "))
    }
}
