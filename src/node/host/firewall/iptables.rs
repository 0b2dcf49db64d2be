//! Reads and opens the `filter` table of both kinds of iptables. Its rules last until the next boot.

use std::io;
use std::path::PathBuf;

use super::nftables::Chain;
use super::ruleset::{self, DOCKER_USER, MARK, Ruleset};
use crate::node::host::{program, sysfs};
use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::setting::{Item, Setting};

/// The rules of each kind that is in use. Asking the program of the other would load its modules.
pub fn rulesets(chains: &[Chain]) -> io::Result<Vec<(Firewall, Ruleset)>> {
    let mut rulesets = Vec::new();
    // A table of this name that `nft` wrote may be past what iptables can show. Its chains' policies then count.
    if chains.iter().any(Chain::is_iptables)
        && let Ok(rules) = read(&Firewall::Iptables)
    {
        rulesets.push((Firewall::Iptables, rules));
    }
    if sysfs::text("/proc/net/ip_tables_names")
        .is_some_and(|tables| tables.lines().any(|table| table == "filter"))
    {
        rulesets.push((Firewall::IptablesLegacy, read(&Firewall::IptablesLegacy)?));
    }
    Ok(rulesets)
}

pub fn list(chains: &[Chain]) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for (backend, rules) in rulesets(chains)? {
        let opening = |(_, port, traffic)| {
            Found::new(
                Setting::new(port, Item::Opening(backend.clone(), traffic)),
                true,
            )
        };
        found.extend(rules.marked().map(opening));
    }
    Ok(found)
}

/// Docker puts its own rules first in `FORWARD` whenever it starts, and leaves its users' chain alone.
pub fn add(backend: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    let by_docker = matches!(traffic, Traffic::Forward(_)) && read(backend)?.has_dockers_chain();
    change(
        backend,
        [
            "-I",
            if by_docker {
                DOCKER_USER
            } else {
                ruleset::built_in(traffic)
            },
        ],
        port,
        traffic,
    )
}

/// Removes every copy: a saved ruleset that was loaded at boot may hold another.
pub fn remove(backend: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    let rules = read(backend)?;
    let mut copies = rules
        .marked()
        .filter(|(_, at, lets)| *at == port && lets == traffic);
    copies.try_for_each(|(chain, ..)| change(backend, ["-D", chain], port, traffic))
}

fn change(backend: &Firewall, command: [&str; 2], port: &str, traffic: &Traffic) -> io::Result<()> {
    let ports: &[&str] = match traffic {
        Traffic::Input => &["-i", port],
        Traffic::Output => &["-o", port],
        Traffic::Forward(onward) => &["-i", port, "-o", onward],
    };
    let accept = ["-m", "comment", "--comment", MARK, "-j", "ACCEPT"];
    program::run(
        &tool(backend)?,
        &[&["-w"], &command[..], ports, &accept].concat(),
    )
    .map(drop)
}

fn read(backend: &Firewall) -> io::Result<Ruleset> {
    program::run(&tool(backend)?, &["-w", "-S"]).map(|text| Ruleset::parse(&text))
}

/// A system with only one kind calls it `iptables`, and its version says which.
fn tool(backend: &Firewall) -> io::Result<PathBuf> {
    let is_nft = *backend == Firewall::Iptables;
    let name = if is_nft {
        "iptables-nft"
    } else {
        "iptables-legacy"
    };
    let is_of_this_kind = |tool: &PathBuf| {
        program::run(tool, &["--version"])
            .is_ok_and(|version| version.contains("nf_tables") == is_nft)
    };
    let found = program::find(name).or_else(|| program::find("iptables").filter(is_of_this_kind));
    found.ok_or_else(|| {
        io::Error::other(format!(
            "the kernel has a table of {name}, which is not installed"
        ))
    })
}
