//! The keys of a topology file's top level and of its small sections.

use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::Ipv4Net;

use super::addressing::Scheme;
use super::ports::{Ports, WrittenPorts};
use super::scalars::{self, number, word};
use super::section::Section;
use super::tree::{Checked, Parsed, Value, quoted};
use super::{card, endpoints, networks, nodes, units};
use crate::fabric::topology::{Expect, Layout, Ssh, Topology, Transit};

const DEFAULT_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 77, 0, 0), 16);
const DEFAULT_MTU: u32 = 9000;
/// From the datagram that every IPv4 host must take to the most that a ConnectX port does.
const MTUS: std::ops::RangeInclusive<u32> = 576..=9978;

const LAYOUTS: &[(&str, Layout)] = &[("ring", Layout::Ring), ("chain", Layout::Chain), ("switch", Layout::Switch)];
const TRANSITS: &[(&str, Transit)] =
    &[("firmware", Transit::Firmware), ("tc", Transit::Tc), ("routed", Transit::Routed)];

/// `folder` holds the file.
pub fn read(root: &Value, folder: &Path) -> Checked<Topology> {
    let (mut topology, transit, subnet, defaults, list) = Section::read(Some(root), |keys| {
        keys.get("version", format_version)?;
        let transit = keys.located("transit", transit)?;
        let subnet = keys.located("subnet", networks::subnet)?;
        let topology = Topology {
            name: keys.get("name", scalars::label)?,
            layout: keys.get("layout", word(LAYOUTS))?.unwrap_or(Layout::Ring),
            transit: transit.map(|(transit, _)| transit),
            subnet: subnet.map_or(DEFAULT_SUBNET, |(subnet, _)| subnet),
            mtu: keys.get("mtu", number(MTUS))?.unwrap_or(DEFAULT_MTU),
            fec: keys.get("fec", card::fec)?,
            devlink: card::devlink(keys.value("devlink"))?,
            ssh: ssh(keys.value("ssh"), folder)?,
            roce: card::roce(keys.value("roce"), transit.map(|(transit, _)| transit))?,
            expect: expect(keys.value("expect"))?,
            nodes: Vec::new(),
        };
        Ok((topology, transit, subnet, keys.value("ports"), keys.value("nodes")))
    })?;
    let list =
        list.ok_or_else(|| root.at.mistake("`nodes` is missing. List them in cable order: `nodes: [n1, n2]`."))?;
    match (topology.layout, transit) {
        (Layout::Switch, Some((_, at))) => {
            return Err(at.mistake("on a switch no node passes traffic on. Remove `transit`, or change `layout`."));
        }
        (layout @ (Layout::Ring | Layout::Chain), None) => {
            let message = format!("a {layout} needs `transit`. Add it with the value firmware, tc or routed.");
            return Err(root.at.mistake(message));
        }
        _ => {}
    }

    let ports = Ports::new(topology.layout, Section::read(defaults, WrittenPorts::read)?)?;
    let drafts = nodes::read(list, &ports)?;
    let scheme = Scheme::new(topology.subnet, topology.transit, &drafts);
    topology.nodes = scheme.assign().map_err(|message| subnet.map_or(root.at, |(_, at)| at).mistake(message))?;
    networks::check(&topology, &drafts)?;
    Ok(topology)
}

fn transit(text: &str) -> Parsed<Transit> {
    if text.to_ascii_lowercase().contains("chain") {
        return Err(format!("{} is not a transit. For host chaining, write `firmware`.", quoted(text)));
    }
    word(TRANSITS)(text)
}

fn format_version(text: &str) -> Parsed<()> {
    match text.trim_start_matches(['v', 'V']) {
        "1" | "1.0" => Ok(()),
        _ => Err(format!("this hopring reads format version 1, not {}. Write 1, or upgrade hopring.", quoted(text))),
    }
}

fn ssh(map: Option<&Value>, folder: &Path) -> Checked<Ssh> {
    Section::read(map, |keys| {
        Ok(Ssh {
            user: keys.get("user", endpoints::user)?,
            config: keys.get("config", |text| scalars::path(text, folder))?,
        })
    })
}

fn expect(map: Option<&Value>) -> Checked<Expect> {
    Section::read(map, |keys| {
        Ok(Expect {
            speed_mbps: keys.get("speed", units::speed)?,
            neighbour_latency_us: keys.get("neighbour_latency", units::latency)?,
        })
    })
}
