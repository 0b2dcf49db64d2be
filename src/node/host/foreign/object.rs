//! An address, neighbour or route as the kernel lists it. It keeps the kernel's own bytes, so that it can be made
//! again whatever attributes it has. The layouts are those of `if_addr.h`, `neighbour.h` and `rtnetlink.h`.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use netlink_packet_core::{NLA_F_NESTED, NLM_F_APPEND};

use crate::node::host::link::Links;
use crate::node::host::netlink::rtnl::{PROTOCOL, socket};
use crate::node::host::netlink::{Attributes, Builder, CREATE, EXCLUSIVE, word};

const IFA_FLAGS: u16 = 8;
const IFA_PROTO: u16 = 11;
/// `IFAPROT_KERNEL_LO`, `_RA` and `_LL`.
const KERNELS_ADDRESSES: std::ops::RangeInclusive<u8> = 1..=3;
const NDA_PROTOCOL: u16 = 12;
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
const HOP_BYTES: usize = 8;
const DEAD: u8 = 1;
const ON_LINK: u8 = 4;
const CLONED: u32 = 0x200;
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
    /// Those that a request may have.
    attributes: Vec<(u16, Vec<u8>)>,
    /// An address or a neighbour has one, with no gateway.
    pub hops: Vec<Hop>,
    expires: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub index: u32,
    /// Unless the route says that it is on the link.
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
        let listed = messages
            .iter()
            .filter_map(|message| Object::read(kind, header.len(), message));
        objects.extend(
            listed
                .filter(|object| object.is_someones(links))
                .map(Object::without_state),
        );
    }
    // The kernel lists the newest IPv6 address first.
    let is_v6_address = |object: &Object| object.kind == Kind::Address && object.is_v6();
    objects
        .chunk_by_mut(|a, b| is_v6_address(a) && is_v6_address(b))
        .for_each(<[Object]>::reverse);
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

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

fn hop(index: u32, flags: u8, attributes: Attributes<'_>) -> Hop {
    let gateway = attributes
        .bytes(libc::RTA_GATEWAY)
        .and_then(|bytes| <[u8; 4]>::try_from(bytes).ok());
    Hop {
        index,
        gateway: gateway.filter(|_| flags & ON_LINK == 0).map(Into::into),
        is_dead: flags & DEAD != 0,
    }
}

/// Each `struct rtnexthop` of a multipath route, with its attributes.
fn split_hops(mut bytes: &mut [u8]) -> Vec<&mut [u8]> {
    let mut hops = Vec::new();
    while let Some(length) = bytes
        .first_chunk()
        .map(|length| usize::from(u16::from_ne_bytes(*length)))
    {
        let Some((hop, rest)) =
            bytes.split_at_mut_checked(length.next_multiple_of(4).max(HOP_BYTES))
        else {
            break;
        };
        hops.push(hop);
        bytes = rest;
    }
    hops
}

