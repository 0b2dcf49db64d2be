//! The files by which a node restores its fabrics at boot, and keeps network managers off their ports.
//! They follow from the node's state alone. No text of a user's goes into them, only MAC addresses.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::{files, repairs};
use crate::fabric::Mac;
use crate::node::host::managers::{NETWORK_MANAGER, NETWORKD};
use crate::node::host::program;
use crate::plan::state::NodeState;

const SERVICE: &str = "hopring.service";
const BINARY: &str = "/usr/local/libexec/hopring";
const UNIT: &str = "/etc/systemd/system/hopring.service";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/hopring.service";
const THIS_BINARY: &str = "/proc/self/exe";
/// A manager clears a port a moment after it has read its file.
const LETTING_GO: Duration = Duration::from_secs(1);
const HEADING: &str = "# Written by `hopring apply`, and removed by `hopring down`.";

/// The text files and their contents; `None` where one should not exist.
fn texts(state: &NodeState) -> [(&'static str, Option<String>); 3] {
    let ports = state
        .fabrics
        .iter()
        .filter(|fabric| fabric.persist)
        .flat_map(|fabric| &fabric.ports);
    let macs: Vec<String> = ports
        .filter(|port| port.mac != Mac::NONE)
        .map(|port| port.mac.to_string())
        .collect();
    let unit = format!(
        "[Unit]\nDescription=Restore and keep this node's hopring fabrics\nAfter=network-pre.target\nBefore=network-online.target\n\n\
         [Service]\nType=notify\nExecStart={BINARY} -v keep\nRestart=on-failure\nRestartSec=5\n\n[Install]\nWantedBy=multi-user.target"
    );
    let manager = format!("[keyfile]\nunmanaged-devices+=mac:{}", macs.join(";mac:"));
    let networkd = format!(
        "[Match]\nMACAddress={}\nType=ether\n\n[Link]\nUnmanaged=yes",
        macs.join(" ")
    );
    [
        (UNIT, unit),
        (NETWORK_MANAGER, manager),
        (NETWORKD, networkd),
    ]
    .map(|(path, text)| {
        let is_read_here = Path::new(path).parent().is_some_and(Path::is_dir);
        (
            path,
            (is_read_here && !macs.is_empty()).then(|| format!("{HEADING}\n{text}\n")),
        )
    })
}

fn is_wanted(state: &NodeState) -> bool {
    texts(state)[0].1.is_some()
}

/// Each file that is not as it should be, and whether it should exist.
fn differences(state: &NodeState) -> Vec<(&'static str, bool)> {
    if !program::has_systemd() {
        return Vec::new();
    }
    let wanted = is_wanted(state);
    let texts = texts(state)
        .into_iter()
        .filter(|(path, text)| fs::read_to_string(path).ok() != *text);
    let others = [BINARY, ENABLED]
        .into_iter()
        .filter(|path| Path::new(path).is_symlink().max(Path::new(path).exists()) != wanted);
    texts
        .map(|(path, text)| (path, text.is_some()))
        .chain(others.map(|path| (path, wanted)))
        .collect()
}

pub fn outdated(state: &NodeState) -> Vec<String> {
    differences(state)
        .into_iter()
        .map(|(path, wanted)| format!("{} {path}", if wanted { '+' } else { '-' }))
        .collect()
}

/// Whether the service is installed but stopped, or is plainly another build. Comparing the bytes would cost every apply.
pub fn needs_restart(state: &NodeState) -> bool {
    program::has_systemd()
        && is_wanted(state)
        && size(BINARY).is_some_and(|installed| {
            Some(installed) != size(THIS_BINARY) || !program::is_running(SERVICE)
        })
}

fn size(path: &str) -> Option<u64> {
    fs::metadata(path).map(|file| file.len()).ok()
}

/// Writes what `state` needs, and has the network managers read it. Returns whether one of
/// them was running, and so has just let go of the ports and cleared them.
pub fn install(state: &NodeState) -> io::Result<bool> {
    let mut let_go = false;
    let missing: Vec<&str> = differences(state)
        .into_iter()
        .filter(|(_, wanted)| *wanted)
        .map(|(path, _)| path)
        .collect();
    for (path, text) in texts(state)
        .into_iter()
        .filter(|(path, _)| missing.contains(path))
    {
        files::write(path, 0o644, text.unwrap_or_default().as_bytes())?;
        let_go |= announce(path)?;
    }
    // The service must be able to read the state that this build writes.
    if program::has_systemd()
        && is_wanted(state)
        && (size(BINARY) != size(THIS_BINARY) || fs::read(BINARY)? != fs::read(THIS_BINARY)?)
    {
        files::write(BINARY, 0o755, File::open(THIS_BINARY)?)?;
        if !missing.contains(&BINARY) {
            program::systemctl(&["--no-block", "try-restart", SERVICE])?;
        }
    }
    if missing.contains(&ENABLED) {
        let folder = Path::new(ENABLED).with_file_name("");
        fs::create_dir_all(&folder)?;
        std::os::unix::fs::symlink(UNIT, ENABLED)?;
        crate::files::sync_folder(&folder)?;
    }
    if let_go {
        std::thread::sleep(LETTING_GO);
    }
    Ok(let_go)
}

/// Starts the service, or stops it and removes what `state` no longer needs.
pub fn finish(state: &NodeState) -> io::Result<()> {
    if program::has_systemd() && is_wanted(state) {
        program::systemctl(&["--no-block", "start", SERVICE])?;
    }
    let surplus: Vec<&str> = differences(state)
        .into_iter()
        .filter(|(_, wanted)| !wanted)
        .map(|(path, _)| path)
        .collect();
    surplus.iter().try_for_each(files::remove)?;
    surplus
        .iter()
        .try_for_each(|path| announce(path).map(drop))?;
    if surplus.contains(&UNIT) {
        // It fails if the unit was never loaded. Not waited for, as the service itself may be the caller.
        let _ = program::systemctl(&["--no-block", "stop", SERVICE]);
        repairs::forget()?;
    }
    Ok(())
}

/// Tells a running network manager that its file has changed. These calls return once it has read it.
fn announce(path: &str) -> io::Result<bool> {
    let (running, tool, arguments): (&str, &str, &[&str]) = match path {
        NETWORK_MANAGER => (
            "NetworkManager.service",
            "nmcli",
            &["general", "reload", "conf"],
        ),
        NETWORKD => ("systemd-networkd.service", "networkctl", &["reload"]),
        _ => return Ok(false),
    };
    match program::find(tool) {
        Some(tool) if program::is_running(running) => program::run(&tool, arguments).map(|_| true),
        _ => Ok(false),
    }
}
