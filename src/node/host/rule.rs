//! Rules that send a port's own traffic to that port's table, or all traffic to the routing daemon's.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::netlink::rtnl::{self, PROTOCOL};
use super::netlink::{CREATE, EXCLUSIVE};
use crate::plan::change::Found;
use crate::plan::setting::{Item, LOOPBACK, Setting};

const MARKS: [RuleAttribute; 2] = [
    RuleAttribute::Priority(7700),
    RuleAttribute::Protocol(RouteProtocol::Other(PROTOCOL)),
];

fn blank() -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = AddressFamily::Inet;
    message
}

/// hopring's own rules. Other rules for the same source can stand beside them.
pub fn list() -> io::Result<Vec<Found>> {
    let found = |reply| {
        let Message::NewRule(rule) = reply else {
            return None;
        };
        let (mut from, mut table) = (None, None);
        for attribute in &rule.attributes {
            match attribute {
                RuleAttribute::Source(IpAddr::V4(address)) => from = Some(*address),
                RuleAttribute::Table(number) => table = Some(*number),
                _ => {}
            }
        }
        let setting = Setting::new(
            LOOPBACK,
            Item::Rule {
                from: from.unwrap_or(Ipv4Addr::UNSPECIFIED),
                table: table?,
            },
        );
        MARKS
            .iter()
            .all(|mark| rule.attributes.contains(mark))
            .then_some(Found::new(setting, true))
    };
    Ok(rtnl::dump(&Message::GetRule(blank()))?
        .into_iter()
        .filter_map(found)
        .collect())
}

fn message(from: Ipv4Addr, table: u32) -> RuleMessage {
    let mut message = blank();
    message.header.action = RuleAction::ToTable;
    message.attributes = [&[RuleAttribute::Table(table)][..], &MARKS].concat();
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
