//! Finds what the node's firewalls would drop, and opens each through its own interface.

mod busctl;
mod firewalld;
mod iptables;
mod nftables;
mod ruleset;
mod ufw;

use std::collections::BTreeSet;
use std::io;

use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::{Block, Flow};
use crate::plan::setting::Setting;
use ruleset::Ruleset;

/// The firewalls that hopring can open, in the order of their openings.
const OPENABLE: [Firewall; 4] = [
    Firewall::Firewalld,
    Firewall::Ufw,
    Firewall::Iptables,
    Firewall::IptablesLegacy,
];

/// The flows that the firewalls drop. A firewall that cannot be read may block any flow, and is listed so.
pub fn blocks(flows: &[Flow]) -> Vec<Block> {
    if flows.is_empty() {
        return Vec::new();
    }
    let mut blocks = firewalld::blocks(flows).unwrap_or_else(|error| unread(flows, &error));
    blocks.extend(netfilter_blocks(flows).unwrap_or_else(|error| unread(flows, &error)));
    blocks
}

fn unread(flows: &[Flow], error: &io::Error) -> Vec<Block> {
    let firewall = Firewall::Unread(error.to_string());
    flows
        .iter()
        .map(|flow| Block::new(firewall.clone(), flow))
        .collect()
}

fn netfilter_blocks(flows: &[Flow]) -> io::Result<Vec<Block>> {
    let mut chains = nftables::chains()?;
    let mut blocks = Vec::new();
    if chains.iter().any(nftables::Chain::is_iptables) {
        match iptables::read(&Firewall::Iptables) {
            Ok(rules) => {
                chains.retain(|chain| !chain.is_iptables());
                blocks.extend(dropped_by(&rules, Firewall::Iptables, flows));
            }
            // As with any table that `nft` wrote, its chains' policies count.
            Err(error) if iptables::is_past_iptables(&error) => {}
            Err(error) => blocks.extend(unread(flows, &error)),
        }
    }
    if iptables::has_legacy_table() {
        let rules = iptables::read(&Firewall::IptablesLegacy)?;
        blocks.extend(dropped_by(&rules, Firewall::IptablesLegacy, flows));
    }
    for chain in &chains {
        for flow in flows {
            if chain.drops_by_policy(&flow.traffic) {
                blocks.push(Block::new(Firewall::Nftables(chain.label()), flow));
            }
        }
    }
    Ok(blocks)
}

fn dropped_by(rules: &Ruleset, backend: Firewall, flows: &[Flow]) -> Vec<Block> {
    // With its iptables backend, firewalld's zones are chains here. It has been asked itself.
    if rules.has_chain("INPUT_ZONES") {
        return Vec::new();
    }
    let firewall = if rules.has_chain("ufw-user-input") {
        Firewall::Ufw
    } else {
        backend
    };
    let mut blocks = Vec::new();
    for flow in flows.iter().filter(|flow| rules.drops(flow)) {
        blocks.push(Block {
            docker: rules.has_dockers_chain(),
            ..Block::new(firewall.clone(), flow)
        });
    }
    blocks
}

/// The openings that these flows need, and those that they have: a flow that one lets through is no longer blocked.
pub fn openings(flows: &[Flow]) -> io::Result<Vec<Setting>> {
    let ports = flows.iter().map(|flow| flow.port.as_str()).collect();
    let mut relevant: Vec<Setting> = list(&ports)?
        .into_iter()
        .map(|found| found.setting)
        .collect();
    relevant.extend(blocks(flows).iter().filter_map(Block::opening));
    let mut openings = Vec::new();
    for firewall in OPENABLE {
        for flow in flows {
            if let Some(opening) = Block::new(firewall.clone(), flow).opening()
                && relevant.contains(&opening)
                && !openings.contains(&opening)
            {
                openings.push(opening);
            }
        }
    }
    Ok(openings)
}

/// hopring's rules for any port, and which of `ports` firewalld trusts.
pub fn list(ports: &BTreeSet<&str>) -> io::Result<Vec<Found>> {
    let mut found = firewalld::list(ports)?;
    found.extend(ufw::list()?);
    found.extend(iptables::list()?);
    Ok(found)
}

pub fn open(firewall: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    match firewall {
        Firewall::Firewalld => firewalld::trust(port),
        Firewall::Ufw => ufw::change("prepend", port, traffic),
        backend => iptables::add(backend, port, traffic),
    }
}

pub fn close(firewall: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    match firewall {
        Firewall::Firewalld => firewalld::distrust(port),
        Firewall::Ufw => ufw::change("delete", port, traffic),
        backend => iptables::remove(backend, port, traffic),
    }
}
