//! Reads and opens the `filter` table of both kinds of iptables. Its rules last until the next boot.

use std::io;
use std::path::{Path, PathBuf};

use super::nftables::{self, Chain};
use super::ruleset::{self, DOCKER_USER, MARK, Ruleset};
use crate::node::host::{program, sysfs};
use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::setting::{Item, Setting};

/// What iptables says, on any line, of a table that has rules in `nft`'s own terms.
const CANNOT_EXPRESS: [&str; 2] = ["incompatible", "Parsing nftables rule failed"];

/// A kind's program is run only where the kernel has its table. Asking the other would load its modules.
pub fn has_legacy_table() -> bool {
    let tables = sysfs::text("/proc/net/ip_tables_names").unwrap_or_default();
    tables.lines().any(|table| table == "filter")
}

/// Whether [`read`] failed only because the table is `nft`'s: iptables is not installed, or cannot express its rules.
pub fn is_past_iptables(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported
}

/// hopring's rules in both kinds.
pub fn list() -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    if nftables::chains()?.iter().any(Chain::is_iptables) {
        match read(&Firewall::Iptables) {
            Ok(rules) => found.extend(marked(&Firewall::Iptables, &rules)),
            Err(error) if nftables::iptables_has_comment(MARK)? => {
                return Err(io::Error::other(format!(
                    "hopring's rules in iptables cannot be listed: {error}. Mend that, or delete the rules \
                     with the comment `{MARK}` that `nft -a list table ip filter` shows"
                )));
            }
            // The kernel has just shown that hopring has nothing in the table.
            Err(_) => {}
        }
    }
    if has_legacy_table() {
        let rules = read(&Firewall::IptablesLegacy)?;
        found.extend(marked(&Firewall::IptablesLegacy, &rules));
    }
    Ok(found)
}

fn marked(backend: &Firewall, rules: &Ruleset) -> Vec<Found> {
    let mut found = Vec::new();
    for (_, port, traffic) in rules.marked() {
        let opening = Item::Opening(backend.clone(), traffic);
        found.push(Found::new(Setting::new(port, opening), true));
    }
    found
}

/// Docker puts its own rules first in `FORWARD` whenever it starts, and leaves its users' chain alone.
pub fn add(backend: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    let by_docker = matches!(traffic, Traffic::Forward(_)) && read(backend)?.has_dockers_chain();
    let chain = if by_docker {
        DOCKER_USER
    } else {
        ruleset::built_in(traffic)
    };
    change(backend, ["-I", chain], port, traffic)
}

/// Removes every copy: a saved ruleset that was loaded at boot may hold another.
pub fn remove(backend: &Firewall, port: &str, traffic: &Traffic) -> io::Result<()> {
    for (chain, its_port, its_traffic) in read(backend)?.marked() {
        if its_port == port && its_traffic == *traffic {
            change(backend, ["-D", chain], port, traffic)?;
        }
    }
    Ok(())
}

fn change(backend: &Firewall, command: [&str; 2], port: &str, traffic: &Traffic) -> io::Result<()> {
    let mut arguments = vec!["-w"];
    arguments.extend(command);
    match traffic {
        Traffic::Input => arguments.extend(["-i", port]),
        Traffic::Output => arguments.extend(["-o", port]),
        Traffic::Forward(onward) => arguments.extend(["-i", port, "-o", onward]),
    }
    arguments.extend(["-m", "comment", "--comment", MARK, "-j", "ACCEPT"]);
    program::run(&tool(backend)?, &arguments)?;
    Ok(())
}

pub fn read(backend: &Firewall) -> io::Result<Ruleset> {
    let ran = program::attempt(&tool(backend)?, &["-w", "-S"], program::DEADLINE)?;
    let Some(complaint) = ran.complaint else {
        return Ok(Ruleset::parse(&ran.stdout));
    };
    if CANNOT_EXPRESS
        .iter()
        .any(|words| ran.stderr.contains(words))
    {
        return Err(io::Error::new(io::ErrorKind::Unsupported, complaint));
    }
    Err(io::Error::other(complaint))
}

fn tool(backend: &Firewall) -> io::Result<PathBuf> {
    let name = match backend {
        Firewall::Iptables => "iptables-nft",
        _ => "iptables-legacy",
    };
    if let Some(tool) = program::find(name) {
        return Ok(tool);
    }
    if let Some(tool) = program::find("iptables")
        && backend_of(&tool)? == *backend
    {
        return Ok(tool);
    }
    let cause = format!("the kernel has a table of {name}, which is not installed");
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

/// A system with only one kind calls it `iptables`, and its version says which.
fn backend_of(tool: &Path) -> io::Result<Firewall> {
    if program::run(tool, &["--version"])?.contains("nf_tables") {
        Ok(Firewall::Iptables)
    } else {
        Ok(Firewall::IptablesLegacy)
    }
}
