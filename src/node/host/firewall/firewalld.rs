//! Puts ports in firewalld's `trusted` zone, over D-Bus. Only its running configuration is changed.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use super::{busctl, ruleset};
use crate::node::host::program;
use crate::node::poll::{Timeout, poll_until};
use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::{Block, Flow};
use crate::plan::setting::{Item, Setting};

const SERVICE: &str = "org.fedoraproject.FirewallD1";
const ROOT: &str = "/org/fedoraproject/FirewallD1";
const TRUSTED: &str = "trusted";
const UNIT: &str = "firewalld.service";
const AT_ONCE: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The inbound flows of each port that is outside `trusted`. Any other zone counts as closed, unless `trusted` has the
/// fabric's addresses among its sources.
pub fn blocks(flows: &[Flow]) -> io::Result<Vec<Block>> {
    if !is_running() {
        return Ok(Vec::new());
    }
    let sources = call("", ".zone", "getSources", &[TRUSTED])?.into_list()?;
    let default = call("", "", "getDefaultZone", &[])?.into_text()?;
    let mut blocks = Vec::new();
    for of_port in flows.chunk_by(|a, b| a.port == b.port) {
        let Flow { port, address, .. } = &of_port[0];
        let mut zone = zone_of(port)?;
        if zone.is_empty() {
            zone.clone_from(&default);
        }
        if zone == TRUSTED
            || sources
                .iter()
                .any(|source| ruleset::covers(source, *address))
        {
            continue;
        }
        let inbound = of_port
            .iter()
            .filter(|flow| flow.traffic != Traffic::Output);
        blocks.extend(inbound.map(|flow| Block::new(Firewall::Firewalld, flow)));
    }
    Ok(blocks)
}

/// The trusted ones among `ports`. A zone has no place for a mark, so only the node's state says whose doing this is.
pub fn list(ports: &BTreeSet<&str>) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for port in ports {
        if is_running() && zone_of(port)? == TRUSTED {
            let opening = Item::Opening(Firewall::Firewalld, Traffic::Input);
            found.push(Found::new(Setting::new(port, opening), false));
        }
    }
    Ok(found)
}

pub fn trust(port: &str) -> io::Result<()> {
    call("", ".zone", "changeZoneOfInterface", &[TRUSTED, port])?;
    Ok(())
}

/// Gives the port the zone that a boot would: that of the permanent configuration, or none.
pub fn distrust(port: &str) -> io::Result<()> {
    let permanent = call("/config", ".config", "getZoneOfInterface", &[port])?.into_text()?;
    match permanent.as_str() {
        "" | TRUSTED => call("", ".zone", "removeInterface", &[TRUSTED, port])?,
        zone => call("", ".zone", "changeZoneOfInterface", &[zone, port])?,
    };
    Ok(())
}

fn is_running() -> bool {
    program::is_running(UNIT)
}

/// The port's zone; empty if it has none of its own.
fn zone_of(port: &str) -> io::Result<String> {
    call("", ".zone", "getZoneOfInterface", &[port])?.into_text()
}

/// `object` and `interface` are what follows firewalld's own names.
fn call(
    object: &str,
    interface: &str,
    method: &str,
    strings: &[&str],
) -> io::Result<busctl::Reply> {
    let object = format!("{ROOT}{object}");
    let interface = format!("{SERVICE}{interface}");
    let method = [SERVICE, &object, &interface, method];
    let asked = Instant::now();
    match busctl::call(method, strings) {
        // The bus refuses at once while firewalld is still starting, as just after a boot.
        Err(_) if asked.elapsed() < AT_ONCE => {
            await_start();
            busctl::call(method, strings)
        }
        answer => answer,
    }
}

fn await_start() {
    poll_until(
        &mut Timeout::after(START_TIMEOUT),
        POLL_INTERVAL,
        || match program::systemctl(&["show", "--property=ActiveState", UNIT]) {
            Ok(state) if state.contains("=activating") => None,
            _ => Some(()),
        },
    );
}