impl Object {
    fn read(kind: Kind, header_bytes: usize, message: &[u8]) -> Option<Self> {
        let header = message.get(..header_bytes)?.to_vec();
        let attributes = Attributes::after(header_bytes, message);
        let hops = match (kind, attributes.bytes(libc::RTA_MULTIPATH)) {
            (Kind::Route, Some(all)) => {
                let read = |one: &mut [u8]| {
                    Some(hop(
                        word(one, 1)?,
                        one[2],
                        Attributes::after(HOP_BYTES, one),
                    ))
                };
                split_hops(&mut all.to_vec())
                    .into_iter()
                    .filter_map(read)
                    .collect()
            }
            (Kind::Route, None) => {
                let flags = word(&header, 2)? as u8;
                Vec::from_iter(
                    attributes
                        .number(libc::RTA_OIF)
                        .map(|index| hop(index as u32, flags, attributes)),
                )
            }
            _ => vec![Hop {
                index: word(&header, 1)?,
                gateway: None,
                is_dead: false,
            }],
        };
        let attributes = attributes
            .iter()
            .map(|(kind, value)| (kind, value.to_vec()))
            .collect();
        let is_ip = [libc::AF_INET, libc::AF_INET6].contains(&header[0].into());
        is_ip.then_some(Self {
            kind,
            header,
            attributes,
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
        let protocol = |attribute| {
            self.get(attribute)
                .and_then(<[u8]>::first)
                .copied()
                .unwrap_or(0)
        };
        match self.kind {
            Kind::Address => {
                let flags = self
                    .get(IFA_FLAGS)
                    .and_then(|flags| word(flags, 0))
                    .unwrap_or(0);
                let is_automatic = match self.is_v6() {
                    true => {
                        flags & (libc::IFA_F_TEMPORARY | libc::IFA_F_STABLE_PRIVACY) != 0
                            || self.is_from_mac(links)
                    }
                    // A lease, which its client takes away when it lets go of the port.
                    false => flags & libc::IFA_F_PERMANENT == 0,
                };
                !is_automatic
                    && protocol(IFA_PROTO) != PROTOCOL
                    && !KERNELS_ADDRESSES.contains(&protocol(IFA_PROTO))
            }
            Kind::Neighbour => {
                let state = u16::from_ne_bytes([self.header[8], self.header[9]]);
                let is_fixed = state & (libc::NUD_PERMANENT | libc::NUD_NOARP) != 0
                    && self.header[11] == libc::RTN_UNICAST;
                let is_flagged = self.header[10] & (libc::NTF_PROXY | EXTERNALLY_LEARNT) != 0;
                (is_fixed || is_flagged || state == libc::NUD_PERMANENT)
                    && protocol(NDA_PROTOCOL) != PROTOCOL
            }
            Kind::Route => {
                ![libc::RTPROT_KERNEL, ROUTER_ADVERTISEMENT, PROTOCOL].contains(&self.header[5])
                    && word(&self.header, 2).is_some_and(|flags| flags & CLONED == 0)
            }
        }
    }

    /// Whether it is a neighbour that the kernel flushes when its port loses the carrier (`neigh_carrier_down`).
    pub fn needs_carrier(&self) -> bool {
        self.kind == Kind::Neighbour
            && u16::from_ne_bytes([self.header[8], self.header[9]]) & libc::NUD_PERMANENT == 0
    }

    /// Whether the kernel made this IPv6 address from the link's MAC address. Only since 5.18 does it say so.
    fn is_from_mac(&self, links: &Links) -> bool {
        let mac = links
            .0
            .iter()
            .find(|link| link.index == self.hops[0].index)
            .and_then(|link| link.mac);
        mac.zip(self.get(libc::IFA_ADDRESS))
            .is_some_and(|(mac, address)| {
                let [a, b, c, d, e, f] = mac.0;
                address.ends_with(&[a ^ 2, b, c, 0xff, 0xfe, d, e, f])
            })
    }

    /// Drops what only reports how it fares, which the kernel refuses in a request.
    fn without_state(mut self) -> Self {
        match self.kind {
            Kind::Address => {}
            Kind::Neighbour => {
                self.attributes
                    .retain(|(kind, _)| ![libc::NDA_CACHEINFO, libc::NDA_PROBES].contains(kind));
            }
            Kind::Route => {
                let ticks = self
                    .get(libc::RTA_CACHEINFO)
                    .and_then(|info| word(info, 2))
                    .filter(|ticks| *ticks > 0);
                self.expires = ticks.map(|ticks| ticks.div_ceil(TICKS_A_SECOND));
                let has_nexthop_object = self.get(RTA_NH_ID).is_some();
                let is_derived = |kind: &u16| has_nexthop_object && NEXT_HOP.contains(kind);
                self.attributes
                    .retain(|(kind, _)| *kind != libc::RTA_CACHEINFO && !is_derived(kind));
                let flags = word(&self.header, 2).unwrap_or(0) & u32::from(ON_LINK);
                self.header[8..].copy_from_slice(&flags.to_ne_bytes());
                for (_, hops) in self
                    .attributes
                    .iter_mut()
                    .filter(|(kind, _)| *kind == libc::RTA_MULTIPATH)
                {
                    split_hops(hops)
                        .into_iter()
                        .for_each(|hop| hop[2] &= ON_LINK);
                }
            }
        }
        self
    }

    pub fn is_v6(&self) -> bool {
        i32::from(self.header[0]) == libc::AF_INET6
    }

    pub fn is_a_daemons(&self) -> bool {
        self.kind == Kind::Route && is_a_daemons(self.header[5])
    }

    /// Whether it is an IPv4 route to the host itself, which outlasts its port being set down (`fib_sync_down_dev`).
    pub fn is_local_route(&self) -> bool {
        self.kind == Kind::Route && !self.is_v6() && self.header[7] == libc::RTN_LOCAL
    }

    /// An address itself, a neighbour's, or a route's destination.
    pub fn network(&self) -> Option<IpNet> {
        let any = ip(if self.is_v6() { &[0; 16] } else { &[0; 4] });
        match self.kind {
            Kind::Address => IpNet::new(
                ip(self.get(libc::IFA_LOCAL).or(self.get(libc::IFA_ADDRESS))?)?,
                self.header[1],
            )
            .ok(),
            Kind::Neighbour => ip(self.get(libc::NDA_DST)?).map(Into::into),
            Kind::Route => IpNet::new(
                self.get(libc::RTA_DST).and_then(ip).or(any)?,
                self.header[1],
            )
            .ok(),
        }
    }

    pub fn source(&self) -> Option<IpAddr> {
        self.get(libc::RTA_PREFSRC)
            .filter(|_| self.kind == Kind::Route)
            .and_then(ip)
    }

    /// Whether the two compete for one place. Of IPv4 routes that do, the kernel takes the first.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        let agree = |kinds: &[u16]| kinds.iter().all(|kind| self.get(*kind) == other.get(*kind));
        self.kind == other.kind
            && self.network() == other.network()
            && match self.kind {
                Kind::Address => {
                    self.hops[0].index == other.hops[0].index && agree(&[libc::IFA_ADDRESS])
                }
                Kind::Neighbour => {
                    self.header[4..8] == other.header[4..8] && self.header[10] == other.header[10]
                }
                Kind::Route => {
                    self.header[..4] == other.header[..4]
                        && agree(&[libc::RTA_TABLE, libc::RTA_PRIORITY, libc::RTA_SRC])
                }
            }
    }

    /// Whether `other` is this object, though perhaps with another MTU.
    pub fn is(&self, other: &Self) -> bool {
        let rest = |route: &Self| {
            let changeable = |kind: &u16| route.is_v6() && *kind == libc::RTA_METRICS;
            Vec::from_iter(
                route
                    .attributes
                    .iter()
                    .filter(|(kind, _)| !changeable(kind))
                    .cloned(),
            )
        };
        self.is_rival_of(other)
            && (self.kind != Kind::Route
                || (self.header == other.header && rest(self) == rest(other)))
    }

    /// Whether `now`, which [`Self::is`] this, is as good. A hop through a port that is down cannot be alive.
    pub fn is_unharmed_in(&self, now: &Self, links: &Links) -> bool {
        let is_up = |hop: &Hop| {
            links
                .0
                .iter()
                .any(|link| link.index == hop.index && link.up)
        };
        let has_died = self
            .hops
            .iter()
            .zip(&now.hops)
            .any(|(then, now)| now.is_dead && !then.is_dead && is_up(now));
        self.kind != Kind::Route
            || (!has_died && self.get(libc::RTA_METRICS) == now.get(libc::RTA_METRICS))
    }

    /// Follows ports that have been made anew.
    pub fn renumber(&mut self, new_index: impl Fn(u32) -> u32) {
        let follow = |bytes: &mut [u8]| {
            let index = new_index(word(bytes, 0).unwrap_or(0));
            bytes.copy_from_slice(&index.to_ne_bytes());
        };
        self.hops
            .iter_mut()
            .for_each(|hop| hop.index = new_index(hop.index));
        if self.kind != Kind::Route {
            return follow(&mut self.header[4..8]);
        }
        for (kind, value) in &mut self.attributes {
            match *kind {
                libc::RTA_OIF => follow(value),
                libc::RTA_MULTIPATH => split_hops(value)
                    .into_iter()
                    .for_each(|hop| follow(&mut hop[4..HOP_BYTES])),
                _ => {}
            }
        }
    }

    fn request(&self) -> Builder {
        let nested = |kind: u16| {
            if self.kind == Kind::Route && kind == RTA_ENCAP {
                kind | NLA_F_NESTED
            } else {
                kind
            }
        };
        let all = self.attributes.iter();
        let request = all.fold(Builder::after(&self.header), |request, (kind, value)| {
            request.bytes(nested(*kind), value)
        });
        self.expires.iter().fold(request, |request, seconds| {
            request.u32(RTA_EXPIRES, *seconds)
        })
    }

    /// A route goes behind its rivals.
    pub fn add(&self) -> io::Result<()> {
        let flags = match self.kind {
            Kind::Address => EXCLUSIVE,
            Kind::Neighbour => netlink_packet_core::NLM_F_REPLACE,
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

    /// `the route to 192.0.2.0/24 on east0`.
    pub fn name(&self, links: &Links) -> String {
        let network = self.network();
        let what = match self.kind {
            Kind::Address => network.map(|address| format!("the address {address}")),
            Kind::Neighbour => network.map(|address| format!("the neighbour {}", address.addr())),
            Kind::Route => network.map(|to| format!("the route to {to}")),
        };
        let ports = Vec::from_iter(self.hops.iter().filter_map(|hop| links.name(hop.index)));
        let on = if ports.is_empty() {
            String::new()
        } else {
            format!(" on {}", ports.join(" and "))
        };
        what.unwrap_or_default() + &on
    }
}
