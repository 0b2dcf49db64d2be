//! Rules that send a port's own traffic to that port's table, or all traffic to the routing daemon's.

use std::io;
use std::net::Ipv4Addr;

use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::netlink::rtnl::{self, Listed, PROTOCOL};
use super::netlink::{Attributes, CREATE, EXCLUSIVE};
use crate::plan::change::Found;
use crate::plan::setting::{Item, LOOPBACK, Setting};

const FRA_SRC: u16 = 2;
const FRA_PRIORITY: u16 = 6;
const FRA_TABLE: u16 = 15;
const FRA_PROTOCOL: u16 = 21;
/// With [`PROTOCOL`], this priority marks a rule as hopring's.
const PRIORITY: u32 = 7700;

/// The parts of a kernel rule that hopring looks at.
struct Entry {
    from: Ipv4Addr,
    table: u32,
    marked: bool,
}

impl Listed for Entry {
    const NAME: &str = "rules";
    const GET: u16 = libc::RTM_GETRULE;
    const HEADER_BYTES: usize = 12;

    fn decode(_: &[u8], attributes: Attributes<'_>) -> Option<Self> {
        Some(Self {
            from: attributes.ipv4(FRA_SRC).unwrap_or(Ipv4Addr::UNSPECIFIED),
            table: attributes.u32(FRA_TABLE)?,
            marked: attributes.u32(FRA_PRIORITY) == Some(PRIORITY)
                && attributes.number(FRA_PROTOCOL) == Some(PROTOCOL.into()),
        })
    }
}

/// hopring's own rules. Other rules for the same source can stand beside them.
pub fn list() -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for Entry {
        from,
        table,
        marked,
    } in rtnl::dump(libc::AF_INET)?
    {
        if marked {
            let setting = Setting::new(LOOPBACK, Item::Rule { from, table });
            found.push(Found::new(setting, true));
        }
    }
    Ok(found)
}

fn message(from: Ipv4Addr, table: u32) -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.action = RuleAction::ToTable;
    message.attributes = vec![
        RuleAttribute::Table(table),
        RuleAttribute::Priority(PRIORITY),
        RuleAttribute::Protocol(RouteProtocol::Other(PROTOCOL)),
    ];
    if !from.is_unspecified() {
        message.header.src_len = 32;
        message.attributes.push(RuleAttribute::Source(from.into()));
    }
    message
}

pub fn add(from: Ipv4Addr, table: u32) -> io::Result<()> {
    rtnl::change(&Message::NewRule(message(from, table)), CREATE | EXCLUSIVE)
}

pub fn remove(from: Ipv4Addr, table: u32) -> io::Result<()> {
    rtnl::change(&Message::DelRule(message(from, table)), 0)
}
