//! Finds the files in which other network managers configure a port, and which part of each does.

mod claim;
mod ifupdown;
pub mod marks;
pub mod netplan;
mod profiles;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::sysfs;
use crate::plan::state::Manager;
pub use claim::{Claim, File, NETWORK_MANAGER, NETWORKD, Port};

/// Every file that a manager would read on the system at `root`.
pub fn files(root: &Path) -> Vec<File> {
    let mut files = netplan::files(root);
    files.extend(ifupdown::files(root));
    files.extend(profiles::files(root));
    files
}

/// The files that configure the port of this name, which is one of `all`.
/// A claim that cannot be taken out of its file no longer counts once hopring's own files override it.
pub fn claimed_by(name: &str, all: Vec<Port>) -> Vec<String> {
    let (ours, others): (Vec<Port>, Vec<Port>) =
        all.into_iter().partition(|port| port.names[0] == name);
    let fences: String = [NETWORK_MANAGER, NETWORKD]
        .iter()
        .filter_map(sysfs::text)
        .collect();
    let is_fenced = ours
        .iter()
        .filter_map(|port| port.mac)
        .any(|mac| fences.contains(&mac.to_string()));
    let files = files(Path::new("/"));
    let mut claiming = Vec::new();
    for file in &files {
        let counts = match claim(file, &files, &ours, &others) {
            Some(Claim::Shared) => !is_fenced || file.manager == Manager::Ifupdown,
            Some(_) => true,
            None => false,
        };
        if counts {
            claiming.push(file.path.display().to_string());
        }
    }
    claiming
}

/// How `file`, which is one of `files`, configures any of `ports`. `others` are the node's other ports.
pub fn claim(file: &File, files: &[File], ports: &[Port], others: &[Port]) -> Option<Claim> {
    let claim = match file.manager {
        Manager::Netplan => netplan::claim(file, files, ports, others),
        Manager::Ifupdown => ifupdown::claim(&file.text, ports),
        _ => profiles::claim(file, ports, others),
    }?;
    let is_the_systems = ["/usr", "/lib", "/run"]
        .iter()
        .any(|folder| file.path.starts_with(folder));
    Some(if is_the_systems { Claim::Shared } else { claim })
}
