//! Finds what the node's firewalls would drop, and opens each through its own interface.

mod firewalld;
mod iptables;
mod nftables;
mod ruleset;
mod ufw;

use std::io;

use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::flows::{Block, Flow};
use crate::plan::setting::Setting;
pub use nftables::forward_drops;

/// A firewall that cannot be read may block any flow, and is listed so.
pub fn blocks(flows: &[Flow]) -> Vec<Block> {
    if flows.is_empty() {
        return Vec::new();
    }
    let unread = |error: io::Error| {
        flows
            .iter()
            .map(|flow| Block::new(Firewall::Unread(error.to_string()), flow))
            .collect::<Vec<_>>()
    };
    [firewalld::blocks(flows), netfilter_blocks(flows)]
        .into_iter()
        .flat_map(|found| found.unwrap_or_else(unread))
        .collect()
}

fn netfilter_blocks(flows: &[Flow]) -> io::Result<Vec<Block>> {
    let mut chains = nftables::chains()?;
    let mut blocks = Vec::new();
    for (backend, rules) in iptables::rulesets(&chains)? {
        if backend == Firewall::Iptables {
            chains.retain(|chain| !chain.is_iptables());
        }
        // With its iptables backend, firewalld's zones are chains here. It has been asked itself.
        let is_firewallds = rules.has_chain("INPUT_ZONES");
        let firewall = if rules.has_chain("ufw-user-input") {
            Firewall::Ufw
        } else {
            backend
        };
        let dropped = flows
            .iter()
            .filter(|flow| !is_firewallds && rules.drops(flow));
        blocks.extend(dropped.map(|flow| Block {
            docker: rules.has_dockers_chain(),
            ..Block::new(firewall.clone(), flow)
        }));
    }
    for chain in &chains {
        let dropped = flows
            .iter()
            .filter(|flow| chain.drops_by_policy(&flow.traffic));
        blocks.extend(dropped.map(|flow| Block::new(Firewall::Nftables(chain.label()), flow)));
    }
    Ok(blocks)
}

/// The openings that these flows need, and those that they have: a flow that one lets through is no longer blocked.
pub fn openings(flows: &[Flow]) -> io::Result<Vec<Setting>> {
    let mut ports = Vec::from_iter(flows.iter().map(|flow| flow.port.as_str()));
    ports.dedup();
    let kinds = [
        Firewall::Firewalld,
        Firewall::Ufw,
        Firewall::Iptables,
        Firewall::IptablesLegacy,
    ];
    let existing = list(&ports)?.into_iter().map(|found| found.setting);
    let present: Vec<Setting> = blocks(flows)
        .iter()
        .filter_map(Block::opening)
        .chain(existing)
        .collect();
    let mut openings = Vec::new();
    for possible in kinds.iter().flat_map(|kind| {
        flows
            .iter()
            .filter_map(|flow| Block::new(kind.clone(), flow).opening())
    }) {
        if present.contains(&possible) && !openings.contains(&possible) {
            openings.push(possible);
        }
    }
    Ok(openings)
}

/// hopring's rules for any port, and which of `ports` firewalld trusts.
pub fn list(ports: &[&str]) -> io::Result<Vec<Found>> {
    Ok([
        firewalld::list(ports)?,
        ufw::list()?,
        iptables::list(&nftables::chains()?)?,
    ]
    .concat())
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
