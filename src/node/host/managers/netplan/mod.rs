//! netplan's files. They are merged by the IDs of their devices, so one may select a port and another configure it.

mod cut;
mod tree;

use std::path::Path;

use super::claim::{Claim, File, Port, Use};
use super::found::Found;
use crate::fabric::yaml::Value;
use crate::facts::obstacle::Obstacle;
use crate::plan::state::Manager;
pub use tree::is_sound;
use tree::{entries, entry, get, parse, texts};

/// These keys stay where a port is renamed, or it would have another name after the next boot.
const NAMING: [&str; 2] = ["match", "set-name"];

pub fn find(root: &Path, found: &mut Found) {
    for folder in ["lib/netplan", "etc/netplan", "run/netplan"] {
        for path in found.within(&root.join(folder)) {
            if path.extension().is_some_and(|ending| ending == "yaml")
                && let Some(real) = found.resolve(&path)
            {
                found.read(Manager::Netplan, real);
            }
        }
    }
}

/// All the files together, in which the last to set a key wins.
struct Merged(Vec<Value>);

impl Merged {
    fn of(files: &[File]) -> Self {
        let mut own: Vec<&File> = files
            .iter()
            .filter(|file| file.manager == Manager::Netplan)
            .collect();
        own.sort_by_key(|file| file.path.file_name());
        Self(own.iter().filter_map(|file| parse(&file.text)).collect())
    }

    fn of_device(&self, id: &str, path: &[&str]) -> Option<&Value> {
        self.0
            .iter()
            .rev()
            .find_map(|root| get(get(root, &["network", "ethernets", id])?, path))
    }

    fn selects(&self, id: &str, port: &Port) -> bool {
        if self.of_device(id, &["match"]).is_none() {
            return port.is_named(id);
        }
        if let Some(name) = self.of_device(id, &["set-name"])
            && texts(name).iter().any(|name| port.is_named(name))
        {
            return true;
        }
        self.matches(id, "name", |pattern| port.fits(pattern))
            && self.matches(id, "macaddress", |mac| port.has_mac(mac))
            && self.matches(id, "driver", |pattern| port.has_driver(pattern))
    }

    /// Whether the device's `match` lacks this key, or has a value for it that `fits`.
    fn matches(&self, id: &str, key: &str, fits: impl Fn(&str) -> bool) -> bool {
        match self.of_device(id, &["match", key]) {
            Some(value) => texts(value).into_iter().any(fits),
            None => true,
        }
    }

    /// Whether the device's `key` lists the port.
    fn refers_to(&self, device: &Value, key: &str, port: &Port) -> bool {
        let ids = get(device, &[key]).map(texts).unwrap_or_default();
        ids.iter().any(|id| self.selects(id, port))
    }

    /// Whether any file gives the device to Open vSwitch, whose own commands then add its ports.
    fn is_in_open_vswitch(&self, kind: &str, id: &str) -> bool {
        self.0
            .iter()
            .any(|root| get(root, &["network", kind, id, "openvswitch"]).is_some())
    }
}

/// The bridges, bonds, VLANs and the like that the file makes of the port. netplan refuses all its files if a device
/// that one of these names is missing.
pub fn obstacles(file: &File, files: &[File], port: &Port) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    let Some(root) = parse(&file.text) else {
        obstacles.extend(unparsed(file, port));
        return obstacles;
    };
    let merged = Merged::of(files);
    for (kind, devices) in get(&root, &["network"]).map(entries).unwrap_or_default() {
        for (id, device) in entries(devices) {
            let id = texts(id).concat();
            if merged.refers_to(device, "interfaces", port) {
                let takes_the_port = merged.is_in_open_vswitch(&texts(kind).concat(), &id);
                obstacles.push(Obstacle {
                    takes_the_port,
                    is_held_off: !takes_the_port,
                    ..Obstacle::new(&file.path, &Use::Member(id).said_of(port))
                });
            } else if merged.refers_to(device, "link", port) {
                obstacles.push(Obstacle::new(&file.path, &Use::Beneath(id).said_of(port)));
            }
        }
    }
    obstacles
}

/// A file that is not YAML is harmless only if it has neither a name of the port's nor a way to select it.
fn unparsed(file: &File, port: &Port) -> Option<Obstacle> {
    let text = String::from_utf8_lossy(&file.text);
    if !text.contains("match") && !port.names.iter().any(|name| text.contains(name)) {
        return None;
    }
    let what = format!("cannot be read as YAML, so it may claim {}", port.names[0]);
    Some(Obstacle::new(&file.path, &what))
}

fn is_naming(key: &Value) -> bool {
    NAMING.iter().any(|naming| texts(key) == [*naming])
}

pub fn claim(file: &File, files: &[File], ports: &[Port], others: &[Port]) -> Option<Claim> {
    let root = parse(&file.text)?;
    let merged = Merged::of(files);
    let (network_key, network) = entry(&root, "network")?;
    let (ethernets_key, ethernets) = entry(network, "ethernets")?;
    let mut keys: Vec<&Value> = Vec::new();
    let mut whole_devices = 0;
    let mut is_shared = false;
    for (key, device) in entries(ethernets) {
        let Some(id) = texts(key)
            .pop()
            .filter(|id| ports.iter().any(|port| merged.selects(id, port)))
        else {
            continue;
        };
        if others.iter().any(|other| merged.selects(id, other)) {
            is_shared = true;
        } else if merged.of_device(id, &["set-name"]).is_some()
            && entries(device).iter().any(|(key, _)| is_naming(key))
        {
            let settings = entries(device).iter().map(|(key, _)| key);
            keys.extend(settings.filter(|key| !is_naming(key)));
        } else {
            keys.push(key);
            whole_devices += 1;
        }
    }
    if keys.is_empty() {
        return if is_shared { Some(Claim::Shared) } else { None };
    }
    // A key with nothing under it is an error to some versions, and to others an order to forget earlier files.
    if whole_devices == entries(ethernets).len() {
        keys = vec![if entries(network).len() == 1 {
            network_key
        } else {
            ethernets_key
        }];
    }
    match cut::parts(&file.text, &root, &keys) {
        Some(parts) => Some(Claim::Parts(parts)),
        None => Some(Claim::Entangled),
    }
}
