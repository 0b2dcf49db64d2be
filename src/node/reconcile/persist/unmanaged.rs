//! The files that tell NetworkManager and networkd to leave the fabric's ports alone.

use std::path::Path;
use std::{fs, io};

use crate::fabric::Mac;
use crate::node::host::managers::{NETWORK_MANAGER, NETWORKD};
use crate::node::host::program;
use crate::node::reconcile::files;
use crate::plan::state::NodeState;

pub const HEADING: &str = "# Written by `hopring apply`, and removed by `hopring down`.";

/// One manager's file, as it should be.
pub struct ManagerFile {
    pub path: &'static str,
    /// `None` if the file should not exist.
    pub text: Option<String>,
    unit: &'static str,
    /// The program and the arguments that have the manager read the file. It returns once that is done.
    reload: (&'static str, &'static [&'static str]),
}

impl ManagerFile {
    /// Tells the manager that its file has changed. Returns whether it is running.
    fn announce(&self) -> io::Result<bool> {
        let (tool, arguments) = self.reload;
        match program::find(tool) {
            Some(tool) if program::is_running(self.unit) => {
                program::run(&tool, arguments)?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

/// The MAC addresses of the ports that the node restores at boot.
pub fn persistent_macs(state: &NodeState) -> Vec<String> {
    state
        .fabrics
        .iter()
        .filter(|fabric| fabric.persist)
        .flat_map(|fabric| &fabric.ports)
        .filter(|port| port.mac != Mac::NONE)
        .map(|port| port.mac.to_string())
        .collect()
}

/// Whether the folder is there. If not, neither is the program that would read the file.
pub fn is_read_here(path: &str) -> bool {
    Path::new(path).parent().is_some_and(Path::is_dir)
}

/// The files that are not as `state` needs them.
pub fn outdated(state: &NodeState) -> Vec<ManagerFile> {
    let macs = persistent_macs(state);
    let keyfile = format!("[keyfile]\nunmanaged-devices+=mac:{}", macs.join(";mac:"));
    let network = format!(
        "[Match]\nMACAddress={}\nType=ether\n\n[Link]\nUnmanaged=yes",
        macs.join(" ")
    );
    let mut all = vec![
        ManagerFile {
            path: NETWORK_MANAGER,
            text: Some(format!("{HEADING}\n{keyfile}\n")),
            unit: "NetworkManager.service",
            reload: ("nmcli", &["general", "reload", "conf"]),
        },
        ManagerFile {
            path: NETWORKD,
            text: Some(format!("{HEADING}\n{network}\n")),
            unit: "systemd-networkd.service",
            reload: ("networkctl", &["reload"]),
        },
    ];
    for file in &mut all {
        if macs.is_empty() || !is_read_here(file.path) {
            file.text = None;
        }
    }
    all.retain(|file| fs::read_to_string(file.path).ok() != file.text);
    all
}

/// Returns whether a running manager has been told of a change.
pub fn write(state: &NodeState) -> io::Result<bool> {
    let mut has_told = false;
    for file in outdated(state) {
        if let Some(text) = &file.text {
            files::write(file.path, 0o644, text.as_bytes())?;
            has_told |= file.announce()?;
        }
    }
    Ok(has_told)
}

pub fn remove_surplus(state: &NodeState) -> io::Result<()> {
    let mut surplus = outdated(state);
    surplus.retain(|file| file.text.is_none());
    for file in &surplus {
        files::remove(file.path)?;
    }
    for file in &surplus {
        file.announce()?;
    }
    Ok(())
}
