//! Finds the files in which other network managers configure a port, and which part of each does.

mod claim;
mod found;
mod ifupdown;
pub mod marks;
pub mod netplan;
mod profiles;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::sysfs;
use crate::facts::obstacle::Obstacle;
use crate::plan::state::Manager;
pub use claim::{Claim, File, NETWORK_MANAGER, NETWORKD, Port};
pub use found::{Found, aside};
pub use profiles::moved_aside;

/// Every file that a manager would read on the system at `root`.
pub fn find(root: &Path) -> Found {
    let mut found = Found::default();
    netplan::find(root, &mut found);
    ifupdown::find(root, &mut found);
    profiles::find(root, &mut found);
    found
}

/// The files that configure the port of this name, which is one of `all`, and what is in the way of taking it over.
/// A claim that cannot be taken out of its file no longer counts once hopring's own files override it.
pub fn claims_on(name: &str, all: Vec<Port>) -> (Vec<String>, Vec<Obstacle>) {
    let (ours, others): (Vec<Port>, Vec<Port>) =
        all.into_iter().partition(|port| port.names[0] == name);
    let Some(port) = ours.first() else {
        return (Vec::new(), Vec::new());
    };
    let fences: String = [NETWORK_MANAGER, NETWORKD]
        .iter()
        .filter_map(sysfs::text)
        .collect();
    let is_fenced = port
        .mac
        .is_some_and(|mac| fences.contains(&mac.to_string()));
    let found = find(Path::new("/"));
    let mut claiming = Vec::new();
    for file in &found.files {
        let counts = match claim(file, &found.files, &ours, &others) {
            Some(Claim::Shared) => !is_fenced || !claim::is_overridden(file),
            Some(_) => true,
            None => false,
        };
        if counts {
            claiming.push(file.path.display().to_string());
        }
    }
    (claiming, obstacles(&found, port, &others))
}

/// All that would still claim the port after a take-over, or be harmed by one. `others` are the ports that stay.
pub fn obstacles(found: &Found, port: &Port, others: &[Port]) -> Vec<Obstacle> {
    let name = &port.names[0];
    let files = &found.files;
    let mut obstacles = Vec::new();
    for file in files {
        obstacles.extend(match file.manager {
            Manager::Netplan => netplan::obstacles(file, files, port),
            Manager::Ifupdown => ifupdown::obstacles(file, files, port),
            _ => profiles::obstacles(file, files, port),
        });
        let what = match claim(file, files, std::slice::from_ref(port), others) {
            Some(Claim::Entangled) => {
                format!("has a part for {name} that cannot be taken out without changing the rest")
            }
            Some(Claim::Shared) if !claim::is_overridden(file) => {
                format!("applies to {name}, and hopring can neither edit nor override it")
            }
            _ => continue,
        };
        obstacles.push(Obstacle::new(&file.path, &what));
    }
    for (path, error) in &found.unread {
        let what = format!("cannot be read ({error}), so it may claim {name}");
        obstacles.push(Obstacle::new(path, &what));
    }
    obstacles
}

/// How `file`, which is one of `files`, configures any of `ports`. `others` are the node's other ports.
pub fn claim(file: &File, files: &[File], ports: &[Port], others: &[Port]) -> Option<Claim> {
    let claim = match file.manager {
        Manager::Netplan => netplan::claim(file, files, ports, others),
        Manager::Ifupdown => ifupdown::claim(file, files, ports),
        _ => profiles::claim(file, ports, others),
    }?;
    let is_the_systems = ["/usr", "/lib", "/run"]
        .iter()
        .any(|folder| file.path.starts_with(folder));
    Some(if is_the_systems { Claim::Shared } else { claim })
}
