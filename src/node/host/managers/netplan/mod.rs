//! netplan's files. They are merged by the IDs of their devices, so one may select a port and another configure it.

mod cut;
mod tree;

use std::path::Path;

use super::claim::{self, Claim, File, Port};
use crate::fabric::yaml::Value;
use crate::plan::state::Manager;
pub use tree::is_sound;
use tree::{entries, entry, get, parse, texts};

/// These keys stay where a port is renamed, or it would have another name after the next boot.
const NAMING: [&str; 2] = ["match", "set-name"];

pub fn files(root: &Path) -> Vec<File> {
    let mut files = Vec::new();
    for folder in ["lib/netplan", "etc/netplan", "run/netplan"] {
        for path in claim::within(&root.join(folder)) {
            if path.extension().is_some_and(|ending| ending == "yaml")
                && let Ok(real) = path.canonicalize()
            {
                files.extend(claim::read(Manager::Netplan, real));
            }
        }
    }
    files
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

    /// A VLAN, bond or the like that names this device. netplan refuses all its files if the device is missing.
    fn user_of(&self, id: &str) -> Option<&str> {
        for network in self.0.iter().filter_map(|root| get(root, &["network"])) {
            for (_, devices) in entries(network) {
                for (name, device) in entries(devices) {
                    if is_built_on(device, id) {
                        return texts(name).pop();
                    }
                }
            }
        }
        None
    }
}

fn is_built_on(device: &Value, id: &str) -> bool {
    ["link", "interfaces"]
        .iter()
        .any(|key| get(device, &[key]).is_some_and(|named| texts(named).contains(&id)))
}

fn is_naming(key: &Value) -> bool {
    NAMING.iter().any(|naming| texts(key) == [*naming])
}

pub fn claim(file: &File, files: &[File], ports: &[Port], others: &[Port]) -> Option<Claim> {
    let Some(root) = parse(&file.text) else {
        return claim_of_unreadable(file, ports);
    };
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
        } else if let Some(user) = merged.user_of(id) {
            return Some(Claim::Entangled(format!(
                "netplan also makes {user} on the port"
            )));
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
        None => Some(Claim::Entangled(
            "the port's part cannot be taken out and leave the rest as it is".into(),
        )),
    }
}

fn claim_of_unreadable(file: &File, ports: &[Port]) -> Option<Claim> {
    let text = String::from_utf8_lossy(&file.text);
    let mut names = ports.iter().flat_map(|port| &port.names);
    if !names.any(|name| text.contains(name.as_str())) {
        return None;
    }
    Some(Claim::Entangled("it cannot be read as YAML".into()))
}
