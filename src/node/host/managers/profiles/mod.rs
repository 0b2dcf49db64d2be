//! The files that each hold one profile: NetworkManager's keyfiles, networkd's `.network` files, and `ifcfg-*`.

mod keys;
mod selector;
#[cfg(test)]
mod tests;
mod uses;

use std::path::Path;

use super::claim::{self, Claim, File, Port, file_name};
use super::found::{self, Found};
use crate::plan::state::Manager;
use keys::Keys;
use selector::selects;
pub use uses::obstacles;

const FOLDERS: [(Manager, &str); 4] = [
    (
        Manager::NetworkManager,
        "etc/NetworkManager/system-connections",
    ),
    (Manager::Networkd, "etc/systemd/network"),
    (Manager::Ifcfg, "etc/sysconfig/network-scripts"),
    (Manager::Ifcfg, "etc/sysconfig/network"),
];
const COPIES: [&str; 6] = ["~", ".bak", ".old", ".orig", ".rpmnew", ".rpmsave"];

pub fn find(root: &Path, found: &mut Found) {
    for (manager, folder) in FOLDERS {
        for path in found.within(&root.join(folder)) {
            if manager == Manager::Networkd && file_name(&path).ends_with(".network.d") {
                find_drop_ins(&path, found);
            } else if is_read(manager, &path) {
                found.read(manager, path);
            }
        }
    }
}

/// The profiles that a take-over has moved aside, each as it was.
pub fn moved_aside(root: &Path) -> Vec<File> {
    let mut files = Vec::new();
    for (manager, folder) in FOLDERS {
        for path in found::moved_aside(&root.join(folder)) {
            if let Ok(text) = std::fs::read(found::aside(&path)) {
                files.push(File {
                    manager,
                    path,
                    text,
                });
            }
        }
    }
    files
}

fn find_drop_ins(folder: &Path, found: &mut Found) {
    for path in found.within(folder) {
        if file_name(&path).ends_with(".conf") {
            found.read(Manager::Networkd, path);
        }
    }
}

fn is_read(manager: Manager, path: &Path) -> bool {
    let name = file_name(path);
    match manager {
        Manager::Networkd => {
            name.ends_with(".network") && name != file_name(Path::new(claim::NETWORKD))
        }
        Manager::Ifcfg => {
            name.starts_with("ifcfg-") && !COPIES.iter().any(|ending| name.ends_with(ending))
        }
        _ => !name.ends_with('~') && !path.is_dir(),
    }
}

pub fn claim(file: &File, ports: &[Port], others: &[Port]) -> Option<Claim> {
    let keys = Keys::of(&file.text);
    if !ports.iter().any(|port| selects(file, &keys, port)) {
        return None;
    }
    if others.iter().any(|other| selects(file, &keys, other)) {
        return Some(Claim::Shared);
    }
    Some(Claim::Whole)
}
