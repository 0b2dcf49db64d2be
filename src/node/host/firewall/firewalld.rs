//! Puts ports in firewalld's `trusted` zone, over D-Bus. Only its running configuration is changed.
//!
//! `busctl` makes the calls: it answers in milliseconds, where `firewall-cmd` starts Python.

use std::io;

use super::ruleset;
use crate::node::host::program;
use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::{Block, Flow};
use crate::plan::setting::{Item, Setting};

const SERVICE: &str = "org.fedoraproject.FirewallD1";
const ROOT: &str = "/org/fedoraproject/FirewallD1";
const TRUSTED: &str = "trusted";

/// Any other zone counts as closed, unless `trusted` has the fabric's addresses among its sources.
pub fn blocks(flows: &[Flow]) -> io::Result<Vec<Block>> {
    if !program::is_running("firewalld.service") {
        return Ok(Vec::new());
    }
    let sources = call("", ".zone", "getSources", &[TRUSTED])?;
    let default = call("", "", "getDefaultZone", &[])?.concat();
    let mut blocks = Vec::new();
    for of_port in flows.chunk_by(|a, b| a.port == b.port) {
        let Flow { port, address, .. } = &of_port[0];
        let zone = Some(zone_of(port)?)
            .filter(|zone| !zone.is_empty())
            .unwrap_or_else(|| default.clone());
        if zone != TRUSTED
            && !sources
                .iter()
                .any(|source| ruleset::covers(source, *address))
        {
            let inbound = of_port
                .iter()
                .filter(|flow| flow.traffic != Traffic::Output);
            blocks.extend(inbound.map(|flow| Block::new(Firewall::Firewalld, flow)));
        }
    }
    Ok(blocks)
}

/// A zone has no place for a mark, so only the node's state says whose doing this is.
pub fn list(ports: &[&str]) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for port in ports {
        if program::is_running("firewalld.service") && zone_of(port)? == TRUSTED {
            found.push(Found::new(
                Setting::new(port, Item::Opening(Firewall::Firewalld, Traffic::Input)),
                false,
            ));
        }
    }
    Ok(found)
}

pub fn trust(port: &str) -> io::Result<()> {
    call("", ".zone", "changeZoneOfInterface", &[TRUSTED, port]).map(drop)
}

/// Gives the port the zone that a boot would: that of the permanent configuration, or none.
pub fn distrust(port: &str) -> io::Result<()> {
    match call("/config", ".config", "getZoneOfInterface", &[port])?
        .concat()
        .as_str()
    {
        "" | TRUSTED => call("", ".zone", "removeInterface", &[TRUSTED, port]),
        zone => call("", ".zone", "changeZoneOfInterface", &[zone, port]),
    }
    .map(drop)
}

fn zone_of(port: &str) -> io::Result<String> {
    Ok(call("", ".zone", "getZoneOfInterface", &[port])?.concat())
}

/// Calls a method that takes only strings, and returns the strings in its answer, which busctl quotes.
fn call(object: &str, interface: &str, method: &str, strings: &[&str]) -> io::Result<Vec<String>> {
    let busctl =
        program::find("busctl").ok_or_else(|| io::Error::other("busctl is not installed"))?;
    let (object, interface) = (format!("{ROOT}{object}"), format!("{SERVICE}{interface}"));
    let signature = "s".repeat(strings.len());
    let head = [
        "--auto-start=no",
        "--timeout=90",
        "--",
        "call",
        SERVICE,
        &object,
        &interface,
        method,
        &signature,
    ];
    let answer = program::run(&busctl, &[&head, strings].concat())?;
    Ok(answer
        .split('"')
        .skip(1)
        .step_by(2)
        .map(str::to_owned)
        .collect())
}
