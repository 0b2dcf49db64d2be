//! The files by which a node restores its fabrics at boot, and keeps network managers off their ports.
//! They follow from the node's state alone. No text of a user's goes into them, only MAC addresses.

pub mod service;
mod unmanaged;

use std::io;
use std::time::Duration;

use crate::node::host::program;
use crate::plan::state::NodeState;

/// A manager clears a port a moment after it has read its file.
const LETTING_GO: Duration = Duration::from_secs(1);

/// Each file that has to be written or removed. Only `apply` rewrites a unit that is there.
pub fn outdated(state: &NodeState, is_apply: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if !program::has_systemd() {
        return lines;
    }
    let is_wanted = service::is_wanted(state);
    if service::is_unit_outdated(state, is_apply) {
        lines.push(line(service::UNIT, is_wanted));
    }
    for file in unmanaged::outdated(state) {
        lines.push(line(file.path, file.text.is_some()));
    }
    for path in [service::BINARY, service::ENABLED] {
        if service::exists(path) != is_wanted {
            lines.push(line(path, is_wanted));
        }
    }
    lines
}

fn line(path: &str, is_wanted: bool) -> String {
    let sign = if is_wanted { '+' } else { '-' };
    format!("{sign} {path}")
}

/// Writes what `state` needs, and has the network managers read it. Returns whether one of
/// them was running, and so has just let go of the ports and cleared them.
pub fn install(state: &NodeState) -> io::Result<bool> {
    if !program::has_systemd() {
        return Ok(false);
    }
    let let_go = unmanaged::write(state)?;
    service::add_missing(state)?;
    if let_go {
        std::thread::sleep(LETTING_GO);
    }
    Ok(let_go)
}

/// Starts the service if `state` needs it, and gives the network managers any ports that it no longer keeps.
pub fn finish(state: &NodeState) -> io::Result<()> {
    if !program::has_systemd() {
        return Ok(());
    }
    service::start(state)?;
    unmanaged::remove_surplus(state)
}
